"""HDF5 files that hold one data set of images."""

from collections.abc import Iterator

import h5py
import numpy as np

from deepphasecut.formats.frames import Source, frames_of, holds_images

SMALLEST_SIDE = 5
"""Smaller arrays are metadata, such as an affine matrix."""


def read_hdf5(source: Source) -> Iterator[np.ndarray]:
    with h5py.File(str(source), "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        found = [
            item
            for item in map(file.get, names)
            if isinstance(item, h5py.Dataset)
            and holds_images(item)
            and sorted(item.shape)[-2] >= SMALLEST_SIDE
        ]
        if len(found) != 1:
            listed = ", ".join(item.name for item in found) or "none"
            raise ValueError(f"it must hold exactly one data set of images, but has {listed}")
        yield from frames_of(found[0])
