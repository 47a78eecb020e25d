"""Plug-and-play: relaxed reflections with a denoiser in place of the constraint, from coarse grids to fine.

p = F⁻¹(prox(F y));   d = denoiser(crop(2p − y), σ);   y ← β·(pad(d) + y − p) + (1 − β)·p
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from deepphasecut.physics.operators import per_image
from deepphasecut.physics.prior import NOISE_RANGE, Denoise, Prior
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain, relaxed_update
from deepphasecut.physics.pyramid import coarser, enlarge
from deepphasecut.physics.starts import generators, random_objects, random_start
from deepphasecut.physics.supports import centred_outline
from deepphasecut.runtime.progress import tracked

SMALLEST_SIDE = 16
"""On smaller objects a picture's prior has nothing to go by."""


class Stage(NamedTuple):
    first: float
    last: float
    """The denoiser's σ, at the start and at the end."""
    beta: float


COARSEST, COARSE, FINEST = Stage(0.16, 0.04, 0.965), Stage(0.14, 0.04, 0.984), Stage(0.125, 0.04, 0.937)
VOLUMES, STEP_PER_SIGMA = Stage(0.3, 0.03, 0.97), 0.3
"""With the likelihood's proximal step, in variances of σ."""
COMPLEX_SIGMA = 2.25
"""The factor on σ for complex objects, which have twice the unknowns and no positivity."""
SIGMA_PER_NOISE = 1.7
"""For each of an object's real parts."""
STEP, VOLUME_STEP, BETA = 4.0, 1.5, 0.87
"""While an object settles: the likelihood's proximal step in variances of the noise, and the relaxation."""
MIRRORS = {2: ((), (-1,), (-2, -1), (-2,)), 3: ((), (-3, -1), (-2, -1), (-3, -2))}


def anneal(
    problem: Problem,
    denoiser: Denoise,
    seeds: Sequence[int],
    iterations: int = 56,
    starts: int = 3,
) -> Tensor:
    """Return the objects of independent searches, for a problem that was `repeated` for their seeds.

    In each, random starts compete on the coarsest grid, and fewer go on to each finer one: `starts` of them
    to that of half the size. On each grid the denoiser goes from strong to weak. A problem's guess takes the
    place of all but the finest.
    """
    grids, x, before = [problem], problem.guess, 1
    while (
        problem.guess is None
        and grids[-1].operator.pixels > (1.25 * SMALLEST_SIDE) ** len(problem.operator.shape)
        and min(grids[-1].operator.shape) >= SMALLEST_SIDE
    ):
        grids.append(coarser(grids[-1]))
    for grid in reversed(grids):
        # As many as keep a grid cheaper than the finest, or than one of 64×64.
        ratio = min(64, max(64 * 64, problem.operator.pixels) / grid.operator.pixels)
        alone = grid is problem and (ratio < 2 or problem.guess is not None)
        count = 1 if alone else max(1, round(starts * (ratio / 4) ** 0.7))
        trials = grid.repeated(count)
        if x is None:
            field = random_start(trials, 1.3 + random_objects(trials, count, generators(seeds)))
            for _ in range(iterations):
                field, _ = relaxed_update(trials, field, lambda x: x, beta=1)
        else:
            x = enlarge(x.unflatten(0, (-1, before))[:, :count].flatten(0, 1), grid.operator.shape)
            field = grid.operator.embed(x if problem.support is not None else centred_outline(x))
        first, last, beta = FINEST if grid is problem else COARSEST if x is None else COARSE
        sigmas = first * (last / first) ** torch.linspace(0, 1, iterations).to(field.real)
        sigmas = sigmas[:, None].expand(-1, len(trials)) * (1 if grid.operator.real else COMPLEX_SIGMA)
        prior = Prior.of(denoiser, trials, grid.operator.extract(field))
        x, before = _reflect(trials, field, prior, sigmas, beta, every=2), count
        x = x[trials.ranked_rows(x, count).flatten()]
    assert x is not None
    return x[::before]


def sharpen(problem: Problem, x: Tensor, denoiser: Denoise, iterations: int) -> Tensor:
    """Anneal volumes that are roughly right. A projection would fit the noise of their many dark pixels."""
    (first, last, beta), x = VOLUMES, x if problem.support is not None else centred_outline(x)
    prior = Prior.of(denoiser, problem, x)
    least = (SIGMA_PER_NOISE * problem.likelihood.noise / prior.scale).clamp(last, first)
    sigmas = first * (least / first) ** torch.linspace(0, 1, iterations).to(least)[:, None]
    steps = STEP_PER_SIGMA * (sigmas * prior.scale).square()
    return _reflect(problem, problem.operator.embed(x), prior, sigmas, beta, every=1, steps=steps)


def settle(problem: Problem, x: Tensor, denoiser: Denoise | None, iterations: int) -> Tensor:
    """Return the nearby objects that balance the likelihood with the prior, if there is one.

    A volume's denoiser is strong enough to get there in half of the iterations, at a shorter step.
    """
    step, iterations = (VOLUME_STEP, iterations // 2) if denoiser and x.ndim == 4 else (STEP, iterations)
    prior, noise = Prior.of(denoiser or (lambda x, _: x), problem, x), problem.likelihood.noise
    sigma = SIGMA_PER_NOISE * (1 if problem.operator.real else 2**0.5) * noise / prior.scale
    sigmas = sigma.clamp_max(NOISE_RANGE[1]).expand(iterations, -1)
    steps = (step * noise.square()).expand(iterations, -1)
    return _reflect(problem, problem.operator.embed(x), prior, sigmas, BETA, every=1, steps=steps)


def _reflect(
    problem: Problem,
    field: Tensor,
    prior: Prior,
    sigmas: Tensor,
    beta: float,
    every: int,
    steps: Tensor | None = None,
) -> Tensor:
    """Iterate once for each row of `sigmas`, and return the mean of the last objects.

    Between calls of the denoiser, part of its last correction stands in for it. The calls see each mirror
    image in turn, or the faint grid that a network draws would add up.
    """
    start = constrain(problem, problem.operator.extract(field))
    correction, total = torch.zeros_like(start), torch.zeros_like(start)

    def denoised(x: Tensor) -> Tensor:
        nonlocal correction
        calls, idle = divmod(len(sigmas) - 1 - iteration, every)
        if idle:
            return x.add_(correction, alpha=0.3)
        axes = MIRRORS.get(x.ndim - 1, MIRRORS[2][:2] * 2)[calls % 4]
        found = prior(x.flip(axes), sigmas[iteration]).flip(axes)
        correction = found - x
        return found

    averaged = min(8, (2 * len(sigmas) + 2) // 3)
    for iteration in tracked(range(len(sigmas)), "Iterations"):
        field, x = relaxed_update(problem, field, denoised, beta, None if steps is None else steps[iteration])
        if iteration >= len(sigmas) - averaged:
            total += x
    return finite_or(total / averaged, start)


def finite_or(x: Tensor, fallback: Tensor) -> Tensor:
    """Return x, but the fallback for each image that has diverged."""
    return torch.where(per_image(x.detach().flatten(1).sum(1).isfinite(), x), x, fallback)
