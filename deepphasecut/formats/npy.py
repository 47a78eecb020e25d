"""NumPy's .npy and .npz files. Only numbers are ever read from them, never a pickle."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import IO

import numpy as np
from numpy.lib import format as npy

from deepphasecut.formats.frames import Source, Stack, check_size, stack_of
from deepphasecut.formats.named import named_stack


class _Stored:
    """An array in an open .npy stream. Unlike a map, it leaves no frame resident after its use."""

    def __init__(self, file: IO[bytes]) -> None:
        old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        self.shape, self._fortran, self.dtype = header
        self._file, self._start = file, file.tell()

    def __getitem__(self, index: tuple[int, ...]) -> np.ndarray:
        if self._fortran:
            return self._whole[index]
        shape = self.shape[len(index) :]
        number = int(np.ravel_multi_index(index, self.shape[: len(index)])) if index else 0
        return self._read(number * math.prod(shape), shape)

    @cached_property
    def _whole(self) -> np.ndarray:
        check_size(math.prod(self.shape[:-2]), *self.shape[-2:])
        return self._read(0, self.shape[::-1]).T

    def _read(self, first: int, shape: tuple[int, ...]) -> np.ndarray:
        self._file.seek(self._start + first * self.dtype.itemsize)
        wanted = math.prod(shape) * self.dtype.itemsize
        data = self._file.read(wanted)
        if len(data) < wanted:
            raise ValueError("it is truncated")
        return np.frombuffer(data, self.dtype).reshape(shape)


@contextmanager
def open_npy(source: Source, dataset: str | None) -> Iterator[Stack]:
    with source.open("rb") as file:
        stored = _Stored(file)
        if stored.dtype.hasobject:
            raise ValueError("it holds pickled Python objects, which are never loaded")
        yield stack_of(stored)


@contextmanager
def open_npz(source: Source, dataset: str | None) -> Iterator[Stack]:
    with source.open("rb") as file, zipfile.ZipFile(file) as archive, ExitStack() as members:
        arrays = {
            name.removesuffix(".npy"): _Stored(members.enter_context(archive.open(name)))
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        yield named_stack(arrays, dataset)
