"""The user's measurement, checked and brought to one form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import torch
from torch import Tensor

from deepphasecut.arrays import Array, finite, object_shape, to_masks, to_matrix, to_shape, to_tensor
from deepphasecut.errors import InputError, check_choice
from deepphasecut.physics.operators import CodedDiffraction, Fourier, Matrix, Operator, per_image
from deepphasecut.physics.problem import Constraint, Problem, take_rows

MOST_PIXELS = 2**27
"""The largest measurement of one object: 512³, or about 11,500²."""
KINDS = ("amplitude", "intensity")
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Patterns:
    signed: Tensor
    """One row of magnitudes for each image, scaled to a peak of 1 so that no unit can overflow.

    They are 0 where unmeasured, and negative where the intensity is.
    """
    scale: Tensor
    """What takes each answer back to the user's units."""
    valid: Tensor | None
    support: Tensor | None
    object_magnitude: Tensor | None
    operators: Callable[[bool], Operator]
    """Returns the operator for real objects, or for complex ones."""
    frame: Shape
    """The shape of the user's objects."""
    box: tuple[slice, ...]
    """The part of the frame that is solved for. Outside it the support is empty."""
    batch: Shape
    unknown_support: bool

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
    ) -> Self:
        check_choice("kind", kind, KINDS)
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
        operators: Callable[[bool], Operator]
        if matrix is not None:
            system, frame = to_matrix(matrix, values, shape)
            pattern: Shape = (len(system),)
            if values.shape[-1] != len(system):
                raise InputError(f"b has shape {tuple(values.shape)}, but matrix has {len(system)} rows.")
        else:
            system = None if masks is None else to_masks(masks, values)
            frame, pattern = _geometry(values, shape, system)
        if math.prod(pattern) > MOST_PIXELS:
            raise InputError(f"A pattern of shape {pattern} is past the limit of {MOST_PIXELS:,} pixels.")
        batch = tuple(values.shape[: -len(pattern)])

        measured = None if valid is None else _flags("valid", valid, batch, pattern, values)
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

        inside = None if support is None else _flags("support", support, batch, frame, values)
        box = tuple(slice(0, side) for side in frame)
        if system is None:
            if inside is not None and object_magnitude is None:
                box = _bounds(inside.any(0))
                inside = inside[(slice(None), *box)]
            operators = partial(Fourier, [part.stop - part.start for part in box], pattern)
        else:
            peak = system.abs().max()
            if peak == 0:
                name = "masks" if matrix is None else "matrix"
                raise InputError(f"{name} is all zero, so b says nothing of the object.")
            system, scale = system / peak, scale / peak
            operators = (
                partial(CodedDiffraction, system) if matrix is None else partial(Matrix, system, frame)
            )

        moduli = None
        if object_magnitude is not None:
            moduli = finite("object_magnitude", to_tensor("object_magnitude", object_magnitude))
            if moduli.is_complex() or (moduli < 0).any():
                raise InputError("object_magnitude is complex or negative, but must be abs(x).")
            moduli = _rows("object_magnitude", moduli.to(values), batch, frame)
            moduli = moduli / per_image(torch.where(scale > 0, scale, 1), moduli)
        inside = None if inside is None or inside.all() else inside
        return cls(values, scale, measured, inside, moduli, cache(operators), frame, box, batch, unknown)

    def __len__(self) -> int:
        return len(self.signed)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return take_rows(self, rows)

    @property
    def b(self) -> Tensor:
        return self.signed.clamp_min(0)

    def operator(self, constraint: Constraint) -> Operator:
        return self.operators(constraint != "complex")

    def problem(self, constraint: Constraint) -> Problem:
        problem = Problem.of(self.operator(constraint), constraint, self.signed, self.valid)
        return replace(problem, support=self.support, object_magnitude=self.object_magnitude)

    def framed(self, solved: Tensor) -> Tensor:
        """Return rows on the `box` in the user's frame and batch."""
        whole = solved.new_zeros(len(solved), *self.frame)
        whole[(slice(None), *self.box)] = solved
        return whole.view(*self.batch, *self.frame)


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


def _flags(name: str, array: Array, batch: Shape, shape: Shape, beside: Tensor) -> Tensor:
    flags = to_tensor(name, array).to(beside.device)
    if not ((flags == 0) | (flags == 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    flags = _rows(name, flags == 1, batch, shape)
    if not flags.flatten(1).any(1).all():
        what, where = ("pattern", "b was measured") if name == "valid" else ("object", "it may be nonzero")
        raise InputError(f"{name} is false on a whole {what}. It must be true where {where}.")
    return flags


def _rows(name: str, values: Tensor, batch: Shape, shape: Shape) -> Tensor:
    try:
        return values.expand(*batch, *shape).reshape(-1, *shape)
    except RuntimeError as error:
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, but must fit {(*batch, *shape)}."
        ) from error


def _bounds(support: Tensor) -> tuple[slice, ...]:
    """Return the smallest box around a support. What lies outside it then counts as oversampling."""
    return tuple(slice(int(places.min()), int(places.max()) + 1) for places in support.nonzero(as_tuple=True))
