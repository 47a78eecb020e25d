"""The paper's microscope (section 4.1.4): opaque beads under a laser, through a 10× objective."""

from pathlib import Path

import numpy as np
from PIL import Image

# In micrometres, at the sample. The paper gives no pixel: this is a 3.45 µm one, behind the objective.
WAVELENGTH, BEAD, PIXEL = 0.532, 4.5, 0.345
APERTURE = 0.28
SIDE = 1024
CLUSTERS = 70
PHOTONS, READ_NOISE = 3000, 10  # in electrons, for a pixel of background


def write(path: Path, rng: np.random.Generator) -> None:
    counts = rng.poisson(PHOTONS * intensity(transmission(bead_centres(rng)), rng))
    counts = counts + rng.normal(0, READ_NOISE, counts.shape)
    Image.fromarray((counts * 140 / PHOTONS).round().clip(0, 255).astype(np.uint8)).save(path, "PNG")


def bead_centres(rng: np.random.Generator) -> np.ndarray:
    """Return positions in pixels, as complex numbers. Each bead of a cluster touches an earlier one."""
    centres = np.empty(0, complex)
    for _ in range(CLUSTERS):
        cluster = [complex(*rng.uniform(0, SIDE, 2))]
        for _ in range(rng.integers(4, 40)):
            centre = rng.choice(cluster) + BEAD / PIXEL * np.exp(2j * np.pi * rng.random())
            if np.abs(centres - centre).min(initial=SIDE) > 0.99 * BEAD / PIXEL:
                cluster.append(centre)
                centres = np.append(centres, centre)
    return centres


def transmission(centres: np.ndarray) -> np.ndarray:
    field = np.ones((SIDE, SIDE))
    radius = BEAD / PIXEL / 2
    near = np.arange(-round(radius) - 2, round(radius) + 3)
    for centre in centres:
        rows, columns = round(centre.real) + near[:, None], round(centre.imag) + near
        field[rows % SIDE, columns % SIDE] *= np.clip(
            np.abs(rows + 1j * columns - centre) - radius + 0.5, 0, 1
        )
    return field


def intensity(sample: np.ndarray, rng: np.random.Generator, speckle: float = 0.08) -> np.ndarray:
    """Image the sample coherently and a little out of focus. Light scattered on the way makes speckle."""
    frequencies = np.fft.fftfreq(SIDE, PIXEL)
    squared = frequencies[:, None] ** 2 + frequencies**2
    pupil = (squared <= (APERTURE / WAVELENGTH) ** 2) * np.exp(
        -1j * np.pi * WAVELENGTH * rng.normal(0, 3) * squared
    )
    light = 1 + speckle * (rng.normal(size=sample.shape) + 1j * rng.normal(size=sample.shape))
    return np.abs(np.fft.ifft2(pupil * np.fft.fft2(light * sample))) ** 2
