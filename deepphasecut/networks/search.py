"""The unrolled model's iterations: relaxed reflections with a denoiser as the prior, coarse to fine.

Low frequencies are the least noisy and decide between an image and its twin, and a quarter of the pixels
costs a quarter of the time. So the starts compete on a coarse grid, and only the winner is refined.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from deepphasecut.networks.denoiser import Denoise
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import hio_update, object_of, relaxed_update
from deepphasecut.physics.resolution import coarser, enlarge
from deepphasecut.physics.starts import random_objects, scaled_to_fit

COARSEST_PIXELS = 40 * 40
CLEAN = 1e-3
"""Under this noise level the data alone give a better image than the denoiser does."""


class Schedule(NamedTuple):
    starts: int
    explore: int
    """Iterations without the denoiser, on the coarsest grid."""
    anneal: int
    """Iterations from strong denoising to weak, on the coarsest grid."""
    refine: int
    """Iterations on each finer grid."""
    settle: int
    """Iterations at the strength that suits the noise."""
    polish: int
    """The most HIO iterations for an image that doesn't fit yet."""


def final_sigma(noise: Tensor) -> Tensor:
    """Return the denoising strength at which to settle, for the noise of the magnitudes."""
    return (2.4 * noise).clamp(0.008, 0.2)


def search(problem: Problem, denoiser: Denoise, noise: Tensor, schedule: Schedule, seed: int) -> Tensor:
    """Return an object that fits each pattern."""
    grids = [problem]
    while grids[-1].operator.pixels > COARSEST_PIXELS and min(grids[-1].operator.shape) >= 16:
        grids.append(coarser(grids[-1]))

    trials = grids.pop().repeated(schedule.starts)
    field = trials.operator.embed(scaled_to_fit(trials, 2 + random_objects(trials, schedule.starts, seed)))
    for _ in range(schedule.explore):
        field, _ = relaxed_update(trials, field, lambda x: x, beta=1)
    x = _reflect(trials, field, denoiser, _annealing(0.3, 0.08, schedule.anneal, trials))
    x = x[trials.best_rows(x, schedule.starts)]

    for grid in reversed(grids):
        field = grid.operator.embed(enlarge(x, grid.operator.shape))
        x = _reflect(grid, field, denoiser, _annealing(0.15, 0.05, schedule.refine, grid))
    sigmas = final_sigma(noise).expand(schedule.settle, -1)
    x = _reflect(problem, problem.operator.embed(x), denoiser, sigmas, beta=0.9, every=1)
    return _polish(problem, x, noise, schedule.polish)


def _annealing(first: float, last: float, iterations: int, problem: Problem) -> Tensor:
    sigmas = torch.logspace(math.log10(first), math.log10(last), iterations).to(problem.magnitude)
    return sigmas[:, None].expand(-1, len(problem))


def _reflect(
    problem: Problem, field: Tensor, denoiser: Denoise, sigmas: Tensor, beta: float = 0.98, every: int = 2
) -> Tensor:
    """Iterate once for each row of `sigmas`, and return the mean of the last objects.

    Between calls of the denoiser, half of its last correction stands in for it.
    """
    correction = torch.zeros_like(problem.operator.extract(field))
    objects = []

    def prior(x: Tensor) -> Tensor:
        nonlocal correction
        if (len(sigmas) - 1 - iteration) % every:
            return x.add_(correction, alpha=0.5)
        denoised = denoiser(x, sigmas[iteration])
        correction = denoised - x
        return denoised

    averaged = min(8, (2 * len(sigmas) + 2) // 3)
    for iteration in range(len(sigmas)):
        field, x = relaxed_update(problem, field, prior, beta)
        if iteration >= len(sigmas) - averaged:
            objects.append(x)
    return torch.stack(objects).mean(0)


def _polish(problem: Problem, x: Tensor, noise: Tensor, iterations: int, between_checks: int = 50) -> Tensor:
    """Run plain HIO where the data are clean or contradict the prior, and keep each image's best fit."""
    goal = torch.where(noise < CLEAN, noise.clamp_min(1e-5), 2 * noise)
    rows = (problem.misfit(x) > goal).nonzero()[:, 0]
    field = problem.operator.embed(x[rows])
    for _ in range(iterations // between_checks):
        if not len(rows):
            break
        rest = problem[rows]
        for _ in range(between_checks):
            field = hio_update(rest, field)
        candidate = object_of(rest, field)
        misfit = rest.misfit(candidate)
        x[rows] = torch.where(per_image(misfit < rest.misfit(x[rows]), x), candidate, x[rows])
        unfinished = misfit > goal[rows]
        rows, field = rows[unfinished], field[unfinished]
    return x
