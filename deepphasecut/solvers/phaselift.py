"""PhaseLift (Candès, Eldar, Strohmer and Voroninski, 2013): equation 14, relaxed.

It fits diag(A X Aᴴ) to the intensities over X ⪰ 0. By Parseval the fit fixes the trace, so no term holds it.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from deepphasecut.physics.operators import inner, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain
from deepphasecut.solvers.descent import run
from deepphasecut.solvers.factors import confined, lifted_intensity, solve_from_factors

FLOOR = 0.01
"""Weights are 1/(b² + this share of its mean), as for shot noise."""


def phaselift(
    problem: Problem, *, iterations: int = 600, starts: int = 1, seed: int = 0, rank: int = 4
) -> Tensor:
    """Solve the relaxation, and round it by halving its rank and solving again."""
    return solve_from_factors(problem, relax, constrain, iterations, starts, seed, rank)


def relax(problem: Problem, factor: Tensor, iterations: int) -> Tensor:
    return run(_iterates(problem, factor), iterations, len(problem))


def _iterates(problem: Problem, factor: Tensor) -> Iterator[Tensor]:
    """Take conjugate gradient steps. Along a line the loss is a quartic, so each length is exact."""
    operator = problem.operator
    squares = problem.magnitude.square()
    mean = per_image(operator.total(squares) / math.prod(operator.pattern), squares)
    weights = problem.weigh(1 / (squares + FLOOR * mean + 1e-30))[:, None]
    spectra = operator(factor)
    direction = earlier = torch.zeros_like(factor)
    size = torch.full((len(factor),), math.inf, dtype=squares.dtype, device=factor.device)

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return operator.total(weights * first * second)[:, 0]

    while True:
        errors = lifted_intensity(spectra) - problem.intensity[:, None]
        gradient = confined(problem, operator.adjoint(weights * errors * spectra))
        descent = gradient / operator.illumination
        turn = (inner(descent, gradient - earlier) / size).nan_to_num(0, 0).clamp_min(0)
        direction = per_image(turn, factor) * direction - descent
        earlier, size = gradient, inner(descent, gradient)

        moves = operator(direction)
        linear, square = 2 * (spectra.conj() * moves).real.sum(1, keepdim=True), lifted_intensity(moves)
        slope = (
            dot(errors, linear),
            dot(linear, linear) + 2 * dot(errors, square),
            3 * dot(linear, square),
            2 * dot(square, square),
        )
        length = _first_minimum(*slope)
        factor = factor + per_image(length, factor) * direction
        spectra = spectra + per_image(length, spectra) * moves
        yield factor


def _first_minimum(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    """Return a root of the slope a + bt + ct² + dt³, by Newton steps that the cubic term keeps bounded."""
    t = torch.zeros_like(a)
    for _ in range(4):
        value, derivative = a + t * (b + t * (c + t * d)), b + t * (2 * c + 3 * t * d)
        t = t - (value / derivative.abs().maximum((value.square() * d) ** (1 / 3))).nan_to_num(0, 0, 0)
    return t
