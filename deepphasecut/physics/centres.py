"""Where zero frequency lies in a measured pattern. Unlike the rest of the package, this works on NumPy."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

SYMMETRIC = 0.6
"""The share of the speckle contrast that Friedel mates have in common, for an object that is nearly real."""
CLEARLY = 3
"""A phase alone makes Friedel mates differ up to twice as much about the true centre as about the best."""


class Symmetry(NamedTuple):
    centre: tuple[float, ...]
    share: float
    """Of the speckle contrast, without the noise: 1 for a real object, and near 0 for a random phase."""


def in_corner(amplitude: np.ndarray) -> bool:
    """Tell whether the data show zero frequency at index 0.

    The brightness then wraps around every edge, by more than speckles would by chance. Or else, as in the
    flat pattern of a few dots, that pixel stands out as the brightest.
    """
    lines = (np.moveaxis(amplitude, axis, 0).reshape(side, -1) for axis, side in enumerate(amplitude.shape))
    leans = np.array([np.fft.fft(line.sum(1))[1 % len(line)] for line in lines])
    typical, brightest = np.median(amplitude), amplitude.flat[0] > amplitude.flat[1:].max(initial=0)
    if (abs(np.angle(leans)) <= np.pi / 4).all():
        return bool(brightest or (abs(leans) > 3 * typical * np.sqrt(amplitude.size)).all())
    return bool(brightest and amplitude.flat[0] > 4 * typical)


def centroid(intensity: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre at which the object's phase has no tilt, and the light's mean distance from it.

    Both have a number for each axis. Missing pixels are filled in.
    """
    filled = np.where(valid, intensity, local_mean(intensity, valid, 9)).clip(0)
    centre, places = ndimage.center_of_mass(filled), np.ix_(*map(np.arange, filled.shape))
    widths = [
        (filled * abs(place - index)).sum() / filled.sum()
        for place, index in zip(places, centre, strict=True)
    ]
    return np.array(centre), np.array(widths)


def friedel_symmetry(intensity: np.ndarray, valid: np.ndarray) -> Symmetry:
    """Return the point about which the valid pixels are the most nearly symmetric, to a fraction of a pixel.

    Pixels k and s − k are mates about s/2, so convolutions compare the mates of every centre at once.
    """
    # The fourth root keeps the few brightest pixels from deciding alone.
    level = intensity.clip(0) ** 0.25
    level = np.where(valid, level - level[valid].mean(), 0)
    power = signal.fftconvolve(level**2, valid.astype(float))
    enough = power > 0.4 * power.max()
    likeness = np.where(enough, signal.fftconvolve(level, level), -1) / np.where(enough, power, 1)
    best = np.unravel_index(likeness.argmax(), likeness.shape)

    centre = []
    for axis, index in enumerate(best):
        step = np.eye(len(best), dtype=int)[axis]
        before, peak, after = (likeness[tuple((best + by * step) % likeness.shape)] for by in (-1, 0, 1))
        bend = 2 * peak - before - after
        centre.append(float(index + ((after - before) / (2 * bend) if bend > 0 else 0)) / 2)

    return Symmetry(tuple(centre), symmetry_about(intensity, valid, tuple(np.divide(best, 2))))


def symmetry_about(intensity: np.ndarray, valid: np.ndarray, centre: tuple[float, ...]) -> float:
    """Return `Symmetry.share` about the half pixel that is nearest to a centre."""
    level = intensity.clip(0) ** 0.25
    contrast = level - local_mean(level, valid, max(9, min(valid.shape) // 6))
    paired = valid & _mates(valid, centre)
    whole = neighbour_covariance(contrast, paired)
    unshared = neighbour_covariance(contrast - _mates(contrast, centre), paired) / 2
    return float(np.clip(1 - unshared / whole, 0, 1)) if whole > 0 else 0.0


def contradicts(
    intensity: np.ndarray, valid: np.ndarray, best: tuple[float, ...], stated: tuple[float, ...]
) -> bool:
    """Tell whether Friedel mates differ far more about a stated centre than about the best one."""
    level = intensity.clip(0) ** 0.25

    def difference(centre: tuple[float, ...]) -> float:
        return abs(neighbour_covariance(level - _mates(level, centre), valid & _mates(valid, centre)))

    return difference(stated) > CLEARLY * difference(best)


def _mates(values: np.ndarray, centre: tuple[float, ...]) -> np.ndarray:
    offsets = [round(2 * index) + 1 - side for index, side in zip(centre, values.shape, strict=True)]
    return ndimage.shift(np.flip(values), offsets, order=0)


def local_mean(values: np.ndarray, valid: np.ndarray, width: int) -> np.ndarray:
    """Return the mean of the valid pixels in a window about each pixel."""
    share = ndimage.uniform_filter(valid.astype(float), width | 1)
    return ndimage.uniform_filter(np.where(valid, values, 0), width | 1) / share.clip(1e-6)


def neighbour_covariance(values: np.ndarray, valid: np.ndarray) -> float:
    """Return the mean product of neighbours, which white noise adds nothing to."""
    products, pairs = 0.0, 0
    for axis in range(values.ndim):
        lines, kept = np.moveaxis(values, axis, 0), np.moveaxis(valid, axis, 0)
        both = kept[1:] & kept[:-1]
        products, pairs = products + (lines[1:] * lines[:-1])[both].sum(), pairs + both.sum()
    return products / max(pairs, 1)


def radii(shape: tuple[int, ...], centre: tuple[float, ...]) -> np.ndarray:
    """Return each pixel's distance from the centre, in cycles for each pixel of the object."""
    steps = np.ix_(*((np.arange(side) - index) / side for side, index in zip(shape, centre, strict=True)))
    return np.sqrt(sum(step**2 for step in steps))
