"""NumPy's .npy files."""

from collections.abc import Iterator

import numpy as np

from deepphasecut.formats.frames import Source, frames_of


def read_npy(source: Source) -> Iterator[np.ndarray]:
    """A map reads only the header at first, and never loads a pickle."""
    return frames_of(np.lib.format.open_memmap(str(source), "r"))
