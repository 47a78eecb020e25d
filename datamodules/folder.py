"""The user's own pictures and arrays, real or complex, split by file."""

import numpy as np

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cropping import at_unit_peak, centred_views, first_frame, largest_window, shrink
from deepphasecut.datamodules.sources import Splits, find, generator_for
from deepphasecut.formats import READERS
from deepphasecut.formats.frames import Source

ENOUGH = 4000
"""A collection with fewer files gets random crops, up to about this many images."""


class Folder(UnpairedData):
    layout = f"It takes {', '.join(READERS)} files, at any depth."

    def split(self) -> Splits:
        files = find(self.root, READERS)
        if self.recording:
            files = [path for path in files if path.resolve() != self.recording.resolve()]
        self.require(files, "file(s) of a known format")
        self._crops = min(200, ENOUGH // len(files))
        return Splits.at_random(files)

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        """Return the largest centred view of each frame. To train on, a lone large frame adds crops."""
        images = list(centred_views(source, self.shape))
        if len(images) == 1 and self._crops and not held_out:
            frame, rng = first_frame(source, self.shape), generator_for(source)
            least = max(0.5, self.shape[0] / largest_window(frame, self.shape)[0])
            for _ in range(self._crops if least < 1 else 0):
                size = largest_window(frame, self.shape, rng.uniform(least, 1))
                images.append(shrink(frame, self.shape, size, (rng.random(), rng.random())))
        return at_unit_peak(np.stack(images))
