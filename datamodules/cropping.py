"""Cutting and shrinking frames to the training size."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from PIL import Image

from deepphasecut.formats import read_frames
from deepphasecut.formats.frames import Source
from deepphasecut.physics.supports import about_the_middle, bounds
from deepphasecut.runtime.errors import InputError

EMPTY = 0.1
"""Of a volume's peak. Ringing stays below it."""


def check_large_enough(source: Source, found: tuple[int, ...], least: tuple[int, ...]) -> None:
    if found[0] < least[0] or found[1] < least[1]:
        raise InputError(f"{source} is too small: {found[0]}×{found[1]}, under {least[0]}×{least[1]}.")


def first_frame(source: Source, least: tuple[int, ...]) -> np.ndarray:
    frame, *_ = read_frames(source)
    check_large_enough(source, frame.shape, least)
    return frame


def shrink(
    frame: np.ndarray,
    shape: tuple[int, ...],
    size: tuple[float, float],
    place: tuple[float, float] = (0.5, 0.5),
) -> np.ndarray:
    """Cut a window of `size` and resize it to `shape`, without aliasing.

    `place` runs from (0, 0), for the top left of the frame, to (1, 1).
    """
    if np.iscomplexobj(frame):
        return shrink(frame.real, shape, size, place) + 1j * shrink(frame.imag, shape, size, place)
    height, width = (min(side, length) for side, length in zip(size, frame.shape, strict=True))
    top, left = place[0] * (frame.shape[0] - height), place[1] * (frame.shape[1] - width)
    box = (left, top, min(left + width, frame.shape[1]), min(top + height, frame.shape[0]))
    return np.asarray(Image.fromarray(frame).resize(list(shape[::-1]), Image.Resampling.BILINEAR, box))


def largest_window(frame: np.ndarray, shape: tuple[int, ...], share: float = 1) -> tuple[float, float]:
    """Return `share` of the largest size inside the frame that has the proportions of `shape`."""
    scale = share * min(frame.shape[0] / shape[0], frame.shape[1] / shape[1])
    return scale * shape[0], scale * shape[1]


def centred_views(source: Source, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Yield the largest centred view of each frame, at `shape`."""
    for frame in read_frames(source):
        check_large_enough(source, frame.shape, shape)
        yield shrink(frame, shape, largest_window(frame, shape))


def resampled(volume: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return what a cropped pattern shows of a volume."""
    from scipy.signal import resample  # It is slow to load.

    for axis, side in enumerate(shape):
        volume = resample(volume, side, axis=axis)
    return volume


def whole_volume(source: Source, shape: tuple[int, ...]) -> np.ndarray:
    """Return a file's object in the middle of `shape`, shrunk if it is larger. Its empty field is cut off."""
    frames = list(read_frames(source))
    if len(frames) < 2 or len({frame.shape for frame in frames}) > 1:
        raise InputError(f"{source} is not one volume, which a SIZE of three sides asks for.")
    volume = np.stack(frames)
    if volume.shape == shape:
        return volume
    volume = volume[bounds(torch.from_numpy(abs(volume) > EMPTY * abs(volume).max()))]
    if (zoom := np.divide(shape, volume.shape).min()) < 1:
        volume = resampled(volume, [max(1, round(zoom * side)) for side in volume.shape])
    return about_the_middle(torch.from_numpy(volume), shape).numpy()


def at_unit_peak(images: np.ndarray) -> np.ndarray:
    """Scale each image to a peak magnitude of 1, and drop blank ones."""
    peaks = np.abs(images).max(tuple(range(1, images.ndim)), keepdims=True, initial=0)
    lit = peaks.ravel() > np.finfo(np.float32).tiny
    return images[lit] / peaks[lit]
