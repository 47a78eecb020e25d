"""The settings of the phasing, resolved and checked once for a whole job."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import torch

from deepphasecut.api import methods
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.frames import sides
from deepphasecut.formats.recordings import arrays_of, opened
from deepphasecut.networks import UnrolledGenerators, weights
from deepphasecut.physics.problem import Constraint
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.hardware import device_named, memory
from deepphasecut.search.plan import Plan
from deepphasecut.search.strategies import Shrinkwrap, Strategy
from deepphasecut.solvers import SOLVERS, solver
from deepphasecut.solvers.projections import UPDATES, parse_schedule
from deepphasecut.solvers.shrinkwrap import ITERATIONS, THRESHOLDS, default_schedule


@dataclass(frozen=True)
class Setup:
    settings: Settings
    device: torch.device
    plan: Plan

    @classmethod
    def of(cls, settings: Settings) -> Self:
        method: Any = settings.method
        constraint, device = (
            cast(Constraint | None, settings.constraint),
            device_named("--device", settings.device),
        )
        schedule = None if settings.schedule is None else parse_schedule(settings.schedule)
        if method is not None:
            check_choice(
                "--method", method, [name for name in SOLVERS if solver(name).needs in (None, "denoiser")]
            )
        if method in UPDATES:
            schedule, method = [(method, ITERATIONS - 40), ("er", 40)], None
        if settings.model is not None:
            stored = isinstance(settings.model, str | os.PathLike)
            method = methods.ready(weights.load(settings.model) if stored else settings.model, device)
            if constraint not in (None, method.constraint):
                raise InputError(f"--model is for {method.constraint} objects, not {constraint} ones.")
            if settings.init is not None and not isinstance(method, UnrolledGenerators):
                raise InputError("The paper model is a single pass, and takes no --init.")
            constraint = method.constraint
        plan = Plan(
            method,
            constraint,
            starts=settings.starts,
            seed=settings.seed,
            persistent=schedule is None,
            blur=settings.blur,
            background=settings.background is None,
            centre=settings.centre is None,
            outliers=not settings.keep_hot,
            keep_starts=settings.keep_starts,
        )
        unknown = settings.shape is None and settings.support is None
        if method and not unknown:  # A job's evidence takes several searches.
            plan = replace(plan, starts=plan.starts or 2 * Strategy.FIRST)
        if unknown or schedule:
            schedule = schedule or default_schedule()
            name = "+".join(dict.fromkeys(name for name, _ in schedule)) + " with shrinkwrap" * unknown
            thresholds = (settings.threshold, settings.threshold) if settings.threshold else THRESHOLDS
            plan = replace(
                plan,
                shrinkwrap=Shrinkwrap(name, schedule=schedule, thresholds=thresholds, finds_support=unknown),
            )
        return cls(settings, device, plan)

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse patterns of a stored shape that can't be phased so, before any is read."""
        method = self.plan.method
        if (axes := methods.axes_of(method)) not in (None, len(shape)):
            kinds = "2-D patterns, not volumes" if axes == 2 else "volumes, not 2-D patterns"
            raise InputError(f"{methods.name_of(method)} takes {kinds}.")
        crop, bins = (self.settings.along_axes(name, len(shape)) for name in ("crop", "bin"))
        if len(shape) == 2 or (crop and bins):  # Or else the data choose a volume's grid.
            self.check_memory(tuple(np.floor_divide(crop or shape, bins or 1).tolist()))

    def check_memory(self, grid: tuple[int, ...]) -> None:
        starts = self.plan.starts or Shrinkwrap.FIRST
        needed = 8 * math.prod(grid) * (16 + 4 * starts)
        if needed > memory(self.device):
            raise InputError(
                f"{starts} starts on {sides(grid)} pixels need {needed / 1e9:.0f} GB, and "
                f"this device has {memory(self.device) / 1e9:.0f}. Use --crop, --bin or fewer --starts."
            )

    def init_on(self, grid: tuple[int, ...], shape: tuple[int, ...]) -> torch.Tensor | None:
        """Return the earlier object that the user gave, if any, at a peak of 1."""
        if self.settings.init is None:
            return None
        name, x = _one_object(self.settings.init, "earlier object", len(grid))
        if x.shape not in (grid, shape):
            raise InputError(
                f"--init {name} is {sides(x.shape)}, but this object is {sides(shape)}. Its pixels would "
                "have another size, so give the same --crop and --bin as for it."
            )
        if not 0 < (peak := np.abs(x).max()) < math.inf:
            raise InputError(f"--init {name} is blank, or not finite.")
        return torch.from_numpy((x / peak).astype("c8"))[None].to(self.device)

    def support_within(self, grid: tuple[int, ...]) -> np.ndarray | None:
        """Return the support that the user gave, if any."""
        given, what = np.ones(self.settings.shape or (), bool), "--shape"
        if self.settings.support is not None:
            what, stored = _one_object(self.settings.support, "support", len(grid))
            given = stored != 0
            if not given.any():
                raise InputError(f"the support {what} is empty. It must be non-zero where the object may be.")
        if given.ndim and (np.array(given.shape) > grid).any():
            raise InputError(f"{what} is {sides(given.shape)}, but the field of view is only {sides(grid)}.")
        return given if given.ndim else None


def _one_object(source: Any, role: str, axes: int) -> tuple[str, np.ndarray]:
    with opened(source, role) as (name, stack):
        if len(stack.shape) != axes:
            raise InputError(f"the {role} {name} is {sides(stack.shape)}, not one object's.")
        return name, next(arrays_of(name, stack, axes))
