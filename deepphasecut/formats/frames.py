"""What all readers share: the limits of size, and how an array divides into grey frames."""

import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

Source = Path | zipfile.Path
Kind = Literal["intensity", "amplitude"]

MOST_FRAME_PIXELS = 2**26
"""8192×8192, or a volume of 406³."""
MOST_FILE_PIXELS = 2**29
"""Over all frames of a file that is held in memory: 131,072 of 64×64, or 128 of 2048×2048."""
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
    frames_last: bool = False
    """Whether the frames lay along the file's last axis, where a volume's must go back to."""
    real_space: bool = False
    saturation: float | None = None
    dark: "Stack | None" = None
    mask: "Stack | None" = None
    marks_bad: Callable[[np.ndarray], np.ndarray] | None = None
    """Turns the mask's values into true where a pixel is bad."""
    metres: tuple[float, ...] | None = None
    """The field of view along each axis: wavelength × distance / pixel size."""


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
    """Divide an array that is still on the disk. A last axis of up to 4 is colour and alpha."""
    if not holds_images(array):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not images")
    coloured = len(array.shape) > 2 and array.shape[-1] <= 4
    if coloured and array.shape[-1] == 2:
        raise ValueError("its last axis has length 2. Save real and imaginary parts as one complex array")
    shape = tuple(array.shape[:-1] if coloured else array.shape)
    opaque = np.iinfo(array.dtype).max if array.dtype.kind in "iu" else 1

    def frames() -> Iterator[np.ndarray]:
        for number in range(math.prod(shape[:-2])):
            frame = np.asarray(array[tuple(map(int, np.unravel_index(number, shape[:-2])))])
            yield grey(frame, opaque) if coloured else frame

    return Stack(shape, frames, name=name)


def grey(channels: np.ndarray, opaque: float) -> np.ndarray:
    """Return the luma of grey, RGB or RGBA on the last axis. Transparent is black."""
    if channels.shape[-1] == 1:
        return channels[..., 0]
    luma = np.einsum("...c,c", channels[..., :3], LUMA)
    return luma if channels.shape[-1] == 3 else luma * (channels[..., 3] / opaque)
