"""The patterns of a file, one at a time, each with its mask and its dark frame."""

import itertools
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from deepphasecut.detector.settings import Settings
from deepphasecut.errors import InputError
from deepphasecut.formats import naming, open_stack
from deepphasecut.formats.frames import MOST_FRAME_PIXELS, Stack, Stated, stack_of

SHORTEST_SIDE = 8


@dataclass(frozen=True)
class Exposure:
    """One pattern as it was stored."""

    values: np.ndarray
    stated: Stated
    mask: np.ndarray | None
    dark: np.ndarray | None
    steps: dict[str, str] = field(default_factory=dict)
    """What reading did to the values, for the report."""


@dataclass(frozen=True)
class Recording:
    count: int
    shape: tuple[int, ...]
    """Of one pattern."""
    exposures: Iterator[Exposure]


@contextmanager
def open_recording(source: Any, settings: Settings) -> Iterator[Recording]:
    """Open a file or an array, and check from the headers that its parts fit together."""
    with ExitStack() as held:
        name, stack = held.enter_context(opened(source, "pattern", settings.dataset))
        stated = stack.stated
        if stated.real_space:
            raise InputError(f"{name} says that it holds an image in real space, not a diffraction pattern.")
        if settings.kind is None and stated.kind is None:
            raise InputError(
                f"{name} doesn't say whether it holds intensities or their square roots, and the object "
                "depends on it. Give --kind intensity (for a detector's counts) or --kind amplitude."
            )
        axes = settings.dimensions or 2 + bool(stated.volume)
        shape = _pattern_shape(name, stack, axes)
        count = math.prod(stack.shape[:-axes])

        def beside(what: str, given: Any, own: Stack | None) -> tuple[Any, Stack] | None:
            where, found = (name, own) if given is None else held.enter_context(opened(given, what))
            if found is None:
                return None
            if _shape_of(found, axes) != shape:
                which = f"Its {what} {found.name}" if given is None else f"The {what} in {where}"
                raise InputError(f"{name} has patterns of {sides(shape)}. {which} is {sides(found.shape)}.")
            return where, found

        masks: Iterator[np.ndarray | None] = itertools.repeat(None)
        if mask := beside("mask", settings.mask, stated.mask):
            masks = _masks(*mask, axes, count)
            stated = stated if settings.mask is None else replace(stated, marks_bad=mask[1].stated.marks_bad)
        dark = None
        if darks := beside("dark frame", settings.dark, stated.dark):
            dark = sum(arrays_of(*darks, axes), np.zeros(shape)) / math.prod(darks[1].shape[:-axes])
        patterns = zip(arrays_of(name, stack, axes), masks, strict=False)
        yield Recording(count, shape, (Exposure(values, stated, flags, dark) for values, flags in patterns))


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
            if axes == 2:
                yield next(frames)
            else:
                planes = list(itertools.islice(frames, stack.shape[-3]))
                yield np.stack(planes, -1 if stack.stated.frames_last else 0)


def sides(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def _shape_of(stack: Stack, axes: int) -> tuple[int, ...]:
    shape = stack.shape[-axes:]
    return (*shape[1:], shape[0]) if axes == 3 and stack.stated.frames_last else shape


def _pattern_shape(name: Any, stack: Stack, axes: int) -> tuple[int, ...]:
    shape = _shape_of(stack, axes)
    if len(shape) < axes or min(shape) < SHORTEST_SIDE:
        raise InputError(
            f"{name} is {sides(stack.shape)}, but a pattern needs {axes} axes of {SHORTEST_SIDE} or more."
        )
    if math.prod(shape) > MOST_FRAME_PIXELS:
        raise InputError(
            f"{name} is {sides(shape)}, which is past the limit of {MOST_FRAME_PIXELS:,} pixels."
        )
    return shape


def _masks(name: Any, stack: Stack, axes: int, patterns: int) -> Iterator[np.ndarray]:
    count = math.prod(stack.shape[:-axes])
    if count not in (1, patterns):
        raise InputError(f"{name} holds {count} masks, for {patterns} pattern(s).")
    masks = arrays_of(name, stack, axes)
    return itertools.repeat(next(masks)) if count == 1 else masks
