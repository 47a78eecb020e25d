"""Simulated nanocrystals as Bragg CDI sees them: a density, with the lattice's displacement as its phase."""

import math
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

from deepphasecut.datamodules.cropping import resampled

SIDE, FINER = 32, 2
"""The voxels of a stored volume, and how much finer it is drawn."""


class Lattice:
    """Sheared coordinates in which a crystal spans about −1 to 1. A large one reaches beyond the volume."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        least, most = ((8, 14), (14, 30), (30, 60))[rng.choice(3, p=[0.07, 0.73, 0.2])]
        self.voxels = rng.uniform(least, most) / 2
        """In one unit of the coordinates."""
        centre = rng.uniform(-1, 1, 3) * (0.5 + 0.7 * abs(SIDE / 2 - self.voxels))
        places = (np.indices([SIDE * FINER] * 3, np.float32).T / FINER - SIDE / 2 - centre) / self.voxels
        shear = np.diag(np.exp(rng.normal(0, 0.2, 3))) + rng.choice([0, 0.15, 0.3]) * rng.normal(size=(3, 3))
        turn = np.linalg.qr(rng.normal(size=(3, 3)))[0] if rng.random() < 0.85 else np.eye(3)
        self.places = (places @ (shear / abs(np.linalg.det(shear)) ** (1 / 3)) @ turn).astype(np.float32)

    def along(self, direction: np.ndarray | None = None) -> np.ndarray:
        """Return the coordinate along a direction, by default a random one."""
        direction = self.rng.normal(size=3) if direction is None else direction
        return self.places @ (direction / np.linalg.norm(direction)).astype(np.float32)

    def distance(self, reach: float) -> np.ndarray:
        """Return the distance from a random point."""
        away = self.places - self.rng.uniform(-reach, reach, 3).astype(np.float32)
        return np.sqrt(np.einsum("...i,...i", away, away))

    def inside(self, depth: np.ndarray) -> np.ndarray:
        """Return how much of each fine voxel lies where `depth` is positive."""
        return np.clip(0.5 + depth * float(FINER * self.voxels), 0, 1)

    def waves(self, width: float) -> np.ndarray:
        """Return noise of variance 1 that is smooth over `width` units."""
        noise = fft.rfftn(self.rng.standard_normal(self.places.shape[:3], np.float32))
        noise[0, 0, 0] = 0
        spread = min(width * self.voxels, SIDE / 4) * FINER
        values = fft.irfftn(ndimage.fourier_gaussian(noise, spread, SIDE * FINER))
        return values / values.std()


def grain(lattice: Lattice) -> np.ndarray:
    """Return the depth below the surface of a faceted or a rounded shape, which may stand on a substrate."""
    rng, depth = lattice.rng, 1 - lattice.distance(0)
    if rng.random() < 0.75:
        cube, corners = np.eye(3), np.array([[1, 1, 1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]])
        habit = (cube, corners, np.vstack([cube, corners]), rng.normal(size=(rng.integers(3, 12), 3)))
        depth = depth + rng.uniform(0, 0.3)
        for normal in habit[rng.choice(4, p=[0.15, 0.1, 0.3, 0.45])]:
            height = lattice.along(normal)
            depth = np.minimum(
                depth, np.minimum(rng.uniform(0.6, 0.9) - height, rng.uniform(0.6, 0.9) + height)
            )
    if rng.random() < 0.3:
        depth = np.minimum(depth, lattice.along() + rng.uniform(0, 0.6))
    if rng.random() < 0.3:
        depth = depth + rng.uniform(0, 0.12) * lattice.waves(math.exp(rng.uniform(-2.5, -0.7)))
    return depth


def density(lattice: Lattice, depth: np.ndarray) -> np.ndarray:
    """Voids, a hollow and a twinned slab diffract nothing into the peak."""
    rng, values = lattice.rng, lattice.inside(depth)
    for _ in range(rng.choice([0, 1, 3], p=[0.5, 0.3, 0.2])):
        spot = lattice.inside(rng.uniform(0.8, 3.5) / lattice.voxels - lattice.distance(0.5))
        values *= 1 - spot * min(1, rng.uniform(0.3, 3))
    if rng.random() < 0.07:
        values *= lattice.inside(rng.uniform(0.15, 0.5) - depth)
    if rng.random() < 0.1:
        values *= lattice.inside(abs(lattice.along() + rng.uniform(-0.5, 0.5)) - rng.uniform(0.03, 0.2))
    if rng.random() < 0.45:
        texture = rng.uniform(0, 0.25) * lattice.waves(math.exp(rng.uniform(-2.7, -0.5)))
        values *= (1 + texture + rng.uniform(0, 0.3) * lattice.along()).clip(0.1)
    return values


def displacement(lattice: Lattice, depth: np.ndarray) -> np.ndarray:
    """Return the phase of a strain, of a peak that is off centre, and of the lattice's defects."""
    rng, along = lattice.rng, lattice.along
    strain = along() * along() + rng.normal() * along() ** 2 + rng.normal(0, 0.5) * along() ** 3
    if rng.random() < 0.5:
        strain += rng.uniform(0, 0.8) * lattice.waves(rng.uniform(0.25, 0.7))
    if rng.random() < 0.3:
        strain += rng.normal() * np.exp(-depth.clip(0) / rng.uniform(0.05, 0.4))
    angle = rng.choice([-1, 1]) * math.exp(rng.uniform(-2.5, 1.7)) * strain + rng.normal(0, 1) * along()
    for _ in range(rng.choice([0, 1, 2], p=[0.7, 0.25, 0.05])):
        across, up = (
            along(one) + rng.uniform(-0.5, 0.5) for one in np.linalg.qr(rng.normal(size=(3, 2)))[0].T
        )
        if rng.random() < 0.2:  # a loop
            across = lattice.distance(0.3) - rng.uniform(0.3, 0.6)
        turn = np.arctan2(up, across)
        angle += rng.choice([-2, -1, 1, 2], p=[0.1, 0.4, 0.4, 0.1]) * (
            turn + rng.uniform(0, 0.4) * np.sin(2 * turn)
        )
    if rng.random() < 0.15:  # a stacking fault
        angle += rng.uniform(-math.pi, math.pi) * (along() > rng.uniform(-0.5, 0.5))
    return angle


def crystal(rng: np.random.Generator) -> np.ndarray:
    """Return one complex volume with a peak of 1."""
    lattice = Lattice(rng)
    depth = grain(lattice)
    values = density(lattice, depth) * np.exp(1j * displacement(lattice, depth).astype(np.float32))
    for _ in range(rng.choice([0, 1, 3], p=[0.82, 0.1, 0.08])):
        other = lattice.inside(rng.uniform(0.25, 0.6) - lattice.distance(0.7))
        angle = rng.uniform(0, 2 * math.pi) + rng.normal(0, 1.5) * lattice.along()
        values += other * (rng.uniform(0.5, 1) * np.exp(1j * angle) - values)
    # A cropped pattern holds the band-limited crystal. Other people's simulations sample it.
    volume = resampled(values, [SIDE] * 3) if rng.random() < 0.75 else values[::FINER, ::FINER, ::FINER]
    filled = (abs(volume) > 0.3 * abs(values).max()).sum()
    return (volume / abs(volume).max()).astype(np.complex64) if filled > 50 else crystal(rng)


def write(path: Path, rng: np.random.Generator) -> None:
    with path.open("wb") as file:
        np.save(file, crystal(rng))
