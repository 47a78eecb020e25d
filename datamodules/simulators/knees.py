"""Simulated coronal knee volumes, written in fastMRI's layout. They are drawings, not anatomy."""

import math
from pathlib import Path

import h5py
import numpy as np
from skimage.filters import gaussian

from deepphasecut.runtime.files import FileForHdf5

SLICES = 8
SIDE = 128


def name(number: int) -> str:
    return f"singlecoil_{'val' if number % 9 < 1 else 'train'}/file{1_000_000 + number}.h5"


def write(path: Path, rng: np.random.Generator) -> None:
    with FileForHdf5(path) as stream, h5py.File(stream, "w") as file:
        file["kspace"] = kspace(rng)
        file.attrs["acquisition"] = "SIMULATED"


def kspace(rng: np.random.Generator) -> np.ndarray:
    """Return one volume's noisy, centred k-space, with the readout oversampled twice and values near 1e-4."""
    width = SIDE + 2 * rng.integers(0, 5)
    rows, columns = np.meshgrid(
        (np.arange(2 * SIDE) - SIDE) / (SIDE / 2), (np.arange(width) - width / 2) / (SIDE / 2), indexing="ij"
    )
    person = int(rng.integers(2**32))
    images = np.stack([_slice(rows, columns, depth, person, rng) for depth in np.linspace(-0.8, 0.8, SLICES)])
    images += rng.uniform(0.01, 0.04) * (rng.normal(size=images.shape) + 1j * rng.normal(size=images.shape))
    spectrum = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, (1, 2)), norm="ortho"), (1, 2))
    return (3e-4 * spectrum).astype(np.complex64)


def _slice(
    rows: np.ndarray, columns: np.ndarray, depth: float, person: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw one slice. `person` seeds what a volume's slices share, and `rng` what differs among them."""
    shared = np.random.default_rng(person)

    def texture(*scale: float) -> np.ndarray:
        field = gaussian(rng.normal(size=rows.shape), scale, mode="wrap")
        return field / field.std()

    def inside(margin: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + margin * SIDE / 3, 0, 1)

    def paint(margin: np.ndarray, value: np.ndarray | float) -> None:
        image[:] += inside(margin) * (value - image)

    tilt, (down, right) = shared.normal(0, 0.08), shared.normal(0, 0.06, 2)
    y = rows - down + tilt * columns + 0.015 * texture(7, 7)
    x = columns - right - tilt * rows + 0.015 * texture(7, 7)
    suppressed = shared.random() < 0.5  # Half of fastMRI's knees have their fat suppressed.
    fat, marrow, muscle, fluid = shared.uniform(0.85, 1.15, 4) * (
        (0.25, 0.2, 0.5, 1.0) if suppressed else (0.9, 0.75, 0.35, 0.55)
    )

    image = np.zeros(rows.shape)
    leg = (
        shared.uniform(0.65, 0.9) * math.sqrt(1 - 0.5 * depth**2) * (1 - 0.09 * y + 0.06 * np.exp(-4 * y**2))
    )
    paint(leg - abs(x), 0.5)
    paint(leg - 0.02 - abs(x), fat * (1 + 0.13 * texture(2, 1)))
    paint(
        leg - shared.uniform(0.08, 0.22) - 0.1 * np.exp(-6 * y**2) - abs(x),
        muscle * (1 + 0.14 * texture(5, 0.7)),
    )
    paint(np.minimum(0.04 * (texture(9, 2) - 1), leg - 0.1 - abs(x)), fat)

    size = shared.uniform(0.42, 0.54) * math.sqrt(1 - depth**2)
    paint((1 - np.hypot(x / (size + 0.06), y / 0.16)) * 0.16, fluid * (1 + 0.2 * texture(2, 2)))
    for side in (-1, 1):  # The femur lies above the joint, and the tibia below.
        away = side * y - 0.04 + 0.07 * side * np.exp(-((x / 0.1) ** 2)) - (side < 0) * 0.5 * np.abs(x) ** 3
        flare = size * (0.42 + 0.58 * np.exp(-(((away - 0.15) / 0.36) ** 2)))
        bone = -np.logaddexp(-30 * away, -30 * (flare - abs(x))) / 30
        paint(bone, 0.06)
        paint(bone - 0.025, marrow * (1 + 0.1 * texture(0.8, 0.6) + 0.08 * texture(5, 5)))
        paint(np.minimum(0.4 * (side * x - 0.6 * size) - abs(y), size + 0.03 - side * x), 0.05)  # a meniscus
    paint(np.minimum(0.03 * (texture(2, 1.5) - 2.3), leg - 0.05 - abs(x)), fluid)  # vessels

    coil = np.exp(-((y / shared.uniform(1.0, 1.5)) ** 4) + shared.normal(0, 0.2) * x)
    phase = shared.uniform(0, 2 * np.pi) + np.tensordot(
        shared.normal(0, 0.6, 5), [x, y, x * y, x**2, y**2 / 2], 1
    )
    return image * coil * np.exp(1j * (phase + 0.15 * texture(8, 8)))
