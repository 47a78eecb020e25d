"""The user's measurement, checked and brought to one form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from deepphasecut.api.arrays import (
    Array,
    check_not_colour,
    check_pixels,
    finite,
    object_shape,
    to_blur,
    to_flags,
    to_masks,
    to_matrix,
    to_numbers,
    to_rows,
    to_shape,
    to_tensor,
)
from deepphasecut.physics.ambiguities import shift
from deepphasecut.physics.centres import in_corner
from deepphasecut.physics.detection import known_blur
from deepphasecut.physics.off_centre import fourier
from deepphasecut.physics.operators import CodedDiffraction, Matrix, Operator, energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.supports import bounds, fullest_window
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.search.pipeline import in_units, on_objects
from deepphasecut.search.result import Result

KINDS = ("amplitude", "intensity")
ORIGINS = ("corner", "middle")
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Patterns:
    problem: Problem
    """With each pattern scaled to a peak of 1, so that no unit can overflow."""
    scale: Tensor
    """What takes each pattern's magnitudes back to the user's units."""
    strength: Tensor | float
    """The peak of the masks or the matrix, which the problem has at 1 too."""
    frame: Shape
    """The shape of the user's objects."""
    box: tuple[slice, ...]
    """The part of the frame that is solved for. Outside it the support is empty."""
    batch: Shape
    unknown_support: bool
    assumed_shape: bool

    @classmethod
    def checked(
        cls,
        b: Array,
        shape: Sequence[int] | int | None = None,
        masks: Array | None = None,
        valid: Array | None = None,
        support: Array | None = None,
        matrix: Array | None = None,
        object_magnitude: Array | None = None,
        kind: str = "amplitude",
        origin: str | Sequence[float] | None = None,
        blur: Sequence[float] | None = None,
        init: Array | None = None,
    ) -> Self:
        check_choice("kind", kind, KINDS)
        if origin is not None and matrix is not None:
            raise InputError("origin= is for Fourier magnitudes. A matrix's rows have no zero frequency.")
        if blur is not None and not (masks is None and matrix is None):
            raise InputError("blur= is for plain Fourier magnitudes.")
        if isinstance(origin, str) or (origin is not None and masks is not None):
            check_choice("origin", origin, ORIGINS)
        if unknown := isinstance(support, str):
            check_choice("support", support, ["auto"])
            if not (masks is None and matrix is None and object_magnitude is None):
                raise InputError("support='auto' is for plain Fourier magnitudes. Give an array, or none.")
            support = None
        values = to_tensor("b", b)
        if values.is_complex():
            raise InputError("b is complex, but must hold magnitudes. If it is a spectrum, pass abs(b).")
        if masks is not None and matrix is not None:
            raise InputError("Give masks or matrix, not both.")
        if shape is None and masks is None and matrix is None:
            known = object_magnitude if support is None else support
            shape = None if known is None else to_tensor("support or object_magnitude", known).shape[-2:]
        system: Tensor | None
        operator: Operator
        if matrix is not None:
            system, frame = to_matrix(matrix, values, shape)
            pattern: Shape = (len(system),)
            if values.shape[-1] != len(system):
                raise InputError(f"b has shape {tuple(values.shape)}, but matrix has {len(system)} rows.")
        else:
            system = None if masks is None else to_masks(masks, values)
            frame, pattern = _geometry(values, shape, system)
        check_pixels(pattern)
        batch = tuple(values.shape[: -len(pattern)])

        measured = None if valid is None else to_flags("valid", valid, batch, pattern, values)
        values = values.reshape(-1, *pattern)
        if measured is not None:
            values = torch.where(measured, values, 0)
            measured = None if measured.all() else measured
        finite("b", values, " Mark unmeasured pixels as false in valid=.")
        if kind == "intensity":
            values = values.abs().sqrt().copysign(values)
        elif (values < 0).any():
            raise InputError(
                f"b holds negative values, down to {values.min():.3g}. Magnitudes can't be. "
                "For intensities, add kind='intensity'."
            )
        scale = values.flatten(1).amax(1).clamp_min(0)
        values = values / per_image(torch.where(scale > 0, scale, 1), values)
        between: Sequence[float] = ()
        if matrix is None:
            # Masks scatter the light, so the brightness of their patterns shows nothing.
            origin = "corner" if origin is None and masks is not None else origin
            offsets, between = _to_the_corner(values, len(frame), origin)
            if offsets.any():
                values, measured = (
                    shift(values, offsets),
                    None if measured is None else shift(measured, offsets),
                )

        inside = None if support is None else to_flags("support", support, batch, frame, values)
        box, peak = tuple(slice(0, side) for side in frame), values.new_ones(())
        if system is None:
            if inside is not None and object_magnitude is None:
                box = bounds(inside.any(0))
                inside = inside[(slice(None), *box)]
            sides = pattern if unknown else [part.stop - part.start for part in box]
            operator = fourier(sides, pattern, False, between, values)
        else:
            peak = system.abs().max()
            if peak == 0:
                name = "masks" if matrix is None else "matrix"
                raise InputError(f"{name} is all zero, so b says nothing of the object.")
            operator = CodedDiffraction(system / peak) if matrix is None else Matrix(system / peak, frame)

        moduli = None
        if object_magnitude is not None:
            moduli = finite("object_magnitude", to_tensor("object_magnitude", object_magnitude))
            if moduli.is_complex() or (moduli < 0).any():
                raise InputError("object_magnitude is complex or negative, but must be abs(x).")
            moduli = to_rows("object_magnitude", moduli.to(values), batch, frame)
            moduli = peak * moduli / per_image(torch.where(scale > 0, scale, 1), moduli)
        inside = None if inside is None or inside.all() else inside
        problem = replace(
            Problem.of(operator, "complex", values, measured), support=inside, object_magnitude=moduli
        )
        if blur is not None:
            problem = known_blur(problem, to_blur(blur, len(frame)))
        if init is not None:
            guess = to_rows("init", finite("init", to_tensor("init", init)).to(values.device), batch, frame)
            guess = guess[(slice(None), *box)]
            guess = guess / per_image(guess.abs().flatten(1).amax(1), guess)
            if not guess.isfinite().all():
                raise InputError("init is blank for some object. Leave it out to start at random.")
            problem = replace(problem, guess=guess.to(problem.dtype))
        assumed = shape is None and system is None and not unknown
        return cls(problem, scale, peak, frame, box, batch, unknown, assumed)

    def restored(self, result: Result) -> Result:
        """Return a result in the user's units and frame."""
        result = in_units(result, self.scale, self.strength)
        offsets = (
            fullest_window(energy(result.image / per_image(self.scale, result.image)), self.frame)
            if self.unknown_support
            else None
        )

        def framed(values: Tensor) -> Tensor:
            rows = values.reshape(-1, *values.shape[-len(self.frame) :])
            if offsets is not None:
                rows = shift(rows, -offsets.repeat_interleave(len(rows) // len(offsets), 0))[
                    (slice(None), *self.box)
                ]
            whole = rows.new_zeros(len(rows), *self.frame)
            whole[(slice(None), *self.box)] = rows
            return whole.view(*values.shape[: -len(self.frame)], *self.frame)

        return on_objects(result, framed)


def _to_the_corner(
    b: Tensor, axes: int, origin: str | Sequence[float] | None
) -> tuple[Tensor, Sequence[float]]:
    """Return the shifts that take each pattern's zero frequency to index 0, and what is left over."""
    if not (origin is None or isinstance(origin, str)):
        place = np.array(to_numbers("origin", origin, {axes}, "'corner', 'middle' or an index on each axis"))
        if (place >= b.shape[1:]).any():
            raise InputError(f"origin {origin} lies outside of a pattern of shape {tuple(b.shape[1:])}.")
        whole = torch.tensor(-place.round(), dtype=torch.long, device=b.device)
        return whole.expand(len(b), -1), (place - place.round()).tolist()
    offsets = torch.tensor(
        [[-(side // 2) * (b.ndim - 1 - axis <= axes) for axis, side in enumerate(b.shape[1:])]]
    )
    middle = [origin == "middle"] * len(b)
    if origin is None:
        middle = [
            not in_corner(one) and in_corner(np.fft.ifftshift(one)) for one in b.clamp_min(0).cpu().numpy()
        ]
    return (offsets * torch.tensor(middle)[:, None]).to(b.device), ()


def _geometry(b: Tensor, shape: Sequence[int] | int | None, masks: Tensor | None) -> tuple[Shape, Shape]:
    """Return the shapes of one object and of its measurement."""
    found = tuple(b.shape)
    if masks is not None:
        if found[-masks.ndim :] != masks.shape:
            raise InputError(
                f"b has shape {found}, which must end in the masks' shape, {tuple(masks.shape)}."
            )
        if shape is not None and object_shape("masks", masks, shape) != masks.shape[1:]:
            raise InputError(
                f"masks has shape {tuple(masks.shape)}, but must be (K, *shape) for shape {shape}."
            )
        return tuple(masks.shape[1:]), tuple(masks.shape)
    if shape is None:
        check_not_colour("b", found, (3, 4, 6, 8))
        if len(found) < 2 or found[-1] % 2 or found[-2] % 2:
            raise InputError(
                f"b has shape {found}. Without shape=, the object is 2-D and half the size of b, "
                "so b needs two last axes of even length."
            )
        return (found[-2] // 2, found[-1] // 2), found[-2:]
    sides = to_shape(shape)
    pattern = found[-len(sides) :]
    if len(pattern) < len(sides) or any(outer < inner for inner, outer in zip(sides, pattern, strict=True)):
        raise InputError(f"b has shape {found}, which is too small for an object of shape {sides}.")
    return sides, pattern
