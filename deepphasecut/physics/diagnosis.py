"""What the data say, without the truth: which constraints they allow, and whether an answer fits."""

import math

import torch
from torch import Tensor

from deepphasecut.physics.noise import AGREEMENT, asymmetry_of_lines, estimate_noise, noise_from_oversampling
from deepphasecut.physics.operators import CodedDiffraction, Fourier, Operator
from deepphasecut.physics.problem import CONSTRAINTS, Constraint, Problem
from deepphasecut.physics.projections import object_of

EXACT = 1e-3
"""A residual below this counts as a fit, however clean the data are."""
SLACK = {True: 1.06, False: 1.2}
"""The factor by which a residual may pass the estimated noise, with and without Friedel pairs to show it."""
LOUDEST_NOISE = 0.25
"""Wrong objects reach residuals not far above this, so a fit to noisier data shows nothing."""


def allowed_constraints(operator: Operator, b: Tensor, valid: Tensor | None) -> tuple[Constraint, ...]:
    """Return the constraints that no pattern of the batch rules out, the strictest first."""
    if not isinstance(operator, Fourier):
        return CONSTRAINTS
    # Where the noise is unknown it is NaN, and no comparison with it rules anything out.
    noise = noise_from_oversampling(operator, b, valid) + 1e-5 * _rms(b, valid)
    if (asymmetry_of_lines(operator, b, valid) > AGREEMENT * noise).any():
        return ("complex",)
    if valid is None:
        # A non-negative object has a non-negative autocorrelation.
        autocorrelation = torch.fft.ifftn(b.square(), dim=operator.axes, norm="ortho").real
        if (autocorrelation.flatten(1).amin(1) < -8 * 2 * noise * _rms(b, valid)).any():
            return ("real", "complex")
    return CONSTRAINTS


def contradicted(operator: Operator, residuals: Tensor, b: Tensor, valid: Tensor | None) -> Tensor:
    """Tell where a residual is too far above the noise for noise to explain it, or the noise is unknown."""
    return (residuals > EXACT) & ~(
        residuals <= 2.5 * noise_from_oversampling(operator, b, valid) / _rms(b, valid)
    )


def residual(operator: Operator, x: Tensor, b: Tensor, valid: Tensor | None) -> Tensor:
    """Return ‖|A x| − b‖ / ‖b‖ over the valid pixels of whole patterns, and 0 for a blank one."""
    magnitude = torch.fft.fftn(operator.embed(x), dim=operator.axes, norm="ortho").abs()
    return _rms(magnitude - b, valid) / _rms(b, valid).clamp_min(torch.finfo(b.dtype).tiny)


def redundancy(operator: Operator, valid: Tensor | None, b: Tensor) -> Tensor:
    """Return the number of independent measurements for each real unknown, for each image."""
    valid = torch.ones_like(b, dtype=torch.bool) if valid is None else valid
    if operator.real_field:
        equations = (valid | operator.mirror(valid)).flatten(1).sum(1) / 2
    else:
        equations = valid.flatten(1).sum(1).float()
    if isinstance(operator, CodedDiffraction):
        equations *= torch.linalg.matrix_rank(operator.masks.flatten(1)) / len(operator.masks)
    return equations / (operator.pixels if operator.real else 2 * operator.pixels)


def converged(problem: Problem, x: Tensor, b: Tensor, valid: Tensor | None) -> Tensor:
    """Tell where the residual is down at the noise, in a measurement that determines the object."""
    operator = problem.operator
    ratio = redundancy(operator, valid, b)
    determined = ratio > 1.2
    if isinstance(operator, CodedDiffraction):
        determined &= (operator.exposure > 0).all()
    elif sum(side > 1 for side in operator.shape) < 2:
        determined &= False

    noise = estimate_noise(operator, b, valid) / _rms(b, valid)
    if noise.isnan().any():
        # No redundancy shows the noise directly. It is then what the nearest best fit leaves unexplained.
        fitted = x
        for _ in range(10):
            fitted = object_of(problem, operator.embed(fitted))
        unexplained = residual(operator, fitted, b, valid) / (1 - 1 / ratio).sqrt()
        noise = torch.where(noise.isnan(), unexplained, noise)
    at_the_noise = residual(operator, x, b, valid) <= (SLACK[operator.real_field] * noise).clamp_min(EXACT)
    return determined & at_the_noise & (noise < LOUDEST_NOISE)


def _rms(values: Tensor, valid: Tensor | None) -> Tensor:
    squares = values.square() if valid is None else torch.where(valid, values.square(), math.nan)
    return squares.flatten(1).nanmean(1).sqrt()
