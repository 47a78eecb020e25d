"""What the data say, without the truth: which constraints they allow, and whether an answer fits."""

import math
from enum import IntEnum

import torch
from torch import Tensor

from deepphasecut.physics.noise import AGREEMENT, asymmetry_of_lines, estimate_noise, noise_from_oversampling
from deepphasecut.physics.operators import CodedDiffraction, Fourier, Operator
from deepphasecut.physics.problem import CONSTRAINTS, Constraint, Problem
from deepphasecut.physics.projections import object_of

EXACT = 1e-3
"""A residual below this counts as a fit, however clean the data are."""
SLACK = 1.25
"""The factor by which a residual may pass the estimated noise."""
FIT_SLACK = {True: 1.07, False: 1.2}
"""The same for what the nearest best fit leaves, with and without Friedel pairs to show the noise."""
LOUDEST_NOISE = 0.25
"""Wrong objects reach residuals not far above this, so a fit to noisier data shows nothing."""
LEAST_REDUNDANCY = 1.2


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
    return _rms(operator.magnitudes(x) - b, valid) / _rms(b, valid).clamp_min(torch.finfo(b.dtype).tiny)


def redundancy(problem: Problem) -> Tensor:
    """Return the number of independent measurements for each real unknown, for each image."""
    operator = problem.operator
    measured = problem.weigh(torch.ones_like(problem.magnitude)).ceil()
    equations = operator.total(measured) / (2 if operator.real_field else 1)
    if isinstance(operator, CodedDiffraction):
        equations *= operator.independent_share
    pixels = operator.pixels if problem.support is None else problem.support.flatten(1).sum(1)
    return equations / (pixels * (1 if operator.real or problem.object_magnitude is not None else 2))


class Cause(IntEnum):
    """Why an image has not converged."""

    NONE = 0
    STALLED = 1
    UNKNOWN_NOISE = 2
    NOISY = 3
    ONE_DIMENSIONAL = 4
    UNLIT = 5
    UNDERDETERMINED = 6


def diagnose(problem: Problem, x: Tensor, b: Tensor, valid: Tensor | None) -> Tensor:
    """Return each image's `Cause`. There is none if it fits to the noise, and the fit determines it."""
    operator = problem.operator
    ratio = redundancy(problem)
    # A wrong object can hide under the noise. It shows in that even the nearest best fit leaves too much.
    fitted, found = x, residual(operator, x, b, valid)
    for _ in range(10 if (found > EXACT).any() else 0):
        fitted = object_of(problem, operator.embed(fitted))
    left_by_a_fit = (1 - 1 / (ratio * (2 if operator.real_field else 1))).clamp_min(0.1).sqrt()
    unexplained = residual(operator, fitted, b, valid) / left_by_a_fit
    noise = estimate_noise(operator, b, valid) / _rms(b, valid)
    unknown = noise.isnan()
    noise = torch.where(unknown, unexplained, noise)
    at_the_noise = (found <= EXACT) | (found <= SLACK * noise) & (
        unexplained <= FIT_SLACK[operator.real_field] * noise + EXACT
    )

    causes = torch.where(at_the_noise, Cause.NONE, Cause.STALLED)
    if isinstance(operator, Fourier):  # Through masks a wrong object fits badly, but here it would pass.
        causes[unknown & (found > EXACT)] = Cause.UNKNOWN_NOISE
    causes[~(noise < LOUDEST_NOISE)] = Cause.NOISY
    if isinstance(operator, CodedDiffraction) and not operator.lit:
        causes[:] = Cause.UNLIT
    plain = isinstance(operator, Fourier) and problem.object_magnitude is None
    if plain and sum(side > 1 for side in operator.shape) < 2:
        causes[:] = Cause.ONE_DIMENSIONAL
    else:
        # With the object's magnitude, one whole pattern has just as many equations as there are phases.
        causes[ratio < (LEAST_REDUNDANCY if problem.object_magnitude is None else 1)] = Cause.UNDERDETERMINED
    return causes


def explain(cause: Cause, operator: Operator) -> str:
    scarce = (
        "Too few masks, or too few that differ" if isinstance(operator, CodedDiffraction) else "Too few rows"
    )
    return {
        Cause.NONE: "",
        Cause.STALLED: "The residual is above the noise. More starts, or another method, may help.",
        Cause.UNKNOWN_NOISE: "The fit is not exact, and no whole, twice oversampled line shows the noise.",
        Cause.NOISY: "Noise, or what no object explains, is over a quarter of the signal.",
        Cause.ONE_DIMENSIONAL: "Many 1-D signals share one Fourier magnitude. Masks tell them apart.",
        Cause.UNLIT: "Some pixels are 0 in every mask, so nothing measures them.",
        Cause.UNDERDETERMINED: f"{'Too little oversampling' if isinstance(operator, Fourier) else scarce}: "
        f"it takes {LEAST_REDUNDANCY} independent measurements for each unknown.",
    }[cause]


def _rms(values: Tensor, valid: Tensor | None) -> Tensor:
    squares = values.square() if valid is None else torch.where(valid, values.square(), math.nan)
    return squares.flatten(1).nanmean(1).sqrt()
