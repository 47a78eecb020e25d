"""How one independent search is made, and how it settles: by projections, a prior or a named solver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from deepphasecut.networks import Generators, UnrolledGenerators
from deepphasecut.networks.orientation import upside_down
from deepphasecut.physics.ambiguities import shift, twin_where
from deepphasecut.physics.noise import ROUNDING, with_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.prior import Denoise, Prior
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain, project_magnitude
from deepphasecut.physics.pyramid import enlarge, grids
from deepphasecut.physics.registration import centred
from deepphasecut.physics.starts import random_objects, random_start, scaled_to_fit
from deepphasecut.physics.supports import (
    about_the_middle,
    autocorrelation_support,
    blur,
    bounding_box,
    to_the_middle,
    wrap,
)
from deepphasecut.runtime.hardware import fast_convolutions
from deepphasecut.solvers import plug_and_play, shrinkwrap, solver
from deepphasecut.solvers.projections import Schedule, closed, iterate, project

AGAIN: Schedule = [("hio", 140), ("raar", 60), ("er", 40)]
QUICK: Schedule = [("hio", 160), ("raar", 40), ("er", 20)]
CLEAN = 4e-3
"""Noise below this share of the magnitudes."""
MOST_POLISHES = 16
FINISHING = 20
FIRST_SUPPORTS = ((0.04, False, 1), (0.04, True, 1), (0.004, True, 1 / 3))
"""Searches take turns on these: the level of the autocorrelation, whether to take the box around it, and the
factor on shrinkwrap's threshold. An outline suits a compact object, a box one in many parts, and the last
one with faint parts or a strong phase."""


def nearly_clean(problem: Problem) -> Tensor:
    return (problem.likelihood.noise < CLEAN * problem.rms) | problem.hides_noise


class Found(NamedTuple):
    """One row for each search."""

    x: Tensor
    support: Tensor | None = None
    """Where each search finds its own."""
    history: Tensor | None = None
    """The residuals on the way, where a search keeps them."""


@dataclass(frozen=True)
class Strategy:
    """Fienup's HIO and then RAAR, with no prior. Each method takes a problem with a row for each search."""

    name: str = "hio-raar"
    options: Mapping[str, Any] = field(default_factory=dict)
    denoiser: Denoise | None = None

    FIRST: ClassVar[int] = 2
    MOST: ClassVar[int] = 8
    """How many searches are made at first, and for an image on which they disagree."""
    SETTLES: ClassVar[bool] = True
    """Whether the engine may go on from a search's answer."""
    LAST: ClassVar[int] = 20
    """The iterations of each search, once it has been given the free pixels back."""

    def thorough(self) -> Self:
        """Return how to search for an object that the first searches have left in doubt."""
        return self

    def begin(self, problem: Problem, seeds: Sequence[int]) -> Found:
        """Search from random starts. Each image has a row for each seed."""
        return Found(project("hio", problem, seed=seeds, closing=50, **self.options))

    def resume(self, problem: Problem, x: Tensor) -> Tensor:
        """Return where a search goes from the user's guess, before it settles."""
        return x

    def again(self, problem: Problem, x: Tensor) -> Found:
        """Shake each object out of its minimum by HIO, and keep the best fit that it passes.

        HIO finds the exact solution of nearly clean data, if slowly. Under noise it only wanders.
        """
        clean, x = nearly_clean(problem), x.clone()
        noise = ROUNDING * problem.rms if problem.hides_noise else problem.likelihood.noise
        rows, field = torch.arange(len(x), device=x.device), problem.operator.embed(x)
        for _ in range(MOST_POLISHES):
            rest = problem[rows]
            field = iterate(rest, field, "hio", 80)
            x[rows] = rest.better(x[rows], closed(rest, field, 10))
            unfinished = clean[rows] & (rest.misfit(x[rows]) > noise[rows])
            rows, field = rows[unfinished], field[unfinished]
            if not len(rows):
                break
        return Found(x)

    def settle(self, problem: Problem, x: Tensor, iterations: int) -> Found:
        return Found(plug_and_play.settle(problem, x, self.denoiser, iterations))

    def finish(self, problem: Problem, x: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Return each image's answer, for the consensus of its searches, and whether to give its twin.

        A mean is too faint wherever the searches differ, so it is fitted once more.
        """
        x = plug_and_play.settle(problem, x, None, 5) if self.SETTLES else x
        return x, torch.zeros(len(x), dtype=torch.bool, device=x.device)


@dataclass(frozen=True)
class PlugAndPlay(Strategy):
    """A model's cheap denoiser makes the searches, and its large one finishes their consensus."""

    model: UnrolledGenerators | None = None
    """None with a user's denoiser."""
    large: Denoise | None = None

    LAST = 0

    @classmethod
    def of(cls, model: UnrolledGenerators, options: Mapping[str, Any]) -> "PlugAndPlay":
        with fast_convolutions(next(model.parameters()).device):
            large = model.step.frozen()
            cheap = model.searcher.frozen() if model.searcher else large
        return cls(model.shipped_as or model.name, options, cheap, model, large)

    def thorough(self) -> Self:
        return replace(self, denoiser=self.large)

    def begin(self, problem: Problem, seeds: Sequence[int]) -> Found:
        assert self.denoiser
        if len(problem.operator.shape) == 3:
            return Found(_from_shrinkwrap(problem, self.denoiser, seeds, **self.options))
        return Found(plug_and_play.anneal(problem, self.denoiser, seeds, **self.options))

    def resume(self, problem: Problem, x: Tensor) -> Tensor:
        assert self.denoiser
        if len(problem.operator.shape) == 3:
            return x
        annealed = plug_and_play.anneal(replace(problem, guess=x), self.denoiser, [0], **self.options)
        return problem.better(x, annealed)

    def finish(self, problem: Problem, x: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Choose the twin that the denoiser knows better, if it knows an upright, apply H, and settle."""
        assert self.large
        turn = torch.zeros(len(x), dtype=torch.bool, device=x.device)
        if self.model is None:
            return plug_and_play.settle(problem, x, self.large, FINISHING), turn
        if self.model.upright and problem.support is None:
            turn = upside_down(x / per_image(Prior.of(self.large, problem, x).scale, x), self.large, seed)
        with fast_convolutions(x.device):
            x = self.model.refine(
                problem, project_magnitude(problem, problem.operator.embed(twin_where(turn, x)))
            )
        x = constrain(problem, twin_where(turn, x))
        return plug_and_play.settle(problem, x, self.large, FINISHING), turn


@dataclass(frozen=True)
class Protocol(Strategy):
    """A named solver, or the paper's model. It sees every pixel, and its answer stays as it is."""

    model: Generators | None = None

    FIRST = MOST = 1
    SETTLES = False
    LAST = 0

    def begin(self, problem: Problem, seeds: Sequence[int]) -> Found:
        runs = [
            self._run(problem[number :: len(seeds)].given(free=None), seed)
            for number, seed in enumerate(seeds)
        ]
        return Found(torch.stack(runs, 1).flatten(0, 1).to(problem.dtype))

    def _run(self, problem: Problem, seed: int) -> Tensor:
        if self.model is not None:
            with fast_convolutions(problem.device):
                return self.model(problem.likelihood.intensity.clamp_min(0).sqrt()).image
        options = {"seed": seed, **self.options} | ({"denoiser": self.denoiser} if self.denoiser else {})
        return solver(self.name)(problem, **options)

    def settle(self, problem: Problem, x: Tensor, iterations: int) -> Found:
        return Found(constrain(problem, x))


@dataclass(frozen=True)
class Shrinkwrap(Strategy):
    """Projections that find each search's support, in a problem whose objects fill the field of view."""

    name: str = "hio+raar+er with shrinkwrap"
    schedule: Schedule = field(default_factory=shrinkwrap.default_schedule)
    thresholds: tuple[float, float] = shrinkwrap.THRESHOLDS
    sigma: float = shrinkwrap.SIGMAS[1]
    """The blur of the supports, once a search is under way."""
    finds_support: bool = True

    FIRST = 12
    MOST = 24

    def begin(self, problem: Problem, seeds: Sequence[int]) -> Found:
        if not self.finds_support:
            return self._run(problem, random_start(problem, random_objects(problem, 1, seeds)), self.schedule)
        turns = [FIRST_SUPPORTS[seed % len(FIRST_SUPPORTS)] for seed in seeds] * (len(problem) // len(seeds))
        level, boxed, most = torch.tensor(turns, device=problem.device).unbind(1)
        outline = autocorrelation_support(problem.under("complex"), level)
        support = torch.where(per_image(boxed > 0, outline), bounding_box(outline), outline)
        problem, (least, greatest) = replace(problem, support=support), self.thresholds
        field = random_start(problem, random_objects(problem, 1, seeds))
        sigmas = shrinkwrap.sigmas_for(bounding_box(autocorrelation_support(problem[:1].under("complex"))))
        return self._run(problem, field, self.schedule, sigmas, (least, (most * greatest).clamp_min(least)))

    def again(self, problem: Problem, x: Tensor) -> Found:
        """A dark part that was cut off would stay cut off, so the support is widened to a box for a while."""
        assert problem.support is not None
        old, (x, support) = Found(x, problem.support), self._on_the_grid(problem, x)
        boxed = replace(problem, support=bounding_box(support))
        x = closed(boxed, iterate(boxed, boxed.operator.embed(x), "hio", 200), 40)
        new = self.follow(boxed, x, AGAIN)
        scores = [shrinkwrap.score(replace(problem, support=one.support), one.x) for one in (old, new)]
        wins = per_image(scores[1] < scores[0], x)
        assert new.support is not None
        return Found(
            torch.where(wins, new.x, old.x), torch.where(wins, new.support, problem.support), new.history
        )

    def settle(self, problem: Problem, x: Tensor, iterations: int) -> Found:
        if self.finds_support:
            x, support = self._on_the_grid(problem, x)
            problem = replace(problem, support=support)
        return self.follow(problem, x, [("raar", 2 * iterations), ("er", iterations)])

    def _on_the_grid(self, problem: Problem, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return objects and their supports, moved so that the edges fall between pixels and don't ring."""
        assert problem.support is not None
        x, area = centred(x), problem.support.flatten(1).sum(1)
        return x, wrap(blur(x.abs(), self.sigma / 2), 0, (area, area))

    def follow(self, problem: Problem, x: Tensor, schedule: Schedule) -> Found:
        sigmas = (self.sigma, self.sigma) if self.finds_support else None
        return self._run(problem, problem.operator.embed(x), schedule, sigmas)

    def _run(
        self,
        problem: Problem,
        field: Tensor,
        schedule: Schedule,
        sigmas: tuple[float, float] | None = None,
        thresholds: tuple[float, Tensor] | None = None,
    ) -> Found:
        x, support, history = shrinkwrap.run(problem, field, schedule, sigmas, thresholds or self.thresholds)
        if sigmas is None or support is None:
            return Found(x, None, history)
        # Objects drift, and blurring doesn't reach around the edges.
        offsets = to_the_middle(support.float())
        return Found(shift(x, offsets), shift(support, offsets), history)


def _from_shrinkwrap(
    problem: Problem, denoiser: Denoise, seeds: Sequence[int], iterations: int = 32
) -> Tensor:
    """Search for volumes. A prior alone seldom finds a dislocation, so HIO makes its starts.

    The best of each kind of first support on the coarsest grid goes on to the finer ones.
    """
    (coarse, *finer), count = grids(problem), len(FIRST_SUPPORTS)
    trials, quick = coarse.repeated(count), Shrinkwrap(schedule=QUICK, finds_support=problem.support is None)
    x, support, _ = quick.begin(trials, [(count * seed + n) % 2**63 for seed in seeds for n in range(count)])
    scores = shrinkwrap.score(trials if support is None else replace(trials, support=support), x)
    x = x.unflatten(0, (-1, count))[torch.arange(len(problem)), scores.view(-1, count).argmin(1)]
    for grid in finer or [coarse]:
        assert isinstance(grid.operator, Fourier)
        x, field = scaled_to_fit(grid, enlarge(x, grid.operator.shape)), grid.operator.grid
        whole = replace(grid, operator=grid.operator.resized(field, field, grid.operator.real), support=None)
        noise = with_noise(whole, about_the_middle(x, field)).likelihood
        x = plug_and_play.sharpen(replace(grid, likelihood=noise), x, denoiser, iterations)
    return x
