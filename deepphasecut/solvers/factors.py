"""Low-rank factors of a semidefinite relaxation, X = Σ xᵢxᵢᴴ, shaped (images, rank, *shape)."""

from collections.abc import Callable

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.starts import best_start, first_objects, random_objects


def solve_from_factors(
    problem: Problem,
    relax: Callable[[Problem, Tensor, int], Tensor],
    close: Callable[[Problem, Tensor], Tensor],
    iterations: int,
    starts: int,
    seed: int,
    rank: int,
) -> Tensor:
    """Relax a random factor, and then halve its rank and relax it again until one object is left.

    A Fourier pattern's optimum mixes the object with its twin, so its leading eigenvector is neither.
    """
    generator = torch.Generator().manual_seed(seed)

    def attempt(trials: Problem, _: Tensor) -> tuple[Tensor, Tensor]:
        factor = relax(
            trials, random_factor(trials, rank, len(trials) // len(problem), generator), iterations
        )
        while factor.shape[1] > 1:
            factor = relax(trials, principal(factor, factor.shape[1] // 2), iterations)
        x = close(trials, upright_sign(factor[:, 0]))
        return x, x

    return best_start(problem, starts, seed, attempt, rank)


def random_factor(problem: Problem, rank: int, starts: int, seed: int | torch.Generator) -> Tensor:
    columns = problem.repeated(rank)
    noise = random_objects(columns, starts * rank, seed)
    if problem.constraint != "nonnegative":
        noise = noise - noise.mean(problem.operator.axes, keepdim=True)
    return first_objects(columns, noise).unflatten(0, (-1, rank)) / rank**0.5


def confined(problem: Problem, factor: Tensor) -> Tensor:
    return factor if problem.inside is None else factor * problem.inside[:, None]


def lifted_intensity(spectra: Tensor) -> Tensor:
    """Return diag(A X Aᴴ), from the spectra of a factor."""
    return energy(spectra).sum(1, keepdim=True)


def principal(factor: Tensor, rank: int) -> Tensor:
    """Return the factor of X's leading eigenvectors, the largest first. A non-finite X counts as 0."""
    flat = factor.flatten(2)
    flat = torch.where(per_image(flat.isfinite().flatten(1).all(1), flat), flat, 0)
    mix = torch.linalg.eigh(flat @ flat.mH).eigenvectors.flip(-1)[..., :rank]
    columns = (mix.mH @ flat).reshape(-1, *factor.shape[2:])
    return upright_sign(columns).unflatten(0, (-1, rank))
