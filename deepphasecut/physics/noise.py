"""Detector noise: adding it to magnitudes, and estimating it from them."""

import math
from collections.abc import Callable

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
    of every line of intensities is pure noise, whose variance is the sum of the line's.
    """

    def variance(axis: int) -> Tensor:
        return energy(torch.fft.rfft(b.square(), dim=axis).select(axis, -1))

    return _level_of_lines(operator, b, valid, variance)


def asymmetry_of_lines(operator: Operator, b: Tensor, valid: Tensor | None) -> Tensor:
    """Return what `noise_from_oversampling` would if the differences of Friedel mates were all noise.

    For a real object the two agree, whatever kind of noise it has.
    """
    differences = _friedel_variances(operator, b.square(), valid)
    return _level_of_lines(operator, b, valid, lambda axis: differences.nanmean(axis) * b.shape[axis])


def estimate_noise(operator: Operator, b: Tensor, valid: Tensor | None) -> Tensor:
    """Estimate the noise of each pattern's magnitudes by whatever redundancy it has. NaN if it has none."""
    noise = noise_from_oversampling(operator, b, valid)
    if not operator.real_field:
        return noise
    # Friedel pairs are many more than lines, so they are more exact, unless the two disagree.
    # Then the pattern was symmetrized, or the object isn't real.
    from_pairs = _friedel_variances(operator, b, valid).flatten(1).nanmean(1).sqrt()
    ratio = asymmetry_of_lines(operator, b, valid) / noise
    return torch.where(from_pairs.isnan() | (ratio < 1 / AGREEMENT) | (ratio > AGREEMENT), noise, from_pairs)


def _friedel_variances(operator: Operator, values: Tensor, valid: Tensor | None) -> Tensor:
    variances = (values - operator.mirror(values)).square() / 2
    return variances if valid is None else torch.where(valid & operator.mirror(valid), variances, math.nan)


def _level_of_lines(
    operator: Operator, b: Tensor, valid: Tensor | None, variance: Callable[[int], Tensor]
) -> Tensor:
    """Turn the summed variance of each whole line of intensities into a σ, by shot noise's 4σ²·Σ b²."""
    levels = [b.new_full((len(b), 1), math.nan)]
    for axis in operator.axes if isinstance(operator, Fourier) else ():
        if operator.grid[axis] // 2 >= operator.shape[axis]:
            level = variance(axis) / (4 * b.square().sum(axis))
            level = level if valid is None else torch.where(valid.all(axis), level, math.nan)
            levels.append(level.nan_to_num(math.nan, math.nan).reshape(len(b), -1))
    return torch.cat(levels, 1).nanmean(1).sqrt()
