"""Partial coherence and a detector's point spread: a blur of the intensities.

The kernel is a point plus a Gaussian. Each image has its own row: the share that the Gaussian takes, and then
its width on each axis, in pixels.
"""

import math

import torch
from torch import Tensor

from deepphasecut.physics.operators import per_image


def damping(blur: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Return the factor on the object's autocorrelation, at the lags that a real transform stores."""
    share, *widths = blur.double().unbind(1)
    factor = share
    for side, width in zip(grid, widths, strict=True):
        lags = torch.fft.fftfreq(side, dtype=torch.double, device=blur.device)
        factor = factor[..., None] * torch.exp(
            -2 * (math.pi * per_image(width, factor)[..., None] * lags) ** 2
        )
    return (factor + per_image(1 - share, factor))[..., : grid[-1] // 2 + 1]


def blurred(intensity: Tensor, blur: Tensor) -> Tensor:
    return _filtered(intensity, damping(blur, intensity.shape[1:])).clamp_min(0)


def deblurred(intensity: Tensor, blur: Tensor) -> Tensor:
    """Undo a blur. The point keeps the damping from 0, so noise grows by at most 1 / (1 − share)."""
    return _filtered(intensity, 1 / damping(blur, intensity.shape[1:]))


def _filtered(intensity: Tensor, factor: Tensor) -> Tensor:
    # A pattern's range is so wide that single precision would turn its dark parts negative.
    axes = tuple(range(1, intensity.ndim))
    lagged = torch.fft.rfftn(intensity.double(), dim=axes) * factor
    return torch.fft.irfftn(lagged, intensity.shape[1:], axes).to(intensity.dtype)
