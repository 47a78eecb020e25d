"""Detector noise: adding it to magnitudes, and estimating it from them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import TINY, Likelihood, total
from deepphasecut.physics.operators import Fourier, energy, per_image
from deepphasecut.physics.problem import Problem

ROUNDING = 1e-5
"""Of the magnitudes. No noise is taken to be less."""
SIGNIFICANT = 3.0
"""In standard errors."""


def shot_noise(b: Tensor, alpha: float | Tensor, normal: Tensor) -> Tensor:
    """Return √(b² + (2α/255)·b·ε), clipped at 0: prDeep's model, for images in [0, 1]."""
    return (b * (b + 2 * alpha / 255 * normal)).clamp_min(0).sqrt()


def gaussian_noise(b: Tensor, sigma: float, normal: Tensor) -> Tensor:
    """Return √(b² + σ·ε), clipped at 0."""
    return (b.square() + sigma * normal).clamp_min(0).sqrt()


def poisson_noise(
    b: Tensor, photons: Sequence[float], axes: tuple[int, ...], generator: torch.Generator
) -> Tensor:
    """Count photons, and return the counts as magnitudes in b's units.

    `photons` holds each pattern's expected count, or the ends of a range for a log-uniform one.
    """
    intensity, least, most = b.double().square(), min(photons), max(photons)
    quantum = intensity.sum(axes, keepdim=True) / least
    if most > least:
        quantum = quantum * (least / most) ** torch.empty_like(quantum).uniform_(generator=generator)
    counts = torch.poisson(torch.where(quantum > 0, intensity / quantum, 0), generator)
    return (counts * quantum).sqrt().to(b.dtype)


def with_noise(problem: Problem, x: Tensor | None = None) -> Problem:
    """Return the problem with the gain and read variance that its data show, or else with a gain of NaN.

    The autocorrelation of an object of side N vanishes from lag N on. So those Fourier coefficients of every
    line of intensities are pure noise, whose variance is the sum of the line's. Lines with gaps, and patterns
    that are less than twice oversampled, show it once the pattern of a fitted object `x` is taken away.
    """
    likelihood = problem.likelihood
    power, light, pixels, samples = _noise_of_lines(problem, x)
    mean = total(likelihood.intensity.clamp_min(0), likelihood.measured) / total(
        torch.ones_like(likelihood.intensity), likelihood.measured
    )
    # The read variance over the gain, from none at all to so much that the noise is Gaussian.
    offsets = mean[:, None] * mean.new_tensor([0, *(2.0**power for power in range(-14, 8))])
    variances = (light[:, None] + offsets[..., None] * pixels[:, None]).clamp_min(TINY)
    ratios, samples = power[:, None] / variances, samples[:, None]
    gains = torch.where(samples > 0, ratios, math.nan).nanmedian(2).values
    for _ in range(3):  # A few lines may hold hot pixels, so none counts for more than chance allows.
        gains = (ratios.minimum(SIGNIFICANT**2 * gains[..., None]) * samples).sum(2) / samples.sum(2)
    deviances = ((gains[..., None] * variances).clamp_min(TINY).log() * samples).sum(2)
    deviances[:, 0] -= SIGNIFICANT**2
    best = deviances.nan_to_num(math.inf).argmin(1, keepdim=True)
    gain, offset = gains.gather(1, best)[:, 0], offsets.gather(1, best)[:, 0]
    found = replace(likelihood, gain=gain, read_variance=gain * offset)
    if isinstance(problem.operator, Fourier) and not any(problem.operator.offset):
        # What aliasing adds to the lines is the same at Friedel mates, whose differences then show less.
        gain = gain * asymmetry(problem.operator, found).nan_to_num(1).clamp_max(1)
    least = 4 * ROUNDING**2 * mean
    gain, read_variance = gain.maximum(least), torch.where(gain > least, gain * offset, 0)
    return replace(problem, likelihood=replace(likelihood, gain=gain, read_variance=read_variance))


def asymmetry(operator: Fourier, likelihood: Likelihood) -> Tensor:
    """Return the squared differences of Friedel mates, over those of noise. 1 for a real object."""
    mates = operator.mirror(likelihood.intensity)
    paired = likelihood.measured & operator.mirror(likelihood.measured)
    variance = likelihood.variance_of_pixels()
    variance = variance + operator.mirror(variance)
    # Dim pairs differ by noise alone, and would only dilute what a phase shows.
    level = (likelihood.intensity + mates).clamp_min(0).square()
    weight = level / ((level + SIGNIFICANT**4 * variance) * variance).clamp_min(TINY)
    return total(weight * (likelihood.intensity - mates).square(), paired) / total(weight * variance, paired)


def _noise_of_lines(problem: Problem, x: Tensor | None) -> list[Tensor]:
    """Return each line's squared noise, its light and its pixels, and how many samples the first is from."""
    operator, likelihood = problem.operator, problem.likelihood
    measured, errors = likelihood.measured, likelihood.intensity
    share = measured.to(errors) if likelihood.weight is None else measured / likelihood.weight.clamp_min(TINY)
    light = errors.clamp_min(0) * share
    if x is not None:
        expected = problem.expected(x)
        errors = (errors - expected) * measured
    if not isinstance(operator, Fourier):  # Noise is then what the fit leaves, of each pixel.
        left = (1 - problem.unknowns / measured.flatten(1).sum(1)).clamp_min(0.1)
        light = light if x is None else (light + expected * share) / 2
        samples = measured * (light > 0) * (x is not None)
        return [v.flatten(1) for v in (errors.square() / per_image(left, errors), light, share, samples)]
    lines = []
    for axis, side, length in zip(operator.axes, operator.shape, operator.grid, strict=True):
        first = min(side, length // 2)
        power = (
            energy(torch.fft.rfft(errors, dim=axis)).narrow(axis, first, length // 2 + 1 - first).mean(axis)
        )
        usable = light.sum(axis) > 0
        if x is None:  # An object that may be anywhere in the field is taken to be oversampled.
            usable &= measured.all(axis) & (first == side or side == length)
        parts = (power, light.sum(axis), share.sum(axis), usable * max(1, length + 1 - 2 * first))
        lines.append([part.reshape(len(errors), -1) for part in parts])
    return [torch.cat(parts, 1) for parts in zip(*lines, strict=True)]
