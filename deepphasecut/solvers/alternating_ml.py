"""Alternating maximum likelihood, without a matrix.

The paper writes each intensity as aᵀHb, which is Re(conj(Aa)·Ab). That form is linear over the reals in
each factor for complex signals too, so the same two least-squares problems serve them.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import Fourier, energy, inner, per_image, to_single
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import confine, constrain
from deepphasecut.physics.starts import random_objects, scaled_to_fit, spectral_start
from deepphasecut.solvers.descent import SETTLED

FITS = 0.05
"""Wrong local optima leave residuals above this."""
SAME_FIT = 0.02
MOST_STARTS = 20
MOST_INNER_ITERATIONS = 40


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
        best[rows] = rest.better(best[rows], x)
        least[rows] = misfit.minimum(before)
        rows = rows[(least[rows] > FITS) & ~((misfit / before - 1).abs() < SAME_FIT)]
    return constrain(problem, upright_sign(best))


def _settled(problem: Problem, x: Tensor, iterations: int, averaging: bool) -> Tensor:
    return deque(islice(iterates(problem, x, averaging), iterations), maxlen=1)[0]


def iterates(problem: Problem, x: Tensor, averaging: bool = True) -> Iterator[Tensor]:
    """Yield the estimate after each iteration, until no image moves any more.

    Without averaging the factors a and b stay apart. The estimate is then b, at the scale of √(‖a‖·‖b‖).
    """
    estimate, a, b = x, x.clone(), x.clone()
    moving = torch.arange(len(x), device=x.device)
    while len(moving):
        rest, before = problem[moving], estimate[moving]
        first, accuracy = half_step(rest, b[moving], a[moving])
        second, _ = half_step(rest, first, b[moving], accuracy)
        if averaging:
            a[moving] = b[moving] = after = (first + second) / 2
        else:
            a[moving], b[moving] = first, second
            balance = (inner(first, first) / inner(second, second).clamp_min(1e-30)) ** 0.25
            after = second * per_image(balance, second)
        estimate = estimate.index_put((moving,), after)
        yield estimate
        moving = moving[inner(after - before, after - before) > SETTLED**2 * inner(after, after)]


def half_step(
    problem: Problem, fixed: Tensor, start: Tensor, accuracy: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the a that minimises Σ (b² − Re(conj(A a)·A fixed))², equation 7, and its relative accuracy.

    By default that is the square of the start's error, which is all that an iteration can gain. Only the
    gradient at `start` needs the problem's precision, so conjugate gradients run in single.
    """
    operator = problem.operator
    spectrum = operator(fixed)
    explained = ((spectrum if torch.equal(start, fixed) else operator(start)) * spectrum.conj()).real
    gradient = confine(problem, operator.adjoint(problem.weigh(problem.intensity - explained) * spectrum))

    curvature = operator.total(energy(spectrum)) / math.prod(operator.pattern)
    size = inner(gradient, gradient / operator.illumination).sqrt().clamp_min(1e-30)
    error = size / (curvature * inner(fixed, fixed * operator.illumination).sqrt()).clamp_min(1e-30)
    if accuracy is None:
        # Below rounding, steps would run away along the global phase, which the equations don't hold.
        accuracy = (error * error.clamp(1e-4, 0.1)).clamp_min(max(1e-12, 2 * torch.finfo(size.dtype).eps))

    single = operator.single
    spectrum, inside = (
        spectrum.to(torch.complex64),
        None if problem.inside is None else to_single(problem.inside),
    )
    conjugate, weighted = spectrum.conj_physical(), to_single(problem.weigh(spectrum))

    def normal(x: Tensor) -> Tensor:
        image = single(x).mul_(conjugate)
        image.imag.zero_()
        x = single.adjoint(image.mul_(weighted))
        return x if inside is None else x * inside

    scale = per_image(size, start)
    step = _conjugate_gradients(normal, to_single(gradient / scale), single.illumination, accuracy / error)
    return start + scale * step, accuracy


def _conjugate_gradients(
    normal: Callable[[Tensor], Tensor], remainder: Tensor, diagonal: Tensor | float, tolerance: Tensor
) -> Tensor:
    """Solve normal(x) = remainder, until the preconditioned remainder has shrunk by `tolerance`."""
    x, direction = torch.zeros_like(remainder), remainder / diagonal
    size = inner(remainder, direction)
    goal = tolerance.clamp_min(1e-5).square() * size
    for _ in range(MOST_INNER_ITERATIONS):
        active = size > goal
        if not active.any():
            break
        image = normal(direction)
        curvature = inner(direction, image)
        length = per_image(torch.where(active & (curvature > 0), size / curvature, 0), x)
        x.addcmul_(length, direction)
        remainder = remainder - length * image
        preconditioned = remainder / diagonal
        size, previous = inner(remainder, preconditioned), size
        direction = preconditioned + per_image(torch.where(active, size / previous, 0), x) * direction
    return x
