"""Many starts in two halves, which learn nothing from each other, from a coarse grid to the whole one."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from deepphasecut.detector.averaging import registered
from deepphasecut.detector.measurement import Measurement, inverse, regridded, transform
from deepphasecut.hardware import chunk_size
from deepphasecut.physics.ambiguities import shift
from deepphasecut.physics.problem import Constraint
from deepphasecut.physics.starts import random_objects, scaled_to_fit
from deepphasecut.physics.supports import autocorrelation_support, bounding_box, to_the_middle
from deepphasecut.progress import tracked
from deepphasecut.solvers import shrinkwrap
from deepphasecut.solvers.projections import Schedule

SEARCHED_PIXELS = {2: 200**2, 3: 56**3}
"""A larger pattern is searched on its low frequencies."""
FEWEST_OBJECT_PIXELS = 150
AS_GOOD = 1.2
"""A start is averaged if its score is within this factor of the best in its half."""
AGAIN: Schedule = [("hio", 140), ("raar", 60), ("er", 40)]
WIDENED: Schedule = [("hio", 200), ("raar", 40)]
FINER: Schedule = [("raar", 20), ("er", 10)]
MOST_REFINEMENTS = 8


@dataclass(frozen=True)
class Starts:
    """One row for each start. Even rows are one half, and odd rows the other."""

    x: Tensor
    support: Tensor
    score: Tensor
    """The residual that is to be expected on pixels that a start wasn't fitted to."""
    history: Tensor

    def best(self, count: int) -> Self:
        """Keep `count` starts of each half, the best first."""
        count = min(count, len(self.x) // 2)
        rows = torch.stack([2 * self.score[half::2].argsort()[:count] + half for half in (0, 1)], 1).flatten()
        return type(self)(self.x[rows], self.support[rows], self.score[rows], self.history[rows])

    def joined(self, other: Self) -> Self:
        """Pool two sets, which both have an even number of rows. Shorter histories end in NaN."""
        length = max(self.history.shape[1], other.history.shape[1])
        histories = [
            pad(one.history, (0, length - one.history.shape[1]), value=math.nan) for one in (self, other)
        ]
        pairs = ((self.x, other.x), (self.support, other.support), (self.score, other.score), histories)
        return type(self)(*(torch.cat(list(pair)) for pair in pairs))

    def halves(self) -> tuple[Tensor, Tensor]:
        """Return the good objects of each half, all in the frame of the best one."""
        groups = []
        for half in (0, 1):
            x, score = self.x[half::2], self.score[half::2]
            groups.append(registered(x[score <= AS_GOOD * score.min()], x[score.argmin()][None]))
        better, worse = groups[::-1] if self.score.argmin() % 2 else groups
        return better, registered(worse, better.mean(0, keepdim=True))


@dataclass(frozen=True)
class Search:
    constraint: Constraint
    known: Tensor | None
    """The support, where the user gave one."""
    thresholds: tuple[float, float] = shrinkwrap.THRESHOLDS

    def begin(self, measurement: Measurement, schedule: Schedule, count: int, seed: int) -> Starts:
        """Run a schedule from random objects. In each half, they take turns on two first supports."""
        firsts = [self.known] * 2 if self.known is not None else _first_supports(measurement)
        support = torch.cat([firsts[number // 2 % 2] for number in range(count)])
        problem = measurement.problem(self.constraint, support)
        x = scaled_to_fit(problem, support * random_objects(problem, count, seed))
        return self.follow(measurement, x, support, schedule, shrinkwrap.sigmas_for(firsts[0]))

    def again(self, measurement: Measurement, starts: Starts, widened: bool = False) -> Starts:
        """Shake each start out of its minimum, and keep the better of the two.

        A dark part that was cut off stays cut off, unless the support is `widened` to a box for a while.
        """
        starts = replace(starts, score=measurement.score(starts.x, starts.support))
        new = starts
        if widened and self.known is None:
            new = self.follow(measurement, new.x, bounding_box(new.support), WIDENED, None)
        new = self.follow(measurement, new.x, new.support, AGAIN, shrinkwrap.SIGMAS[1:] * 2)
        worse = new.score > starts.score
        for kept, old in ((new.x, starts.x), (new.support, starts.support), (new.score, starts.score)):
            kept[worse] = old[worse]
        return replace(new, history=torch.cat([starts.history, new.history], 1))

    def refine(self, finer: list[Measurement], starts: Starts) -> Starts:
        for doublings, measurement in enumerate(finer, start=1):
            starts = self._finer(measurement, starts, sigma_after(doublings))
        return starts

    def _finer(self, measurement: Measurement, starts: Starts, sigma: float) -> Starts:
        x = torch.cat(
            [inverse(regridded(transform(one), measurement.grid), one) for one in starts.x.split(1)]
        )
        support = starts.support
        for axis, (coarse, fine) in enumerate(zip(support.shape[1:], measurement.grid, strict=True), start=1):
            nearest = (torch.arange(fine, device=x.device) * coarse / fine).round().long() % coarse
            support = support.index_select(axis, nearest)
        starts = replace(starts, x=x, support=support)
        for _ in range(MOST_REFINEMENTS):
            new = self.follow(measurement, starts.x, starts.support, FINER, (sigma, sigma))
            starts = replace(new, history=torch.cat([starts.history, new.history], 1))
            if new.history[:, -1].median() > 0.9 * new.history[:, 0].median():
                break
        return starts

    def follow(
        self,
        measurement: Measurement,
        x: Tensor,
        support: Tensor,
        schedule: Schedule,
        sigmas: tuple[float, ...] | None,
    ) -> Starts:
        """Run a schedule from each object. Supports stay as they are without `sigmas`, or if one is known."""
        blurs = (sigmas[0], sigmas[1]) if sigmas and self.known is None else None
        at_once, parts = chunk_size(x.device, 2 * math.prod(measurement.grid)), []
        for first in tracked(range(0, len(x), at_once), "Starts"):
            problem = measurement.problem(self.constraint, support[first : first + at_once])
            field = problem.operator.embed(x[first : first + at_once].to(problem.dtype))
            found, wrapped, history = shrinkwrap.run(problem, field, schedule, blurs, self.thresholds)
            if blurs:  # Objects drift, and blurring doesn't reach around the edges.
                offsets = to_the_middle(wrapped.float())
                found, wrapped = shift(found, offsets), shift(wrapped, offsets)
            parts.append((found, wrapped, measurement.score(found, wrapped), history))
        return Starts(*map(torch.cat, zip(*parts, strict=True)))


def _first_supports(measurement: Measurement) -> list[Tensor]:
    """The box holds an object in many parts, and the tighter outline suits a compact one."""
    outline = autocorrelation_support(measurement.problem("complex"))
    return [bounding_box(outline), outline]


def sigma_after(doublings: int) -> float:
    """Return the blur on a finer grid. It covers a little less of the object than on the coarse one."""
    return shrinkwrap.SIGMAS[1] * 1.8**doublings


def resolutions(measurement: Measurement) -> list[Measurement]:
    """Return ever finer patterns, from one that is quick to search, but still shows the object."""
    grids = [measurement]
    share = autocorrelation_support(measurement.problem("complex")).float().mean()
    while grids[-1].b.numel() > SEARCHED_PIXELS[len(measurement.grid)] and min(grids[-1].grid) >= 48:
        coarser = grids[-1].halved()
        if (
            coarser.valid.float().mean() < 0.8
            or share * coarser.b.numel() < FEWEST_OBJECT_PIXELS
            or not coarser.b.any()
        ):
            break
        grids.append(coarser)
    return grids[::-1]
