"""Bringing the objects of several starts into one frame, to a fraction of a pixel."""

import torch
from torch import Tensor

from deepphasecut.detector.measurement import inverse, transform
from deepphasecut.physics.ambiguities import shift, upright_sign
from deepphasecut.physics.off_centre import ramp
from deepphasecut.physics.projections import phase
from deepphasecut.physics.supports import to_the_middle

STEPS = 16
"""Positions within a pixel."""


def registered(x: Tensor, reference: Tensor) -> Tensor:
    """Return the twin, shift and global phase of each object that is nearest to the one reference.

    Scores place objects by their magnitudes and by whole pixels. An average needs the phases to match too.
    """
    # The square root keeps the outline, which twins may share, from outweighing the detail.
    target = _flattened(transform(reference))
    objects = []
    for spectrum in map(transform, x.split(1)):
        twins = (spectrum, spectrum.conj())
        peaks = [_peak(target * _flattened(twin).conj()) for twin in twins]
        choice = int(peaks[1][0] > peaks[0][0])
        moved = inverse(_shifted(twins[choice], peaks[choice][1]), x)
        objects.append(moved * phase((reference * moved.conj()).sum()))
    return torch.cat(objects)


def centred(x: Tensor) -> Tensor:
    """Put one object in the middle, where its edges fall between pixels and its sum is positive."""
    spectrum, offsets = transform(x), [0.0] * (x.ndim - 1)

    def spread(axis: int, offset: float) -> float:
        return float(
            inverse(_shifted(spectrum, [*offsets[:axis], offset, *offsets[axis + 1 :]]), x).abs().sum()
        )

    for axis in range(len(offsets)):
        for step in (1 / 3, 1 / 9, 1 / 27):
            trials = [offsets[axis] + step * side for side in (0, -1, 1)]
            offsets[axis] = min(trials, key=lambda offset: spread(axis, offset))
    x = inverse(_shifted(spectrum, offsets), x)
    return upright_sign(shift(x, to_the_middle(x.abs().square())))


def _flattened(spectrum: Tensor) -> Tensor:
    return spectrum / spectrum.abs().sqrt().clamp_min(1e-12)


def _peak(product: Tensor) -> tuple[float, list[float]]:
    """Return the height and the place of a cross-correlation's peak, from its spectrum."""
    correlation = inverse(product, product)[0].abs()
    rough = torch.unravel_index(correlation.argmax(), correlation.shape)
    fractions = torch.arange(-STEPS // 2, STEPS // 2 + 1, device=product.device) / STEPS
    near = product[0]
    for side, index in zip(correlation.shape, rough, strict=True):
        turns = torch.fft.fftfreq(side, device=product.device)[:, None] * (index + fractions)
        near = near.movedim(0, -1) @ torch.exp(2j * torch.pi * turns).to(near)
    fine = torch.unravel_index(near.abs().argmax(), near.shape)
    return float(near.abs().max()), [float(a + fractions[b]) for a, b in zip(rough, fine, strict=True)]


def _shifted(spectrum: Tensor, offsets: list[float]) -> Tensor:
    grid = spectrum.shape[1:]
    cycles = [-offset / side for offset, side in zip(offsets, grid, strict=True)]
    return spectrum * torch.fft.ifftshift(ramp(grid, cycles, spectrum))
