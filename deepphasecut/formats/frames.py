"""What all readers share: the limits of size, and how an array divides into grey frames."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Source = Path | zipfile.Path

MOST_FRAME_PIXELS = 2**26
"""8192×8192."""
MOST_FILE_PIXELS = 2**29
"""Over all frames: 131,072 of 64×64, or 128 of 2048×2048."""
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def check_size(frames: int, height: int, width: int) -> None:
    if height * width > MOST_FRAME_PIXELS or frames * height * width > MOST_FILE_PIXELS:
        raise ValueError(
            f"{frames} frame(s) of {height}×{width} are past the limit of {MOST_FRAME_PIXELS:,} pixels "
            f"in a frame and {MOST_FILE_PIXELS:,} in a file"
        )


def holds_images(array: Any) -> bool:
    return array.ndim >= 2 and array.dtype.kind in "buifc" and min(array.shape) > 0


def frames_of(array: Any) -> Iterator[np.ndarray]:
    """Yield the frames of an array that is still on the disk. A last axis of up to 4 is colour and alpha."""
    if not holds_images(array):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not images")
    axes = 3 if array.ndim > 2 and array.shape[-1] <= 4 else 2
    leading, (height, width, *_) = array.shape[:-axes], array.shape[-axes:]
    check_size(math.prod(leading), height, width)
    for index in np.ndindex(leading):
        frame = np.array(array[index], np.complex64 if array.dtype.kind == "c" else np.float32)
        if axes == 3 and frame.shape[-1] == 2:
            raise ValueError("its last axis has length 2. Save real and imaginary parts as one complex array")
        yield (
            frame if axes == 2 else grey(frame, np.iinfo(array.dtype).max if array.dtype.kind in "iu" else 1)
        )


def grey(channels: np.ndarray, opaque: float) -> np.ndarray:
    """Return the luma of grey, RGB or RGBA on the last axis. Transparent is black."""
    if channels.shape[-1] == 1:
        return channels[..., 0]
    luma = np.einsum("...c,c", channels[..., :3], LUMA)
    return luma if channels.shape[-1] == 3 else luma * (channels[..., 3] / opaque)
