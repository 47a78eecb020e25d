"""The objects of independent searches for some images, under one hypothesis, and how well they fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from deepphasecut.physics.likelihood import TINY, total
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain, object_of
from deepphasecut.physics.rows import Rows
from deepphasecut.runtime.hardware import chunk_size
from deepphasecut.runtime.progress import tracked
from deepphasecut.search.consensus import Consensus, consensus
from deepphasecut.search.strategies import Found, Strategy
from deepphasecut.solvers.plug_and_play import settle
from deepphasecut.solvers.shrinkwrap import unbiased

EXACT = 1e-3
"""A misfit below this share of the magnitudes needs no explanation."""
FITS = 1.5
"""The dispersion up to which an object fits to the noise."""
LOUDEST_NOISE = 0.15
"""Through masks nothing but the fit shows the noise, and wrong objects leave not far more than this."""
FITTING = 10
"""The iterations to the nearest best fit."""


@dataclass(frozen=True)
class Candidates(Rows):
    images: Tensor
    """Their places in the batch."""
    problem: Problem
    """With the noise and the instrument as they are known so far."""
    strategy: Strategy
    x: Tensor
    """Shaped (images, searches, *shape), with each image's best search first."""
    supports: Tensor | None
    """Where each search has found its own."""
    score: Tensor
    """Each search's residual, corrected for the number of its unknowns."""
    history: Tensor
    """Each search's residual after each round."""
    dispersion: Tensor
    """The deviance of the nearest best fit, over its degrees of freedom. 1 if only noise is left."""
    model_error: Tensor
    """What that fit leaves beyond the noise, as a share of the magnitudes."""

    @classmethod
    def begin(cls, images: Tensor, problem: Problem, strategy: Strategy, seeds: Sequence[int]) -> Self:
        """Make one search for each seed."""
        at_once = chunk_size(problem.device, len(problem) * math.prod(problem.operator.pattern))
        parts = [seeds[first : first + at_once] for first in range(0, len(seeds), at_once)]
        found = [strategy.begin(problem.repeated(len(part)), part) for part in tracked(parts, "Searches")]
        return cls.of(images, problem, strategy, *_gathered(found, len(problem)))

    @classmethod
    def of(
        cls,
        images: Tensor,
        problem: Problem,
        strategy: Strategy,
        x: Tensor,
        supports: Tensor | None = None,
        history: Tensor | None = None,
    ) -> Self:
        """Rank the searches, and judge the fit of the best. One that has diverged counts as empty."""
        x = torch.where(per_image(x.flatten(2).isfinite().all(2), x), x, 0)
        trials = _trials(problem, x, supports)
        residual = torch.cat([part.relative_misfit(rows) for part, rows in _chunks(trials, x.flatten(0, 1))])
        score = unbiased(residual, trials.redundancy).view(x.shape[:2])
        last = residual.view(*x.shape[:2], 1)
        history = last if history is None else torch.cat([history, last], 2)
        order = (torch.arange(len(x), device=x.device)[:, None], score.argsort(dim=1, stable=True))
        x, supports = x[order], None if supports is None else supports[order]
        best = _trials(problem, x[:, :1], None if supports is None else supports[:, :1])
        best, dispersion, model_error = _goodness_of_fit(best, x[:, 0])
        problem = replace(problem, likelihood=best.likelihood)
        return cls(
            images, problem, strategy, x, supports, score[order], history[order], dispersion, model_error
        )

    @property
    def searches(self) -> int:
        return self.x.shape[1]

    @cached_property
    def consensus(self) -> Consensus:
        return consensus(self.x, self.score, isinstance(self.problem.operator, Fourier))

    def __getitem__(self, rows: Tensor | slice) -> Self:
        part = super().__getitem__(rows)
        if "consensus" in vars(self):
            vars(part)["consensus"] = self.consensus[rows]
        return part

    @property
    def dispersed(self) -> Problem:
        """The problem, with what no object explains counted as more noise."""
        likelihood, factor = self.problem.likelihood, self.dispersion.clamp_min(1)
        return self.problem.given(
            gain=likelihood.gain * factor, read_variance=likelihood.read_variance * factor
        )

    def best(self, count: int) -> Self:
        names = ("x", "supports", "score", "history")
        return replace(self, **{k: v[:, :count] for k in names if (v := getattr(self, k)) is not None})

    def posed(self, problem: Problem | None = None, strategy: Strategy | None = None) -> Self:
        """Return the same objects as first guesses for another problem or strategy."""
        problem = problem or self.problem
        x = self.x.real if problem.operator.real else self.x.to(problem.dtype)
        x = constrain(_trials(problem, x, self.supports), x.flatten(0, 1)).view(x.shape)
        return replace(self, problem=problem, strategy=strategy or self.strategy, x=x)

    def settled(self, iterations: int = FITTING) -> Self:
        return self._advanced(self.dispersed, lambda trials, x: self.strategy.settle(trials, x, iterations))

    def shaken(self) -> Self:
        return self._advanced(self.problem, self.strategy.again)

    def repeatedly(self, step: Callable[[Self], Self], most: int) -> Self:
        """Take a step until it no longer improves the typical search by a tenth."""
        found = self
        for _ in range(most):
            found, before = step(found), found.score.median()
            if found.score.median() > 0.9 * before or found.score.median() < EXACT:
                break
        return found

    def _advanced(self, problem: Problem, step: Callable[[Problem, Tensor], Found]) -> Self:
        chunks = _chunks(_trials(problem, self.x, self.supports), self.x.flatten(0, 1))
        found = _gathered([step(*chunk) for chunk in tracked(chunks, "Searches")], 1)
        x, supports, history = (None if v is None else v[0].unflatten(0, self.x.shape[:2]) for v in found)
        history = self.history if history is None else torch.cat([self.history, history], 2)
        assert x is not None
        return self.of(self.images, self.problem, self.strategy, x, supports, history)

    def joined(self, other: Self) -> Self:
        """Pool the searches of the same images. Shorter histories begin with NaN."""
        length = max(self.history.shape[2], other.history.shape[2])
        history = [
            pad(one.history, (length - one.history.shape[2], 0), value=math.nan) for one in (self, other)
        ]
        supports = (
            None
            if self.supports is None or other.supports is None
            else torch.cat([self.supports, other.supports], 1)
        )
        x = torch.cat([self.x, other.x], 1)
        return self.of(self.images, self.problem, self.strategy, x, supports, torch.cat(history, 1)[..., :-1])


