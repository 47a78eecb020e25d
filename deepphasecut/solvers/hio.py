"""Fienup's hybrid input-output, by the protocol of DeepPhaseCut's section 4.4."""

from torch import Tensor

from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import hio_update, object_of
from deepphasecut.physics.starts import random_objects, scaled_to_fit

TRIAL_ITERATIONS = 50


def hio(problem: Problem, *, iterations: int = 1000, starts: int = 10, seed: int = 0) -> Tensor:
    """Run each random start for 50 iterations at β = 0.9, and the best fit for `iterations` more."""
    trials = problem.repeated(starts)
    field = problem.operator.embed(scaled_to_fit(trials, random_objects(trials, starts, seed)))
    for _ in range(TRIAL_ITERATIONS):
        field = hio_update(trials, field)
    field = field[trials.best_rows(object_of(trials, field), starts)]
    for _ in range(iterations):
        field = hio_update(problem, field)
    return object_of(problem, field)
