"""The shipped models' data: simulated specimens, isolated objects and photographs, mixed.

Any one kind alone teaches a model only its simulator's quirks.
"""

from dataclasses import replace

import numpy as np

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.beads import Beads
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.fastmri import FastMRI
from deepphasecut.datamodules.photos import Photos
from deepphasecut.datamodules.simulators import particles


class WithPhotographs(UnpairedData):
    def setup(self, stage: str = "fit") -> None:
        if not self.images:
            self._photos = Photos(replace(self.config, data="photos", simulated=False, data_dir=""))
            self._photos.setup()
        super().setup(stage)

    def _photograph(self, rng: np.random.Generator) -> np.ndarray:
        return self._photos.draw_image(self._photos.images["pictures"], rng)

    def _isolated(self, rng: np.random.Generator) -> np.ndarray:
        return particles.isolated(self.shape, rng, lambda: self._photograph(rng))


class Specimens(WithPhotographs, Beads):
    """The held-out images are all beads."""

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        kind = rng.choice(["beads", "isolated", "photograph"], p=[0.05, 0.3, 0.65])
        if kind == "beads":
            return super().draw_image(images, rng)
        return self._isolated(rng) if kind == "isolated" else self._photograph(rng)


class Phantoms(WithPhotographs, FastMRI):
    """The held-out images are all knees."""

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        kind = rng.choice(["knee", "isolated", "section", "photograph"], p=[0.3, 0.3, 0.25, 0.15])
        if kind == "knee":
            return super().draw_image(images, rng)
        magnitude = {"isolated": self._isolated, "section": self._section}.get(kind, self._photograph)(rng)
        image = magnitude * particles.phase_factor(magnitude, self._photograph(rng), rng)
        if kind != "isolated":  # A scan has noise of its own.
            noise = rng.uniform(0, 0.008) * rng.standard_normal((2, *self.shape), np.float32)
            image = image + noise[0] + 1j * noise[1]
        return (image / np.abs(image).max()).astype(np.complex64)

    def _section(self, rng: np.random.Generator) -> np.ndarray:
        """Return a photograph that is cut to an oval with a layered rim, like a slice through a body."""
        magnitude = self._photograph(rng)
        y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in self.shape)
        y = y[:, None]
        (down, right), (height, width) = rng.normal(0, 0.1, 2), rng.uniform(0.5, 1.1, 2)
        radius = np.hypot((y - down) / height, (x - right) / width)
        depth = 32 * (1 - radius + rng.normal(0, 0.15) * x * y + rng.normal(0, 0.1) * y**3)
        for thickness, shade in zip(np.sort(rng.uniform(0, 8, 2))[::-1], rng.random(2), strict=True):
            magnitude = magnitude + np.clip(thickness - depth, 0, 1) * (shade - magnitude) * rng.random()
        return magnitude * np.clip(depth / 1.5, 0, 1)