def _trials(problem: Problem, x: Tensor, supports: Tensor | None) -> Problem:
    trials = problem.repeated(x.shape[1])
    return trials if supports is None else replace(trials, support=supports.flatten(0, 1))


def _chunks(trials: Problem, x: Tensor) -> list[tuple[Problem, Tensor]]:
    size = chunk_size(trials.device, math.prod(trials.operator.pattern))
    return [(trials[first : first + size], x[first : first + size]) for first in range(0, len(x), size)]


def _gathered(found: list[Found], images: int) -> list[Any]:
    """Join parts that each hold some searches of all the images."""
    parts = zip(*found, strict=True)
    return [
        None if one[0] is None else torch.cat([v.unflatten(0, (images, -1)) for v in one], 1) for one in parts
    ]


def _goodness_of_fit(problem: Problem, x: Tensor) -> tuple[Problem, Tensor, Tensor]:
    """Return the problem with its noise, and the dispersion and model error of the best fit near x.

    A prior keeps an object from fitting noise, and HIO never comes to rest. So neither is judged as it is.
    """
    exact = problem.residual(x) < EXACT
    if isinstance(problem.operator, Fourier):
        # Where a misfit passes for noise it adds to it, so the lowest estimate so far is the best.
        old, new = problem.likelihood, with_noise(problem, x).likelihood
        kept = (old.gain > 0) & (old.noise < new.noise)
        names = ("gain", "read_variance")
        problem = problem.given(**{k: torch.where(kept, getattr(old, k), getattr(new, k)) for k in names})
    else:  # What even a complex object leaves is noise.
        loose, fit = problem.under("complex"), x.to(x.dtype.to_complex())
        for _ in range(0 if exact.all() else FITTING // 2):
            fit = object_of(loose, loose.operator.embed(fit))
        noisy = with_noise(loose, fit).likelihood
        share = (LOUDEST_NOISE / loose.residual(fit)).clamp_max(1).square()
        problem = problem.given(gain=noisy.gain * share, read_variance=noisy.read_variance * share)
    if not exact.all():
        x = torch.where(per_image(exact, x), x, settle(problem, x, None, FITTING))
    likelihood, expected = problem.likelihood, problem.expected(x)
    unknowns = problem.unknowns.minimum(x.flatten(1).count_nonzero(1) * (2 if x.is_complex() else 1))
    left = (1 - unknowns / likelihood.fitted.flatten(1).sum(1)).clamp_min(0.1)
    freedom = left * total(likelihood.deviance_of_noise(expected), likelihood.fitted)
    dispersion = (
        total(likelihood.deviance(expected), likelihood.fitted) / freedom.clamp_min(TINY)
    ).nan_to_num(1)
    beyond = (1 - 1 / dispersion).clamp_min(0)
    return problem, dispersion, problem.residual(x) * beyond.sqrt()
