"""The photographs inside scikit-image, split by photograph. They need no download."""

import math
from pathlib import Path

import numpy as np
import skimage.data

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.cropping import first_frame, largest_window, shrink
from deepphasecut.datamodules.sources import Splits, generator_for
from deepphasecut.formats.frames import Source

# All that training sees is CC0 or public domain. `camera` is left out: it resembles a Set12 image.
PICTURES = (
    "astronaut.png",
    "coffee.png",
    "brick.png",
    "cell.png",
    "grass.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "text.png",
)
MEASURED = ("clock_motion.png", "gravel.png", "retina.jpg")
VAL = ("motorcycle_left.png", "coins.png")
TEST = ("chelsea.png", "rocket.jpg", "moon.png")

SCENES = ("astronaut.png", "coffee.png")
"""These hold objects and edges, as users' pictures do, and the rest mostly texture. They get more crops."""


class Photos(UnpairedData):
    def split(self) -> Splits:
        home = Path(skimage.data.__file__).parent
        return Splits(*([home / name for name in names] for names in (PICTURES, MEASURED, VAL, TEST)))

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        """Cut random windows and shrink them. Held-out ones span half of the photograph or more."""
        rng = generator_for(source)
        photograph = first_frame(source, (1, 1))
        least = 0.5 if held_out else 96 / min(photograph.shape)
        crops = []
        for _ in range(32 if held_out else 1500 if source.name in SCENES else 400):
            size = largest_window(photograph, self.shape, math.exp(rng.uniform(math.log(least), 0)))
            left, top = rng.random(2)
            crops.append(shrink(photograph, self.shape, size, (top, left)))
        return np.stack(crops)

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Vary a crop, and often paste shapes from others over it: a dozen photographs have too few edges."""
        image = self._varied(images, rng)
        rows, columns = np.indices(self.shape, np.float32, sparse=True)
        for _ in range((0, 0, 1, 2, 4)[rng.integers(5)]):
            row, column = (side * rng.random() for side in self.shape)
            angle, (length, breadth) = rng.uniform(0, math.pi), np.exp(rng.uniform(0.5, 4, 2)).tolist()
            along = (rows - row) * math.cos(angle) + (columns - column) * math.sin(angle)
            across = (columns - column) * math.cos(angle) - (rows - row) * math.sin(angle)
            if rng.random() < 0.5:
                depth = np.minimum(length - abs(along), breadth - abs(across))
            else:
                depth = (1 - np.hypot(along / length, across / breadth)) * min(length, breadth)
            cover = np.clip(0.5 + depth / 1.5, 0, 1)
            image = image + cover * (self._varied(images, rng) - image)
        return image

    def _varied(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Return a crop that is turned, mirrored and changed in tone."""
        image = np.rot90(super().draw_image(images, rng), int(rng.integers(4)))
        image = image.T if rng.random() < 0.5 else image
        image = image if image.shape == self.shape else image.T  # An oblong can't stay on its side.
        image = 1 - image if rng.random() < 0.25 else image
        return image.clip(0, 1) ** math.exp(rng.uniform(-0.5, 0.5))
