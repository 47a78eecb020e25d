"""How wrong an object may be, pixel by pixel and as a whole, estimated without the truth."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import Fourier, energy, inner, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain
from deepphasecut.physics.supports import blur
from deepphasecut.search.candidates import EXACT, FITTING, Candidates
from deepphasecut.search.consensus import Consensus
from deepphasecut.solvers.plug_and_play import settle
from deepphasecut.solvers.shrinkwrap import unbiased

WEIGHTS = {"spread": 0.6, "noise": 1.5, "model error": 1.2, "residual": 0.3, "unmeasured": 0.6}
"""What each term counts in the error. They add in squares. `benchmarks/verdict.py --tune` fits them."""
OF_SCORE = {True: (2, 6), False: (0.5, 1)}
"""The typical and the worst error for each unit of a search's score, where no other search vouches for it.

Plain Fourier magnitudes (True) hide much more than coded ones, which a wrong object fits badly."""


class Uncertainty(NamedTuple):
    pixels: Tensor
    error: Tensor
    bound: Tensor
    """The error that the verdict has to reckon with."""
    terms: Tensor
    """Those of `WEIGHTS`, unweighted and as shares of the object."""


def uncertainty(found: Candidates, x: Tensor, halves: Tensor | None, own_support: bool) -> Uncertainty:
    """`halves` is None for a single search. Only its residual then speaks for it.

    A support of the search's `own` may be loose, and then leaves room for several objects that fit exactly.
    """
    problem, size = found.problem, inner(x, x).clamp_min(TINY)
    inside = torch.ones_like(x.real) if problem.support is None else problem.support.to(x.real)
    even, residual = inside * per_image(size / inside.flatten(1).sum(1).clamp_min(1), x), problem.residual(x)

    def share(variance: Tensor) -> Tensor:
        return (variance.flatten(1).sum(1) / size).sqrt()

    unmeasured = _unmeasured(found.dispersed, x)
    score = residual if problem.object_magnitude is not None else unbiased(residual, problem.redundancy)
    typical, worst = (
        torch.hypot(factor * score, WEIGHTS["unmeasured"] * share(unmeasured))
        for factor in OF_SCORE[isinstance(problem.operator, Fourier)]
    )
    if halves is None:
        variance, error, bound, terms = (
            even,
            typical,
            worst,
            x.real.new_full((len(x), len(WEIGHTS)), torch.nan),
        )
    else:
        variances = (
            found.consensus.variance * inside,
            blur(energy(halves[:, 0] - halves[:, 1]) / 4, 1.5) * inside,
            even * per_image(found.model_error.square(), x),
            even * per_image(residual.square(), x),
            unmeasured,
        )
        variance = torch.stack([k**2 * one for k, one in zip(WEIGHTS.values(), variances, strict=True)]).sum(
            0
        )
        certain = (found.score[:, 0] < EXACT) & (not own_support)  # It needs no second witness.
        error = bound = torch.where(certain, share(variance).minimum(worst), share(variance))
        terms = torch.stack([share(one) for one in variances], 1)
    error, bound = (torch.where(size > TINY, one, 1).nan_to_num(1).clamp_max(1) for one in (error, bound))
    return Uncertainty(
        variance.sqrt() * per_image(error / share(variance).clamp_min(TINY), x), error, bound, terms
    )


def from_halves(found: Candidates, agreed: Consensus, seed: int) -> Tensor:
    """Return two objects for each image, from separate searches and from independent halves of the data."""
    problem = found.dispersed
    split = replace(
        problem.repeated(2), likelihood=problem.likelihood.halves(torch.Generator().manual_seed(seed))
    )
    x = settle(split, constrain(split, agreed.halves().flatten(0, 1)), found.strategy.denoiser, FITTING)
    return x.unflatten(0, (-1, 2))


def _unmeasured(problem: Problem, x: Tensor) -> Tensor:
    """Return what is left of a change to the unmeasured pixels, once the object has had time to undo it.

    Behind a beamstop, the slowest variations of an object may be all but free. Searches don't show that, as
    they all begin alike there.
    """
    operator = problem.operator
    if problem.weight is None or problem.weight.all() or not isinstance(operator, Fourier):
        return torch.zeros_like(x.real)
    hidden = operator.pseudoinverse(operator(x) * (problem.weight == 0)) / 2
    matters = inner(hidden, hidden) > EXACT * inner(x, x)
    if not matters.any():
        return torch.zeros_like(x.real)
    more, less = (
        settle(problem, constrain(problem, x + change), None, 6 * FITTING) for change in (hidden, -hidden)
    )
    return energy(more - less) / 4 * per_image(matters, x)
