"""Colour pictures: each channel has its own pattern, and all share one twin and one shift."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from deepphasecut.api.arrays import Array, to_shape, to_tensor
from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.registration import pose_of, posed
from deepphasecut.runtime.errors import InputError
from deepphasecut.search.result import Result


class Channels:
    """Moves the channels' axis to the end of the batch, and back."""

    axis: int
    count: int

    def __init__(self, name: str, values: Tensor, axis: int, shape: Any, plain: bool = True) -> None:
        if not plain:
            raise InputError(
                "channel_axis is for plain Fourier magnitudes. Masks and a matrix leave no twin or shift "
                "open, so put the channels first, as a batch."
            )
        self.axes = 2 if shape is None else len(to_shape(shape))
        if not (isinstance(axis, Integral) and -values.ndim <= axis < values.ndim > self.axes):
            raise InputError(f"{name} has shape {tuple(values.shape)}, with no channels on axis {axis!r}.")
        self.axis, self.count = axis % values.ndim - values.ndim, values.shape[axis]

    def to_the_batch(self, values: Tensor) -> Tensor:
        return values.movedim(self.axis, -1 - self.axes)

    def back(self, values: Tensor) -> Tensor:
        return values.movedim(-1 - self.axes, self.axis)

    def beside(self, name: str, array: Array | None) -> Array | None:
        """Move the channels of a mask or a guess too. One with the axes of a single channel serves all."""
        if array is None or isinstance(array, str):
            return array
        values = to_tensor(name, array)
        return self.to_the_batch(values) if values.ndim >= max(self.axes + 1, -self.axis) else values

    def restored(self, result: Result) -> Result:
        """Give each picture one error, residual and verdict, and its channels their place."""
        moved: dict[str, Any] = {
            name: self.back(getattr(result, name)) for name in ("image", "uncertainty", "support", "valid")
        }
        return replace(_by_picture(result, self.axes), **moved)


def shared_guess(rough: Result, channels: int) -> Tensor:
    """Return for each channel the mean of its picture's channels, turned and shifted like the best one."""
    x = rough.image / per_image(rough.image.flatten(1).norm(dim=1).clamp_min(TINY), rough.image)
    pictures, errors = x.unflatten(0, (-1, channels)), rough.error.view(-1, channels)
    best = pictures[torch.arange(len(pictures)), errors.argmin(1)].repeat_interleave(channels, 0)
    x = posed(x, *pose_of(x, best))
    x = x * per_image(torch.linalg.vecdot(x.flatten(1), best.flatten(1)).sgn(), x)
    weights = per_image(errors.clamp_min(1e-3) ** -2, pictures)
    return (weights * x.view(pictures.shape)).sum(1).repeat_interleave(channels, 0)


def _by_picture(result: Result, axes: int) -> Result:
    power = energy(result.image).double().flatten(-axes).sum(-1).clamp_min(TINY)
    lit, channels = power > TINY, power.shape[-1]
    lit |= ~lit.any(-1, keepdim=True)  # A channel may be black, as long as its picture isn't.

    def pooled(shares: Tensor) -> Tensor:
        return ((shares.square() * power).sum(-1) / power.sum(-1)).sqrt().to(shares)

    def pictures(texts: tuple[str, ...]) -> list[list[str]]:
        kept = [text * counts for text, counts in zip(texts, lit.flatten().tolist(), strict=True)]
        rows = (kept[first : first + channels] for first in range(0, len(kept), channels))
        return [list(dict.fromkeys(filter(None, row))) for row in rows]

    names: dict[str, Any] = {
        name: tuple(row[0] if len(row) == 1 else "mixed" for row in pictures(getattr(result, name)))
        for name in ("methods", "constraints")
    }
    return replace(
        result,
        error=pooled(result.error),
        residual=pooled(result.residual),
        converged=(result.converged | ~lit).all(-1),
        causes=tuple(map(" ".join, pictures(result.causes))),
        **names,
    )
