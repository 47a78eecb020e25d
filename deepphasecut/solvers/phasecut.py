"""PhaseCut (Waldspurger, d'Aspremont and Mallat, 2015): equations 15 to 19, relaxed.

It minimises Tr(MU) over U ⪰ 0 with a unit diagonal. U = VVᴴ is held by the objects A⁺(b ⊙ V).
"""

from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor

from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import object_of
from deepphasecut.solvers.descent import run
from deepphasecut.solvers.factors import confined, lifted_intensity, solve_from_factors
from deepphasecut.solvers.projections import iterate

CLOSING_ITERATIONS = 25


def phasecut(
    problem: Problem, *, iterations: int = 600, starts: int = 1, seed: int = 0, rank: int = 4
) -> Tensor:
    """Solve the relaxation, round it by halving its rank and solving again, and end with 25 steps of HIO."""
    return solve_from_factors(problem, relax, _close, iterations, starts, seed, rank)


def _close(problem: Problem, x: Tensor) -> Tensor:
    return object_of(problem, iterate(problem, problem.operator.embed(x), "hio", CLOSING_ITERATIONS))


def relax(problem: Problem, factor: Tensor, iterations: int) -> Tensor:
    return run(_iterates(problem, factor), iterations, len(problem))


def _iterates(problem: Problem, factor: Tensor) -> Iterator[Tensor]:
    """Minimise in turn over V, whose rows have unit length, and the objects, with Nesterov's momentum."""
    operator, ahead = problem.operator, factor
    magnitude = problem.magnitude[:, None]
    unmeasured = None if problem.weight is None else problem.weight[:, None] == 0
    for iteration in count():
        spectra = operator(ahead)
        gain = lifted_intensity(spectra).add_(1e-30).rsqrt_().mul_(magnitude)
        spectra *= gain if unmeasured is None else gain.add_(unmeasured)
        factor, previous = confined(problem, operator.pseudoinverse(spectra)), factor
        ahead = torch.lerp(previous, factor, 1 + iteration / (iteration + 3))
        yield factor
