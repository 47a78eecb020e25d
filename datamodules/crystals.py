"""Crystals: a folder of complex volumes, which have no upright."""

import numpy as np

from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.folder import Folder


class Crystals(Folder):
    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Turn and mirror a crystal, and give it the twin's sign of phase or a little more strain."""
        volume = super().draw_image(images, rng)
        volume = volume.transpose(rng.permutation(3)) if len(set(self.shape)) == 1 else volume
        volume = np.flip(volume, np.flatnonzero(rng.random(3) < 0.5).tolist())
        if volume.dtype.kind != "c":
            return volume
        places = np.ix_(*(np.linspace(-1, 1, side) for side in self.shape))
        z, y, x = (np.exp(1j * np.polyval(rng.normal(0, 0.4, 3), one)).astype(volume.dtype) for one in places)
        return (volume.conj() if rng.random() < 0.5 else volume) * (z * y * x)
