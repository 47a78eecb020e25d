"""The settings of the phasing, resolved and checked once for a whole job."""

import math
import os
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from deepphasecut import methods, weights
from deepphasecut.detector.settings import Settings
from deepphasecut.errors import InputError, check_choice
from deepphasecut.formats.frames import sides
from deepphasecut.formats.recordings import arrays_of, opened
from deepphasecut.hardware import memory
from deepphasecut.methods import Method
from deepphasecut.physics.problem import Constraint
from deepphasecut.solvers import SOLVERS
from deepphasecut.solvers.projections import UPDATES, Schedule, parse_schedule
from deepphasecut.solvers.shrinkwrap import ITERATIONS, default_schedule

NEEDS_MORE = ("gs", *methods.NEED_MASKS)
"""These solvers need masks or a second measurement."""


@dataclass(frozen=True)
class Plan:
    settings: Settings
    device: torch.device
    schedule: Schedule
    constraint: Constraint | None
    finisher: Method | None
    """The model or solver that the user asked for, which runs on the support that projections find."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        method: Any = settings.method
        constraint = cast(Constraint | None, settings.constraint)
        schedule = parse_schedule(settings.schedule) if settings.schedule is not None else default_schedule()
        if method is not None:
            check_choice("--method", method, [name for name in SOLVERS if name not in NEEDS_MORE])
        if method in UPDATES:
            schedule, method = [(method, ITERATIONS - 40), ("er", 40)], None
        if settings.model is not None:
            stored = isinstance(settings.model, str | os.PathLike)
            method = weights.load(settings.model) if stored else settings.model
            if constraint not in (None, method.constraint):
                raise InputError(f"--model is for {method.constraint} objects, not {constraint} ones.")
            constraint = method.constraint
        return cls(settings, _device(settings.device), schedule, constraint, method)

    @property
    def persistent(self) -> bool:
        """Whether starts may run on after the schedule."""
        return self.settings.schedule is None and self.settings.method not in UPDATES

    @property
    def open(self) -> bool:
        """Whether the choice of a method is left to the data."""
        return self.persistent and self.finisher is None

    @property
    def name(self) -> str:
        projections = "+".join(dict.fromkeys(name for name, _ in self.schedule))
        found = self.settings.shape is None and self.settings.support is None
        return projections + " with shrinkwrap" * found

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse patterns of a stored shape that can't be phased so, before any is read."""
        method = self.finisher
        pictorial = method and (not isinstance(method, str) or "denoiser" in methods.takes(method))
        if method and pictorial and len(shape) == 3:
            raise InputError(f"{methods.name_of(method)} takes 2-D patterns, not volumes.")
        pixels = math.prod(self.settings.crop or shape) / self.settings.bin ** len(shape)
        needed = 8 * pixels * (16 + 4 * self.settings.starts)
        if needed > memory(self.device):
            raise InputError(
                f"{self.settings.starts} starts on {sides(shape)} pixels need {needed / 1e9:.0f} GB, and "
                f"this device has {memory(self.device) / 1e9:.0f}. Use --crop, --bin or fewer --starts."
            )

    def support_on(self, grid: tuple[int, ...]) -> tuple[Tensor | None, tuple[slice, ...]]:
        """Return the known support in the middle of the field of view, and the part that it was given for."""
        given, what = np.ones(self.settings.shape or (), bool), "--shape"
        if self.settings.support is not None:
            with opened(self.settings.support, "support") as (what, stack):
                if len(stack.shape) != len(grid):
                    raise InputError(f"the support {what} is {sides(stack.shape)}, not one object's.")
                given = next(arrays_of(what, stack, len(grid))) != 0
            if not given.any():
                raise InputError(f"the support {what} is empty. It must be non-zero where the object may be.")
        if not given.ndim:
            return None, ()
        if (np.array(given.shape) > grid).any():
            raise InputError(f"{what} is {sides(given.shape)}, but the field of view is only {sides(grid)}.")
        window = tuple(
            slice(outer // 2 - side // 2, outer // 2 + (side + 1) // 2)
            for side, outer in zip(given.shape, grid, strict=True)
        )
        support = np.zeros(grid, bool)
        support[window] = given
        return torch.from_numpy(support)[None].to(self.device), window


def _device(name: str | None) -> torch.device:
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["cuda"] * (len(present) > 1)
    check_choice("--device", name or present[-1], present)
    return torch.device(name or present[-1])
