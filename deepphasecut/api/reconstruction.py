"""`reconstruct`: from the user's measurement to an object, by a solver or a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

import torch

from deepphasecut.api import denoisers, methods
from deepphasecut.api.arrays import Array, check_count, check_level, like, to_tensor
from deepphasecut.api.colour import Channels, shared_guess
from deepphasecut.api.patterns import Patterns
from deepphasecut.networks import Generators
from deepphasecut.physics.prior import Denoise
from deepphasecut.physics.problem import CONSTRAINTS, Constraint
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.hardware import device_named, memory
from deepphasecut.search.pipeline import solve
from deepphasecut.search.plan import Method, Plan
from deepphasecut.search.result import Result, mapped
from deepphasecut.search.strategies import Shrinkwrap
from deepphasecut.solvers import SOLVERS, solver
from deepphasecut.solvers.projections import parse_schedule
from deepphasecut.solvers.shrinkwrap import ITERATIONS, default_schedule

COPIES = 12
"""About how many complex arrays of a pattern's size a solver holds, for each rank."""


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
    origin: str | Sequence[float] | None = None,
    blur: Sequence[float] | None = None,
    channel_axis: int | None = None,
    denoiser: Denoise | None = None,
    init: Array | None = None,
    iterations: int | None = None,
    starts: int | None = None,
    seed: int = 0,
    schedule: str | Sequence[tuple[str, int]] | None = None,
    beta: float | None = None,
    rank: int | None = None,
    start: str | None = None,
    averaging: bool | None = None,
    keep_starts: bool = False,
    device: str | torch.device | None = None,
) -> Result:
    """Recover objects from the magnitudes of their Fourier transforms.

    Args:
        b: Magnitudes. Leading axes are a batch.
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
        origin: Where zero frequency lies: "corner" (index 0), "middle", or its index on each axis, which
            may be between pixels. By default the data tell the corner from the middle.
        blur: As in `measure`, where it is known. By default the data tell.
        channel_axis: That of a colour picture's patterns. Its channels get one twin and one shift.
        denoiser: A function of (x, sigma), as the prior. x is a batch of objects of any size with an RMS of
            0.5, and sigma has one value for each. x is real unless `constraint` is "complex".
        init: First guesses of the objects, in any unit. The result takes their twin.
        iterations: The length of the main loop. By default that of the method's protocol.
        starts: How many independent searches make the consensus. By default two, and more where they
            disagree. For a named solver, how many first guesses compete.
        seed: Fixes the first guesses.
        schedule: Projections for each start to run, such as "250 hio, 150 er".
        beta: The feedback of `hio` and `raar`.
        rank: Of the factor in `phasecut` and `phaselift`.
        start: The spectral start's weights: "saturated", or the papers' "truncated".
        averaging: Whether `alternating-ml` averages its two factors.
        keep_starts: Whether the result's `starts` holds the object of each search.
        device: Where to work. By default that of `b`, or of the model if only that is on a GPU. The result
            returns to where `b` is.
    """
    options = _options(
        iterations=iterations,
        starts=starts,
        schedule=schedule,
        beta=beta,
        rank=rank,
        start=start,
        averaging=averaging,
    )
    check_count("seed", seed, least=0)
    if constraint is not None:
        check_choice("constraint", constraint, CONSTRAINTS)
    values, colour = to_tensor("b", b), None
    if device is not None:
        values = values.to(device_named("device", device))
    elif values.is_cpu and isinstance(method, Generators):
        values = values.to(next(method.parameters()).device)
    if channel_axis is not None:
        colour = Channels("b", values, channel_axis, shape, masks is None and matrix is None)
        beside = {"valid": valid, "support": support, "object_magnitude": object_magnitude, "init": init}
        valid, support, object_magnitude, init = starmap(colour.beside, beside.items())
        values = colour.to_the_batch(values)
    patterns = Patterns.checked(
        values, shape, masks, valid, support, matrix, object_magnitude, kind, origin, blur, init
    )
    denoiser = None if denoiser is None else denoisers.checked(denoiser, constraint == "complex")
    if isinstance(method, Generators):
        constraint = constraint or method.constraint
        method = methods.ready(method, patterns.problem.device)
    elif method is not None:
        check_choice("method", method, SOLVERS)
    problem = patterns.problem.under(constraint or "complex")
    method = method or methods.choose(problem, options, denoiser)
    methods.check_suits(method, problem, options, denoiser)
    if method is None and len(problem.operator.shape) == 3:
        constraint = constraint or "complex"  # A crystal's strain is a phase, however weak.

    named = isinstance(method, str)
    copies = options.get("rank", 4) if isinstance(method, str) and "rank" in solver(method).options else 1
    _check_memory(patterns, method, copies)
    starts = None if named else options.pop("starts", None)
    plan = Plan(
        method,
        constraint,
        options,
        starts,
        int(seed or 0),
        assumed_shape=patterns.assumed_shape,
        keep_starts=keep_starts,
        blur=blur is None,
        denoiser=denoiser,
    )
    if patterns.unknown_support:
        plan = _with_shrinkwrap(plan)
    copies = copies if named else 2
    if colour and init is None:
        # One search of each channel gives all of them a start, which also saves those that would stall.
        rough = solve(problem, replace(plan, starts=None if named else 1, persistent=False), copies)
        problem = replace(problem, guess=shared_guess(rough, colour.count))
    result = patterns.restored(solve(problem, plan, copies))
    result = mapped(result, lambda rows: rows.reshape(patterns.batch + rows.shape[1:]))
    return mapped(colour.restored(result) if colour else result, partial(like, b))


def _with_shrinkwrap(plan: Plan) -> Plan:
    """Shrinkwrap is HIO, and takes its options. Any other method starts anew on the support found."""
    if plan.method not in (None, "hio"):
        return replace(plan, shrinkwrap=Shrinkwrap())
    options = plan.options
    if "beta" in options:
        raise InputError("With support='auto', hio runs at beta=0.9 and takes no other.")
    schedule = options.get("schedule") or default_schedule(options.get("iterations", ITERATIONS))
    shrinkwrap = Shrinkwrap("hio", schedule=schedule) if plan.method else Shrinkwrap(schedule=schedule)
    starts = plan.starts or options.get("starts")
    return replace(
        plan, method=None, options={}, starts=starts, shrinkwrap=shrinkwrap, persistent=not plan.method
    )


def _check_memory(patterns: Patterns, method: Method | None, copies: int) -> None:
    intensity = patterns.problem.likelihood.intensity
    needed, present = (
        COPIES * copies * intensity[0].numel() * 2 * intensity.element_size(),
        memory(intensity.device),
    )
    if needed > present:
        raise InputError(
            f"One pattern of shape {tuple(intensity.shape[1:])} takes {methods.name_of(method)} about "
            f"{needed / 1e9:.0f} GB, and this device has {present / 1e9:.0f}. Crop or bin it."
        )


def _options(**given: Any) -> dict[str, Any]:
    """Return the options that the user set, checked."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & {"iterations", "starts", "rank"}:
        check_count(name, options[name])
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
