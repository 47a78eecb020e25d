"""Regularisation by denoising: minimise ½‖b − |Ax|‖² + (λ/2)·xᵀ(x − D(x)), from HIO's answer."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

import torch
from torch import Tensor

from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import CodedDiffraction, Fourier, per_image
from deepphasecut.physics.prior import Denoise, Prior
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain, object_of
from deepphasecut.solvers.descent import run
from deepphasecut.solvers.projections import project

LEVELS = (50 / 255, 40 / 255, 20 / 255, 10 / 255)
STRENGTH = 33.0
"""λ is this times the noise."""
HIO_STARTS = 50


def prdeep(
    problem: Problem,
    *,
    denoiser: Denoise,
    iterations: int = 200,
    starts: int = 3,
    seed: int = 0,
) -> Tensor:
    """prDeep (Metzler and others, 2018): accelerated proximal gradient, at four falling levels of D.

    Each of `starts` whole runs begins with its own HIO, and the best fit wins.
    """
    plain, runs = isinstance(problem.operator, Fourier), []
    for number in range(starts if plain else 1):  # With masks, every start leads to one answer.
        x = _start(problem, HIO_STARTS if plain else 1, seed + number)
        for level in LEVELS:
            pull = _prior(problem, x, denoiser, level)
            x = run(_accelerated(problem, x, pull), iterations, len(x), settled=2e-3)
        runs.append(x)
    x = torch.stack(runs, 1).flatten(0, 1)
    return x[problem.repeated(len(runs)).ranked_rows(x, len(runs))[:, 0]]


def _accelerated(problem: Problem, x: Tensor, pull: Callable[[Tensor], Tensor]) -> Iterator[Tensor]:
    ahead = x
    for iteration in count():
        x, previous = pull(object_of(problem, problem.operator.embed(ahead))), x
        ahead = torch.lerp(previous, x, 1 + iteration / (iteration + 3))
        yield x


def on_red(
    problem: Problem,
    *,
    denoiser: Denoise,
    iterations: int = 200,
    starts: int = 10,
    seed: int = 0,
) -> Tensor:
    """On-RED (Wu and others, 2019): plain gradient steps at one level, each on a random half of the masks."""
    x = _start(problem, starts, seed)
    level = LEVELS[2 if isinstance(problem.operator, Fourier) else 3]
    share = 0.5 if isinstance(problem.operator, CodedDiffraction) else 1  # of the data in a step
    pull = _prior(problem, x, denoiser, level, share * STRENGTH)

    def iterates(x: Tensor) -> Iterator[Tensor]:
        generator = torch.Generator().manual_seed(seed)
        while True:
            part = _random_half(problem, generator)
            change = object_of(part, part.operator.embed(x)) - x
            x = pull(x + change * part.operator.illumination / problem.operator.illumination)
            yield x

    return run(iterates(x), iterations, len(x), settled=1e-3)


def _start(problem: Problem, starts: int, seed: int) -> Tensor:
    """On noisy coded patterns HIO wanders off, and RAAR settles."""
    if isinstance(problem.operator, Fourier):
        return project("hio", problem, starts=starts, seed=seed)
    return project("raar", problem, iterations=100, starts=starts, seed=seed)


def _random_half(problem: Problem, generator: torch.Generator) -> Problem:
    operator = problem.operator
    if not isinstance(operator, CodedDiffraction):
        return problem
    chosen = torch.randperm(len(operator.masks), generator=generator)[::2].to(operator.masks.device)
    likelihood = problem.likelihood
    half = problem.given(
        intensity=likelihood.intensity[:, chosen],
        weight=None if likelihood.weight is None else likelihood.weight[:, chosen],
    )
    return replace(half, operator=CodedDiffraction(operator.masks[chosen], operator.real))


def _prior(
    problem: Problem, x: Tensor, denoiser: Denoise, level: float, strength: float = STRENGTH
) -> Callable[[Tensor], Tensor]:
    """Return RED's proximal step, (x + λ·D(x))/(1 + λ), for objects as bright as x."""
    prior = Prior.of(denoiser, problem, x)
    noise = with_noise(problem, x).likelihood.noise
    noise = noise / (prior.scale * torch.as_tensor(problem.operator.illumination).mean().sqrt())
    weight, sigma = per_image(strength * noise, x), (1.5 * noise).clamp_min(level)
    return lambda x: constrain(problem, (x + weight * prior(x, sigma)) / (1 + weight))
