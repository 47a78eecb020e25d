"""`reconstruct`: from the user's measurement to an object, by a solver or a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from deepphasecut import methods
from deepphasecut.arrays import Array, check_count, check_level, like
from deepphasecut.errors import InputError, check_choice
from deepphasecut.hardware import chunk_size, fast_convolutions, memory
from deepphasecut.methods import Method
from deepphasecut.networks.generators import Effort, Generators
from deepphasecut.patterns import Patterns
from deepphasecut.physics import diagnosis
from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.diagnosis import Cause
from deepphasecut.physics.noise import estimate_noise
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.problem import CONSTRAINTS, Constraint, Problem
from deepphasecut.progress import tracked
from deepphasecut.solvers import SOLVERS
from deepphasecut.solvers.projections import parse_schedule
from deepphasecut.solvers.shrinkwrap import shrinkwrap

COPIES = 12
"""About how many complex arrays of a pattern's size a solver holds, for each rank."""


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
    cause: str = ""
    """Why images have not converged. Empty if all have."""


class _Answer(NamedTuple):
    image: Tensor
    residual: Tensor
    causes: Tensor


def reconstruct(
    b: Array,
    method: Method | None = None,
    *,
    shape: Sequence[int] | int | None = None,
    constraint: Constraint | None = None,
    masks: Array | None = None,
    valid: Array | None = None,
    support: Array | None = None,
    matrix: Array | None = None,
    object_magnitude: Array | None = None,
    kind: str = "amplitude",
    iterations: int | None = None,
    starts: int | None = None,
    seed: int = 0,
    schedule: str | Sequence[tuple[str, int]] | None = None,
    beta: float | None = None,
    rank: int | None = None,
    start: str | None = None,
    averaging: bool | None = None,
) -> Result:
    """Recover objects from the magnitudes of their Fourier transforms.

    Args:
        b: Magnitudes, with zero frequency at index 0. Leading axes are a batch.
        method: A model from `load`, or a solver's name. By default the best for the measurement.
        shape: The object's size. By default it is 2-D and half the size of `b`.
        constraint: "nonnegative", "real" or "complex". By default the model's, or else the strictest that
            the data fit.
        masks: (K, *shape), for coded diffraction.
        valid: True where a pixel of `b` was measured.
        support: True where the object may be nonzero, or "auto" to find that by shrinkwrap.
        matrix: (measurements, pixels), in place of the Fourier transform.
        object_magnitude: |x|, for `gs`.
        kind: "intensity" if `b` holds squared magnitudes, which noise may have made negative.
        iterations: The length of the main loop. By default that of the method's protocol.
        starts: How many first guesses compete.
        seed: Fixes the first guesses.
        schedule: Projections for each start to run, such as "250 hio, 150 er".
        beta: The feedback of `hio` and `raar`.
        rank: Of the factor in `phasecut` and `phaselift`.
        start: The spectral start's weights: "saturated", or the papers' "truncated".
        averaging: Whether `alternating-ml` averages its two factors.
    """
    options = _options(
        iterations=iterations,
        starts=starts,
        seed=seed,
        schedule=schedule,
        beta=beta,
        rank=rank,
        start=start,
        averaging=averaging,
    )
    if constraint is not None:
        check_choice("constraint", constraint, CONSTRAINTS)
    patterns = Patterns.checked(b, shape, masks, valid, support, matrix, object_magnitude, kind)
    if isinstance(method, Generators):
        constraint = constraint or method.constraint
        method = methods.ready(method, patterns.signed.device)
    elif method is not None:
        check_choice("method", method, SOLVERS)

    if constraint is None:
        constraint, answer = _solve_strictest(patterns, method, options)
    else:
        answer = _solve(patterns, method, constraint, options)
    causes = [Cause(cause) for cause in answer.causes.unique().flip(0).tolist() if cause]
    return Result(
        image=like(b, patterns.framed(answer.image * per_image(patterns.scale, answer.image))),
        residual=like(b, answer.residual.reshape(patterns.batch)),
        converged=like(b, (answer.causes == Cause.NONE).reshape(patterns.batch)),
        method=methods.name_of(method or methods.choose(patterns, constraint, options)),
        constraint=constraint,
        cause=" ".join(diagnosis.explain(cause, patterns.operator(constraint)) for cause in causes),
    )


