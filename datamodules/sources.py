"""Finding a data set's files, and dealing them into splits."""

import os
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from deepphasecut.formats.frames import Source
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.layouts import identity, visible, walk

FEWEST = 4
"""One source for each split."""


class Splits(NamedTuple):
    """The sources (photographs, volumes, frames) of each part. None is in two of them."""

    pictures: Sequence[Source]
    measured: Sequence[Source]
    """Training sees these only through their magnitudes."""
    val: Sequence[Source]
    test: Sequence[Source]

    @classmethod
    def of(cls, train: Sequence[Source], val: Sequence[Source], test: Sequence[Source]) -> Self:
        """Deal the training sources to the two sides in turn."""
        return cls(train[::2], train[1::2], val, test)

    @classmethod
    def in_order(cls, sources: Sequence[Source], val: float, test: float) -> Self:
        """Hold out the given shares from the end, with at least one source in each."""
        tests, vals = (max(1, round(share * len(sources))) for share in (test, val))
        return cls.of(sources[: -vals - tests], sources[-vals - tests : -tests], sources[-tests:])

    @classmethod
    def at_random(cls, sources: Sequence[Source], share: float = 0.1) -> Self:
        """Hold out `share` twice, always the same sources. Sorted files may be grouped by kind."""
        order = np.random.default_rng(0).permutation(len(sources))
        return cls.in_order([sources[index] for index in order], share, share)


def find(root: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the files at any depth with one of `suffixes` in any case, sorted, and each only once."""
    found: dict[tuple[int, int], Path] = {}
    for folder, names in walk(root):
        for path in (folder / name for name in names if _wanted(name, suffixes)):
            found.setdefault(identity(path), path)  # A second link would put it on both sides of a split.
    return list(found.values())


def find_in_zip(path: Path, suffixes: Collection[str]) -> list[zipfile.Path]:
    try:
        archive = zipfile.Path(path)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is not a whole zip file: {error}") from error
    names = sorted(archive.root.namelist())
    return [
        archive / name for name in names if _wanted(name, suffixes) and all(map(visible, name.split("/")))
    ]


def generator_for(source: Source) -> np.random.Generator:
    """Return the randomness of a source's crops, which is the same wherever it lies."""
    return np.random.default_rng(zlib.crc32(os.fsencode(source.name)))


def _wanted(name: str, suffixes: Collection[str]) -> bool:
    return visible(name) and name.lower().endswith(tuple(suffixes))
