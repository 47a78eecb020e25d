"""The user's measurement, checked and brought to one form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from deepphasecut.arrays import Array, finite, object_shape, to_masks, to_shape, to_tensor
from deepphasecut.errors import InputError
from deepphasecut.physics.operators import CodedDiffraction, Fourier, Operator, per_image
from deepphasecut.physics.problem import Constraint

MOST_PIXELS = 2**27
"""The largest measurement of one object: 512³, or about 11,500²."""


@dataclass(frozen=True)
class Patterns:
    b: Tensor
    """One row for each image, scaled to a peak of 1 so that no unit can overflow. 0 where unmeasured."""
    scale: Tensor
    """What takes each answer back to the user's units."""
    valid: Tensor | None
    masks: Tensor | None
    shape: tuple[int, ...]
    batch: tuple[int, ...]

    @classmethod
    def checked(
        cls, b: Array, shape: Sequence[int] | int | None, masks: Array | None, valid: Array | None
    ) -> Self:
        magnitudes = to_tensor("b", b)
        if magnitudes.is_complex():
            raise InputError("b is complex, but must hold magnitudes. If it is a spectrum, pass abs(b).")
        coded = None if masks is None else to_masks(masks, magnitudes)
        sides, pattern = _geometry(magnitudes, shape, coded)
        if math.prod(pattern) > MOST_PIXELS:
            raise InputError(f"A pattern of shape {pattern} is past the limit of {MOST_PIXELS:,} pixels.")
        batch = tuple(magnitudes.shape[: -len(pattern)])

        measured = None if valid is None else _measured(valid, magnitudes).reshape(-1, *pattern)
        magnitudes = magnitudes.reshape(-1, *pattern)
        if measured is not None:
            if not measured.flatten(1).any(1).all():
                raise InputError("valid is false on a whole pattern. It must be true where b was measured.")
            magnitudes = torch.where(measured, magnitudes, 0)
            measured = None if measured.all() else measured
        finite("b", magnitudes, " Mark unmeasured pixels as false in valid=.")
        if (magnitudes < 0).any():
            raise InputError(f"b holds negative values, down to {magnitudes.min():.3g}. Magnitudes can't be.")

        scale = magnitudes.flatten(1).amax(1)
        magnitudes = magnitudes / per_image(torch.where(scale > 0, scale, 1), magnitudes)
        if coded is not None:
            peak = coded.abs().max()
            if peak == 0:
                raise InputError("masks is all zero, so b says nothing of the object.")
            coded, scale = coded / peak, scale / peak
        return cls(magnitudes, scale, measured, coded, sides, batch)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        b, valid = self.b[rows], None if self.valid is None else self.valid[rows]
        return replace(self, b=b, scale=self.scale[rows], valid=valid, batch=(len(b),))

    def operator(self, constraint: Constraint) -> Operator:
        real = constraint != "complex"
        return (
            Fourier(self.shape, self.b.shape[1:], real)
            if self.masks is None
            else CodedDiffraction(self.masks, real)
        )


def _geometry(
    b: Tensor, shape: Sequence[int] | int | None, masks: Tensor | None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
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


def _measured(valid: Array, b: Tensor) -> Tensor:
    flags = to_tensor("valid", valid).to(b.device)
    if not ((flags == 0) | (flags == 1)).all():
        raise InputError("valid must hold only true and false, or 1 and 0.")
    try:
        return (flags == 1).expand(b.shape)
    except RuntimeError as error:
        raise InputError(f"valid has shape {tuple(flags.shape)}, but b has {tuple(b.shape)}.") from error
