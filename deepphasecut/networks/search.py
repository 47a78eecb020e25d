"""The unrolled model's iterations: relaxed reflections with a denoiser as the prior, coarse to fine.

Low frequencies are the least noisy and decide between an image and its twin, and a quarter of the pixels
costs a quarter of the time. So many starts compete on a coarse grid, and fewer go on to each finer one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from deepphasecut.networks.denoiser import NOISE_RANGE, Denoise
from deepphasecut.networks.orientation import centred
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain, object_of, relaxed_update
from deepphasecut.physics.resolution import coarser, enlarge
from deepphasecut.physics.starts import random_objects, random_start
from deepphasecut.solvers.projections import iterate, project

COARSEST_PIXELS = 20 * 20
CLEAN = 1e-3
"""Under this noise level the data alone give a better image than the denoiser does."""
STUCK = 1.15
"""An image whose misfit is this many times what noise would leave is tried again."""
CONTRADICTED = 1.35
"""Past this, the object may be unlike all that the denoiser knows, and HIO gets its turn."""
EXACT = 1e-4
POLISHING_ROUNDS = 16


class Schedule(NamedTuple):
    starts: float
    """On the grid of half the size. A coarser one has more, and the finest one."""
    explore: int
    """Iterations without the denoiser, on the coarsest grid."""
    anneal: int
    """Iterations from strong denoising to weak, on each grid."""
    settle: int
    """Iterations at the strength that suits the noise."""
    thorough: bool
    """Whether images that don't fit get further attempts."""


class Stage(NamedTuple):
    first: float
    last: float
    """The denoiser's σ, at the start and at the end."""
    beta: float


COARSEST, COARSE, FINEST = Stage(0.16, 0.05, 0.973), Stage(0.14, 0.05, 0.984), Stage(0.13, 0.03, 0.937)

COMPLEX_HEAT = 1.7
"""Complex objects have twice the unknowns and no positivity, so they need a stronger prior."""


