"""Detector noise: adding it to magnitudes, and estimating it from them."""

import math

import torch
from torch import Tensor

from deepphasecut.physics.operators import Fourier, Operator, energy

AGREEMENT = 1.6
"""Two estimates of the same noise lie within this factor."""


def shot_noise(b: Tensor, alpha: float | Tensor, normal: Tensor) -> Tensor:
    """Return √(b² + (2α/255)·b·ε), clipped at 0: prDeep's model, for images in [0, 1]."""
    return (b * (b + 2 * alpha / 255 * normal)).clamp_min(0).sqrt()


def gaussian_noise(b: Tensor, sigma: float, normal: Tensor) -> Tensor:
    """Return √(b² + σ·ε), clipped at 0."""
    return (b.square() + sigma * normal).clamp_min(0).sqrt()


def poisson_noise(b: Tensor, photons: float, axes: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Count `photons` in each pattern on average, and return the counts as magnitudes in b's units."""
    intensity = b.double().square()
    quantum = intensity.sum(axes, keepdim=True) / photons
    counts = torch.poisson(torch.where(quantum > 0, intensity / quantum, 0), generator)
    return (counts * quantum).sqrt().to(b.dtype)


def noise_from_oversampling(operator: Operator, b: Tensor, valid: Tensor | None) -> Tensor:
    """Estimate the standard deviation of each pattern's magnitudes. NaN where the data can't tell.

    The autocorrelation of an object of side N vanishes at lags of N and more. So one Fourier coefficient
    of every line of intensities is pure noise, and shot noise gives it the variance 4σ²·Σ b².
    """
    variances = b.new_zeros(len(b))
    lines = b.new_zeros(len(b))
    for axis, side, length in zip(operator.axes, operator.shape, operator.grid, strict=True):
        if not isinstance(operator, Fourier) or length // 2 < side:
            continue
        intensity = b.square().movedim(axis, -1).reshape(len(b), -1, length)
        coefficient = torch.fft.rfft(intensity)[..., length // 2]
        usable = intensity.sum(-1) > 0
        if valid is not None:
            usable &= valid.all(axis).reshape(len(b), -1)
        variances += torch.where(usable, energy(coefficient) / (4 * intensity.sum(-1)), 0).sum(-1)
        lines += usable.sum(-1)
    return (variances / lines).sqrt()


def friedel_asymmetry(operator: Operator, b: Tensor, valid: Tensor | None) -> Tensor:
    """Return the RMS difference of Friedel mates, over √2. For a real field, that is the noise."""
    differences = (b - operator.mirror(b)).square() / 2
    if valid is not None:
        differences = torch.where(valid & operator.mirror(valid), differences, math.nan)
    return differences.flatten(1).nanmean(1).sqrt()


def estimate_noise(operator: Operator, b: Tensor, valid: Tensor | None) -> Tensor:
    """Estimate the noise of each pattern's magnitudes by whatever redundancy it has. NaN if it has none."""
    noise = noise_from_oversampling(operator, b, valid)
    if not operator.real_field:
        return noise
    # Friedel pairs are many more than lines, so they are more exact, unless the two estimates disagree.
    # Then the pattern was symmetrized, or the object isn't real.
    asymmetry = friedel_asymmetry(operator, b, valid)
    disagree = asymmetry.isnan() | (asymmetry < noise / AGREEMENT) | (asymmetry > noise * AGREEMENT)
    return torch.where(disagree, noise, asymmetry)
