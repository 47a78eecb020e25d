"""From a stored pattern to the counts that the likelihood takes, with a line of report for each step."""

import math
from dataclasses import dataclass

import numpy as np

from deepphasecut.detector import defects
from deepphasecut.detector.centring import centre_of, point
from deepphasecut.detector.corrections import corrected, first_of, without
from deepphasecut.detector.cropping import Window, windowed
from deepphasecut.detector.geometry import geometry_of
from deepphasecut.detector.peaks import Peak, examined
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.axes import SHORTEST_SIDE
from deepphasecut.formats.frames import sides
from deepphasecut.formats.recordings import Exposure
from deepphasecut.physics import centres
from deepphasecut.physics.diffractometers import Sampling
from deepphasecut.runtime.errors import InputError

FULL_BIN = 0.25
"""The share of its pixels that a bin needs."""


@dataclass(frozen=True)
class Prepared:
    intensity: np.ndarray
    """Over the dark frame and the weight, with zero frequency at index 0. 0 where not valid."""
    weight: np.ndarray
    """Each pixel's sensitivity: the flat field, times the share of a bin that is valid."""
    background: float
    """The even part of `intensity`, which is not the object's."""
    offset: tuple[float, ...]
    """Where zero frequency truly is, within half a pixel of index 0."""
    centre: tuple[float, ...]
    """The same point in the stored pattern, as array indices."""
    symmetry: float
    """The share of the speckle contrast that Friedel mates have in common. NaN if it wasn't needed."""
    metres: tuple[float, ...] | None
    """The field of view along each axis, where the file gives the geometry."""
    steps: dict[str, str]
    """What each step found and did."""
    bins: tuple[int, ...]
    """The stored pixels in a bin, along each axis."""
    sampling: Sampling | None = None
    """Where a volume's voxels lie, if it has a geometry."""
    peak: Peak | None = None
    """What a volume's fringes show."""

    @property
    def valid(self) -> np.ndarray:
        return self.weight > 0

    @property
    def b(self) -> np.ndarray:
        """The magnitudes over the background."""
        return np.sqrt((self.intensity - self.background).clip(0)) * self.valid


def prepare(exposure: Exposure, settings: Settings) -> Prepared:
    frames = exposure.stored.shape[0]
    exposure, window = windowed(exposure, settings)
    steps = dict(exposure.steps)
    intensity, valid, flat = corrected(exposure, settings, steps)

    cornered, reason = first_of(
        (settings.origin and settings.origin == "corner", "as given"),
        (exposure.stated.in_corner, "as the file says"),
        (False if "crop" in steps else None, "from the brightness"),
    )
    if cornered is None:
        # Hot pixels have no say, and a flat background cancels.
        cornered, reason = (
            centres.in_corner(np.sqrt(np.where(valid, intensity, 0).clip(0))),
            "from the brightness",
        )
    steps["zero frequency"] = f"{'in the corner' if cornered else 'near the middle'}, {reason}"
    shape = np.array(intensity.shape)
    moved = shape // 2 * cornered
    if cornered:
        intensity, valid, flat = map(np.fft.fftshift, (intensity, valid, flat))
    if not settings.keep_dead:
        dead = defects.dead(intensity, valid)
        if dead.ndim == 3:  # Far from the peak, a dead pixel's zeros join those of the dark.
            dead |= defects.dead(intensity.sum(0, where=valid), valid.max(0))
        valid = without("dead", dead, valid, steps)

    symmetry = np.nan
    if window.centre is None or intensity.ndim == 2:
        stated = None if cornered else exposure.stated.centre
        centre, symmetry, reason = centre_of(intensity, valid, stated, cornered)
    if window.centre is not None:
        centre, reason = (np.add(window.centre, moved) + 0.5) % shape - 0.5, window.reason
    stored_centre = tuple((centre - moved + window.first).tolist())
    steps["centre"] = f"{point(stored_centre)}, {reason}"
    if not settings.keep_dead:
        valid = without("beamstop", defects.shadowed(intensity, valid, tuple(centre)), valid, steps)

    level = settings.background
    level = defects.background(intensity, valid, tuple(centre)) if level is None else level
    steps["background"] = f"{level:.4g}" if level else "none"
    intensity, weight, offset = _window(intensity, valid, flat, centre, window)
    level *= math.prod(window.bins)
    if not (intensity > level).any():
        raise InputError("no signal is left on its valid pixels, after the background and the cropping.")
    peak = sampling = metres = None
    if intensity.ndim == 3:
        peak = examined(intensity, weight > 0, level, settings.keep_strays)
        intensity, weight = (np.where(peak.strays, 0, values) for values in (intensity, weight))
        steps |= peak.findings(np.array(stored_centre), window.bins)
        geometry, steps["geometry"] = geometry_of(exposure.beamline, settings, frames)
        if geometry is not None:
            sampling = geometry.sampling(stored_centre[1:], window.bins, weight.shape)
            metres = tuple((1e-9 * np.linalg.norm(sampling.voxel, axis=1) * weight.shape).tolist())
    elif exposure.stated.metres:
        metres = tuple(np.divide(exposure.stated.metres, window.bins).tolist())
    binned = window.bins[0] if len(set(window.bins)) == 1 else sides(window.bins)
    steps["grid"] = f"{sides(weight.shape)}, binned by {binned}, {(weight > 0).mean():.1%} measured"
    return Prepared(
        intensity=np.fft.ifftshift(intensity),
        weight=np.fft.ifftshift(weight),
        background=level,
        offset=tuple(offset.tolist()),
        centre=stored_centre,
        symmetry=symmetry,
        metres=metres,
        steps=steps,
        bins=window.bins,
        sampling=sampling,
        peak=peak,
    )


def _window(
    intensity: np.ndarray, valid: np.ndarray, flat: np.ndarray, centre: np.ndarray, chosen: Window
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Crop about the centre and sum bins. Return those, their weights, and the centre's offset."""
    factor, stored = np.array(chosen.bins), np.array(valid.shape)
    bins = chosen.crop // factor
    if bins.min() < SHORTEST_SIDE:
        raise InputError(f"--crop and --bin leave {sides(tuple(bins))} pixels, under {SHORTEST_SIDE} a side.")
    exact = centre - (factor - 1) / 2 - bins // 2 * factor
    first = np.floor(exact + 0.5).astype(int)
    spans = [start + np.arange(length) for start, length in zip(first, bins * factor, strict=True)]
    window = np.ix_(*(span.clip(0, side - 1) for span, side in zip(spans, stored, strict=True)))
    inside = valid[window]
    for clipped, span in zip(window, np.ix_(*spans), strict=True):
        inside = inside & (clipped == span)

    blocks, within = (
        np.column_stack([bins, factor]).ravel(),
        tuple(range(1, 2 * len(bins), 2)),
    )
    # Pixels count in pairs about a bin's middle. A bin with one side missing would lean to the other.
    inside = inside.reshape(blocks) & np.flip(inside.reshape(blocks), within)
    weight = (flat[window].reshape(blocks) * inside).mean(within) * (inside.mean(within) >= FULL_BIN)
    counts = (intensity * flat)[window].reshape(blocks).sum(within, where=inside)
    return (
        np.divide(counts, weight, out=np.zeros(weight.shape), where=weight > 0),
        weight,
        (exact - first) / factor,
    )
