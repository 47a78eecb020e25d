"""What an image's independent searches agree on, and how far they are from it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import energy, inner, per_image
from deepphasecut.physics.registration import distance, register
from deepphasecut.physics.rows import Rows
from deepphasecut.runtime.hardware import chunk_size

AS_GOOD = 1.2
"""The data don't prefer the best search to one whose score is within this factor."""
NEAR = 1.5
"""A search is averaged if it is within this factor of the typical distance from the medoid."""


@dataclass(frozen=True)
class Consensus(Rows):
    searches: Tensor
    """All of them, in the frame of the medoid."""
    members: Tensor
    """Which are averaged."""
    witnesses: Tensor
    """The members, or the best two if there is only one."""

    @property
    def x(self) -> Tensor:
        return mean(self.searches, self.members)

    @property
    def variance(self) -> Tensor:
        """Of each pixel, among the witnesses."""
        count = per_image(self.witnesses.sum(1), self.searches[:, 0])
        return (
            mean(energy(self.searches - self.x[:, None]), self.witnesses) * count / (count - 1).clamp_min(1)
        )

    @property
    def spread(self) -> Tensor:
        """The typical distance of a witness from the consensus, as a share of the object."""
        return (self.variance.flatten(1).sum(1) / inner(self.x, self.x)).sqrt().nan_to_num(1)

    def halves(self) -> Tensor:
        """Return the means of two sets of witnesses that share none, shaped (images, 2, *shape)."""
        odd = self.witnesses.cumsum(1) % 2 == 1
        return torch.stack([mean(self.searches, self.witnesses & half) for half in (odd, ~odd)], 1)


def consensus(x: Tensor, score: Tensor, plain: bool) -> Consensus:
    """Take the medoid of the searches that fit as well as the first, with its neighbours.

    `plain` Fourier magnitudes leave the twin and a shift open, and others only the global phase.
    """
    good, searches = score <= AS_GOOD * score[:, :1], x.shape[1]
    good[:, 0] = True
    witnesses = good.clone()
    witnesses[:, :2] = True
    if searches == 1:
        return Consensus(x, good, witnesses)
    if plain:
        x = torch.cat([x[:, :1], _registered(x[:, 1:], x[:, 0])], 1)
    else:
        x = upright_sign(x.flatten(0, 1)).view(x.shape)
    flat = torch.view_as_real(x).flatten(2) if x.is_complex() else x.flatten(2)
    distances = torch.cdist(flat, flat, compute_mode="donot_use_mm_for_euclid_dist")
    medoid = torch.where(good, (distances * good[:, None]).sum(2), math.inf).argmin(1)
    centre = x[torch.arange(len(x), device=x.device), medoid]
    if plain and (moved := medoid > 0).any():
        x[moved] = _registered(x[moved], centre[moved])
    away = torch.stack([distance(one, centre) for one in x.unbind(1)], 1)
    others = good & (torch.arange(searches, device=x.device) != medoid[:, None])
    typical = torch.where(others, away, math.nan).nanmedian(1, keepdim=True).values
    members = good & ~(others & (away > NEAR * typical))
    return Consensus(x, members, torch.where(members.sum(1, keepdim=True) > 1, members, witnesses))


def _registered(searches: Tensor, reference: Tensor) -> Tensor:
    at_once = chunk_size(searches.device, reference.numel())
    parts = [
        register(part.flatten(0, 1), reference.repeat_interleave(part.shape[1], 0), True).view(part.shape)
        for part in searches.split(at_once, 1)
    ]
    return torch.cat(parts, 1)


def mean(values: Tensor, chosen: Tensor) -> Tensor:
    """Average each image's chosen searches."""
    weights = chosen / chosen.sum(1, keepdim=True).clamp_min(1).to(values.real.dtype)
    return (values * per_image(weights, values)).sum(1)
