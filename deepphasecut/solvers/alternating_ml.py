"""Alternating maximum likelihood, without a matrix.

The paper writes each intensity as aᵀHb, which is Re(conj(Aa)·Ab). That form is linear over the reals in
each factor for complex signals too, so the same two least-squares problems serve them.
"""

import math
from collections import deque
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import Fourier, energy, inner, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import confine, constrain
from deepphasecut.physics.starts import random_objects, scaled_to_fit, spectral_start
from deepphasecut.solvers.descent import SETTLED

FITS = 0.05
"""Wrong local optima leave residuals above this."""
SAME_FIT = 0.02
MOST_STARTS = 20


def alternating_ml(
    problem: Problem,
    *,
    iterations: int = 30,
    starts: int | None = None,
    seed: int = 0,
    averaging: bool = True,
    start: str = "saturated",
) -> Tensor:
    """Solve for each factor in turn and average them (equations 5 to 9), from the spectral start.

    An image that doesn't fit starts again with noise on its start, until it fits or finds the same fit twice.
    """
    generator = torch.Generator().manual_seed(seed)
    first = spectral_start(problem, random_objects(problem, 1, generator), start == "truncated")
    best = _settled(problem, first, iterations, averaging)
    least = problem.relative_misfit(best).nan_to_num(math.inf)
    rows = (least > FITS).nonzero()[:, 0]
    for _ in range(1, starts or (1 if isinstance(problem.operator, Fourier) else MOST_STARTS)):
        if not len(rows):
            break
        rest = problem[rows]
        noise = random_objects(rest, 1, generator)
        noise = confine(rest, noise - noise.mean(problem.operator.axes, keepdim=True))
        x = _settled(
            rest, scaled_to_fit(rest, first[rows] + scaled_to_fit(rest, noise)), iterations, averaging
        )
        misfit, before = rest.relative_misfit(x).nan_to_num(math.inf), least[rows]
        best[rows] = torch.where(per_image(misfit < before, x), x, best[rows])
        least[rows] = misfit.minimum(before)
        rows = rows[(least[rows] > FITS) & ~((misfit / before - 1).abs() < SAME_FIT)]
    return constrain(problem, upright_sign(best))


def _settled(problem: Problem, x: Tensor, iterations: int, averaging: bool) -> Tensor:
    return deque(islice(iterates(problem, x, averaging), iterations), maxlen=1)[0]


def iterates(problem: Problem, x: Tensor, averaging: bool = True) -> Iterator[Tensor]:
    """Yield the estimate after each iteration, until no image moves any more.

    Without averaging the factors a and b stay apart. The estimate is then b, at the scale of √(‖a‖·‖b‖).
    """
    estimate, fixed = x, x.clone()
    moving = torch.arange(len(x), device=x.device)
    while len(moving):
        rest, before = problem[moving], estimate[moving]
        first = half_step(rest, fixed[moving])
        second = half_step(rest, first)
        if averaging:
            fixed[moving] = after = (first + second) / 2
        else:
            fixed[moving] = second
            balance = (inner(first, first) / inner(second, second).clamp_min(1e-30)) ** 0.25
            after = second * per_image(balance, second)
        estimate = estimate.index_put((moving,), after)
        yield estimate
        moving = moving[inner(after - before, after - before) > SETTLED**2 * inner(after, after)]


def half_step(problem: Problem, fixed: Tensor, tolerance: float = 1e-3, iterations: int = 40) -> Tensor:
    """Return the a that minimises Σ (b² − Re(conj(A a)·A fixed))², equation 7.

    Preconditioned conjugate gradients start from `fixed`, and cut the gradient by `tolerance`.
    """
    operator = problem.operator
    spectrum = operator(fixed)
    weighted = problem.weigh(spectrum)

    def precondition(gradient: Tensor) -> Tensor:
        return confine(problem, gradient / operator.exposure)

    x = fixed
    remainder = operator.adjoint(weighted * (problem.intensity - energy(spectrum)))
    direction = precondition(remainder)
    size = inner(remainder, direction)
    # Below rounding, steps run away along the global phase, which the equations don't hold.
    explained = operator.adjoint(weighted * energy(spectrum))
    rounding = torch.finfo(size.dtype).eps ** 2 * inner(explained, precondition(explained))
    goal = tolerance**2 * size + rounding
    for _ in range(iterations):
        active = size > goal
        if not active.any():
            break
        image = operator.adjoint(weighted * (operator(direction) * spectrum.conj()).real)
        curvature = inner(direction, image)
        length = per_image(torch.where(active & (curvature > 0), size / curvature, 0), x)
        x = x + length * direction
        remainder = remainder - length * image
        preconditioned = precondition(remainder)
        size, previous = inner(remainder, preconditioned), size
        direction = preconditioned + per_image(torch.where(active, size / previous, 0), x) * direction
    return x
