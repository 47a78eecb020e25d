"""The instrument's part of a problem, fitted to given objects: blur, background, centre and hot pixels."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from deepphasecut.physics.coherence import damping, deblurred
from deepphasecut.physics.likelihood import total
from deepphasecut.physics.noise import SIGNIFICANT
from deepphasecut.physics.off_centre import fourier
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Problem

Refit = Callable[[Problem, Tensor], Tensor]

MOST_BLURRED = 0.8
"""The share of the intensity. Undoing more would drown the pattern in noise."""
BY_CHANCE = math.erfc(SIGNIFICANT / 2**0.5) / 2
"""The share of pixels that noise takes significantly below their mean."""
OUTLYING = 7
"""How many times its neighbours' misfit marks a pixel as hot."""


def with_blur(problem: Problem, x: Tensor, refit: Refit) -> Problem:
    """Fit the share of the intensity that partial coherence or the detector spreads, and how far.

    An object takes up most of a blur's error, so the step is by the misfit that is left after a `refit`.
    """
    grid, blur = problem.operator.grid, problem.likelihood.blur
    assert blur is not None
    # Much wider, a blur would be a background.
    least, most = blur.new_tensor(
        [[0, *[0.2] * len(grid)], [MOST_BLURRED, *(max(3, side / 16) for side in grid)]]
    )
    change, _ = _scoring_step(lambda values: under_blur(problem, values, x), blur, x, refit)
    change = change / (3 * change.abs() / (blur + 0.1)).amax(1, keepdim=True).clamp_min(1)
    return under_blur(problem, (blur + change).clamp(least, most), x)


def under_blur(problem: Problem, blur: Tensor, x: Tensor) -> Problem:
    """Return the problem with a blur and its halo. The objects stand in for pixels that a fit doesn't see."""
    light = _whole(problem.given(blur=blur), x)
    return problem.given(blur=blur, halo=light - per_image(1 - blur[:, 0], light) * deblurred(light, blur))


def _whole(problem: Problem, x: Tensor) -> Tensor:
    likelihood = problem.likelihood
    intensity = torch.where(likelihood.fitted, likelihood.intensity, problem.expected(x))
    return intensity - per_image(likelihood.background, intensity)


def strongest_blur(problem: Problem, x: Tensor) -> Tensor:
    """Return the most blur that can be undone before the pattern turns negative, beyond its noise.

    A coherent pattern has zeros between its speckles, and a blur fills them in. An object that was fitted
    without the blur has taken up most of it, and shows too little.
    """
    likelihood, light = problem.likelihood, _whole(problem, x)
    axes, weight = problem.operator.axes, 1 if likelihood.weight is None else likelihood.weight.clamp_min(0.1)
    variance = likelihood.variance(light + per_image(likelihood.background + likelihood.gain, light)) / weight
    # Most of a volume is too dark for any deficit to be significant.
    counted = (light.square() > SIGNIFICANT**2 * variance) | (len(axes) < 3)
    chance = BY_CHANCE * counted.flatten(1).sum(1)
    best, strongest = (
        light.new_ones(len(light), 1 + len(axes)) * light.new_tensor([0, *[1] * len(axes)]),
        light.new_zeros(len(light)),
    )
    for width in (0.6, 0.8, 1.05, 1.4, 1.85, 2.5):
        blur = torch.full_like(best, width)
        blur[:, 0] = 0
        for step in (2, 4, 8, 16, 32):  # bisection
            trial = blur.clone()
            trial[:, 0] += MOST_BLURRED / step
            deficit = deblurred(light, trial).clamp_max(0) * per_image(1 - trial[:, 0], light)
            beyond = total(deficit.square() > SIGNIFICANT**2 * variance, likelihood.fitted)
            blur = torch.where((beyond <= chance)[:, None], trial, blur)
        strength = -damping(blur, problem.operator.grid).log().flatten(1).mean(1).to(strongest)
        best, strongest = (
            torch.where((strength > strongest)[:, None], blur, best),
            strongest.maximum(strength),
        )
    return best


