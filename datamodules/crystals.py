"""Crystals: a folder of complex volumes, which have no upright."""

import numpy as np

from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.cropping import at_unit_peak, resampled, whole_volume
from deepphasecut.datamodules.folder import Folder
from deepphasecut.formats.frames import Source

STORED = 32
"""The least side at which a training crystal is kept."""


class Crystals(Folder):
    def read(self, source: Source, held_out: bool) -> np.ndarray:
        shape = self.shape if held_out else tuple(max(STORED, side) for side in self.shape)
        return at_unit_peak(whole_volume(source, shape)[None])

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Shrink a crystal or cut out a part, turn and mirror it, and change its strain a little."""
        volume = super().draw_image(images, rng)
        if rng.random() < 0.4:
            volume = resampled(volume, self.shape)
        else:
            lit = rng.choice(np.argwhere(abs(volume) > 0.5))
            first = (lit - rng.integers(self.shape)).clip(0, np.subtract(volume.shape, self.shape))
            volume = volume[tuple(map(slice, first, first + self.shape))]
        volume = volume.transpose(rng.permutation(3)) if len(set(self.shape)) == 1 else volume
        volume = np.flip(volume, tuple(np.flatnonzero(rng.random(3) < 0.5)))
        if volume.dtype.kind != "c":
            return volume
        places = np.ix_(*(np.linspace(-1, 1, side) for side in self.shape))
        z, y, x = (np.exp(1j * np.polyval(rng.normal(0, 0.4, 3), one)).astype(volume.dtype) for one in places)
        return (volume.conj() if rng.random() < 0.5 else volume) * (z * y * x)
