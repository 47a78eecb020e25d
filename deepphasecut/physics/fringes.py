"""What the fringes of a Bragg peak show before any phasing: how finely they are sampled, and whose they are.

Like `centres`, this works on NumPy, with the peak near the middle of the array.
"""

import numpy as np
from scipy import fft, ndimage

from deepphasecut.physics.centres import local_mean

CORRELATED = 0.05
"""The share of its peak at which the autocorrelation of an object ends."""
FAINTEST = 1e-3
"""The same for the power of the speckle alone, where noise doesn't end it first."""
CONTRAST = 8
"""A stray peak is this many times as bright as its Friedel mate, its way to the main peak, and the noise."""
MOST_STRAYS = 32


def oversampling(intensity: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the pixels to a fringe along each axis: the side over the reach of the autocorrelation.

    Strain and a bright middle hide the long lags, but they remain in the speckle. So the pattern loses its
    envelope, and is scaled to even noise. Lags wrap at half the side: nothing under 2 can be told from 2.
    """
    values = (_filled(intensity, valid).clip(0) / intensity.max()).astype("f4")
    photon = values.min(where=valid & (values > 0), initial=1)
    rough = _fringe(_autocorrelation(values) > CORRELATED)
    envelope = ndimage.gaussian_filter(values, 0.7 * np.minimum(rough, np.divide(values.shape, 8)))
    speckle = (values - envelope) / np.sqrt(envelope + photon / 10)
    power = ndimage.gaussian_filter(_autocorrelation(speckle) ** 2, 1.5, mode="wrap")
    return np.minimum(rough, _fringe(power > max(2.5 * np.median(power), FAINTEST * power.max())))


def _fringe(reached: np.ndarray) -> np.ndarray:
    sides = enumerate(reached.shape)
    reach = [np.append(profile(reached, axis)[1 : side // 2], False).argmin() for axis, side in sides]
    return np.divide(reached.shape, np.maximum(reach, 1))


def aliased(intensity: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Tell for each axis whether the autocorrelation overlaps its periodic copy, each above `CORRELATED`."""
    whole = _autocorrelation(_filled(intensity, valid))
    return np.array([profile(whole, axis).min() > 2 * CORRELATED for axis in range(whole.ndim)])


def strays(intensity: np.ndarray, valid: np.ndarray, fringe: np.ndarray) -> np.ndarray:
    """Return the peaks of other crystals, numbered from 1. `fringe` is the oversampling.

    A crystal's own light hangs together with its main peak, or has a mate on the other side of it.
    """
    width = np.minimum(fringe, np.divide(valid.shape, 8)) / 2
    intensity = intensity / intensity.max()
    share = ndimage.gaussian_filter(valid.astype("f4"), width)
    known = share > 0.5
    smooth = ndimage.gaussian_filter((intensity * valid).astype("f4"), width) / share.clip(0.5)
    typical = np.median(smooth[known]) if known.any() else 0
    photon = intensity.min(where=valid & (intensity > 0), initial=np.inf)
    noise = max(1.5 * np.median(abs(smooth - typical)), photon / np.prod(np.sqrt(2 * np.pi) * width))
    # What wasn't measured may be bright.
    excess = np.where(known, smooth - typical, np.inf)
    mates = ndimage.maximum_filter(np.flip(excess), 2 * np.ceil(width).astype(int) + 3)
    suspects = known & (excess > CONTRAST * np.maximum(mates, noise))
    middle = tuple(side // 2 for side in valid.shape)

    def island(summit: tuple, level: float) -> np.ndarray:
        labels = ndimage.label(excess > level)[0]
        return labels == labels[summit]

    found, count = np.zeros(valid.shape, np.uint8), 0
    for _ in range(MOST_STRAYS):
        if not suspects.any():
            break
        summit = np.unravel_index(np.where(suspects, excess, 0).argmax(), valid.shape)
        level = excess[summit] / CONTRAST
        patch = island(summit, level)
        if not patch[middle] and level < excess[middle]:
            while level > 4 * noise and not (wider := island(summit, level / 2))[middle]:
                patch, level = wider, level / 2
            count += 1
            found[ndimage.binary_dilation(patch)] = count
        suspects &= ~patch
    return found


def profile(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the largest value in each plane across an axis."""
    return values.max(tuple(other for other in range(values.ndim) if other != axis))


def _filled(intensity: np.ndarray, valid: np.ndarray) -> np.ndarray:
    return intensity if valid.all() else np.where(valid, intensity, local_mean(intensity, valid, 3))


def _autocorrelation(values: np.ndarray) -> np.ndarray:
    """Sharp ends would spread it over all lags, as holes would."""
    for place in np.ix_(*((np.arange(side) - side // 2) / side for side in values.shape)):
        values = values * np.cos(np.pi * place)
    moduli = abs(fft.fftn((values / abs(values).max()).astype("f4")))
    return moduli / moduli.max()
