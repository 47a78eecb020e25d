"""The patterns of a file, one at a time, each with its mask and its dark frame."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from deepphasecut.formats import naming, open_stack
from deepphasecut.formats.axes import SHORTEST_SIDE, arranged
from deepphasecut.formats.beamline import Beamline
from deepphasecut.formats.frames import MOST_FRAME_PIXELS, Stack, Stated, sides, stack_of, white_of
from deepphasecut.formats.named import is_companion
from deepphasecut.formats.series import FrameFiles, open_series
from deepphasecut.runtime.errors import InputError

SMALL_VOLUME = 2**20
"""In voxels: about 100³. A larger volume stays on the disk until its peak has been found."""
MOST_SCAN_PIXELS = 2**31
"""512 frames of 2048×2048."""
Box = tuple[slice, ...]
_Companion = tuple[Any, Stack, int]
"""The name of a mask, a dark frame or a flat field, its frames, and the axes of one."""


@dataclass(frozen=True)
class Scan:
    """A volume on the disk. Each use reads its frames anew, one at a time."""

    shape: tuple[int, ...]
    frames: Callable[[], Iterator[np.ndarray]]

    def __getitem__(self, box: Box) -> np.ndarray:
        shape = tuple(len(range(side)[span]) for side, span in zip(self.shape, box, strict=True))
        if math.prod(shape) > MOST_FRAME_PIXELS:
            raise InputError(
                f"{sides(shape)} of its pixels are past the limit of {MOST_FRAME_PIXELS:,}. "
                "Give a smaller --crop."
            )
        frames = itertools.islice(self.frames(), box[0].start, box[0].stop)
        return np.stack([frame[box[1:]].copy() for frame in frames])


@dataclass(frozen=True)
class Exposure:
    """One pattern as it was stored."""

    stored: np.ndarray | Scan
    stated: Stated
    mask: np.ndarray | None
    dark: np.ndarray | None
    steps: dict[str, str] = field(default_factory=dict)
    """What reading did to the values, for the report."""
    flat: np.ndarray | None = None
    """This, the mask and the dark frame have the pattern's shape, or that of each of a volume's frames."""
    beamline: Beamline = field(default_factory=Beamline)

    @cached_property
    def values(self) -> np.ndarray:
        return self.stored[(slice(None),) * len(self.stored.shape)]

    def part(self, box: Box) -> "Exposure":
        mask, dark, flat = (a if a is None else a[box[-a.ndim :]] for a in (self.mask, self.dark, self.flat))
        return replace(self, stored=self.stored[box], mask=mask, dark=dark, flat=flat)


@dataclass(frozen=True)
class Recording:
    name: Any
    stated: Stated
    count: int
    shape: tuple[int, ...]
    """Of one pattern."""
    exposures: Iterator[Exposure]
    beamline: Beamline


@contextmanager
def open_patterns(
    source: Any,
    *,
    dataset: str | None = None,
    dimensions: int | None = None,
    last_axis: str | None = None,
    gamma: float | str | None = None,
    mask: Any = None,
    dark: Any = None,
    flat: Any = None,
    roi: tuple[int, ...] | None = None,
    spec: Beamline | None = None,
) -> Iterator[Recording]:
    """Open a file, a series of files or an array, and check from the headers that its parts fit together."""
    with ExitStack() as held:
        steps = {}
        if isinstance(source, FrameFiles):
            files = source.numbered(paths_among(mask, dark, flat))
            name, stack = str(source), held.enter_context(open_series(files, dataset, gamma))
            steps["frames"] = f"{len(files)} files, from {files[0].name} to {files[-1].name}"
        else:
            name, stack = held.enter_context(opened(source, "pattern", dataset))
        stated = stack.stated
        _check_pattern(name, stack, dataset, gamma)
        axes = dimensions or 2 + bool(stated.volume)
        with naming(name):
            stack = arranged(stack, axes, last_axis, gamma)
        shape = _pattern_shape(name, stack, axes)
        count = math.prod(stack.shape[:-axes])
        if gamma is not None and stack.array is not None:
            steps["gamma"] = f"{gamma}, as given"
            if gamma != 1 and stack.array.dtype.kind in "iu":
                stated = replace(stated, saturation=stated.saturation or white_of(stack.array.dtype))

        with naming(name):
            beamline = stated.beamline().updated(spec or Beamline()) if axes == 3 else Beamline()
        roi = roi or beamline.regions.get(shape[-2:])

        def beside(what: str, given: Any, own: Stack | None, gamma: Any = None) -> _Companion | None:
            where, found = (name, own) if given is None else held.enter_context(opened(given, what))
            if found is None:
                return None
            each = axes if what != "flat field" and _is_whole(found, shape) else 2
            with naming(where):
                found = arranged(found, each, _fitting(found, shape[-each:]) or last_axis, gamma)
            if found.shape[-each:] == shape[-each:]:
                return where, found, each
            which = f"Its {what} {found.name}" if given is None else f"The {what} in {where}"
            misfit = f"{name} has patterns of {sides(shape)}. {which} is {sides(found.shape)}."
            steps["region"] = f"the frames begin at the detector's pixel {roi}"
            return where, _region(found, roi, shape[-2:], misfit), 2

        masks: Iterator[np.ndarray | None] = itertools.repeat(None)
        if flags := beside("mask", mask, stated.mask):
            masks = _masks(*flags, count)
            stated = stated if mask is None else replace(stated, marks_bad=flags[1].stated.marks_bad)
        level = _mean(beside("dark frame", dark, stated.dark, gamma))
        response = _mean(beside("flat field", flat, None, gamma))
        large = axes == 3 and math.prod(shape) > SMALL_VOLUME
        patterns = _scans(name, stack) if large else arrays_of(name, stack, axes)
        exposures = (
            Exposure(stored, stated, marks, level, steps, response, beamline)
            for stored, marks in zip(patterns, masks, strict=False)
        )
        yield Recording(name, stated, count, shape, exposures, beamline)


def paths_among(*sources: Any) -> set[Path]:
    return {Path(path).expanduser().resolve() for path in sources if isinstance(path, str | os.PathLike)}


@contextmanager
def opened(source: Any, what: str, dataset: str | None = None) -> Iterator[tuple[Any, Stack]]:
    """Yield the name of a file or an array, for messages, and its frames."""
    if isinstance(source, str | os.PathLike):
        with open_stack(Path(source).expanduser(), dataset) as stack:
            yield source, stack
    else:
        name = f"the {what} array"
        with naming(name):
            stack = stack_of(
                np.ma.filled(source.astype(float), np.nan) if np.ma.is_masked(source) else np.asarray(source)
            )
        yield name, stack


def arrays_of(name: Any, stack: Stack, axes: int) -> Iterator[np.ndarray]:
    """Yield each frame, or each volume."""
    with naming(name):
        frames = stack.frames()
        for _ in range(math.prod(stack.shape[:-axes])):
            array = next(frames) if axes == 2 else np.stack(list(itertools.islice(frames, stack.shape[-3])))
            if array.shape != stack.shape[-axes:]:
                raise ValueError(f"it has frames of both {sides(stack.shape[-2:])} and {sides(array.shape)}")
            yield array


def _scans(name: Any, stack: Stack) -> Iterator[np.ndarray | Scan]:
    def frames(first: int) -> Iterator[np.ndarray]:
        return itertools.islice(arrays_of(name, stack, 2), first, first + stack.shape[-3])

    return (Scan(stack.shape[-3:], partial(frames, first)) for first in range(0, len(stack), stack.shape[-3]))


def _mean(found: _Companion | None) -> np.ndarray | None:
    if found is None:
        return None
    _, stack, axes = found
    return sum(arrays_of(*found), np.zeros(stack.shape[-axes:])) / math.prod(stack.shape[:-axes])


def _is_whole(stack: Stack, shape: tuple[int, ...]) -> bool:
    """Tell whether a mask or a dark frame has a value for every pixel of a pattern."""
    whole = stack.shape[-len(shape) :] == shape or _fitting(stack, shape) is not None
    if whole and math.prod(shape) > MOST_FRAME_PIXELS:
        raise InputError(
            f"A mask or a dark frame of {sides(shape)} is past the limit of {MOST_FRAME_PIXELS:,} pixels. "
            "Give one frame for the whole scan."
        )
    return whole


def _region(stack: Stack, roi: tuple[int, ...] | None, shape: tuple[int, ...], misfit: str) -> Stack:
    """Return the part of a whole detector's frames that the patterns were read from."""
    room = np.subtract(stack.shape[-2:], shape)
    if (room < 0).any() or not room.any():
        raise InputError(misfit)
    if roi is None or (roi > room).any():
        raise InputError(f"{misfit} Give --roi ROW COLUMN, for the pixel of it at which the frames begin.")
    box = tuple(slice(first, first + side) for first, side in zip(roi, shape, strict=True))
    return replace(stack, shape=stack.shape[:-2] + shape, frames=lambda: (f[box] for f in stack.frames()))


