"""Alternating projections: error reduction, Gerchberg-Saxton, HIO and RAAR, on one loop."""

import re
from collections.abc import Callable, Sequence

from torch import Tensor

from deepphasecut.errors import InputError, check_choice
from deepphasecut.hardware import threads_for
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import hio_update, object_of, relaxed_update
from deepphasecut.physics.starts import best_start, random_start
from deepphasecut.progress import tracked

Schedule = list[tuple[str, int]]
TRIAL_ITERATIONS = 50
UPDATES: dict[str, Callable[[Problem, Tensor, float], Tensor]] = {
    "er": lambda problem, field, _: problem.operator.embed(object_of(problem, field)),
    "hio": hio_update,
    "raar": lambda problem, field, beta: relaxed_update(problem, field, lambda x: x, beta)[0],
}


def iterate(problem: Problem, field: Tensor, algorithm: str, iterations: int, beta: float = 0.9) -> Tensor:
    """Return the field after `iterations` of one of `UPDATES`. `object_of` gives its object."""
    update, field = UPDATES[algorithm], field.clone()
    with threads_for(field):
        for _ in tracked(range(iterations), algorithm):
            field = update(problem, field, beta)
    return field


def project(
    algorithm: str,
    problem: Problem,
    *,
    iterations: int = 1000,
    starts: int = 10,
    seed: int = 0,
    schedule: Schedule | None = None,
    beta: float = 0.9,
    closing: int = 0,
) -> Tensor:
    """Run each random start for 50 iterations, and the best fit for `iterations` more (section 4.4).

    With a `schedule`, every start runs all of it. `closing` steps of RAAR settle what HIO leaves
    wandering under noise.
    """

    def attempt(trials: Problem, noise: Tensor) -> tuple[Tensor, Tensor]:
        field = random_start(trials, noise)
        for name, count in schedule or [(algorithm, TRIAL_ITERATIONS)]:
            field = iterate(trials, field, name, count, beta)
        return object_of(trials, field), field

    field = best_start(problem, starts, seed, attempt)
    x = object_of(problem, iterate(problem, field, algorithm, 0 if schedule else iterations, beta))
    if closing:
        x = object_of(problem, iterate(problem, problem.operator.embed(x), "raar", closing, beta=0.85))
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
