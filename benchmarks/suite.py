"""Seeded, simulated cases of every kind that the verdict must hold on, and their scores, with NumPy alone.

Even cases are for tuning, and odd ones for reporting. The two halves share no photograph.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import skimage
from scipy import ndimage
from skimage.registration import phase_cross_correlation

import deepphasecut as dpc
from deepphasecut.datamodules.simulators import knees

CASES = 400
PHOTOGRAPHS = (("coins", "camera", "clock"), ("chelsea", "rocket", "moon"))
"""No shipped model has been shown these."""
NOISES = [{"photons": 10.0**power} for power in (4, 5, 6, 6, 7, 7, 8)] + [{"alpha": a} for a in (1, 3, 9)]


@dataclass(frozen=True)
class Case:
    traits: dict
    truth: np.ndarray
    """In the units of the magnitudes."""
    intensity: np.ndarray
    """With zero frequency in the middle."""
    valid: np.ndarray
    shape: tuple | None
    """None where the support is unknown."""


@cache
def _photograph(name):
    picture = skimage.util.img_as_float(getattr(skimage.data, name)())
    return skimage.color.rgb2gray(picture) if picture.ndim == 3 else picture


def photograph(rng, side, half):
    picture = _photograph(rng.choice(PHOTOGRAPHS[half]))
    size = int(min(picture.shape) * rng.uniform(0.4, 1))
    top, left = (rng.integers(length - size + 1) for length in picture.shape)
    return skimage.transform.resize(picture[top : top + size, left : left + size], (side, side))


def knee(rng, side, _):
    spectrum = knees.kspace(rng)[rng.integers(knees.SLICES)]
    rows, columns = (length // 2 for length in spectrum.shape)
    kept = spectrum[rows - side : rows + side, columns - side // 2 : columns + side // 2]
    return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kept)))[side // 2 : side // 2 + side]


def smooth(rng, side, width):
    noise = ndimage.gaussian_filter(rng.normal(size=(side, side)), width)
    return (noise - noise.mean()) / noise.std()


def particle(rng, side, _):
    radius = np.hypot(*(np.indices((side, side)) - (side - 1) / 2)) / (side / 2)
    return (radius < 0.85 + 0.12 * smooth(rng, side, side / 8)) * (1 + 0.3 * smooth(rng, side, 1.5)).clip(0.3)


def dots(rng, side, _):
    x = np.zeros((side, side))
    count = rng.integers(8, 30)
    x[tuple(rng.integers(1, side - 1, (2, count)))] = rng.uniform(0.5, 1, count)
    return ndimage.gaussian_filter(x, rng.choice([0, 0.8]))


def pattern(x, grid, centre=None):
    """Return the intensities of the orthonormal transform, about a centre that needn't be a whole pixel."""
    for side, index in zip(grid, centre or [side // 2 for side in grid], strict=True):
        turns = np.outer(np.arange(len(x)), np.arange(side) - index) / side
        x = np.tensordot(x, np.exp(-2j * np.pi * turns) / side**0.5, (0, 0))
    return np.abs(x) ** 2


def blurred(intensity, share=0.5, width=1.3):
    return (1 - share) * intensity + share * ndimage.gaussian_filter(intensity, width, mode="wrap")


def case(number):
    rng = np.random.default_rng(number)
    kind, side = rng.choice([photograph, knee, particle, dots]), int(rng.choice([24, 32, 48]))
    values = "complex" if kind is knee else rng.choice(["nonnegative", "nonnegative", "signed", "complex"])
    x = kind(rng, side, number % 2)
    if values == "signed":
        x = x * np.tanh(3 * smooth(rng, side, side / 8) + 1)
    elif values == "complex" and kind is not knee:
        x = x * np.exp(1j * rng.uniform(0.3, 1.5) * smooth(rng, side, side / 6))
    x = x / np.abs(x).max()

    support = rng.choice(["tight", "loose", "unknown"])
    box = side + 2 * (side // 8) * (support != "tight")
    grid, flaw = (2 * box, 2 * box), rng.choice(["none", "none", "none", "beamstop", "gap", "blur"])
    intensity, valid = pattern(x, grid), np.ones(grid, bool)
    if flaw == "blur":
        intensity = blurred(intensity, rng.uniform(0.2, 0.6), rng.uniform(0.8, 1.6))
    elif flaw == "beamstop":
        valid = np.hypot(*(np.indices(grid) - box)) > rng.uniform(1, 4)
    elif flaw == "gap":
        start = box + rng.integers(3, box // 2)
        valid[:, start : start + rng.integers(1, 4)] = False
    noise = NOISES[rng.integers(len(NOISES))]
    if "alpha" in noise:
        intensity = (intensity + 2 * noise["alpha"] / 255 * np.sqrt(intensity) * rng.normal(size=grid)).clip(
            0
        )
    else:
        exposure = noise["photons"] / intensity.sum()
        x, intensity = x * exposure**0.5, rng.poisson(intensity * exposure)
    entry = rng.choice(["reconstruct", "reconstruct_patterns"])
    traits = {"kind": kind.__name__, "values": values, "support": support, "flaw": flaw, "entry": entry}
    traits = {name: str(value) for name, value in traits.items()} | {"side": side, "noise": noise}
    return Case(traits, x, intensity, valid, None if support == "unknown" else (box, box))


def solved(one, **options):
    """Reconstruct a case through its entry point, from what its user would know."""
    if one.traits["entry"] == "reconstruct":
        known = {"shape": one.shape} if one.shape else {"support": "auto"}
        values, valid = np.fft.ifftshift(one.intensity).astype("f4"), np.fft.ifftshift(one.valid)
        return dpc.reconstruct(values, kind="intensity", valid=valid, **known, **options)
    values = np.where(one.valid, one.intensity, np.nan)
    # No data can tell a tilt of the phase from a shift of the beam, so the centre is stated.
    known = {"origin": "middle", "centre": [side // 2 for side in values.shape], "shape": one.shape}
    return next(dpc.reconstruct_patterns(values, kind="intensity", **known, **options))


def registered(image, truth, grid):
    """Return both spectra on the pattern's grid, after the image's best twin, shift and global phase."""
    found, wanted = (np.fft.fftn(x.astype(complex), grid, range(len(grid))) for x in (image, truth))
    twins = []
    for one in (found, found.conj()):
        offset = phase_cross_correlation(wanted, one, space="fourier", upsample_factor=50, normalization=None)
        moved = ndimage.fourier_shift(one, offset[0])
        twins.append(moved * np.exp(1j * np.angle(np.vdot(moved, wanted))))
    return min(twins, key=lambda one: np.linalg.norm(one - wanted)), wanted


def error(image, truth, grid):
    if not image.any():
        return 1.0
    found, wanted = registered(image, truth, grid)
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def shell_correlation(image, truth, grid):
    found, wanted = registered(image, truth, grid)
    count = min(64, min(grid) // 4)
    shells = (
        (2 * count * np.hypot(*np.meshgrid(*map(np.fft.fftfreq, grid), indexing="ij"))).astype(int).ravel()
    )
    shared, *powers = (
        np.bincount(shells, (a * b.conj()).real.ravel())[:count]
        for a, b in ((found, wanted), (found, found), (wanted, wanted))
    )
    return shared / np.sqrt(powers[0] * powers[1])


def resolution(correlation):
    """Return half the period of the first shell in which the correlation with the truth is under 0.5."""
    below = np.flatnonzero(ndimage.uniform_filter1d(correlation, 3) < 0.5)
    return len(correlation) / (below[0] + 0.5) if len(below) else 1.0
