"""The classical solvers, by name.

A solver takes a `Problem` and returns one object for each of its rows. Its keyword arguments are the options
that `reconstruct` lets through to it, and their defaults are its paper's protocol.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from deepphasecut.physics.problem import Problem
from deepphasecut.solvers import alternating_ml, phasecut, phaselift, phasemax, red, wirtinger_flow
from deepphasecut.solvers.projections import project


@dataclass(frozen=True)
class Solver:
    solve: Callable[..., Tensor]
    needs: Literal["masks", "object_magnitude", "denoiser"] | None = None
    """What it can't do without, beside the magnitudes. A matrix does for masks."""

    def __call__(self, problem: Problem, **options: Any) -> Tensor:
        """A user's solver may call `backward`. None of ours does, and they are faster without its records."""
        ours = str(getattr(self.solve, "func", self.solve).__module__).startswith(f"{__name__}.")
        with torch.inference_mode(ours), torch.set_grad_enabled(not ours):
            return self.solve(problem, **options).detach()

    @property
    def options(self) -> set[str]:
        return set(inspect.signature(self.solve).parameters)


SOLVERS: dict[str, Callable[..., Tensor]] = {
    "er": partial(project, "er"),
    "gs": Solver(partial(project, "er"), needs="object_magnitude"),  # That is then the problem's constraint.
    "hio": partial(project, "hio"),
    "hio-raar": partial(project, "hio", closing=50),
    "raar": partial(project, "raar"),
    "phasecut": phasecut.phasecut,
    "phaselift": phaselift.phaselift,
    "prdeep": Solver(red.prdeep, needs="denoiser"),
    "on-red": Solver(red.on_red, needs="denoiser"),
    "alternating-ml": alternating_ml.alternating_ml,
    "wirtinger-flow": Solver(wirtinger_flow.wirtinger_flow, needs="masks"),
    "phasemax": Solver(phasemax.phasemax, needs="masks"),
}
"""A solver that needs nothing more may stand here as a plain function."""


def solver(name: str) -> Solver:
    entry = SOLVERS[name]
    return entry if isinstance(entry, Solver) else Solver(entry)