def _options(**given: Any) -> dict[str, Any]:
    """Return the options that the user set, checked."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & {"iterations", "starts", "seed", "rank"}:
        check_count(name, options[name], least=int(name != "seed"))
        options[name] = int(options[name])
    if "beta" in options:
        check_level("beta", options["beta"])
        if not 0 < options["beta"] <= 1:
            raise InputError(f"beta must be above 0 and at most 1, not {options['beta']}.")
    if "start" in options:
        check_choice("start", options["start"], ("saturated", "truncated"))
    if options.get("averaging", True) not in (True, False):
        raise InputError(f"averaging must be True or False, not {options['averaging']!r}.")
    if "schedule" in options:
        if "iterations" in options:
            raise InputError("Give iterations or a schedule, not both: a schedule holds its own counts.")
        options["schedule"] = parse_schedule(options["schedule"])
    return options


def _solve_strictest(
    patterns: Patterns, method: Method | None, options: dict[str, Any]
) -> tuple[Constraint, _Answer]:
    """Start with the strictest constraint that the data allow, and loosen it only where that is needed."""
    operator = patterns.operator("complex")
    chosen, *looser = diagnosis.allowed_constraints(operator, patterns.b, patterns.valid)
    answer = _solve(patterns, method, chosen, options)
    for constraint in looser:
        unfit = (answer.causes != Cause.NONE) & diagnosis.contradicted(
            operator, answer.residual, patterns.b, patterns.valid
        )
        if not unfit.any():
            break
        rest = patterns[unfit]
        trial = _solve(rest, method, constraint, options)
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
def _solve(
    patterns: Patterns, method: Method | None, constraint: Constraint, options: dict[str, Any]
) -> _Answer:
    method = method or methods.choose(patterns, constraint, options)
    methods.check_suits(method, patterns, constraint, options)
    operator, device = patterns.operator(constraint), patterns.signed.device
    pixels = math.prod(operator.pattern) * (options.get("rank", 4) if "rank" in methods.takes(method) else 1)
    needed = COPIES * pixels * 2 * patterns.signed.element_size()
    if needed > memory(device):
        raise InputError(
            f"One pattern of shape {operator.pattern} takes {methods.name_of(method)} about "
            f"{needed / 1e9:.0f} GB, and this device has {memory(device) / 1e9:.0f}. Crop or bin it."
        )

    size, answers = chunk_size(device, pixels), []
    for first in tracked(range(0, len(patterns), size), "Images"):
        chunk = patterns[first : first + size]
        b, valid, problem = chunk.b, chunk.valid, chunk.problem(constraint)
        if patterns.unknown_support:  # Shrinkwrap is HIO. Any other method starts anew on the support found.
            x, support = shrinkwrap(
                problem, **{k: v for k, v in options.items() if method == "hio" or k == "seed"}
            )
            problem = replace(problem, support=support)
        if not (patterns.unknown_support and method == "hio"):
            x = _run(method, problem, b, valid, options).to(problem.dtype)
        x = upright_sign(x) if constraint == "real" else x
        blank = b.flatten(1).amax(1) == 0
        x = torch.where(per_image(blank | ~x.isfinite().flatten(1).all(1), x), 0, x)
        causes = torch.where(blank, Cause.NONE, diagnosis.diagnose(problem, x, b, valid))
        answers.append((x, diagnosis.residual(operator, x, b, valid), causes))
    return _Answer(*map(torch.cat, zip(*answers, strict=True)))


def _run(
    method: Method, problem: Problem, b: Tensor, valid: Tensor | None, options: dict[str, Any]
) -> Tensor:
    if isinstance(method, Generators):
        with fast_convolutions(b.device):
            return method(b, problem.operator.shape, valid, Effort(**options), problem.support).image
    if "denoiser" in methods.takes(method):
        with fast_convolutions(b.device):
            denoiser = methods.shipped(problem.constraint, b.device).step.frozen()
        options = options | {"denoiser": denoiser, "noise": estimate_noise(problem.operator, b, valid)}
    with torch.inference_mode():
        return SOLVERS[method](problem, **options)
