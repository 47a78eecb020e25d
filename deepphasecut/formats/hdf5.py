"""HDF5, and so CXI and NeXus: finding the frames among groups and links."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (importing it registers the detectors' compression filters)
import numpy as np

from deepphasecut.formats.conventions import EIGER_BLOCK, stated_in
from deepphasecut.formats.frames import Source, Stack, stack_of
from deepphasecut.formats.metadata import text_of
from deepphasecut.formats.named import candidates, choose

MOST_LINKS = 100_000
_CXI_DEFAULT = re.compile(r"/entry_\d+/data_\d+/data")
_OWN_MAPS = re.compile(r"(/entry_\w+)?/maps_\d+/magnitude")
"""In a result, beside the object that they were made from."""


class _Blocks:
    """The data blocks of an Eiger master as one array."""

    def __init__(self, blocks: list[h5py.Dataset]) -> None:
        if len({block.shape[1:] for block in blocks}) > 1 or blocks[0].ndim < 3:
            raise ValueError("its data blocks aren't stacks of frames of one size. Name one with --dataset")
        self._blocks, self._starts = blocks, np.cumsum([0, *map(len, blocks)])
        self.shape, self.dtype = (int(self._starts[-1]), *blocks[0].shape[1:]), blocks[0].dtype

    def __getitem__(self, index: tuple[int, ...]) -> np.ndarray:
        number = np.searchsorted(self._starts, index[0], "right") - 1
        return self._blocks[number][(index[0] - self._starts[number], *index[1:])]


@contextmanager
def open_hdf5(source: Source, dataset: str | None) -> Iterator[Stack]:
    with h5py.File(str(source), "r", locking=False) as file:
        items = _items(file)
        arrays = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
        images = candidates(arrays)
        blocks = sorted(filter(EIGER_BLOCK.fullmatch, images))
        defaults = [name for name in images if _is_default(name, items)] or blocks[:1]
        for name in (name for name, item in items.items() if item is None):
            if _may_be_needed(name, dataset, bool(defaults)):
                raise ValueError(f"{name} is a broken link, to {_target(file, name)}")
        first_names = {arrays[name]: name for name in reversed(defaults or images)}
        name = choose(sorted(first_names.values()), arrays, dataset)
        _check_sources(arrays[name])
        aliases = [name, *(other for other, array in arrays.items() if array == arrays[name])]
        array = _Blocks([arrays[b] for b in blocks]) if name in blocks and dataset is None else arrays[name]
        yield replace(stack_of(array, name), stated=stated_in(items, aliases))


def _items(file: h5py.File) -> dict[str, h5py.HLObject | None]:
    """Return what each path leads to, through links of every kind. A broken one leads to None."""
    items: dict[str, h5py.HLObject | None] = {"": file}
    waiting = [("", file, {file["/"]})]
    while waiting:
        path, group, above = waiting.pop()
        for key in group:
            item = items[f"{path}/{key}"] = group.get(key)
            if isinstance(item, h5py.Group) and item not in above:
                waiting.append((f"{path}/{key}", item, above | {item}))
        if len(items) > MOST_LINKS:
            raise ValueError(f"it is past the limit of {MOST_LINKS:,} groups and data sets")
    return items


def _is_default(name: str, items: dict[str, h5py.HLObject | None]) -> bool:
    """Tell whether CXI's layout or NeXus's `signal` attribute points to this data set."""
    parent, _, last = name.rpartition("/")
    signal = text_of(getattr(items[parent], "attrs", {}).get("signal"))
    return bool(_CXI_DEFAULT.fullmatch(name)) or (signal == last and not _OWN_MAPS.fullmatch(name))


def _may_be_needed(link: str, dataset: str | None, has_default: bool) -> bool:
    if re.search(r"(mask(_\d+)?|dark)$", link):
        return True
    if dataset is not None:
        return f"/{dataset.strip('/')}/".startswith(f"{link}/")
    return not has_default or "/data" in link


def _target(file: h5py.File, name: str) -> str:
    link = file.get(name, getlink=True)
    return f"{link.path} in {link.filename}" if isinstance(link, h5py.ExternalLink) else link.path


def _check_sources(array: h5py.Dataset) -> None:
    """HDF5 reads the missing parts of a virtual data set as blank frames, without a word."""
    own = Path(array.file.filename)
    for part in array.virtual_sources() if array.is_virtual else ():
        path = own if part.file_name == "." else own.parent / part.file_name
        if path.is_file():
            with h5py.File(path, "r", locking=False) as file:
                if file.get(part.dset_name) is not None:
                    continue
        raise ValueError(f"{array.name} has a broken link, to {part.dset_name} in {part.file_name}")
