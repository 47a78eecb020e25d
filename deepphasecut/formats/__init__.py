"""Reading the 2-D frames of a file, whatever its format."""

import csv
import gzip
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError
from scipy.io.matlab import MatReadError

from deepphasecut.formats.fabio_images import open_cbf, open_edf, open_mrc
from deepphasecut.formats.frames import Source, Stack, check_size, divide
from deepphasecut.formats.hdf5 import open_hdf5
from deepphasecut.formats.matlab import open_matlab
from deepphasecut.formats.npy import open_npy, open_npz
from deepphasecut.formats.pictures import open_picture, show_picture, show_tiff
from deepphasecut.formats.tables import open_table
from deepphasecut.formats.tiff import open_tiff
from deepphasecut.runtime.errors import InputError

Reader = Callable[[Source, str | None], AbstractContextManager[Stack]]

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
READERS: dict[str, Reader] = {
    ".png": open_picture,
    ".jpg": open_picture,
    ".jpeg": open_picture,
    ".tif": open_tiff,
    ".tiff": open_tiff,
    ".npy": open_npy,
    ".h5": open_hdf5,
    ".hdf5": open_hdf5,
}
"""The formats that are collected from a folder of images."""
ALL_READERS = READERS | {
    ".npz": open_npz,
    ".mat": open_matlab,
    ".cbf": open_cbf,
    ".edf": open_edf,
    ".mrc": open_mrc,
    **dict.fromkeys((".cxi", ".nxs", ".nx", ".hdf"), open_hdf5),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), open_table),
}
VIEWERS: dict[Reader, Reader] = {open_picture: show_picture, open_tiff: show_tiff}
"""For the formats in which a viewer shows something other than the stored values."""
MOST_UNPACKED_BYTES = 2**32
# What the libraries raise on a damaged file. Pillow's PNG reader does raise SyntaxError.
_DAMAGE = (
    *(OSError, ValueError, EOFError, SyntaxError, TypeError, LookupError, RuntimeError, struct.error),
    *(DecompressionBombError, MatReadError, zipfile.BadZipFile, zlib.error, csv.Error),
)


@contextmanager
def naming(source: Source | str) -> Iterator[None]:
    """Turn the errors of a damaged file into one that names it."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = error.strerror if isinstance(error, FileNotFoundError | PermissionError) else error
        raise InputError(f"{source} can't be read: {cause}") from error


def reader_of(source: Source) -> Reader | None:
    return ALL_READERS.get(Path(source.name.lower().removesuffix(".gz")).suffix)


@contextmanager
def open_stack(source: Source, dataset: str | None = None, shown: bool = False) -> Iterator[Stack]:
    """Open a file, and read no more than its header. Read its frames under `naming`."""
    packed, reader = source.suffix.lower() == ".gz", reader_of(source)
    if reader is None:
        raise InputError(f"{source} is not of a known format: {', '.join(ALL_READERS)}.")
    reader = VIEWERS.get(reader, reader) if shown else reader
    with ExitStack() as held:
        with naming(source):
            if isinstance(source, Path) and source.stat().st_size == 0:
                raise ValueError("it is empty")
            stack = held.enter_context(
                reader(held.enter_context(_unpacked(source)) if packed else source, dataset)
            )
        yield stack


def read_frames(source: Source) -> Iterator[np.ndarray]:
    """Yield each frame as a viewer shows it: grey, finite, float32 or complex64, with a white of 1."""
    with open_stack(source, shown=True) as stack, naming(source):
        if stack.array is not None and stack.array.shape == (*stack.shape, 2):
            raise ValueError("its last axis has length 2. Save real and imaginary parts as one complex array")
        if (
            stack.stated.column_major
            and len(stack.shape) == 3
            and len(stack) == stack.shape[1] > stack.shape[2]
        ):
            stack = divide(stack.array, "frames")
        check_size(len(stack), *stack.shape[-2:])
        for stored in stack.frames():
            frame = np.array(stored, np.complex64 if np.iscomplexobj(stored) else np.float32)
            if not np.isfinite(frame).all():
                raise ValueError("it holds NaN or infinite values")
            yield frame / stack.white


@contextmanager
def _unpacked(source: Source) -> Iterator[Path]:
    """Readers jump about in a file, and gzip starts over at each jump back."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, source.stem)
        with source.open("rb") as file, gzip.open(file) as packed, path.open("wb") as unpacked:
            while block := packed.read(2**20):
                if unpacked.tell() >= MOST_UNPACKED_BYTES:
                    raise ValueError(
                        f"it is past the limit of {MOST_UNPACKED_BYTES:,} bytes. Unpack it first"
                    )
                unpacked.write(block)
        yield path
