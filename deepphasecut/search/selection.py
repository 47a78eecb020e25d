"""Choosing between hypotheses, image by image, by the likelihood of pixels that no fit has seen."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import total
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.search.candidates import FITTING, Candidates
from deepphasecut.solvers.plug_and_play import settle

FREE_SHARE = 0.05
FEWEST_FREE = 12
"""With fewer, no choice could be significant. Nothing is then held out, and the deviance decides."""
BRIGHT = 9
"""A pixel of this many times the mean intensity is never held out: a search needs it."""
HANDICAP = 1.25
"""The factor by which a hypothesis with more freedom has to lower the free deviance."""

Groups = list[Candidates]
"""The images of a batch, apart by what has been chosen for them."""


def holding_out(problem: Problem, seed: int) -> Problem:
    """Draw the free pixels. Friedel mates leave together, as one would give the other away."""
    operator, likelihood = problem.operator, problem.likelihood
    draws = torch.rand(operator.pattern, generator=torch.Generator().manual_seed(seed)).to(problem.device)
    mean = total(likelihood.intensity, likelihood.measured) / likelihood.measured.flatten(1).sum(1)
    dim = likelihood.intensity < per_image(BRIGHT * mean, likelihood.intensity)
    drawn = draws < FREE_SHARE
    if isinstance(operator, Fourier) or problem.under("real").operator.mated:
        drawn, dim = draws.minimum(operator.mirror(draws)) < FREE_SHARE / 2, dim & operator.mirror(dim)
    free = drawn & dim & likelihood.measured
    return problem.given(free=free & per_image(free.flatten(1).sum(1) >= FEWEST_FREE, free))


def prediction(found: Candidates) -> Tensor:
    """Return the intensities of the consensus.

    Any object that fits nearly predicts the pixels between. The mean of searches that disagree does not.
    """
    if (
        not found.strategy.SETTLES
    ):  # A named solver has seen the free pixels, and is fitted anew without them.
        return found.problem.expected(settle(found.dispersed, found.x[:, 0], None, 3 * FITTING))
    return found.problem.expected(found.consensus.x)


def predicts_better(rival: Candidates, held: Candidates, freer: bool) -> Tensor:
    """Tell where the rival predicts the free pixels better: clearly, if it is the `freer` one."""
    judge = held.problem.likelihood
    assert judge.free is not None
    pixels = torch.where(per_image(judge.free.flatten(1).any(1), judge.free), judge.free, judge.measured)
    pixels = pixels & rival.problem.likelihood.measured
    expected, number = prediction(held), pixels.flatten(1).sum(1)
    theirs, ours = judge.deviance(expected), judge.deviance(prediction(rival))
    # Most of a volume is dark, and there no hypothesis can do much better than another.
    handicap = torch.where(
        (expected > per_image(judge.gain, expected)) | (len(held.problem.operator.grid) < 3), HANDICAP, 1
    )

    def gains(handicap: Tensor | float) -> Tensor:
        # Under model error a few pixels would decide alone, so large deviances count as under Student's t.
        return (theirs / 4).log1p() - (handicap * ours / 4).log1p()

    gain = total(gains(1), pixels) / number
    error = total((gains(1) - per_image(gain, ours)).square(), pixels).sqrt() / number
    return (gain > 2 * error) & (total(gains(handicap), pixels) > 0) if freer else gain > error


def where(chosen: Tensor, found: Candidates, step: Callable[[Candidates], Groups]) -> Groups:
    """Take the chosen images through a step, and leave the others as they are."""
    if chosen.all():
        return step(found)
    return [found[~chosen], *step(found[chosen])] if chosen.any() else [found]


def choose(
    rival: Candidates, held: Candidates, freer: bool, then: Callable[[Candidates], Groups] = lambda won: [won]
) -> Groups:
    """Keep the better hypothesis for each image. Where that is the rival, it goes through `then`."""
    wins = predicts_better(rival, held, freer)
    return where(wins, held, lambda _: then(rival[wins]))


def each(groups: Iterable[Candidates], *steps: Callable[[Candidates], Groups]) -> Groups:
    for step in steps:
        groups = [part for found in groups for part in step(found)]
    return list(groups)
