"""Users' arrays and numbers in, checked tensors out, and back."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepphasecut.physics.instrument import MOST_BLURRED
from deepphasecut.runtime.errors import InputError

# An array, a tensor or nested lists. What comes back is of the kind that went in.
Array = Any
MOST_PIXELS = 2**27
"""The largest measurement of one object: 512³, or about 11,500²."""
MOST_COLUMNS = 2**13
"""Of a user's matrix, whose AᴴA is inverted."""


def to_tensor(name: str, array: Array, gradients: bool = False) -> Tensor:
    """Return a finite floating-point tensor: double precision stays, and all else becomes single."""
    if isinstance(array, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array. Fill it, and mark the measured pixels with valid=.")
    if not isinstance(array, Tensor):
        try:
            values = np.asarray(array)
            # The copy is in native byte order, writable and without negative strides, as torch needs.
            array = torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers, not {type(array).__name__}.") from error
    if array.ndim == 0 or array.numel() == 0:
        raise InputError(f"{name} has shape {tuple(array.shape)}, so it holds no image.")
    if array.dtype not in (torch.float64, torch.complex128):
        array = array.to(torch.complex64 if array.is_complex() else torch.float32)
    return (array if gradients else array.detach()).resolve_conj()


def finite(name: str, tensor: Tensor, advice: str = "") -> Tensor:
    if not tensor.isfinite().all():
        nans, infinities = int(tensor.isnan().sum()), int(tensor.isinf().sum())
        found = f"{nans} NaN" if nans else f"{infinities} infinite"
        raise InputError(f"{name} holds {found} value(s).{advice}")
    return tensor


def like(original: Array, tensor: Tensor) -> Array:
    """Return `tensor` on the device of `original`, or as NumPy if that is no tensor."""
    return tensor.to(original.device) if isinstance(original, Tensor) else tensor.cpu().numpy()[()]


def to_masks(masks: Array, beside: Tensor) -> Tensor:
    """Return coded-diffraction masks in the precision and on the device of `beside`."""
    tensor = finite("masks", to_tensor("masks", masks))
    if not 2 <= tensor.ndim <= 4:
        raise InputError(f"masks has shape {tuple(tensor.shape)}, but must be (K, *shape) in 1, 2 or 3-D.")
    return _beside(tensor, beside)


def to_matrix(
    matrix: Array, beside: Tensor, shape: Sequence[int] | int | None
) -> tuple[Tensor, tuple[int, ...]]:
    """Return a user's matrix as `to_masks` would, and the shape of the objects that it takes."""
    tensor = to_tensor("matrix", matrix)
    if tensor.ndim != 2:
        raise InputError(f"matrix has shape {tuple(tensor.shape)}, but must be (measurements, pixels).")
    if tensor.shape[1] > MOST_COLUMNS:
        raise InputError(f"matrix has {tensor.shape[1]:,} columns, past the limit of {MOST_COLUMNS:,}.")
    sides = to_shape(tensor.shape[1] if shape is None else shape)
    if math.prod(sides) != tensor.shape[1]:
        raise InputError(
            f"matrix has {tensor.shape[1]} columns, but shape {sides} has {math.prod(sides)} pixels."
        )
    return _beside(finite("matrix", tensor), beside), sides


def _beside(tensor: Tensor, beside: Tensor) -> Tensor:
    real = beside.dtype.to_real()
    return tensor.to(beside.device, real.to_complex() if tensor.is_complex() else real)


def to_shape(shape: Sequence[int] | int) -> tuple[int, ...]:
    sides = np.atleast_1d(shape)
    if sides.ndim != 1 or not 1 <= len(sides) <= 3 or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise InputError(f"shape must be 1, 2 or 3 positive whole numbers, not {shape!r}.")
    return tuple(sides.tolist())


def object_shape(name: str, images: Tensor, shape: Sequence[int] | int | None) -> tuple[int, ...]:
    """Return the spatial axes of `images`: `shape` if it is given, and else the last two."""
    if shape is None:
        check_not_colour(name, images.shape)
        return tuple(images.shape[-2:])
    sides = to_shape(shape)
    if images.shape[-len(sides) :] != sides:
        raise InputError(f"{name} has shape {tuple(images.shape)}, which doesn't end in {sides}.")
    return sides


def check_not_colour(name: str, shape: Sequence[int], channels: Sequence[int] = (3, 4)) -> None:
    """Refuse to take the rows of a colour picture for a batch of thin images."""
    if len(shape) >= 3 and shape[-1] in channels and min(shape[-3:-1]) > 2 * shape[-1]:
        raise InputError(
            f"{name} has shape {tuple(shape)}, which looks like colour on the last axis. Turn it to grey, or "
            "give channel_axis=-1. If it is not colour, give shape=."
        )


def to_flags(name: str, array: Array, batch: Sequence[int], shape: Sequence[int], beside: Tensor) -> Tensor:
    """Return one row of booleans for each image."""
    flags = to_tensor(name, array).to(beside.device)
    if not ((flags == 0) | (flags == 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    flags = to_rows(name, flags == 1, batch, shape)
    if not flags.flatten(1).any(1).all():
        what, where = ("pattern", "b was measured") if name == "valid" else ("object", "it may be nonzero")
        raise InputError(f"{name} is false on a whole {what}. It must be true where {where}.")
    return flags


def to_rows(name: str, values: Tensor, batch: Sequence[int], shape: Sequence[int]) -> Tensor:
    try:
        return values.expand(*batch, *shape).reshape(-1, *shape)
    except RuntimeError as error:
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, but must fit {(*batch, *shape)}."
        ) from error


def to_numbers(name: str, values: Any, counts: Collection[int], meaning: str) -> tuple[float, ...]:
    """Return a number or a few, which are finite and not negative."""
    numbers = np.atleast_1d(np.asarray(values, object))
    if numbers.ndim > 1 or len(numbers) not in counts:
        raise InputError(f"{name} must be {meaning}, not {values!r}.")
    for number in numbers:
        check_level(name, number)
    return tuple(map(float, numbers))


def to_blur(blur: Sequence[float], axes: int) -> tuple[float, ...]:
    """Return the share, and a width for each axis."""
    meaning = "the blurred share of the intensity, and its width in pixels (or one for each axis)"
    share, *widths = to_numbers("blur", blur, {2, 1 + axes}, meaning)
    if share > MOST_BLURRED:
        raise InputError(f"blur's share is {share:g}, but at most {MOST_BLURRED} can be undone.")
    return share, *widths * (axes // len(widths))


def pattern_of(shape: Sequence[int], oversampling: float | Sequence[float]) -> tuple[int, ...]:
    factors = to_numbers("oversampling", oversampling, {1, len(shape)}, "a number, or one for each axis")
    if min(factors) < 1:
        raise InputError(f"oversampling must be at least 1, not {oversampling!r}.")
    pattern = tuple(round(side) for side in np.multiply(shape, factors).tolist())
    check_pixels(pattern)
    return pattern


def check_pixels(pattern: tuple[int, ...]) -> None:
    if math.prod(pattern) > MOST_PIXELS:
        raise InputError(f"A pattern of shape {pattern} is past the limit of {MOST_PIXELS:,} pixels.")


def check_count(name: str, value: int | None, least: int = 1) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= value < 2**63):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_level(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 <= value < math.inf):
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
