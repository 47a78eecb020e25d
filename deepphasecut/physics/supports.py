"""Supports: a first one from the autocorrelation, and tighter ones from an object."""

from collections.abc import Sequence

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import shift
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem

AUTOCORRELATION_THRESHOLD = 0.04
"""Of its peak, as in Marchesini and others (2003)."""
EDGE = 1.75
"""The blur, in pixels, under which edges stand out from the noise."""
LIT, DARK = 0.3, 0.05
"""The shares of the mean energy at which a row or column lies wholly inside the outline, and outside it."""


def blur(values: Tensor, sigma: float) -> Tensor:
    """Convolve each image of a batch with a Gaussian of `sigma` pixels. Beyond its edges an image is 0."""
    for side in values.shape[1:]:
        places = torch.arange(side).to(values)
        distances = ((places[:, None] - places) / sigma).abs()
        # Far tails would be subnormal numbers, which are slow.
        kernel = torch.exp(-distances.square() / 2) * (distances < 5)
        values = values.movedim(1, -1) @ (kernel / kernel[side // 2].sum())
    return values


def autocorrelation_support(problem: Problem, level: Tensor | float = AUTOCORRELATION_THRESHOLD) -> Tensor:
    """Return the autocorrelation's support at half its size, in the middle of the operator's shape.

    That is the support of a convex and symmetric object. Its bounding box is that of any object.
    """
    operator = problem.operator
    autocorrelation = energy(operator.inverse(problem.factors[0].square())).sqrt()
    envelope = blur(torch.fft.fftshift(autocorrelation, operator.axes), 1)
    support = envelope > per_image(level * envelope.flatten(1).amax(1), envelope)
    for axis, side, length in zip(operator.axes, operator.shape, operator.grid, strict=True):
        lags = 2 * (torch.arange(side, device=support.device) - side // 2) + length // 2
        within = ((lags >= 0) & (lags < length)).view(-1, *[1] * (-1 - axis))
        support = support.index_select(axis, lags.clamp(0, length - 1)) & within
    return support


def squared_frequencies(grid: Sequence[int]) -> Tensor:
    """Return each pixel's squared distance from zero frequency, in cycles for each pixel of the object."""
    return torch.stack(torch.meshgrid(*map(torch.fft.fftfreq, grid), indexing="ij")).square().sum(0)


def extent(problem: Problem) -> tuple[int, ...]:
    """Return the sides of one object: half of those of its edges' autocorrelation.

    Edges owe little to the lowest frequencies, so the lack of them behind a beamstop leaves no wings.
    """
    operator, intensity = problem.operator, problem.likelihood.signal
    squares = squared_frequencies(operator.grid).to(intensity)
    edges = squares.square() * torch.exp(-((2 * torch.pi * EDGE) ** 2) * squares)  # a Gaussian's Laplacian
    autocorrelation = torch.fft.fftshift(torch.fft.ifftn(intensity[0] * edges).abs())
    box = bounds(autocorrelation > AUTOCORRELATION_THRESHOLD / 2 * autocorrelation.max())
    return tuple((part.stop - part.start + 1) // 2 for part in box)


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
        profile = _profile(weights, axis)
        offsets.append(side // 2 + torch.fft.fft(profile)[:, 1].angle() * side / (2 * torch.pi))
    return torch.stack(offsets, 1).round().long()


def centred_outline(x: Tensor) -> Tensor:
    """Move each object's outline to the middle, on each axis where its dark margins let it."""
    offsets = []
    for axis in range(1, x.ndim):
        profile = _profile(energy(x), axis)
        profile = profile / profile.mean(1, keepdim=True).clamp_min(1e-30)
        outline, half = profile.clamp_max(LIT), (x.shape[axis] - 1) / 2
        places = torch.arange(x.shape[axis]).to(profile) - half
        offset = (-(outline * places).sum(1) / outline.sum(1)).nan_to_num(0).round()
        wrapped = (places + offset[:, None]).abs() > half
        offsets.append(offset * ((profile * wrapped).amax(1) < DARK))
    return shift(x, torch.stack(offsets, 1).long())


def harmless_shifts(x: Tensor, axis: int) -> tuple[int, int]:
    """Return the least and the most that one object can move along an axis, and lose only dark margins."""
    profile = _profile(energy(x), axis)[0]
    (lit,) = bounds(profile > DARK * profile.mean())
    return -lit.start, len(profile) - lit.stop


def _profile(values: Tensor, axis: int) -> Tensor:
    return values.movedim(axis, 1).reshape(len(values), values.shape[axis], -1).sum(2)


def bounds(support: Tensor) -> tuple[slice, ...]:
    """Return the smallest box around one support."""
    if not support.any():
        return tuple(slice(0, side) for side in support.shape)
    return tuple(slice(int(places.min()), int(places.max()) + 1) for places in support.nonzero(as_tuple=True))


def dilated(support: Tensor) -> Tensor:
    """Add to each support of a batch the pixels that touch it."""
    return blur(support.float(), 0.3) > 1e-3


def about_the_middle(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Crop the last axes to `shape`, or pad them with zeros, so that the middle pixel stays in the middle."""
    margins = []
    for old, new in zip(values.shape[::-1], shape[::-1], strict=False):
        margins += [new // 2 - old // 2, (new + 1) // 2 - (old + 1) // 2]
    return torch.nn.functional.pad(values, margins)


def fullest_window(weights: Tensor, shape: Sequence[int]) -> Tensor:
    """Return the first corner of the most central window of `shape` that holds the most of each image."""
    corners = []
    for axis, side in enumerate(shape, start=1):
        sums = _profile(weights.nan_to_num(0).double(), axis).unfold(1, side, 1).sum(2)
        away = (torch.arange(sums.shape[1]).to(sums) - sums.shape[1] // 2).abs()
        corners.append((sums * (1 - 1e-12 * away)).argmax(1))
    return torch.stack(corners, 1)
