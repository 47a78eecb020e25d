"""From searches that each found a support in the whole field of view, to one problem on a known support."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import shift
from deepphasecut.physics.instrument import under_blur
from deepphasecut.physics.likelihood import total
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain
from deepphasecut.physics.pyramid import enlarge, grids, regridded
from deepphasecut.physics.registration import centred, register
from deepphasecut.physics.starts import first_objects, scaled_to_fit
from deepphasecut.physics.supports import (
    about_the_middle,
    blur,
    bounding_box,
    bounds,
    dilated,
    extent,
    to_the_middle,
    wrap,
)
from deepphasecut.search.candidates import FITTING, Candidates
from deepphasecut.search.consensus import mean
from deepphasecut.search.strategies import FIRST_SUPPORTS, QUICK, Shrinkwrap, Strategy
from deepphasecut.solvers.plug_and_play import SMALLEST_SIDE, settle
from deepphasecut.solvers.shrinkwrap import THRESHOLDS

MOST_REFINEMENTS = 8
MARGIN = 2
"""The pixels by which a found support may still grow."""
STANDS_OUT = 2
"""From this many times the noise on, a denoised pixel belongs to the object."""


def refined(found: Candidates, finer: Problem) -> Candidates:
    """Carry the searches to a finer grid, with all that they have shown of the instrument."""
    coarse, strategy, fine = found.problem, found.strategy, finer.operator.grid
    assert (
        isinstance(strategy, Shrinkwrap)
        and isinstance(coarse.operator, Fourier)
        and found.supports is not None
    )
    axes, ratio = coarse.operator.axes, math.prod(fine) / coarse.operator.pixels
    known, added = coarse.likelihood.scaled(ratio), finer.likelihood
    # Among bright low frequencies a background also makes up for other errors. It can't outshine the rest.
    outer = added.measured & ~regridded(torch.ones_like(known.measured), fine)
    most = total(added.intensity, outer) / outer.flatten(1).sum(1).clamp_min(1)
    problem = Problem(
        coarse.operator.resized(fine, fine, coarse.operator.real),
        replace(added, background=known.background.minimum(most.clamp_min(0))),
        coarse.constraint,
    )
    spectra = (regridded(torch.fft.fftn(one[None], dim=axes, norm="forward"), fine) for one in found.x[0])
    x = torch.cat([torch.fft.ifftn(spectrum, dim=axes, norm="forward") for spectrum in spectra])
    supports = found.supports
    for axis, old, new in zip(axes, coarse.operator.grid, fine, strict=True):
        supports = supports.index_select(
            axis, (torch.arange(new, device=x.device) * old / new).round().long() % old
        )
    # The blur of the supports covers a little less of the object than on the coarse grid.
    strategy = replace(strategy, sigma=1.8 * strategy.sigma)
    x = x.real if problem.operator.real else x
    problem = problem if known.blur is None else under_blur(problem, known.blur, x[:1])
    found = Candidates.of(found.images, problem, strategy, x[None], supports, found.history)
    return found.repeatedly(Candidates.settled, MOST_REFINEMENTS)


def carried(x: Tensor, grid: tuple[int, ...], beside: Candidates) -> Candidates:
    """Return a search like those `beside` it for each image, from an object on the pixels of `grid`."""
    problem, axes = beside.problem, beside.problem.operator.axes
    if (x.shape[1:], grid) != (problem.operator.shape, problem.operator.grid):
        x = about_the_middle(x, grid)
        if grid != problem.operator.grid:
            x = torch.fft.ifftn(regridded(torch.fft.fftn(x, dim=axes), problem.operator.grid), dim=axes)
        if problem.support is None:
            x = shift(x, to_the_middle(x.abs().sqrt()))
        x = about_the_middle(x, problem.operator.shape)
    x = beside.strategy.resume(problem, first_objects(replace(problem, guess=x), beside.x[:, 0]))
    lit = None if beside.supports is None else dilated(x.abs() > THRESHOLDS[1] * x.abs().max())[:, None]
    return Candidates.of(beside.images, problem, beside.strategy, x[:, None], lit).settled()


def on_a_common_support(found: Candidates) -> Candidates:
    """Wrap the consensus in a support of the best search's area, and crop the field of view to it."""
    assert isinstance(found.strategy, Shrinkwrap) and found.supports is not None
    agreed, area = found.consensus, found.supports[:, 0].flatten(1).sum(1)
    support = wrap(
        blur(mean(agreed.searches.abs(), agreed.members), found.strategy.sigma / 2), 0, (area, area)
    )
    grid, box = found.problem.operator.grid, bounds(support[0])
    moves = [[side // 2 - (part.start + part.stop) // 2 for side, part in zip(grid, box, strict=True)]]
    offsets = torch.tensor(moves, device=support.device)
    problem = _cropped(replace(found.problem, support=shift(support, offsets)), MARGIN)
    x = agreed.searches[agreed.witnesses]
    x = about_the_middle(shift(x, offsets.expand(len(x), -1)), problem.operator.shape)[None]
    history = found.history[agreed.witnesses][None]
    common = replace(found, x=x, supports=None, history=history)
    return common.posed(problem, Strategy(found.strategy.name)).settled(3 * FITTING)


def framed(problem: Problem) -> Problem:
    """Return one problem for an object that fills the box which its autocorrelation shows."""
    operator = problem.operator
    assert isinstance(operator, Fourier)
    sides = zip(extent(problem), operator.grid, strict=True)
    shape = [min(max(SMALLEST_SIDE, side + MARGIN), length // 2) for side, length in sides]
    return replace(problem, operator=operator.resized(shape, operator.grid, operator.real))


def sketched(problem: Problem, seed: int) -> Tensor:
    """Return one rough object, from quick searches. Strain hides a crystal's size in its autocorrelation."""
    image, seeds = (
        torch.arange(1, device=problem.device),
        [seed ^ turn for turn in range(2 * len(FIRST_SUPPORTS))],
    )
    found = Candidates.begin(image, grids(problem)[0], Shrinkwrap(schedule=QUICK), seeds)
    return scaled_to_fit(problem, enlarge(found.x[:, 0], problem.operator.shape))


def around(problem: Problem, x: Tensor) -> Problem:
    """Return one problem for an object of about the size of x."""
    operator, spans = problem.operator, bounds(x[0].abs() > THRESHOLDS[1] * x.abs().max())
    assert isinstance(operator, Fourier)
    shape = [
        min(max(SMALLEST_SIDE, round(1.1 * (part.stop - part.start)) + MARGIN), length)
        for part, length in zip(spans, operator.grid, strict=True)
    ]
    return replace(problem, operator=operator.resized(shape, operator.grid, operator.real))


def outlined(found: Candidates) -> Candidates:
    """Give searches in a box the support on which their consensus stands out from the noise."""
    problem, agreed = found.dispersed, found.consensus
    assert isinstance(problem.operator, Fourier)
    grid = problem.operator.grid
    shape = [
        min(side + 2 * MARGIN, length) for side, length in zip(problem.operator.shape, grid, strict=True)
    ]
    wider = replace(problem, operator=problem.operator.resized(shape, grid, problem.operator.real))
    x = constrain(wider, centred(about_the_middle(agreed.x, shape)))
    x = settle(wider, x, found.strategy.denoiser, FITTING)
    support = x.abs() > (STANDS_OUT * problem.likelihood.noise).minimum(THRESHOLDS[1] * x.abs().max())
    searches = register(about_the_middle(agreed.searches[agreed.witnesses], shape), x)
    found = replace(found, x=searches[None], history=found.history[agreed.witnesses][None])
    return found.posed(replace(found.problem, operator=wider.operator, support=support)).settled()


def widened(problem: Problem) -> Problem:
    assert problem.support is not None
    return replace(problem, support=dilated(problem.support))


def boxed(problem: Problem) -> Problem:
    """Take the box that a found support nearly fills. What it leaves out is then a picture's dark part."""
    assert problem.support is not None
    filled = problem.support.sum() > 0.85 * bounding_box(problem.support).sum()
    problem = _cropped(problem, 0)
    return replace(problem, support=None) if filled else problem


def _cropped(problem: Problem, margin: int) -> Problem:
    operator, support = problem.operator, problem.support
    assert isinstance(operator, Fourier) and support is not None
    inside: Tensor = support[(slice(None), *bounds(support[0]))]
    shape = [
        min(side + 2 * margin, length) for side, length in zip(inside.shape[1:], operator.grid, strict=True)
    ]
    operator = operator.resized(shape, operator.grid, operator.real)
    return replace(problem, operator=operator, support=about_the_middle(inside, shape))
