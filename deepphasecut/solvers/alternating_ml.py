"""Alternating maximum likelihood, without a matrix.

The paper writes each intensity as aᵀHb, which is Re(conj(Aa)·Ab). That form is linear over the reals in
each factor for complex signals too, so the same two least-squares problems serve them.
"""

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import CodedDiffraction, energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain
from deepphasecut.physics.starts import random_objects, scaled_to_fit, spectral_start

SETTLED = 1e-6
"""The paper's stop: the relative change of an iteration."""


def alternating_ml(problem: Problem, *, iterations: int = 30, starts: int = 1, seed: int = 0) -> Tensor:
    """Solve for each factor in turn and average them (equations 5 to 9), from the spectral start.

    Further starts add noise to the first, and the best fit wins.
    """
    problem = problem.repeated(starts)
    noise = random_objects(problem, starts, seed)
    noise = noise - noise.mean(problem.operator.axes, keepdim=True)
    x = spectral_start(problem, noise)
    further = torch.arange(len(x), device=x.device) % starts > 0
    x = x + per_image(further, x) * scaled_to_fit(problem, noise)

    moving = torch.arange(len(x), device=x.device)
    for _ in range(iterations):
        rest, before = problem[moving], x[moving]
        first = half_step(rest, before)
        after = (first + half_step(rest, first)) / 2
        x[moving] = after
        moving = moving[_dot(after - before, after - before) > SETTLED**2 * _dot(after, after)]
        if not len(moving):
            break
    x = constrain(problem, upright_sign(x))
    return x[problem.best_rows(x, starts)]


def half_step(problem: Problem, fixed: Tensor, tolerance: float = 1e-3, iterations: int = 40) -> Tensor:
    """Return the a that minimises Σ (b² − Re(conj(A a)·A fixed))², equation 7.

    Preconditioned conjugate gradients start from `fixed`, and cut the gradient by `tolerance`.
    """
    operator = problem.operator
    spectrum = operator(fixed)
    weighted = problem.weigh(spectrum)
    exposure = operator.exposure.clamp_min(1e-30) if isinstance(operator, CodedDiffraction) else 1

    x = fixed
    remainder = operator.adjoint(weighted * (problem.magnitude.square() - energy(spectrum)))
    direction = remainder / exposure
    size = _dot(remainder, direction)
    # Below rounding, steps run away along the global phase, which the equations don't hold.
    explained = operator.adjoint(weighted * energy(spectrum))
    rounding = torch.finfo(size.dtype).eps ** 2 * _dot(explained, explained / exposure)
    goal = tolerance**2 * size + rounding
    for _ in range(iterations):
        active = size > goal
        if not active.any():
            break
        image = operator.adjoint(weighted * (operator(direction) * spectrum.conj()).real)
        curvature = _dot(direction, image)
        length = per_image(torch.where(active & (curvature > 0), size / curvature, 0), x)
        x = x + length * direction
        remainder = remainder - length * image
        preconditioned = remainder / exposure
        size, previous = _dot(remainder, preconditioned), size
        direction = preconditioned + per_image(torch.where(active, size / previous, 0), x) * direction
    return x


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.vecdot(first.flatten(1), second.flatten(1)).real