@dataclass(frozen=True)
class Search:
    denoiser: Denoise
    schedule: Schedule

    def __call__(self, problem: Problem, noise: Tensor, seed: int) -> Tensor:
        """Return an object that fits each pattern."""
        generator = torch.Generator().manual_seed(seed)
        # Averaging Friedel pairs halves the noise's variance.
        floor = (noise * (0.5**0.5 if problem.operator.real_field else 1)).clamp_min(1e-5)
        x = self.settle(problem, self.descend(problem, generator), noise)
        if not self.schedule.thorough:
            return x

        def improve(limit: Tensor, attempt: Callable[[Problem, Tensor], Tensor]) -> None:
            """Replace the images whose misfit is over the limit by another attempt."""
            rows = (problem.misfit(x) > limit).nonzero()[:, 0]
            if len(rows):
                x[rows] = attempt(problem[rows], rows)

        def anew(rest: Problem, rows: Tensor) -> Tensor:
            return _better(rest, x[rows], self.settle(rest, self.descend(rest, generator), noise[rows]))

        def by_hio(rest: Problem, rows: Tensor, start: Tensor) -> Tensor:
            """A blur can fit better than the object, so short of a whole fit both are judged denoised."""
            goal = STUCK * floor[rows]
            found = self.polish(rest, start, goal)
            denoised = _better(rest, x[rows], self.settle(rest, found, noise[rows]))
            whole = (rest.misfit(found) <= goal.clamp_min(EXACT)) & (rest.misfit(denoised) > goal)
            return torch.where(per_image(whole, x), found, denoised)

        contradicted = (CONTRADICTED * floor).clamp_min(EXACT)
        improve(STUCK * floor.clamp_min(2 * CLEAN), anew)
        improve(
            torch.where(noise < CLEAN, STUCK * floor, math.inf),
            lambda rest, rows: by_hio(rest, rows, x[rows]),
        )
        improve(
            contradicted,
            lambda rest, rows: by_hio(rest, rows, project("hio", rest, iterations=100, seed=seed)),
        )
        improve(contradicted, lambda rest, rows: self.fit(rest, x[rows]))
        return x

    def descend(self, problem: Problem, generator: torch.Generator) -> Tensor:
        """Anneal random starts on the coarsest grid, and the best of them on each finer one."""
        grids = [problem]
        while grids[-1].operator.pixels > COARSEST_PIXELS and min(grids[-1].operator.shape) >= 16:
            grids.append(coarser(grids[-1]))
        x, before = None, 0
        for grid in reversed(grids):
            starts = self.starts_on(grid, problem)
            trials = grid.repeated(starts)
            if x is None:
                field = random_start(trials, 1.3 + random_objects(trials, starts, generator))
                for _ in range(self.schedule.explore):
                    field, _ = relaxed_update(trials, field, lambda x: x, beta=1)
            else:
                x = x.unflatten(0, (-1, before))[:, :starts].flatten(0, 1)
                field = grid.operator.embed(centred(trials, enlarge(x, grid.operator.shape)))
            first, last, beta = FINEST if grid is problem else COARSEST if x is None else COARSE
            sigmas = _geometric(field.real.new_full((len(trials),), first), last, self.schedule.anneal)
            sigmas *= 1 if grid.operator.real else COMPLEX_HEAT
            x, before = self.reflect(trials, field, sigmas, beta, every=2), starts
            x = x[trials.ranked_rows(x, starts).flatten()]
        assert x is not None
        return x[::before]

    def starts_on(self, grid: Problem, finest: Problem) -> int:
        """Return as many starts as keep a grid cheaper than the finest, or than one of 64×64."""
        ratio = min(64, max(64 * 64, finest.operator.pixels) / grid.operator.pixels)
        return 1 if ratio < 2 and grid is finest else max(1, round(self.schedule.starts * (ratio / 4) ** 0.7))

    def settle(self, problem: Problem, x: Tensor, noise: Tensor) -> Tensor:
        sigmas = (2.25 * noise).clamp(NOISE_RANGE[0], 0.2).expand(self.schedule.settle, -1)
        return self.reflect(problem, problem.operator.embed(x), sigmas, beta=0.82, every=1)

    def reflect(self, problem: Problem, field: Tensor, sigmas: Tensor, beta: float, every: int) -> Tensor:
        """Iterate once for each row of `sigmas`, and return the mean of the last objects.

        Between calls of the denoiser, part of its last correction stands in for it. Every other call sees the
        mirror image, which averages out some of its errors.
        """
        start = constrain(problem, problem.operator.extract(field))
        correction, total = torch.zeros_like(start), torch.zeros_like(start)

        def prior(x: Tensor) -> Tensor:
            nonlocal correction
            calls, idle = divmod(len(sigmas) - 1 - iteration, every)
            if idle:
                return x.add_(correction, alpha=0.3)
            sigma = sigmas[iteration]
            denoised = self.denoiser(x.flip(-1), sigma).flip(-1) if calls % 2 else self.denoiser(x, sigma)
            correction = denoised - x
            return denoised

        averaged = min(8, (2 * len(sigmas) + 2) // 3)
        for iteration in range(len(sigmas)):
            field, x = relaxed_update(problem, field, prior, beta)
            if iteration >= len(sigmas) - averaged:
                total += x
        return finite_or(total / averaged, start)

    def fit(self, problem: Problem, x: Tensor, iterations: int = 30) -> Tensor:
        """Return the nearby object that fits best, with no prior."""
        plain = replace(self, denoiser=lambda x, _: x)
        return plain.reflect(problem, problem.operator.embed(x), torch.zeros(iterations), beta=0.85, every=1)

    def polish(self, problem: Problem, x: Tensor, goal: Tensor) -> Tensor:
        """Run HIO until each image's misfit is down at its goal, and return its best fit."""
        rows, field = torch.arange(len(x), device=x.device), problem.operator.embed(x)
        for _ in range(POLISHING_ROUNDS):
            rest = problem[rows]
            field = iterate(rest, field, "hio", 80)
            x[rows] = _better(rest, x[rows], self.fit(rest, object_of(rest, field), 8))
            unfinished = rest.misfit(x[rows]) > goal[rows]
            rows, field = rows[unfinished], field[unfinished]
            if not len(rows):
                break
        return x


def finite_or(x: Tensor, fallback: Tensor) -> Tensor:
    """Return x, but the fallback for each image that has diverged."""
    return torch.where(per_image(x.detach().flatten(1).sum(1).isfinite(), x), x, fallback)


def _better(problem: Problem, old: Tensor, new: Tensor) -> Tensor:
    return torch.where(per_image(problem.misfit(new) < problem.misfit(old), old), new, old)


def _geometric(first: Tensor, last: Tensor | float, count: int) -> Tensor:
    return first * (last / first) ** torch.linspace(0, 1, count).to(first)[:, None]
