"""PhaseMax (Goldstein and Studer, 2018): maximise Re⟨anchor, x⟩ subject to |Ax| ≤ b."""

from collections.abc import Iterator

import torch
from torch import Tensor

from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import confine
from deepphasecut.solvers.descent import from_spectral_starts

PULL = 0.1
"""The anchor's length in a step. The optimum doesn't depend on it."""


def phasemax(
    problem: Problem, *, iterations: int = 2500, starts: int = 1, seed: int = 0, start: str = "saturated"
) -> Tensor:
    """Solve the convex program, with the spectral start as its anchor."""
    return from_spectral_starts(problem, iterates, iterations, starts, seed, start)


def iterates(problem: Problem, anchor: Tensor) -> Iterator[Tensor]:
    """Take the primal-dual steps of Chambolle and Pock, preconditioned by the illumination."""
    operator = problem.operator
    pull = PULL * anchor * torch.as_tensor(operator.illumination).mean()
    x, dual = anchor, torch.zeros_like(operator(anchor))
    measured = 1 if problem.weight is None else problem.weight > 0
    wanted = operator.total(problem.weigh(problem.magnitude.square()))
    while True:
        change = confine(problem, (pull - operator.adjoint(dual)) / operator.illumination)
        x = x + change
        spectrum = operator(x + change)
        dual += spectrum
        dual *= (1 - problem.magnitude * energy(dual).clamp_min(1e-30).rsqrt()).clamp_min(0) * measured
        # Noise tightens some bounds, which shrinks the optimum. It gets the measured energy back.
        found = operator.total(problem.weigh(energy(spectrum))).clamp_min(1e-30)
        yield x * per_image((wanted / found).sqrt(), x)
