"""`MEASUREMENTS=file`: recorded magnitudes that have no truth."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from deepphasecut.datamodules import cache
from deepphasecut.datamodules.cache import Images
from deepphasecut.formats import naming
from deepphasecut.formats.frames import check_size
from deepphasecut.formats.recordings import Exposure, Recording, open_patterns
from deepphasecut.physics.centres import in_corner
from deepphasecut.runtime.errors import InputError

ON_A_PIXEL = 0.05
"""How near to the middle pixel a stated centre has to be."""


def object_shape(path: Path) -> tuple[int, int]:
    """Return half the size of the patterns."""
    if not path.is_file():
        raise InputError(f"There is no file of measurements at {path}.")
    with _opened(path) as recording:
        height, width = recording.shape
    if height % 2 or width % 2:
        raise InputError(f"The patterns in {path} are {height}×{width}, but must be twice an object's size.")
    return height // 2, width // 2


def prepared(path: Path) -> dict[str, Images]:
    """Return the patterns to train on, and the last two tenths of the file as val and test."""
    patterns = cache.prepared("measurements", {"patterns": [path]}, lambda *_: _read(path))[0]["patterns"]
    if len(patterns) < 3:
        raise InputError(f"{path} holds {len(patterns)} pattern(s) that are not blank. It takes 3 to split.")
    held_out = max(1, len(patterns) // 10)
    training = len(patterns) - 2 * held_out
    return {
        "measured": patterns.part(0, training),
        "val": patterns.part(training, held_out),
        "test": patterns.part(training + held_out, held_out),
    }


@contextmanager
def _opened(path: Path) -> Iterator[Recording]:
    try:
        with open_patterns(path) as recording, naming(path):
            if len(recording.shape) > 2:
                raise InputError(f"{path} says that it holds volumes. Training takes 2-D patterns.")
            check_size(recording.count, *recording.shape)
            yield recording
    except InputError as error:
        if " --" not in str(error):
            raise
        advice = "Training has no such option: save the linear magnitudes alone as .npy, with frames first."
        raise InputError(f"{str(error).rstrip('.')}. {advice}") from error


def _read(path: Path) -> np.ndarray:
    """Return patterns of unit norm, with zero frequency at index 0."""
    patterns: list[np.ndarray] = []
    with _opened(path) as recording:
        for number, exposure in enumerate(recording.exposures):
            if flaw := _flaw(exposure):
                raise InputError(f"{path}, frame {number}, {flaw}.")
            b = _from_the_corner(_magnitudes(exposure), exposure.stated.in_corner)
            if b.any():
                b = b / b.max()
                patterns.append((b / np.linalg.norm(b)).astype(np.float32))
    return np.array(patterns)


def _flaw(exposure: Exposure) -> str:
    """Return what the file holds or states that training can't honour."""
    values, mask, stated = exposure.values, exposure.mask, exposure.stated
    if np.iscomplexobj(values) or values.min() < 0:
        return "holds complex or negative values, so it holds neither magnitudes nor intensities"
    if not np.isfinite(values).all() or (exposure.dark is not None and not np.isfinite(exposure.dark).all()):
        return "holds NaN or infinite values"
    # A mask of no known convention that is the same everywhere can only mean that all is valid.
    if mask is not None and (stated.marks_bad(mask) if stated.marks_bad else mask != mask.flat[0]).any():
        return "has masked pixels, and training needs every pixel of a pattern"
    if stated.saturation is not None and values.max() >= stated.saturation:
        return "has saturated pixels, and training needs every pixel of a pattern"
    middle = tuple(side // 2 for side in values.shape)
    if stated.centre and not stated.in_corner and not np.allclose(stated.centre, middle, 0, ON_A_PIXEL):
        return f"states its centre at {stated.centre}, and training needs it at {middle}"
    return ""


def _magnitudes(exposure: Exposure) -> np.ndarray:
    """A file that doesn't state its kind holds magnitudes."""
    values, power = exposure.values.astype(float), 1 if exposure.stated.kind == "intensity" else 2
    dark = 0 if exposure.dark is None else exposure.dark
    return np.sqrt((values**power - dark**power).clip(0))


def _from_the_corner(pattern: np.ndarray, cornered: bool | None) -> np.ndarray:
    shifted = np.fft.ifftshift(pattern)
    return pattern if (not in_corner(shifted) if cornered is None else cornered) else shifted
