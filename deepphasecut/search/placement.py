"""Where in its box an object with dark margins lies.

No search feels a pull along such a margin. But what little the margin holds fits nearly clean data in one
place alone, and HIO finds the exact solution only from there.
"""

from dataclasses import replace

import torch
from torch import Tensor

from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain
from deepphasecut.physics.registration import moved
from deepphasecut.physics.supports import harmless_shifts
from deepphasecut.runtime.hardware import chunk_size
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.strategies import nearly_clean
from deepphasecut.solvers.projections import closed, iterate

MOST_PLACES = 48
"""On each axis. They are half a pixel apart, or as far as it takes."""


def placed(found: Candidates) -> Candidates:
    """Move each image's searches together, to where their consensus fits best."""
    problem = found.problem
    if not isinstance(problem.operator, Fourier) or problem.support is not None or found.x.ndim != 4:
        return found
    x = found.x.clone()
    for row in nearly_clean(problem).nonzero()[:, 0].tolist():
        offset = _best_place(problem[row : row + 1], found.consensus.x[row : row + 1])
        if offset.any():
            x[row] = moved(found.consensus.searches[row], offset.expand(found.searches, -1))
    return replace(found, x=x).posed()


def _best_place(problem: Problem, x: Tensor) -> Tensor:
    offset = x.real.new_zeros(1, 2)
    for axis, direction in enumerate(torch.eye(2).to(offset), start=1):
        least, most = harmless_shifts(x, axis)
        steps = torch.linspace(least, most, min(MOST_PLACES, 2 * (most - least) + 1)).to(offset)
        if most > least:
            places = offset + steps[:, None] * direction
            parts = places.split(chunk_size(x.device, problem.likelihood.intensity.numel()))
            offset = places[torch.cat([_misfits(problem, x, part) for part in parts]).argmin()][None]
    return offset


def _misfits(problem: Problem, x: Tensor, places: Tensor) -> Tensor:
    trials = problem.repeated(len(places))
    field = trials.operator.embed(constrain(trials, moved(x.expand(len(places), -1, -1), places)))
    return trials.misfit(closed(trials, iterate(trials, field, "raar", 80, beta=0.97), 20))
