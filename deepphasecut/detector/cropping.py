"""Which part of a large volume is phased, and in what bins.

A first pass over the frames finds the peak and how far its light reaches. The voxels about the peak then give
the centre and the oversampling. Only the chosen part is ever held whole.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from deepphasecut.detector.centring import CORE, NEAR, about, centre_of
from deepphasecut.detector.corrections import corrected
from deepphasecut.detector.masks import with_bad_pixels
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.frames import sides
from deepphasecut.formats.recordings import Exposure, Scan
from deepphasecut.physics import centres, fringes
from deepphasecut.runtime.errors import InputError

OVERSAMPLING = 2.2
"""What bins aim for. Whole numbers of pixels leave from 1.65 to 3.3."""
BLOCK = 4
"""The side of the blocks in which the first pass looks for light."""
LIT = 0.1
"""The signal reaches as far as planes have this share of the lit blocks of the fullest one."""
FEWEST_BINS, USUAL_BINS = 16, 32
"""Along an axis: where the scan ends near the peak, and where only the signal does."""


@dataclass(frozen=True)
class Window:
    crop: tuple[int, ...]
    bins: tuple[int, ...]
    centre: tuple[float, ...] | None
    """Within the part that was read. None leaves it to be found there."""
    reason: str = "as given"
    first: tuple[int, ...] | int = 0
    """Where that part begins in the stored pattern."""


@dataclass(frozen=True)
class _Survey:
    brightest: np.ndarray
    """Each pixel's highest stored value."""
    rise: np.ndarray
    """How far it rises during the scan, together with its neighbours."""
    frame: np.ndarray
    """Where it does."""
    blocks: np.ndarray
    """Sums over the background."""
    noise: float


