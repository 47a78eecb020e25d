"""Reading the 2-D frames of a file, whatever its format."""

import zipfile
import zlib
from collections.abc import Callable, Iterator

import numpy as np
from PIL.Image import DecompressionBombError

from deepphasecut.errors import InputError
from deepphasecut.formats.frames import Source
from deepphasecut.formats.hdf5 import read_hdf5
from deepphasecut.formats.npy import read_npy
from deepphasecut.formats.pictures import read_picture, read_tiff

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
READERS: dict[str, Callable[[Source], Iterator[np.ndarray]]] = {
    ".png": read_picture,
    ".jpg": read_picture,
    ".jpeg": read_picture,
    ".tif": read_tiff,
    ".tiff": read_tiff,
    ".npy": read_npy,
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
}
# What the libraries raise on a damaged file. Pillow's PNG reader does raise SyntaxError.
_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, DecompressionBombError, zipfile.BadZipFile, zlib.error)


def read_frames(source: Source) -> Iterator[np.ndarray]:
    """Yield each frame in turn: grey, finite, and float32 or complex64. Pictures' white is 1."""
    reader = READERS.get(source.suffix.lower())
    if reader is None:
        raise InputError(f"{source} is not of a known format: {', '.join(READERS)}.")
    try:
        for frame in reader(source):
            if not np.isfinite(frame).all():
                raise ValueError("it holds NaN or infinite values")
            yield frame
    except _DAMAGE as error:
        raise InputError(f"{source} can't be read: {error}") from error
