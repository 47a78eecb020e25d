"""Alternating projections: error reduction, Gerchberg-Saxton, HIO and RAAR, on one loop."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, repeat

from torch import Tensor

from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import hio_update, object_of, relaxed_update
from deepphasecut.physics.starts import Seed, best_start, random_start
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.hardware import threads_for
from deepphasecut.runtime.progress import tracked

Schedule = list[tuple[str, int]]
TRIAL_ITERATIONS = 50
BETA = 0.9
UPDATES: dict[str, Callable[[Problem, Tensor, float], Tensor]] = {
    "er": lambda problem, field, _: problem.operator.embed(object_of(problem, field)),
    "hio": hio_update,
    "raar": lambda problem, field, beta: relaxed_update(problem, field, lambda x: x, beta)[0],
}


def iterate(
    problem: Problem, field: Tensor, algorithm: str, iterations: int, beta: float | Iterable[float] = BETA
) -> Tensor:
    """Return the field after `iterations` of one of `UPDATES`. `object_of` gives its object."""
    update, field = UPDATES[algorithm], field.clone()
    betas = beta if isinstance(beta, Iterable) else repeat(beta)
    with threads_for(field):
        for _, each in zip(tracked(range(iterations), algorithm), betas, strict=False):
            field = update(problem, field, each)
    return field


def rising_beta(first: int = 0) -> Iterator[float]:
    """Yield RAAR's β from an iteration on. By Luke's schedule it rises from 0.75 to 1."""
    return (1 - 0.25 * math.exp(-((n / 7) ** 3)) for n in count(first))


def project(
    algorithm: str,
    problem: Problem,
    *,
    iterations: int = 1000,
    starts: int = 10,
    seed: Seed = 0,
    schedule: Schedule | None = None,
    beta: float | None = None,
    closing: int = 0,
) -> Tensor:
    """Run each random start for 50 iterations, and the best fit for `iterations` more (section 4.4).

    With a `schedule`, every start runs all of it. `closing` steps of RAAR settle what HIO leaves
    wandering under noise.
    """

    def betas(first: int) -> float | Iterator[float]:
        # Coded patterns have no stalls to escape, and under noise a β of 1 never settles.
        rises = algorithm == "raar" and not schedule and isinstance(problem.operator, Fourier)
        return beta or (rising_beta(first) if rises else BETA)

    def attempt(trials: Problem, noise: Tensor) -> tuple[Tensor, Tensor]:
        field = random_start(trials, noise)
        for name, length in schedule or [(algorithm, TRIAL_ITERATIONS)]:
            field = iterate(trials, field, name, length, betas(0))
        return object_of(trials, field), field

    field = best_start(problem, starts, seed, attempt)
    field = iterate(problem, field, algorithm, 0 if schedule else iterations, betas(TRIAL_ITERATIONS))
    return closed(problem, field, closing)


def closed(problem: Problem, field: Tensor, iterations: int) -> Tensor:
    """Return a field's object, after some iterations of RAAR."""
    x = object_of(problem, field)
    if iterations:
        x = object_of(problem, iterate(problem, problem.operator.embed(x), "raar", iterations, beta=0.85))
    return x


def parse_schedule(schedule: str | Sequence[tuple[str, int]]) -> Schedule:
    """Read "250 hio, 150 er", "250*HIO + 150*ER" or [("hio", 250), ("er", 150)]."""
    try:
        text = schedule if isinstance(schedule, str) else ",".join(f"{n} {name}" for name, n in schedule)
    except (TypeError, ValueError):
        text = ""
    stages = [
        re.fullmatch(r"\s*(\d{1,9})\s*[*×]?\s*([a-z]+)\s*", part) for part in re.split("[,+]", text.lower())
    ]
    parsed = [(stage[2], int(stage[1])) for stage in stages if stage and int(stage[1])]
    if len(parsed) < len(stages):
        raise InputError(f"schedule must be like '250 hio, 150 er', with counts above 0, not {schedule!r}.")
    for name, _ in parsed:
        check_choice("algorithm in the schedule", name, UPDATES)
    return parsed
