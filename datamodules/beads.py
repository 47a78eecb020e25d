"""Clusters of beads in whole microscope frames, split by frame, as in section 4.1.4."""

import numpy as np
from skimage.feature import peak_local_max
from skimage.filters import gaussian
from skimage.transform import downscale_local_mean

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.cropping import at_unit_peak, check_large_enough
from deepphasecut.datamodules.sources import Splits, find
from deepphasecut.formats import PICTURES, read_frames
from deepphasecut.formats.frames import Source
from deepphasecut.runtime.errors import InputError

PATCH = 100


class Beads(UnpairedData):
    def split(self) -> Splits:
        if max(self.shape) > PATCH:
            raise InputError(f"Beads are cut as {PATCH}×{PATCH} patches, so the size can't be {self.shape}.")
        frames = find(self.root, PICTURES)
        self.require(frames, "frame(s)")
        return Splits.at_random(frames)

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        """Return whole patches to train on, and their centres to hold out."""
        height, width = self.shape if held_out else (PATCH, PATCH)
        patches = []
        for frame in read_frames(source):
            check_large_enough(source, frame.shape, (PATCH, PATCH))
            for centre in find_clusters(np.abs(frame)):
                row, column = np.clip(centre, PATCH // 2, np.subtract(frame.shape, PATCH // 2))
                top, left = row - height // 2, column - width // 2
                patches.append(frame[top : top + height, left : left + width].copy())
        return at_unit_peak(np.array(patches).reshape(-1, height, width))

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        top, left = (rng.integers(PATCH - side + 1) for side in self.shape)
        return super().draw_image(images, rng)[top : top + self.shape[0], left : left + self.shape[1]]


def find_clusters(frame: np.ndarray, binning: int = 4) -> np.ndarray:
    """Return the (row, column) of each place whose contrast stands out, bright or dark, from the frame's."""
    whole = tuple(slice(side - side % binning) for side in frame.shape)
    small = downscale_local_mean(frame[whole], binning)
    contrast = gaussian(np.abs(small - gaussian(small, 6)), 3)
    # The quietest quarter is background, even in a crowded frame. The floor is for frames without noise.
    threshold = max(4 * float(np.quantile(contrast, 0.25)), 0.01 * float(small.mean()))
    peaks = peak_local_max(contrast, 6, threshold_abs=threshold, exclude_border=PATCH // 3 // binning)
    return peaks * binning + binning // 2
