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

from deepphasecut.formats import naming, open_stack
from deepphasecut.formats.axes import SHORTEST_SIDE, arranged
from deepphasecut.formats.frames import MOST_FRAME_PIXELS, Stack, Stated, sides, stack_of, white_of
from deepphasecut.formats.named import is_companion
from deepphasecut.runtime.errors import InputError


@dataclass(frozen=True)
class Exposure:
    """One pattern as it was stored."""

    values: np.ndarray
    stated: Stated
    mask: np.ndarray | None
    dark: np.ndarray | None
    steps: dict[str, str] = field(default_factory=dict)
    """What reading did to the values, for the report."""
    flat: np.ndarray | None = None
    """Of the pattern's shape, or of each of a volume's frames."""


@dataclass(frozen=True)
class Recording:
    name: Any
    stated: Stated
    count: int
    shape: tuple[int, ...]
    """Of one pattern."""
    exposures: Iterator[Exposure]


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
) -> Iterator[Recording]:
    """Open a file or an array, and check from the headers that its parts fit together."""
    with ExitStack() as held:
        name, stack = held.enter_context(opened(source, "pattern", dataset))
        stated, steps = stack.stated, {}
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

        def beside(
            what: str, given: Any, own: Stack | None, gamma: Any = None, axes: int = axes
        ) -> tuple[Any, Stack] | None:
            where, found = (name, own) if given is None else held.enter_context(opened(given, what))
            if found is None:
                return None
            with naming(where):
                found = arranged(found, axes, _fitting(found, shape[-axes:]) or last_axis, gamma)
            if found.shape[-axes:] != shape[-axes:]:
                which = f"Its {what} {found.name}" if given is None else f"The {what} in {where}"
                raise InputError(f"{name} has patterns of {sides(shape)}. {which} is {sides(found.shape)}.")
            return where, found

        masks: Iterator[np.ndarray | None] = itertools.repeat(None)
        if flags := beside("mask", mask, stated.mask):
            masks = _masks(*flags, axes, count)
            stated = stated if mask is None else replace(stated, marks_bad=flags[1].stated.marks_bad)
        level = _mean(beside("dark frame", dark, stated.dark, gamma), axes)
        response = _mean(beside("flat field", flat, None, gamma, axes=2), 2)
        patterns = zip(arrays_of(name, stack, axes), masks, strict=False)
        exposures = (Exposure(values, stated, marks, level, steps, response) for values, marks in patterns)
        yield Recording(name, stated, count, shape, exposures)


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


def _mean(found: tuple[Any, Stack] | None, axes: int) -> np.ndarray | None:
    if found is None:
        return None
    shape = found[1].shape
    return sum(arrays_of(*found, axes), np.zeros(shape[-axes:])) / math.prod(shape[:-axes])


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
