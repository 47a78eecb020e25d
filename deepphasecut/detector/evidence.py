"""Whether an object can be trusted, judged without the truth."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from deepphasecut.detector.measurement import Measurement
from deepphasecut.physics.centres import radii
from deepphasecut.physics.diagnosis import LEAST_REDUNDANCY, LOUDEST_NOISE, redundancy
from deepphasecut.physics.operators import energy
from deepphasecut.physics.projections import phase

PRTF_CUTOFF = 1 / np.e
AMPLE = 4
"""Equations for each unknown. With fewer, wrong objects fit so well that only the noise may be left over."""
FEWEST_ELEMENTS = 12
"""Any picture is the pattern of a bright point in a faint halo, so an object must be more than that."""


@dataclass(frozen=True)
class Transfer:
    """Averages over the shells of equal frequency that are mostly measured."""

    frequency: np.ndarray
    """In cycles for each pixel of the object."""
    prtf: np.ndarray
    """The phase retrieval transfer function: |mean of the starts' spectra| over the measured magnitude."""
    correlation: np.ndarray
    """The Fourier shell correlation of the two halves."""

    @property
    def resolution(self) -> float:
        """Half the period at which the PRTF first falls below 1/e, in pixels. At best 1."""
        smooth = ndimage.uniform_filter1d(self.prtf, 3)
        below = np.flatnonzero(smooth < PRTF_CUTOFF)
        return float(0.5 / self.frequency[below[0]]) if len(below) else 1.0


def transfer(measurement: Measurement, halves: tuple[Tensor, Tensor]) -> Transfer:
    operator, grid = measurement.operator(), measurement.grid
    # Each start's phases with the measured magnitudes, so that only disagreement lowers the PRTF.
    phases, starts = torch.zeros_like(measurement.b) + 0j, sum(map(len, halves))
    for one in torch.cat(halves).split(1):
        phases += phase(operator(one))
    # Without each start's product with itself, random phases average to 0 however few the starts.
    coherence = (energy(phases) - starts) / (starts * (starts - 1))
    first, second = (operator(half.mean(0, keepdim=True)) for half in halves)
    count = min(64, min(grid) // 4)
    radius = np.fft.ifftshift(radii(grid, tuple(side // 2 for side in grid)))
    shells = np.where(measurement.valid[0].cpu().numpy(), (2 * count * radius).astype(int), count).ravel()

    def total(values: Tensor) -> np.ndarray:
        return np.bincount(shells, values.flatten().cpu().numpy(), count)[:count]

    measured, norms = (
        total(measurement.b),
        np.sqrt(total(first.abs().square()) * total(second.abs().square())),
    )
    share = total(measurement.valid) / np.bincount((2 * count * radius).astype(int).ravel())[:count]
    lit = (measured > 0) & (norms > 0) & (share >= share.max() / 2)
    return Transfer(
        frequency=((np.arange(count) + 0.5) / (2 * count))[lit],
        prtf=np.sqrt((total(measurement.b * coherence)[lit] / measured[lit]).clip(0)),
        correlation=total((first * second.conj()).real)[lit] / norms[lit],
    )


def agreement(halves: tuple[Tensor, Tensor]) -> float:
    """Return the normalised inner product of the two halves' averages: 1 if they are the same object."""
    first, second = (half.mean(0).flatten() for half in halves)
    return float(torch.vdot(first, second).abs() / (first.norm() * second.norm()).clamp_min(1e-30))


def doubt(measurement: Measurement, x: Tensor, support: Tensor, agreed: float) -> str:
    """Return why an object has not converged, or "" if it has.

    A measured residual stays above the noise, for want of coherence or of a linear detector. So the test is
    whether independent starts end about as near to each other as to the data.
    """
    power, residual = x.abs().square(), float(measurement.residual(x))
    problem = measurement.on_the_grid(x).problem("complex" if x.is_complex() else "real", support)
    if redundancy(problem) < LEAST_REDUNDANCY:
        return "too little oversampling: the support has about as many unknowns as there are measurements"
    if not power.sum().square() > FEWEST_ELEMENTS * power.square().sum():
        return "the object is little more than a point, so this doesn't look like a diffraction pattern"
    if not residual < 1.4 * LOUDEST_NOISE:
        return "no compact object explains the pattern, which is mostly noise or too little oversampled"
    if redundancy(problem) < AMPLE and not x.is_complex() and measurement.above_the_noise(x):
        return "the residual is above the noise, with too little oversampling to trust it"
    if not (2 * max(0, 1 - agreed)) ** 0.5 < min(0.1 + 2 * residual, 0.45):
        return "independent starts end on different objects"
    return ""
