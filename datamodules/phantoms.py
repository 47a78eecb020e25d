"""Simulated objects mixed with photographs. Alone, they teach a model only the simulator's quirks."""

import math
from dataclasses import replace

import numpy as np

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.beads import Beads
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.fastmri import FastMRI
from deepphasecut.datamodules.photos import Photos

OWN = 0.35
"""The share of knees or beads in the training images. The held-out ones hold nothing else."""


class WithPhotographs(UnpairedData):
    def setup(self, stage: str = "fit") -> None:
        if not self.images:
            self._photos = Photos(replace(self.config, data="photos", simulated=False, data_dir=""))
            self._photos.setup()
        super().setup(stage)

    def _photograph(self, rng: np.random.Generator) -> np.ndarray:
        return self._photos.draw_image(self._photos.images["pictures"], rng)


class Specimens(WithPhotographs, Beads):
    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        return super().draw_image(images, rng) if rng.random() < OWN else self._photograph(rng)


class Phantoms(WithPhotographs, FastMRI):
    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Return a knee, or a photograph that is given a phase and often cut to an oval with a rim."""
        if rng.random() < OWN:
            return super().draw_image(images, rng)
        magnitude = self._photograph(rng)
        y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in self.shape)
        y = y[:, None]
        if rng.random() < 0.6:
            (down, right), (height, width) = rng.normal(0, 0.1, 2), rng.uniform(0.5, 1.1, 2)
            radius = np.hypot((y - down) / height, (x - right) / width)
            depth = 32 * (1 - radius + rng.normal(0, 0.15) * x * y + rng.normal(0, 0.1) * y**3)
            for thickness, shade in zip(np.sort(rng.uniform(0, 8, 2))[::-1], rng.random(2), strict=True):
                magnitude = magnitude + np.clip(thickness - depth, 0, 1) * (shade - magnitude) * rng.random()
            magnitude = magnitude * np.clip(depth / 1.5, 0, 1)

        weights = rng.normal(0, math.exp(rng.uniform(-2, 0.7)), 5)
        phase = sum(weight * term for weight, term in zip(weights, (x, y, x * y, x**2, y**2), strict=True))
        detail = magnitude if rng.random() < 0.5 else self._photograph(rng)
        phase = phase + rng.uniform(0, 2 * math.pi) + rng.choice([0, 0.3, 1, 2]) * rng.normal() * detail
        noise = rng.normal(0, rng.uniform(0, 0.008), (2, *self.shape))
        image = magnitude * np.exp(1j * phase) + noise[0] + 1j * noise[1]
        return (image / np.abs(image).max()).astype(np.complex64)
