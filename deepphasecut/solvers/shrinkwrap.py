"""Shrinkwrap (Marchesini and others, 2003): projections that find the support as they go."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain, project_magnitude
from deepphasecut.physics.supports import blur, wrap
from deepphasecut.solvers.projections import Schedule, iterate

ITERATIONS = 700
BETWEEN_UPDATES = 20
SETTLING = 3
"""Iterations of ER that turn a copy of the field into an estimate of the object."""
MEMORY = 0.6
"""The weight of earlier estimates. One alone is noisy enough to tear holes in the support."""
SIGMAS = (2.0, 0.8)
"""The blur of the first update and of the last ones, in pixels."""
ANNEALING = 0.6
"""The share of a schedule in which the blur narrows."""
THRESHOLDS = (0.002, 0.15)
"""The least and the most, as shares of the blurred object's peak."""
LEAST_WHILE_ANNEALING = 0.05
SHARP = 0.1
"""Under this threshold the blur fades out."""
OF_NOISE, OF_ERROR = 0.6, 2.2
"""Between those bounds, the threshold is this multiple of the residual, or of its systematic part."""
SHRINKING, GROWTH = 0.85, 1.15
"""The most that an update changes the support's area."""
FEWEST_EQUATIONS = 1.5
"""For each unknown. A support with fewer would fit anything."""


class Wrapped(NamedTuple):
    x: Tensor
    support: Tensor | None
    history: Tensor
    """The residual at each update, shaped (rows, updates)."""


def default_schedule(iterations: int = ITERATIONS) -> Schedule:
    """HIO explores, RAAR settles, and ER ends."""
    parts = [*[("hio", 9), ("raar", 2)] * 3, ("er", 2)]
    return [(name, max(1, count * iterations // 35)) for name, count in parts]


def sigmas_for(support: Tensor) -> tuple[float, float]:
    """Widen the blur for a large object. A narrow one would follow the speckles of an early estimate."""
    side = float(support.flatten(1).sum(1).float().mean()) ** (1 / (support.ndim - 1))
    zoom = max(1, side / 50)
    return SIGMAS[0] * zoom, SIGMAS[1] * zoom


def run(
    problem: Problem,
    field: Tensor,
    schedule: Schedule,
    sigmas: tuple[float, float] | None = SIGMAS,
    thresholds: tuple[float, float | Tensor] = THRESHOLDS,
) -> Wrapped:
    """Follow a schedule from `problem.support`, which is updated every 20 iterations but for the last.

    Without `sigmas` the support stays. The threshold falls as the fit improves, so that the faint
    parts of an object return once they stand out from the noise.
    """
    support, history, seen = problem.support, [], None
    rounds = [
        (name, min(BETWEEN_UPDATES, count - done))
        for name, count in schedule
        for done in range(0, count, BETWEEN_UPDATES)
    ]
    for number, (name, count) in enumerate(rounds):
        field = iterate(problem, field, name, count)
        settled = iterate(problem, field, "er", 0 if name == "er" else SETTLING)
        unconfined = problem.operator.extract(project_magnitude(problem, settled))
        x = constrain(problem, unconfined)
        residual, systematic = _residuals(problem, x)
        history.append(residual)
        if sigmas is None or support is None or number == len(rounds) - 1:
            continue

        narrowed = min(1, number / (ANNEALING * len(rounds)))
        sigma = sigmas[0] * (sigmas[1] / sigmas[0]) ** narrowed
        least, greatest = thresholds
        least = least if sigma <= sigmas[1] * 1.001 else max(least, LEAST_WHILE_ANNEALING)
        equations = problem.redundancy
        cut = unbiased(torch.maximum(OF_NOISE * residual, OF_ERROR * systematic), equations)
        cut = cut.clamp_min(least).clamp_max(greatest)
        area = support.flatten(1).sum(1)
        most = area * (equations / FEWEST_EQUATIONS).clamp_max(GROWTH)
        magnitude = energy(unconfined).sqrt()
        seen = magnitude if seen is None else magnitude.lerp_(seen, MEMORY)
        # At a low threshold the blur's tails alone would loosen the support by several pixels.
        envelope = seen.lerp(blur(seen, sigma), per_image((cut / SHARP).clamp_max(1), seen))
        support = wrap(envelope, cut, (SHRINKING * area, most))
        problem = replace(problem, support=support)
    return Wrapped(x, support, torch.stack(history, 1))


def _residuals(problem: Problem, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the residual, and the part of it that neighbouring pixels share, as noise doesn't."""
    operator = problem.operator
    errors = problem.weigh(problem.errors(x))
    power = operator.total(problem.weigh(problem.magnitude.square())).clamp_min(1e-30)
    whole, shared = (operator.total(errors * errors.roll(by, operator.axes[0])) / power for by in (0, 1))
    return whole.sqrt(), shared.clamp_min(0).sqrt()


def unbiased(residual: Tensor, equations: Tensor) -> Tensor:
    """Return the residual to expect on pixels that weren't fitted, from the `equations` for each unknown.

    This is generalised cross-validation. It lets supports of different sizes compete.
    """
    return residual / (1 - 1 / equations).clamp_min(0.05)


def score(problem: Problem, x: Tensor) -> Tensor:
    return unbiased(problem.relative_misfit(x), problem.redundancy)
