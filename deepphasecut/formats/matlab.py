"""MATLAB's .mat files, with their axes in the order that MATLAB shows."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import h5py
import numpy as np
import scipy.io

from deepphasecut.formats.frames import Source, Stack, check_size
from deepphasecut.formats.named import named_stack

_NUMBERS = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


class _Variable:
    """An array that is loaded whole at its first use, since MATLAB stores it column by column."""

    dtype = np.dtype(float)

    def __init__(self, shape: tuple[int, ...], load: Callable[[], np.ndarray]) -> None:
        # MATLAB's users stack frames along the last axis, and SciPy's along the first.
        self.frames_last = len(shape) == 3 and shape[0] == shape[1] > shape[2]
        self.shape = (shape[2], *shape[:2]) if self.frames_last else shape
        self._load = load

    def __getitem__(self, index: tuple[int, ...]) -> np.ndarray:
        return self._values[index]

    @cached_property
    def _values(self) -> np.ndarray:
        check_size(math.prod(self.shape[:-2]), *self.shape[-2:])
        values = self._load()
        return np.moveaxis(values, 2, 0) if self.frames_last else values


@contextmanager
def open_matlab(source: Source, dataset: str | None) -> Iterator[Stack]:
    if h5py.is_hdf5(str(source)):  # as version 7.3 is
        with h5py.File(str(source), "r", locking=False) as file:
            variables = {
                name: _Variable(item.shape[::-1], partial(_transposed, item))
                for name, item in file.items()
                if isinstance(item, h5py.Dataset) and (item.dtype.kind in "buif" or _is_complex(item))
            }
            yield _stack(variables, dataset)
    else:
        variables = {
            name: _Variable(shape, partial(_loaded, source, name))
            for name, shape, kind in scipy.io.whosmat(str(source))
            if kind in _NUMBERS
        }
        yield _stack(variables, dataset)


def _stack(variables: dict[str, _Variable], dataset: str | None) -> Stack:
    stack = named_stack(variables, dataset)
    return replace(stack, stated=replace(stack.stated, frames_last=variables[stack.name].frames_last))


def _is_complex(item: Any) -> bool:
    return item.dtype.names == ("real", "imag")


def _transposed(item: Any) -> np.ndarray:
    values = item[()].T
    return values["real"] + 1j * values["imag"] if _is_complex(item) else values


def _loaded(source: Source, name: str) -> np.ndarray:
    return scipy.io.loadmat(str(source), variable_names=[name])[name]
