"""A scan that was saved as one numbered file for each frame."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from deepphasecut.formats import naming, open_stack, reader_of
from deepphasecut.formats.axes import SHORTEST_SIDE, arranged
from deepphasecut.formats.frames import Stack, sides
from deepphasecut.runtime.errors import InputError

_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class FrameFiles:
    """A folder, or the files that were listed."""

    given: tuple[Path, ...]

    @classmethod
    def of(cls, *paths: str | os.PathLike[str]) -> Self:
        return cls(tuple(Path(path).expanduser() for path in paths))

    def __str__(self) -> str:
        first, *others = self.given
        return f"{first} and {len(others)} more" if others else str(first)

    def numbered(self, apart: Collection[Path] = ()) -> list[Path]:
        """Return the files of the one long series in order. `apart` are others, such as dark frames."""
        with naming(str(self)):
            paths = (
                list(self.given) if len(self.given) > 1 else list(filter(reader_of, self.given[0].iterdir()))
            )
        by_name = defaultdict(list)
        for path in sorted(paths):
            if not path.name.startswith(".") and path.resolve() not in apart:
                by_name[_NUMBER.sub("#", path.name.casefold())].append(path)
        series = [files for files in by_name.values() if len(files) >= SHORTEST_SIDE]
        if not series:
            raise InputError(f"{self} has no series of {SHORTEST_SIDE} or more numbered frames.")
        if len(series) > 1:
            listed = " and ".join(f"{len(files)} like {files[0].name}" for files in series)
            raise InputError(f"{self} has several series of frames: {listed}. List the files of one.")
        return self._in_order(series[0])

    def _in_order(self, files: list[Path]) -> list[Path]:
        """Names may also hold a scan's number, an angle or a time. The frame's number is the densest."""
        fields = zip(*(map(int, _NUMBER.findall(path.name)) for path in files), strict=True)
        counters = [numbers for numbers in fields if len(set(numbers)) == len(files)]
        if not counters:
            raise InputError(
                f"{self}: the frames' numbers repeat, from {files[0].name} to {files[-1].name}. "
                "List the files of one scan."
            )
        ordered = sorted(
            zip(min(counters, key=lambda numbers: max(numbers) - min(numbers)), files, strict=True)
        )
        step = math.gcd(*(number - ordered[0][0] for number, _ in ordered))
        for (number, before), (following, after) in itertools.pairwise(ordered):
            if following != number + step:
                raise InputError(
                    f"{self}: frame {number + step} is missing, between {before.name} and {after.name}."
                )
        return [path for _, path in ordered]


def is_one_frame(path: Path, dataset: str | None) -> bool:
    try:
        with open_stack(path, dataset) as stack:
            return len(stack) == 1
    except InputError:
        return False


@contextmanager
def open_series(files: Sequence[Path], dataset: str | None, gamma: float | str | None) -> Iterator[Stack]:
    """Open the files as one stack. What the first one states holds for all."""
    with open_stack(files[0], dataset) as first:
        shape = first.shape[-2:]

        def frames() -> Iterator[np.ndarray]:
            for path in files:
                with open_stack(path, dataset) as stack, naming(path):
                    if len(stack) > 1:
                        raise InputError(f"{path} holds {len(stack)} frames. A scan's files hold one each.")
                    if stack.shape[-2:] != shape:
                        raise InputError(
                            f"the frames differ in size: {files[0].name} is {sides(shape)}, and "
                            f"{path.name} is {sides(stack.shape[-2:])}."
                        )
                    (frame,) = arranged(stack, 2, None, gamma).frames()
                yield frame

        yield Stack((len(files), *shape), frames, stated=replace(first.stated, centre=None, in_corner=None))
