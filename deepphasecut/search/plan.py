"""What the user has fixed about a search. All that is None is left to the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch

from deepphasecut.networks import Generators, UnrolledGenerators, weights
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.prior import Denoise
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.runtime.hardware import fast_convolutions
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.strategies import PlugAndPlay, Protocol, Shrinkwrap, Strategy
from deepphasecut.solvers import solver
from deepphasecut.solvers.plug_and_play import SMALLEST_SIDE

Method = str | Generators


@dataclass(frozen=True)
class Plan:
    method: Method | None = None
    constraint: Constraint | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Of the method."""
    starts: int | None = None
    """The number of independent searches. By default it grows while they disagree."""
    seed: int = 0
    shrinkwrap: Shrinkwrap | None = None
    """Finds the support, or runs the user's schedule on a known one."""
    persistent: bool = True
    """Whether searches may go on after their schedule, and under other hypotheses than the constraint."""
    blur: bool = True
    background: bool = True
    centre: bool = False
    outliers: bool = False
    """Whether each of these may be fitted."""
    assumed_shape: bool = False
    """Whether the object was only taken to be half the size of the pattern."""
    keep_starts: bool = False
    denoiser: Denoise | None = None
    """The user's own, in place of a shipped model's."""
    note: Callable[[Candidates], None] = lambda _: None
    """Is shown the searches as they advance."""

    @property
    def finds_support(self) -> bool:
        return self.shrinkwrap is not None and self.shrinkwrap.finds_support

    @property
    def leaves_the_method(self) -> bool:
        """Whether the user has named neither a method nor any setting of shrinkwrap."""
        return not self.method and self.persistent and self.shrinkwrap == Shrinkwrap()

    def has_a_prior_for(self, problem: Problem) -> bool:
        """Tell whether shrinkwrap is left as it is, to a shipped model or to the user's own."""
        own = isinstance(self.method, UnrolledGenerators) and replace(self, method=None).leaves_the_method
        return own or (self.leaves_the_method and pictured(problem))

    def seeds(self, first: int, count: int) -> list[int]:
        """Return those of an image's searches. The first is the user's own, so that a solver gets that."""
        return [(self.seed + 1_000_003 * number) % 2**63 for number in range(first, first + count)]

    def strategy(self, problem: Problem, isolated: bool = False) -> Strategy:
        """Return how to search first. An object on a support is `isolated`, and one in a box may be.

        A model's cheap denoiser is tried on real pictures alone. It finds too few of the others.
        """
        if self.denoiser and not self.method:
            return PlugAndPlay("plug-and-play", self.options, self.denoiser, large=self.denoiser)
        isolated = isolated or problem.support is not None
        method = self.method or (shipped(problem, isolated) if pictured(problem) else None)
        if method is None:
            return Strategy(options=self.options)
        if isinstance(method, UnrolledGenerators):
            strategy = PlugAndPlay.of(method, self.options)
            return strategy.thorough() if self.starts or isolated or not problem.operator.real else strategy
        if isinstance(method, Generators):
            method.check(problem)
            return Protocol(method.name, model=method)
        denoiser = self.denoiser
        if solver(method).needs == "denoiser" and not denoiser:
            with fast_convolutions(problem.device):
                denoiser = shipped(problem).step.frozen()
        return Protocol(method, self.options, denoiser)


def pictured(problem: Problem) -> bool:
    """Tell whether a shipped model knows such objects."""
    operator = problem.operator
    known = {2: ("nonnegative", "complex"), 3: ("complex",)}.get(len(operator.shape), ())
    return (
        isinstance(operator, Fourier) and problem.constraint in known and min(operator.shape) >= SMALLEST_SIDE
    )


def shipped(problem: Problem, isolated: bool = False) -> UnrolledGenerators:
    flat = "mri" if problem.constraint == "complex" else "particles" if isolated else "photos"
    return _loaded("crystals" if len(problem.operator.shape) == 3 else flat, problem.device)


@cache
def _loaded(name: str, device: torch.device) -> UnrolledGenerators:
    model = weights.load_shipped(name).to(device)
    assert isinstance(model, UnrolledGenerators)
    return model
