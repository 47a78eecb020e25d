"""Projections onto the measurement and onto the constraint, and the updates made of them."""

from collections.abc import Callable

import torch
from torch import Tensor

from deepphasecut.physics.operators import energy
from deepphasecut.physics.problem import Problem


def phase(values: Tensor) -> Tensor:
    """Return values / |values|, equation 11, with the phase 1 at 0 and a bounded gradient near it."""
    if values.requires_grad:
        values = torch.where(values.abs() < 1e-6, phase(values.detach()), values)
    # Too small to move any other number, and one pass cheaper than a comparison.
    return (values + 1e-30).sgn_()


def impose_magnitude(problem: Problem, spectrum: Tensor, step: Tensor | None = None) -> Tensor:
    """Return b ⊙ phase(spectrum), or with a `step` the likelihood's proximal step towards it.

    Unmeasured pixels keep their values.
    """
    if step is not None:
        magnitude = problem.folded.proximal(energy(spectrum).sqrt(), step)
        return phase(spectrum) * magnitude
    magnitude, unmeasured = problem.factors
    imposed = phase(spectrum)
    imposed = imposed * magnitude if imposed.requires_grad else imposed.mul_(magnitude)
    return imposed if unmeasured is None else imposed.addcmul_(spectrum, unmeasured)


def project_magnitude(problem: Problem, field: Tensor, step: Tensor | None = None) -> Tensor:
    """Return the nearest field that has the measured magnitudes, equation 9."""
    operator = problem.operator
    return operator.inverse(impose_magnitude(problem, operator.transform(field), step))


def constrain(problem: Problem, x: Tensor) -> Tensor:
    """Return the nearest object that meets the constraint."""
    x = x.clamp_min(0) if problem.constraint == "nonnegative" else x
    x = x if problem.object_magnitude is None else phase(x) * problem.object_magnitude
    return confine(problem, x)


def confine(problem: Problem, x: Tensor) -> Tensor:
    """Return x on its support, and 0 elsewhere."""
    return x if problem.inside is None else x * problem.inside


def object_of(problem: Problem, field: Tensor) -> Tensor:
    """Return the object that a field stands for: the two projections in turn."""
    return constrain(problem, problem.operator.extract(project_magnitude(problem, field)))


def hio_update(problem: Problem, field: Tensor, beta: float = 0.9) -> Tensor:
    """Advance a field in place by hybrid input-output, equation 13: p where it is allowed, else y − β·p."""
    operator = problem.operator
    projected = project_magnitude(problem, field)
    x, allowed = operator.extract(projected), problem.inside
    if problem.constraint == "nonnegative":
        allowed = confine(problem, torch.ge(x, 0, out=x.new_empty(x.shape)))
    return operator.replace_object(field.sub_(projected, alpha=beta), x, allowed)


def relaxed_update(
    problem: Problem,
    field: Tensor,
    prior: Callable[[Tensor], Tensor],
    beta: float,
    step: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the next field of relaxed reflections (RAAR), and its object d.

    d = prior(crop(2p − y)), and y ← β·(pad(d) + y − p) + (1 − β)·p.
    """
    operator = problem.operator
    projected = project_magnitude(problem, field, step)
    x = constrain(problem, prior(torch.lerp(operator.extract(field), operator.extract(projected), 2.0)))
    return operator.add_embedded(projected.mul_(1 - 2 * beta).add_(field, alpha=beta), x, beta), x