def _check_pattern(name: Any, stack: Stack, dataset: str | None, gamma: float | str | None) -> None:
    if stack.stated.real_space:
        raise InputError(f"{name} says that it holds an image in real space, not a diffraction pattern.")
    if dataset is None and is_companion(stack.name):
        raise InputError(f"{name} holds no images but {stack.name}. If that is the pattern, give --dataset.")
    if stack.stated.for_display and gamma is None:
        raise InputError(
            f"{name} is a JPEG or has a colour profile, and a camera's pictures aren't linear in the light. "
            "Give --gamma srgb to undo the usual coding, or --gamma 1 if its values are linear."
        )


def _fitting(stack: Stack, shape: tuple[int, ...]) -> str | None:
    """Return the last axis of a mask or a dark frame, where only one reading fits the patterns."""
    stored = () if stack.array is None else tuple(stack.array.shape)
    leads, trails = stored[: len(shape)] == shape, stored[-len(shape) :] == shape
    if trails and not leads:
        return "columns"
    return "frames" if leads and not trails and stored[-1] > 4 else None


def _pattern_shape(name: Any, stack: Stack, axes: int) -> tuple[int, ...]:
    shape = stack.shape[-axes:]
    if len(shape) < axes or min(shape) < SHORTEST_SIDE:
        raise InputError(
            f"{name} is {sides(stack.shape)}, but a pattern needs {axes} axes of {SHORTEST_SIDE} or more."
        )
    if math.prod(shape) > MOST_SCAN_PIXELS:
        raise InputError(f"{name} is {sides(shape)}, which is past the limit of {MOST_SCAN_PIXELS:,} pixels.")
    return shape


def _masks(name: Any, stack: Stack, axes: int, patterns: int) -> Iterator[np.ndarray]:
    count = math.prod(stack.shape[:-axes])
    if count not in (1, patterns):
        raise InputError(f"{name} holds {count} masks, for {patterns} pattern(s).")
    masks = arrays_of(name, stack, axes)
    return itertools.repeat(next(masks)) if count == 1 else masks
