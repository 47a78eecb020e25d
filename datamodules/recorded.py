"""`MEASUREMENTS=file`: recorded magnitudes that have no truth."""

from pathlib import Path

import numpy as np

from deepphasecut.datamodules import cache
from deepphasecut.datamodules.cache import Images
from deepphasecut.errors import InputError
from deepphasecut.formats import read_frames
from deepphasecut.physics.centres import in_corner


def object_shape(path: Path) -> tuple[int, int]:
    """Return half the size of the first pattern."""
    if not path.is_file():
        raise InputError(f"There is no file of measurements at {path}.")
    height, width = next(read_frames(path)).shape
    if height % 2 or width % 2:
        raise InputError(f"The patterns in {path} are {height}×{width}, but must be twice an object's size.")
    return height // 2, width // 2


def prepared(path: Path) -> dict[str, Images]:
    """Return the patterns to train on, and the last two tenths of the file as val and test."""
    patterns = cache.prepared("measurements", {"measured": [path]}, lambda *_: _read(path))[0]["measured"]
    if len(patterns) < 3:
        raise InputError(f"{path} holds {len(patterns)} pattern(s) that are not blank. It takes 3 to split.")
    held_out = max(1, len(patterns) // 10)
    training = len(patterns) - 2 * held_out
    return {
        "measured": patterns.part(0, training),
        "val": patterns.part(training, held_out),
        "test": patterns.part(training + held_out, held_out),
    }


def _read(path: Path) -> np.ndarray:
    """Return patterns of unit norm, with zero frequency at index 0."""
    patterns: list[np.ndarray] = []
    for frame in read_frames(path):
        if np.iscomplexobj(frame) or frame.min() < 0:
            raise InputError(f"{path} holds complex or negative values, so it doesn't hold magnitudes.")
        if patterns and frame.shape != patterns[0].shape:
            raise InputError(f"{path} holds patterns of both {patterns[0].shape} and {frame.shape}.")
        if frame.any():
            frame = frame / frame.max()
            patterns.append(_from_the_corner(frame / np.linalg.norm(frame)))
    return np.array(patterns)


def _from_the_corner(pattern: np.ndarray) -> np.ndarray:
    shifted = np.fft.ifftshift(pattern)
    return shifted if in_corner(shifted) else pattern
