"""Finding the pixels that didn't measure the pattern, and the background under those that did.

Each function takes intensities in any unit, and `valid`, which is true where a pixel is still trusted.
"""

import itertools

import numpy as np
from scipy import ndimage

from deepphasecut.physics.centres import neighbour_covariance, radii

BRIGHT = 40
"""In quanta. Beside pixels this bright, an exact zero is no accident of counting."""
LIT_IN_A_LINE = 15
"""Beside a line with this many lit pixels, an empty one is no accident either."""


def saturated(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the pixels that pile up at the top of the range, where true peaks thin out.

    A dark frame or a gain map that was applied before saving spreads the pile by a percent or two.
    """
    top = values.max(where=valid, initial=0)
    if top == 0:
        return np.zeros_like(valid)
    at_top, near_top, below = (valid & (values >= share * top) for share in (1, 0.98, 0.9))
    if near_top.sum() >= 12 and near_top.sum() > 0.75 * below.sum():
        return near_top
    # Symmetry alone makes pairs of equal pixels, and a few counts make many.
    return at_top & (at_top.sum() > 2) & (top > BRIGHT * _quantum(values, valid))


def flagged(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the negative pixels that are a detector's flags, such as −1 and −2, and not noise about zero."""
    negative = valid & (values < 0)
    levels = np.unique(values[negative])
    if len(levels) <= 2:
        return negative
    return negative & (values < 10 * np.median(levels))


def hot(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return single pixels and pairs far above their neighbours. An oversampled speckle is wider.

    The streak of an edge is lit in every second pixel at twofold oversampling, so those count as neighbours.
    """
    amplitude = np.sqrt(np.where(valid, values, 0).clip(0))
    bar = (amplitude - 3 * np.sqrt(_quantum(values, valid))) / 3
    # Two of its neighbours rule out nearly every pixel.
    found = bar > np.minimum(np.roll(amplitude, 1, -1), np.roll(amplitude, -1, -1))
    places = np.argwhere(found)
    steps = [step for step in itertools.product((-1, 0, 1), repeat=values.ndim) if any(step)]
    steps += [tuple(by * axis) for axis in np.eye(values.ndim, dtype=int) for by in (-2, 2)]
    around = [amplitude[tuple(((places + step) % values.shape).T)] for step in steps]
    found[found] = bar[found] > np.sort(around, axis=0)[-2]
    return found


def hot_throughout(frames: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the pixels that are hot in every frame of a scan. A fringe comes and goes."""
    sums, counts = frames.sum(0, where=valid), valid.sum(0)
    steady = frames.min(0, where=valid, initial=np.inf) > 0.1 * sums / counts.clip(1)
    return hot(sums, counts > 0) & steady


def dead(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return zeros that have bright pixels all around: dead pixels, gaps and padding."""
    found = np.zeros_like(valid)
    lit = valid & (values != 0)
    for axis in range(values.ndim):
        counts = np.moveaxis(lit, axis, 0).reshape(len(np.moveaxis(lit, axis, 0)), -1).sum(1)
        for (run,) in ndimage.find_objects(ndimage.label(counts == 0)[0]):
            if counts[max(run.start - 1, 0) : run.stop + 1].max() >= LIT_IN_A_LINE:
                np.moveaxis(found, axis, 0)[run] = True

    labels, count = ndimage.label(valid & ~lit & ~found)
    rims = np.where(lit, ndimage.maximum_filter(labels, 3), 0).ravel()
    bright = np.bincount(rims, values.ravel() > BRIGHT * _quantum(values, valid), count + 1)
    enclosed = bright > 0.75 * np.bincount(rims, minlength=count + 1)
    enclosed[0] = False
    return valid & (found | enclosed[labels])


def shadowed(values: np.ndarray, valid: np.ndarray, centre: tuple[float, ...]) -> np.ndarray:
    """Return the dark patch on the beam that a beamstop leaves, with the rim that it half covers."""
    dark = valid & (values < 0.01 * values.max(where=valid, initial=0))
    labels = ndimage.label(dark)[0]
    label = labels[tuple(round(index) for index in centre)]
    patch = labels == label
    return patch if label and 1 < patch.sum() < 0.05 * patch.size else np.zeros_like(valid)


def background(values: np.ndarray, valid: np.ndarray, centre: tuple[float, ...]) -> float:
    """Return the flat level under the outermost pixels, or 0 where speckles could account for them.

    Speckles vary by as much as their mean, and unlike noise they are shared by neighbours: with a
    correlation of at least 0.4, at twofold oversampling.
    """
    radius = radii(values.shape, centre)
    outer = valid & (radius >= np.quantile(radius[valid], 0.8))
    mean = values[outer].mean()
    by_chance = values[outer].var() / np.sqrt(outer.sum())
    speckles = np.sqrt(max(neighbour_covariance(values - mean, outer), by_chance) / 0.4)
    return float(mean - speckles) if speckles < mean / 2 else 0.0


def _quantum(values: np.ndarray, valid: np.ndarray) -> float:
    """Return the least that a pixel can show: one count, or the noise where that goes below zero.

    Noise that was clipped leaves scattered zeros, whose dimmer neighbours are of its size.
    """
    negative = values[valid & (values < 0)]
    least = values.min(where=valid & (values > 0), initial=np.inf)
    zeros = valid & (values == 0)
    if (
        ndimage.label(zeros)[1] > 0.01 * values.size
        and (beside := ndimage.binary_dilation(zeros) & valid & (values > 0)).any()
    ):
        least = np.quantile(values[beside], 0.25)
    return float(max(least, -np.median(negative) if negative.size > 0.01 * values.size else 0))
