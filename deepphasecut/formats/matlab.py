"""MATLAB's .mat files, with their axes in the order that MATLAB shows, and names such as `scan(2).counts`."""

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

DEEPEST = 16
"""Of structs and cells within one another."""
MOST_MEMBERS = 100_000
_NUMBERS = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


class _Variable:
    """An array that is loaded whole at its first use, since MATLAB stores it column by column."""

    dtype = np.dtype(float)

    def __init__(self, shape: tuple[int, ...], load: Callable[[], np.ndarray]) -> None:
        self.shape, self._load = shape, load

    def __getitem__(self, index: tuple[int, ...]) -> np.ndarray:
        return self._values[index]

    @cached_property
    def _values(self) -> np.ndarray:
        check_size(math.prod(self.shape[:-2]), *self.shape[-2:])
        return self._load()


@contextmanager
def open_matlab(source: Source, dataset: str | None) -> Iterator[Stack]:
    if h5py.is_hdf5(str(source)):  # as version 7.3 is
        with h5py.File(str(source), "r", locking=False) as file:
            yield _stack({name: item for name, item in file.items() if not name.startswith("#")}, dataset)
    else:
        variables = {
            name: _Variable(shape, partial(_loaded, source, name))
            if kind in _NUMBERS
            else _loaded(source, name)
            for name, shape, kind in scipy.io.whosmat(str(source))
            if kind in _NUMBERS or kind in ("struct", "cell")
        }
        yield _stack(variables, dataset)


def _stack(level: dict[str, Any], dataset: str | None) -> Stack:
    arrays: dict[str, Any] = {}
    for _ in range(DEEPEST):
        arrays |= {name: array for name, item in level.items() if (array := _numbers(item)) is not None}
        members = {}
        for name, item in level.items():
            for part, member in _members(item):
                members[name + part] = member
                if len(arrays) + len(members) > MOST_MEMBERS:
                    raise ValueError(f"it is past the limit of {MOST_MEMBERS:,} fields and cells")
        level = members
    if level:
        raise ValueError(f"its structs and cells are past the limit of {DEEPEST} levels")
    stack = named_stack(arrays, dataset)
    return replace(stack, stated=replace(stack.stated, column_major=True))


def _numbers(item: Any) -> Any:
    if isinstance(item, h5py.Dataset) and (item.dtype.kind in "buif" or _is_complex(item)):
        return _Variable(item.shape[::-1], partial(_transposed, item))
    return item if isinstance(item, _Variable | np.ndarray) and item.dtype.kind in "buifc" else None


def _members(item: Any) -> Iterator[tuple[str, Any]]:
    """Yield the fields of a struct or the contents of a cell array, each with MATLAB's way to index it."""
    if isinstance(item, h5py.Group):
        for field, member in item.items():
            # A struct array keeps each field as references, and unlike a cell array gives them no class.
            if _refers(member) and "MATLAB_class" not in member.attrs:
                yield from ((f"({n}).{field}", one) for n, one in enumerate(_referred(member), 1))
            else:
                yield f".{field}", member
    elif _refers(item):
        yield from ((f"{{{n}}}", one) for n, one in enumerate(_referred(item), 1))
    elif isinstance(item, np.ndarray) and item.dtype.hasobject:
        for n, one in enumerate(item.ravel("F"), 1):
            if item.dtype.names is None:
                yield f"{{{n}}}", one
            else:
                yield from ((f"({n})" * (item.size > 1) + f".{key}", one[key]) for key in item.dtype.names)


def _refers(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and h5py.check_ref_dtype(item.dtype) is not None


def _referred(item: h5py.Dataset) -> Iterator[Any]:
    return (item.file[reference] for reference in np.ravel(item[()]))


def _is_complex(item: Any) -> bool:
    return item.dtype.names == ("real", "imag")


def _transposed(item: Any) -> np.ndarray:
    values = item[()].T
    return values["real"] + 1j * values["imag"] if _is_complex(item) else values


def _loaded(source: Source, name: str) -> np.ndarray:
    return scipy.io.loadmat(str(source), variable_names=[name])[name]
