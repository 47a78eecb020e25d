"""Projections onto the measurement and onto the constraint, and the updates made of them."""

from collections.abc import Callable

import torch
from torch import Tensor

from deepphasecut.physics.problem import Problem


def phase(values: Tensor) -> Tensor:
    """Return values / |values|, equation 11, with the phase 1 at 0 and a bounded gradient near it."""
    if values.requires_grad:
        values = torch.where(values.abs() < 1e-6, phase(values.detach()), values)
    # Too small to move any other number, and one pass cheaper than a comparison.
    return (values + 1e-30).sgn_()


def impose_magnitude(problem: Problem, spectrum: Tensor) -> Tensor:
    """Return b ⊙ phase(spectrum). Unmeasured pixels keep their values."""
    imposed = phase(spectrum) * problem.magnitude
    return imposed if problem.weight is None else torch.where(problem.weight > 0, imposed, spectrum)


def project_magnitude(problem: Problem, field: Tensor) -> Tensor:
    """Return the nearest field that has the measured magnitudes, equation 9."""
    operator = problem.operator
    return operator.inverse(impose_magnitude(problem, operator.transform(field)))


def constrain(problem: Problem, x: Tensor) -> Tensor:
    """Return the nearest object that meets the constraint."""
    return x.clamp_min(0) if problem.constraint == "nonnegative" else x


def object_of(problem: Problem, field: Tensor) -> Tensor:
    """Return the object that a field stands for: the two projections in turn."""
    return constrain(problem, problem.operator.extract(project_magnitude(problem, field)))


def hio_update(problem: Problem, field: Tensor, beta: float = 0.9) -> Tensor:
    """Return the next field of hybrid input-output, equation 13: p where it is allowed, else y − β·p."""
    operator = problem.operator
    projected = project_magnitude(problem, field)
    field = field.sub(projected, alpha=beta)
    inside = operator.extract(projected)
    change = inside - operator.extract(field)
    if problem.constraint == "nonnegative":
        change *= inside >= 0
    return operator.add_embedded(field, change)


def relaxed_update(
    problem: Problem, field: Tensor, prior: Callable[[Tensor], Tensor], beta: float
) -> tuple[Tensor, Tensor]:
    """Return the next field of relaxed reflections (RAAR), and its object d.

    d = prior(crop(2p − y)), and y ← β·(pad(d) + y − p) + (1 − β)·p.
    """
    operator = problem.operator
    projected = project_magnitude(problem, field)
    x = constrain(problem, prior(torch.lerp(operator.extract(field), operator.extract(projected), 2.0)))
    return operator.add_embedded(torch.add(beta * field, projected, alpha=1 - 2 * beta), x, beta), x
