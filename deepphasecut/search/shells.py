"""Evidence by spatial frequency: the PRTF, the correlation of two halves of the data, and the misfit."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import phase
from deepphasecut.physics.supports import squared_frequencies
from deepphasecut.search.consensus import Consensus

PRTF_CUTOFF = 1 / math.e
CUTOFF = 1 / 7
"""Two halves of the data correlate so where their mean has a correlation of 0.5 with the truth."""


@dataclass(frozen=True)
class Transfer:
    """Means over shells of equal frequency, on the last axis. NaN where a shell is mostly unmeasured."""

    frequency: Any
    """In cycles for each pixel of the object."""
    prtf: Any
    """The phase retrieval transfer function: how well the searches' phases agree."""
    correlation: Any
    """Between two objects from independent halves of the data."""
    reliability: Any
    """That correlation, less what the halves don't owe to the data. It gives the resolution."""
    misfit: Any
    """The deviance over its degrees of freedom."""
    resolution: Any
    """Half the period at which the PRTF falls below 1/e, in pixels. At best 1."""


def transfer(problem: Problem, x: Tensor, agreed: Consensus, halves: Tensor) -> Transfer:
    likelihood, operator = problem.likelihood, problem.operator
    spectrum = operator.counterpart if operator.real else operator
    count, squares = max(1, min(64, min(operator.grid) // 4)), squared_frequencies(operator.grid).to(x.real)
    shells = (2 * count * squares.sqrt()).long().clamp_max(count).flatten()

    def total(values: Tensor, where: Tensor | int = likelihood.measured) -> Tensor:
        sums = x.real.new_zeros(len(x), count + 1)
        return sums.index_add_(1, shells, (values * where).flatten(1).to(sums))[:, :count]

    phases, searches = torch.zeros_like(likelihood.intensity) + 0j, agreed.witnesses.sum(1)
    for one, counts in zip(agreed.searches.unbind(1), agreed.witnesses.unbind(1), strict=True):
        phases += phase(spectrum(one)) * per_image(counts, phases)
    # Without each search's product with itself, random phases average to 0 however few the searches.
    searches = per_image(searches, phases)
    coherence, b = (
        (energy(phases) - searches) / (searches * (searches - 1)),
        likelihood.signal.clamp_min(0).sqrt(),
    )
    first, second = (spectrum(half) for half in halves.unbind(1))
    shared = total((first * second.conj()).real)
    correlation = shared / (total(energy(first)) * total(energy(second))).sqrt().clamp_min(TINY)
    expected, ones = problem.expected(x), torch.ones_like(b)
    share = total(ones) / total(ones, 1)
    prtf = (total(b * coherence) / total(b).clamp_min(TINY)).clamp(0, 1).sqrt()
    # A prior draws the same faint detail in both halves, which then hold little of the measured power.
    held = (shared / total(likelihood.signal).clamp_min(TINY)).clamp(0, 1)
    curves = {
        "prtf": prtf,
        "correlation": correlation,
        "reliability": correlation * prtf * held**0.25,
        "misfit": total(likelihood.deviance(expected))
        / total(likelihood.deviance_of_noise(expected)).clamp_min(TINY),
    }
    lit = share >= share.nan_to_num(0).amax(1, keepdim=True) / 2
    curves = {name: torch.where(lit, values, math.nan) for name, values in curves.items()}
    frequency = ((torch.arange(count).to(share) + 0.5) / (2 * count)).expand_as(share)
    return Transfer(frequency, **curves, resolution=resolution(frequency, curves["prtf"], PRTF_CUTOFF))


def resolution(frequency: Tensor, curve: Tensor, cutoff: float) -> Tensor:
    """Return half the period at which each curve first falls below the cutoff, as a mean of three shells."""
    smooth = torch.nn.functional.pad(curve, (1, 1), value=math.nan).unfold(1, 3, 1).nanmean(2)
    return 0.5 / torch.where(smooth < cutoff, frequency, 0.5).amin(1)