def with_background(problem: Problem, x: Tensor, refit: Refit) -> Problem:
    """Fit an even intensity that doesn't come from the object."""
    for _ in range(2):
        likelihood = problem.likelihood
        unit = (10 * likelihood.gain + likelihood.background)[:, None]
        level = likelihood.background[:, None] / unit
        change, _ = _scoring_step(partial(_on_a_background, problem, unit), level, x, refit)
        problem = _on_a_background(problem, unit, (level + change).clamp_min(0))
    return problem


def _on_a_background(problem: Problem, unit: Tensor, level: Tensor) -> Problem:
    return problem.given(background=(level * unit)[:, 0])


def with_centre(problem: Problem, x: Tensor, refit: Refit) -> Problem:
    """Move one pattern's zero frequency to where a real object fits best. A complex one fits any centre."""
    operator = problem.operator
    assert isinstance(operator, Fourier) and len(problem) == 1

    def moved(offset: Tensor) -> Problem:
        return replace(
            problem, operator=fourier(operator.shape, operator.grid, operator.real, offset[0].tolist(), x)
        )

    offset = x.real.new_tensor([operator.offset])
    change, error = _scoring_step(moved, offset, x, refit)
    significant = change.abs() > SIGNIFICANT * error
    return moved(offset + (change * significant).clamp(-0.3, 0.3)) if significant.any() else problem


def without_outliers(problem: Problem, x: Tensor) -> Problem:
    """Leave out pixels far brighter than a fitted object makes them, where their neighbours fit."""
    likelihood, expected = problem.likelihood, problem.expected(x)
    errors = (likelihood.intensity.clamp_min(0).sqrt() - expected.sqrt()).square() * likelihood.measured
    around, count = errors, likelihood.measured.to(errors)
    for axis in problem.operator.axes:
        around, count = (sum(v.roll(by, axis) for by in range(-3, 4)) for v in (around, count))  # type: ignore[assignment]
    usual = ((around - errors) / (count - 1).clamp_min(1)).maximum(
        per_image(errors.flatten(1).mean(1), errors)
    )
    surrounded = count > 0.7 * 7 ** len(problem.operator.axes)
    hot = surrounded & (errors > OUTLYING**2 * usual) & (likelihood.intensity > 1.7 * expected)
    if not hot.any():
        return problem
    weight = (~hot).to(errors) if likelihood.weight is None else likelihood.weight * ~hot
    free = None if likelihood.free is None else likelihood.free & ~hot
    return problem.given(intensity=likelihood.intensity * ~hot, weight=weight, free=free)


def _scoring_step(
    pose: Callable[[Tensor], Problem], values: Tensor, x: Tensor, refit: Refit
) -> tuple[Tensor, Tensor]:
    """Return one step of Fisher scoring for each image's parameters, and their standard errors."""
    nudge = 0.02
    problems = [pose(values), *(pose(values + nudge * one) for one in torch.eye(values.shape[1]).to(values))]
    expected, *nudged = (problem.expected(refit(problem, x)) for problem in problems)
    likelihood = problems[0].likelihood
    weights = (likelihood.precision(expected) * likelihood.fitted).sqrt()
    design = torch.stack([((one - expected) / nudge * weights).flatten(1) for one in nudged], 1).double()
    errors = ((likelihood.intensity - expected) * weights).flatten(1).double()
    inverse = torch.linalg.pinv(design @ design.mT, hermitian=True)
    dispersion = (
        errors.square().sum(1, keepdim=True) / total(torch.ones_like(weights), likelihood.fitted)[:, None]
    )
    change = (inverse @ (design @ errors[..., None]))[..., 0]
    return change.to(values), (inverse.diagonal(dim1=1, dim2=2) * dispersion).sqrt().to(values)
