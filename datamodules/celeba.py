"""CelebA's aligned faces, from the folder or the zip, as in section 4.1.1."""

from collections.abc import Sequence

import numpy as np

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cropping import first_frame, largest_window, shrink
from deepphasecut.datamodules.sources import Splits, find, find_in_zip
from deepphasecut.formats import PICTURES
from deepphasecut.formats.frames import Source
from deepphasecut.runtime.errors import InputError

CROP = 108
TRAIN, VAL, TEST = 199_000, 1_121, 2_478


class CelebA(UnpairedData):
    def split(self) -> Splits:
        faces: Sequence[Source] = find(self.root, PICTURES)
        if not faces:
            archives = [self.root] if self.root.is_file() else find(self.root, [".zip"])
            archives = [path for path in archives if path.name.lower() == "img_align_celeba.zip"] or archives
            if len(archives) > 1:
                raise InputError(f"{self.root} holds several zip files. Name the faces' one with DATA_DIR=.")
            faces = find_in_zip(archives[0], PICTURES) if archives else []
        self.require(faces, "picture(s)")
        return Splits.in_order(faces, *(count / (TRAIN + VAL + TEST) for count in (VAL, TEST)))

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        frame = first_frame(source, (CROP, CROP))
        top, left = ((side - CROP) // 2 for side in frame.shape)
        face = frame[top : top + CROP, left : left + CROP]
        return shrink(face, self.shape, largest_window(face, self.shape))[None]
