"""Supports: a first one from the autocorrelation, and tighter ones from an object."""

import torch
from torch import Tensor

from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem

AUTOCORRELATION_THRESHOLD = 0.04
"""Of its peak, as in Marchesini and others (2003)."""


def blur(values: Tensor, sigma: float) -> Tensor:
    """Convolve each image of a batch with a Gaussian of `sigma` pixels. Beyond its edges an image is 0."""
    for side in values.shape[1:]:
        places = torch.arange(side).to(values)
        distances = ((places[:, None] - places) / sigma).abs()
        # Far tails would be subnormal numbers, which are slow.
        kernel = torch.exp(-distances.square() / 2) * (distances < 5)
        values = values.movedim(1, -1) @ (kernel / kernel[side // 2].sum())
    return values


def autocorrelation_support(problem: Problem) -> Tensor:
    """Return the autocorrelation's support at half its size, in the middle of the operator's shape.

    That is the support of a convex and symmetric object. Its bounding box is that of any object.
    """
    operator = problem.operator
    autocorrelation = energy(operator.inverse(problem.factors[0].square())).sqrt()
    envelope = blur(torch.fft.fftshift(autocorrelation, operator.axes), 1)
    support = envelope > AUTOCORRELATION_THRESHOLD * envelope.amax(operator.axes, keepdim=True)
    for axis, side, length in zip(operator.axes, operator.shape, operator.grid, strict=True):
        lags = 2 * (torch.arange(side, device=support.device) - side // 2) + length // 2
        within = ((lags >= 0) & (lags < length)).view(-1, *[1] * (-1 - axis))
        support = support.index_select(axis, lags.clamp(0, length - 1)) & within
    return support


def wrap(envelope: Tensor, threshold: Tensor | float, areas: tuple[Tensor, Tensor]) -> Tensor:
    """Return where each image passes `threshold` of its peak, but on an area between the two `areas`."""
    flat = envelope.flatten(1)
    cuts = threshold * flat.amax(1)
    found = (flat > cuts[:, None]).sum(1)
    allowed = found.clamp(*areas).long().clamp(1, flat.shape[1] - 1)
    for row in (allowed != found).nonzero()[:, 0]:
        cuts[row] = flat[row].kthvalue(flat.shape[1] - int(allowed[row])).values
    return envelope > per_image(cuts, envelope)


def bounding_box(support: Tensor) -> Tensor:
    """Return the smallest box around each support of a batch."""
    box = torch.ones_like(support)
    for axis in range(1, support.ndim):
        used = support.any([other for other in range(1, support.ndim) if other != axis], keepdim=True)
        box &= (used.cumsum(axis) > 0) & (used.flip(axis).cumsum(axis).flip(axis) > 0)
    return box


def to_the_middle(weights: Tensor) -> Tensor:
    """Return the whole-pixel shifts that centre each image of a batch, which may wrap around its edges."""
    offsets = []
    for axis, side in enumerate(weights.shape[1:], start=1):
        profile = weights.movedim(axis, 1).reshape(len(weights), side, -1).sum(2)
        offsets.append(side // 2 + torch.fft.fft(profile)[:, 1].angle() * side / (2 * torch.pi))
    return torch.stack(offsets, 1).round().long()
