"""The classical solvers, by name."""

from typing import Protocol

from torch import Tensor

from deepphasecut.physics.problem import Problem
from deepphasecut.solvers.alternating_ml import alternating_ml
from deepphasecut.solvers.hio import hio


class Solver(Protocol):
    """Returns one object for each row of the problem. The defaults are its paper's protocol."""

    def __call__(
        self, problem: Problem, *, iterations: int = ..., starts: int = ..., seed: int = ...
    ) -> Tensor: ...


SOLVERS: dict[str, Solver] = {"hio": hio, "alternating-ml": alternating_ml}
