"""`reconstruct`: from the user's measurement to an object, by a solver or a model."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from deepphasecut.arrays import Array, check_count, like
from deepphasecut.errors import InputError, check_choice
from deepphasecut.hardware import chunk_size, fast_convolutions
from deepphasecut.networks.generators import Effort, Generators
from deepphasecut.patterns import Patterns
from deepphasecut.physics import diagnosis
from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.problem import CONSTRAINTS, Constraint, Problem
from deepphasecut.solvers import SOLVERS


@dataclass(frozen=True)
class Result:
    image: Array
    """The objects, in the units of b."""
    residual: Array
    """‖|Ax| − b‖ / ‖b‖ over the valid pixels, for each image."""
    converged: Array
    """Whether the residual is down at the noise, in a measurement that determines the object."""
    method: str
    constraint: Constraint


class _Answer(NamedTuple):
    image: Tensor
    residual: Tensor
    converged: Tensor


def reconstruct(
    b: Array,
    method: str | Generators | None = None,
    *,
    shape: Sequence[int] | int | None = None,
    constraint: Constraint | None = None,
    masks: Array | None = None,
    valid: Array | None = None,
    iterations: int | None = None,
    starts: int | None = None,
    seed: int = 0,
) -> Result:
    """Recover objects from the magnitudes of their Fourier transforms.

    Args:
        b: Magnitudes, with zero frequency at index 0. Leading axes are a batch.
        method: A model from `load`, or a solver's name. By default alternating-ml with masks, else hio.
        shape: The object's size. By default it is 2-D and half the size of `b`.
        constraint: "nonnegative", "real" or "complex". By default the model's, or else the strictest that
            the data fit.
        masks: (K, *shape), for coded diffraction.
        valid: True where a pixel of `b` was measured.
        iterations: The length of the main loop. By default that of the method's protocol.
        starts: How many first guesses compete.
        seed: Fixes the first guesses.
    """
    check_count("iterations", iterations)
    check_count("starts", starts)
    check_count("seed", seed, least=0)
    if constraint is not None:
        check_choice("constraint", constraint, CONSTRAINTS)
    if method is None:
        method = "hio" if masks is None else "alternating-ml"
    if not isinstance(method, Generators):
        check_choice("method", method, SOLVERS)
    patterns = Patterns.checked(b, shape, masks, valid)

    if isinstance(method, Generators):
        _check_suits(method, patterns, constraint)
        constraint = method.constraint
        method = _ready(method, patterns.b.device)
    effort = Effort(iterations, starts, int(seed))
    if constraint is None:
        constraint, answer = _solve_strictest(patterns, method, effort)
    else:
        answer = _solve(patterns, method, constraint, effort)

    image = (answer.image * per_image(patterns.scale, answer.image)).reshape(*patterns.batch, *patterns.shape)
    return Result(
        image=like(b, image),
        residual=like(b, answer.residual.reshape(patterns.batch)),
        converged=like(b, answer.converged.reshape(patterns.batch)),
        method=method.name if isinstance(method, Generators) else method,
        constraint=constraint,
    )


def _check_suits(model: Generators, patterns: Patterns, constraint: Constraint | None) -> None:
    if patterns.masks is not None:
        raise InputError("A model takes plain Fourier magnitudes. With masks, use method='alternating-ml'.")
    if len(patterns.shape) != 2:
        raise InputError(f"A model takes 2-D objects. For shape {patterns.shape}, use method='hio'.")
    if constraint not in (None, model.constraint):
        raise InputError(
            f"This model was trained on {model.constraint} objects. For {constraint} ones, use a model "
            "trained on them, or method='hio'."
        )


def _ready(model: Generators, device: torch.device) -> Generators:
    """Return the model on `device` and out of training mode, and leave the user's own as it is."""
    if model.training or next(model.parameters()).device != device:
        return copy.deepcopy(model).to(device).eval()
    return model


def _solve_strictest(
    patterns: Patterns, method: str | Generators, effort: Effort
) -> tuple[Constraint, _Answer]:
    """Start with the strictest constraint that the data allow, and loosen it only where that is needed."""
    operator = patterns.operator("complex")
    chosen, *looser = diagnosis.allowed_constraints(operator, patterns.b, patterns.valid)
    answer = _solve(patterns, method, chosen, effort)
    for constraint in looser:
        unfit = ~answer.converged & diagnosis.contradicted(
            operator, answer.residual, patterns.b, patterns.valid
        )
        if not unfit.any():
            break
        rest = patterns[unfit]
        trial = _solve(rest, method, constraint, effort)
        # The looser run may only have been luckier. Then its answer fits under the stricter constraint too.
        tightened = upright_sign(trial.image).real
        tightened = tightened.clamp_min(0) if chosen == "nonnegative" else tightened
        tight_residual = diagnosis.residual(operator, tightened, rest.b, rest.valid)
        if (
            2 * trial.residual + diagnosis.EXACT < torch.minimum(tight_residual, answer.residual[unfit])
        ).any():
            chosen = constraint
            answer = _Answer(
                *(old.to(new).index_put((unfit,), new) for old, new in zip(answer, trial, strict=True))
            )
    return chosen, answer


@torch.no_grad()
def _solve(patterns: Patterns, method: str | Generators, constraint: Constraint, effort: Effort) -> _Answer:
    operator = patterns.operator(constraint)
    size = chunk_size(patterns.b.device, math.prod(operator.pattern))
    answers = []
    for first in range(0, len(patterns.b), size):
        chunk = patterns[first : first + size]
        b, valid = chunk.b, chunk.valid
        problem = Problem.of(operator, constraint, b, valid)
        if isinstance(method, Generators):
            with fast_convolutions(b.device):
                x = method(b, patterns.shape, valid, effort).image.to(problem.dtype)
        else:
            x = SOLVERS[method](problem, **{k: v for k, v in effort._asdict().items() if v is not None})
        x = upright_sign(x) if constraint == "real" else x
        blank = b.flatten(1).amax(1) == 0
        x[blank] = 0
        residual = diagnosis.residual(operator, x, b, valid)
        answers.append((x, residual, blank | diagnosis.converged(problem, x, b, valid)))
    return _Answer(*map(torch.cat, zip(*answers, strict=True)))
