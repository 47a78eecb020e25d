"""What all readers share: the limits of size, and how an array divides into grey frames."""

import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from deepphasecut.formats.beamline import Beamline

Source = Path | zipfile.Path
Kind = Literal["intensity", "amplitude"]

MOST_FRAME_PIXELS = 2**26
"""8192×8192, or a volume of 406³."""
MOST_FILE_PIXELS = 2**29
"""Over all frames of a file that is held in memory: 131,072 of 64×64, or 128 of 2048×2048."""
CLIPPED = 0.9
"""The share of white from which a camera's channel may have clipped. JPEG smears that level."""
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Stated:
    """What a file says about its frames. None is what it leaves unsaid."""

    kind: Kind | None = None
    in_corner: bool | None = None
    """Whether zero frequency is at index 0."""
    centre: tuple[float, ...] | None = None
    """As array indices."""
    volume: bool | None = None
    last_axis: str | None = None
    """What the format makes of it: "columns" or "colour"."""
    column_major: bool = False
    """Whether the format's own users stack frames along the last axis."""
    for_display: bool = False
    """Whether the values may be gamma-coded."""
    real_space: bool = False
    saturation: float | None = None
    dark: "Stack | None" = None
    mask: "Stack | None" = None
    marks_bad: Callable[[np.ndarray], np.ndarray] | None = None
    """Turns the mask's values into true where a pixel is bad."""
    metres: tuple[float, ...] | None = None
    """The field of view along each axis: wavelength × distance / pixel size."""
    beamline: Callable[[], Beamline] = Beamline
    """Reads the geometry of a scan."""


@dataclass(frozen=True)
class Stack:
    """The grey frames of an open file, which stay on the disk until they are asked for."""

    shape: tuple[int, ...]
    """The leading axes, then a frame's height and width."""
    frames: Callable[[], Iterator[np.ndarray]]
    """Yields the values as they are stored."""
    white: float = 1
    name: str = ""
    """Its name within the file."""
    stated: Stated = field(default_factory=Stated)
    array: Any = None
    """What the frames are cut from, so that it can be divided in another way."""

    def __post_init__(self) -> None:
        check_size(1, *self.shape[-2:])

    def __len__(self) -> int:
        return math.prod(self.shape[:-2])


def check_size(frames: int, height: int, width: int) -> None:
    if height * width > MOST_FRAME_PIXELS or frames * height * width > MOST_FILE_PIXELS:
        raise ValueError(
            f"{frames} frame(s) of {height}×{width} are past the limit of {MOST_FRAME_PIXELS:,} pixels "
            f"in a frame and {MOST_FILE_PIXELS:,} in memory at once"
        )


def holds_images(array: Any) -> bool:
    return len(array.shape or ()) >= 2 and array.dtype.kind in "buifc" and min(array.shape) > 0


def stack_of(array: Any, name: str = "") -> Stack:
    """Divide an array that is still on the disk, as pictures. A last axis of up to 4 is colour and alpha."""
    if not holds_images(array):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not images")
    coloured = len(array.shape) > 2 and array.shape[-1] <= 4
    return replace(divide(array, "colour" if coloured else "columns"), name=name)


def divide(array: Any, last_axis: str, axes: int = 2, gamma: float | str | None = None) -> Stack:
    """Divide an array whose last axis is "columns", "colour" or "frames". An item has `axes` axes."""
    shape = tuple(array.shape)
    if last_axis == "colour":
        if shape[-1] > 4:
            raise ValueError(f"its last axis has length {shape[-1]}, so it isn't colour")
        shape = shape[:-1]
    elif last_axis == "frames":
        shape = shape[axes:] + shape[:axes]

    @cache
    def indexed() -> Any:
        if last_axis != "frames":
            return array
        check_size(math.prod(shape[:-2]), *shape[-2:])
        return np.moveaxis(array[()], range(axes), range(-axes, 0))

    def frames() -> Iterator[np.ndarray]:
        for number in range(math.prod(shape[:-2])):
            frame = np.asarray(indexed()[tuple(map(int, np.unravel_index(number, shape[:-2])))])
            channels = frame if last_axis == "colour" else frame[..., None]
            white = white_of(frame.dtype)
            yield grey(channels, white) if gamma in (None, 1) else _linear(channels, white, gamma)

    return Stack(shape, frames, array=array)


def white_of(dtype: np.dtype) -> float:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def grey(channels: np.ndarray, opaque: float) -> np.ndarray:
    """Return the luma of grey or RGB, with or without alpha, on the last axis. Transparent is black."""
    count = channels.shape[-1]
    luma = channels[..., 0] if count < 3 else np.einsum("...c,c", channels[..., :3], LUMA)
    return luma if count % 2 else luma * (channels[..., -1] / opaque)


def sides(shape: tuple[float, ...]) -> str:
    return "×".join(map(str, shape))


def _linear(channels: np.ndarray, white: float, gamma: Any) -> np.ndarray:
    """Undo the coding of each channel. An integer pixel is white, so saturated, if any channel clips."""
    colours = channels[..., : 1 if channels.shape[-1] < 3 else 3]
    coded = colours.clip(0) / white
    if gamma == "srgb":
        light = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    else:
        light = coded**gamma
    clipped = (coded >= CLIPPED).any(-1) & (colours.dtype.kind in "iu")
    return white * np.where(clipped, 1, grey(light, 1))
