"""Wirtinger flow (Candès, Li and Soltanolkotabi, 2015): gradient descent on Σ (|Ax|² − b²)²."""

import math
from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor

from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import confine
from deepphasecut.solvers.descent import from_spectral_starts


def wirtinger_flow(
    problem: Problem, *, iterations: int = 2500, starts: int = 1, seed: int = 0, start: str = "saturated"
) -> Tensor:
    return from_spectral_starts(problem, iterates, iterations, starts, seed, start)


def iterates(problem: Problem, x: Tensor) -> Iterator[Tensor]:
    """Step by the paper's μ = min(1 − exp(−t/330), 0.2).

    Those steps suit its masks. Where one would raise the loss, it is undone and that image's steps halve.
    """
    operator = problem.operator
    mean_intensity = operator.total(problem.magnitude.square()) / math.prod(operator.pattern)
    unit = 1 / (mean_intensity * torch.as_tensor(operator.illumination).mean()).clamp_min(1e-30)

    def loss_and_gradient(x: Tensor) -> tuple[Tensor, Tensor]:
        spectrum = operator(x)
        errors = energy(spectrum) - problem.intensity
        weighted = problem.weigh(errors)
        return operator.total(weighted * errors), confine(problem, operator.adjoint(weighted * spectrum))

    loss, gradient = loss_and_gradient(x)
    for iteration in count(1):
        trial = x - per_image(min(1 - math.exp(-iteration / 330), 0.2) * unit, x) * gradient
        new_loss, new_gradient = loss_and_gradient(trial)
        lower = new_loss <= loss
        x = torch.where(per_image(lower, x), trial, x)
        gradient = torch.where(per_image(lower, x), new_gradient, gradient)
        loss, unit = torch.where(lower, new_loss, loss), torch.where(lower, unit, unit / 2)
        yield x