def windowed(exposure: Exposure, settings: Settings) -> tuple[Exposure, Window]:
    """Return the part to prepare, with a mask that is true on its bad pixels, and how to crop and bin it."""
    shape = exposure.stored.shape
    crop, bins = (settings.along_axes(name, len(shape)) for name in ("crop", "bin"))
    if crop is not None and (crop > 2 * np.array(shape)).any():
        raise InputError(f"--crop {sides(crop)} is over twice its {sides(shape)} pixels.")
    if settings.centre is not None and (settings.centre >= np.array(shape)).any():
        raise InputError(f"--centre {settings.centre} lies outside of its {sides(shape)} pixels.")
    whole = Window(crop or shape, bins or (1,) * len(shape), settings.centre)
    if not isinstance(exposure.stored, Scan):
        return with_bad_pixels(exposure, exposure.values, settings.mask_marks), whole

    survey = _survey(exposure.stored, (settings.kind or exposure.stated.kind) == "amplitude")
    exposure = with_bad_pixels(exposure, survey.brightest, settings.mask_marks)
    cornered = exposure.stated.in_corner if settings.origin is None else settings.origin == "corner"
    if centres.in_corner(np.sqrt(survey.blocks.clip(0))) if cornered is None else cornered:
        return exposure, whole
    if settings.shape is not None or settings.support is not None:  # They are in the stored grid's voxels.
        crop, bins = whole.crop, whole.bins

    centre, reason, fringe = _about_the_peak(exposure, survey, settings)
    chosen = np.array(
        bins
        or np.round(fringe / OVERSAMPLING).clip(1, np.maximum(np.array(crop or shape) // FEWEST_BINS, 1)),
        int,
    )
    if crop is None:
        wanted = 2 * _reach(survey, centre)
        centred = (abs(centre - np.array(shape) // 2) <= np.minimum(shape, 2 * NEAR) / 8).all()
        if centred and (chosen == 1).all() and (2 * wanted >= shape).all():
            return exposure, whole
        room = 2 * np.minimum(centre + 0.5, shape - centre - 0.5)
        crop = tuple(int(n * _side(w / n, r / n)) for n, w, r in zip(chosen, wanted, room, strict=True))
    box = about(centre, crop + 2 * chosen + 2, shape)
    first = tuple(span.start for span in box)
    found = f"{sides(crop)} of {sides(shape)} pixels, with fringes of {sides(tuple(fringe.round(1)))} pixels"
    part = replace(exposure.part(box), steps=exposure.steps | {"crop": found})
    return part, Window(crop, tuple(chosen.tolist()), tuple(centre - first), reason, first)


def _survey(scan: Scan, amplitudes: bool) -> _Survey:
    shape = np.array(scan.shape) // BLOCK
    blocks, variances, quantum = np.zeros(shape), [], np.inf
    brightest, rise, least = (np.full(scan.shape[1:], start) for start in (-np.inf, -np.inf, np.inf))
    frame, before, squares = np.zeros(scan.shape[1:], int), None, 0.0

    def summed(values: np.ndarray) -> np.ndarray:
        rows = values[: BLOCK * shape[1], : BLOCK * shape[2]].reshape(shape[1], BLOCK, -1).sum(1)
        return rows.reshape(*shape[1:], BLOCK).sum(2)

    for number, stored in enumerate(scan.frames()):
        values = (abs(stored) if np.iscomplexobj(stored) else stored).astype(float)
        values[~np.isfinite(values)] = 0
        np.maximum(brightest, values, out=brightest)
        values = values * abs(values) if amplitudes else values
        quantum = values.min(where=values > 0, initial=quantum)
        # A hot pixel or a cosmic ray doesn't fill 2×2×2 voxels, and a gap's flags don't rise.
        eroded = np.minimum(values, np.roll(values, 1, 0))
        eroded = np.minimum(eroded, np.roll(eroded, 1, 1))
        if before is not None:
            shared = np.minimum(eroded, before)
            frame[shared > rise] = number
            np.maximum(rise, shared, out=rise)
        np.minimum(least, eroded, out=least)
        before = eroded
        if (slab := number // BLOCK) < len(blocks):
            blocks[slab] += summed(values)
            squares = squares + summed(values**2)
            if number % BLOCK == BLOCK - 1:
                variances.append(np.median(squares - blocks[slab] ** 2 / BLOCK**3))
                squares = 0.0
    blocks -= blocks.min(0)
    blocks -= np.median(blocks)
    noise = np.sqrt(max(np.median(variances), 0) + quantum**2)
    return _Survey(brightest, rise - least, frame, blocks, float(noise))


def _about_the_peak(
    exposure: Exposure, survey: _Survey, settings: Settings
) -> tuple[np.ndarray, str, np.ndarray]:
    """Return the centre, how it was found, and the oversampling."""
    shape, bad = exposure.stored.shape, exposure.mask
    rise = survey.rise if bad is None else np.where(bad.reshape(-1, *shape[1:]).all(0), 0, survey.rise)
    if not rise.max() > 0:
        raise InputError("it has no peak: nothing rises and falls from frame to frame.")
    pixel = divmod(int(rise.argmax()), shape[2])
    given, reason = settings.centre, "as given"
    if given is None and len(stated := exposure.stated.centre or ()) == 3:
        inside = all(0 <= index <= side - 1 for index, side in zip(stated, shape, strict=True))
        given, reason = stated if inside else None, "as the file says"
    centre = np.array(given or (survey.frame[pixel], *pixel), float)
    box = about(centre, CORE, shape)
    intensity, valid, _ = corrected(exposure.part(box), settings, {})
    first = np.array([span.start for span in box])
    if given is None:
        near = about(centre - first, NEAR, valid.shape)
        centre, _, reason = centre_of(intensity[near], valid[near], None, cornered=False, cropped=False)
        centre = centre + first + [span.start for span in near]
    # The core is lopsided where the scan ends near the peak.
    around = centre - first
    even = about(around, 2 * np.maximum(np.minimum(around, valid.shape - around), FEWEST_BINS), valid.shape)
    return centre, reason, fringes.oversampling(intensity[even], valid[even])


def _reach(survey: _Survey, centre: np.ndarray) -> np.ndarray:
    """Return how many pixels the signal reaches from the centre, on its farther side."""
    lit, reach = survey.blocks > 5 * survey.noise, []
    for axis, index in enumerate(centre):
        counts = lit.sum(tuple({0, 1, 2} - {axis}))
        # A dark fringe or a gap of a few blocks doesn't end it.
        runs = ndimage.label(ndimage.binary_dilation(counts > LIT * counts.max(), iterations=2))[0]
        run = runs[min(int(index) // BLOCK, len(runs) - 1)]
        planes = np.flatnonzero((runs == run) & (counts > LIT * counts.max()))
        reach.append(abs(BLOCK * (planes + 0.5) - index).max(initial=0))
    return np.array(reach)


def _side(wanted: float, room: float) -> int:
    """Return the multiple of 8 with small factors that holds the signal, or else the largest that fits."""
    fitting = [side for side in range(FEWEST_BINS, int(room) + 2, 8) if fft.next_fast_len(side, True) == side]
    return next(
        (side for side in fitting if side >= max(wanted, USUAL_BINS)), max(fitting, default=FEWEST_BINS)
    )
