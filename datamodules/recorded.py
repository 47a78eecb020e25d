"""`MEASUREMENTS`: recorded patterns that have no truth, read as `deepphasecut reconstruct` reads them."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from deepphasecut.config import READING, Config, InstrumentConfig
from deepphasecut.datamodules import cache
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.sources import find
from deepphasecut.detector.centring import ON_A_PIXEL, point
from deepphasecut.detector.masks import with_bad_pixels
from deepphasecut.detector.preparation import Prepared, prepare
from deepphasecut.detector.settings import Settings
from deepphasecut.formats import ALL_READERS
from deepphasecut.formats.frames import Source, check_size, sides
from deepphasecut.formats.recordings import Exposure, Recording, arrays_of, open_patterns, opened, paths_among
from deepphasecut.runtime.errors import InputError

SAMPLE = 16
"""The patterns that show where the detector has its centre."""


class Recorded:
    """The patterns of one detector, which share their size and their centre."""

    def __init__(self, config: Config) -> None:
        given = {
            name: value for name in READING if (value := getattr(config.instrument, name)) not in ("", None)
        }
        self.whole = config.model == "paper"
        """Whether every pixel is needed."""
        with in_training():
            self.settings = Settings(**given, keep_hot=self.whole, keep_dead=self.whole)
            self.companions = paths_among(self.settings.mask, self.settings.dark, self.settings.flat)
            self.files = [one for one in _files(config.measurements) if one.resolve() not in self.companions]
            self._check_alike()
            first = self._centred()
        self.pattern, self.offset = first.intensity.shape, first.offset if any(first.offset) else None

    def splits(self) -> tuple[dict[str, Images], list[str]]:
        """Return the patterns to train on, the last two tenths as val and test, and the skipped files."""
        recipe = [asdict(self.settings), *map(cache.stamp, sorted(self.companions))]
        images, skipped = cache.prepared("measurements", {"patterns": self.files}, self._read, repr(recipe))
        patterns = images["patterns"]
        if len(patterns) < 3:
            raise InputError(
                f"MEASUREMENTS holds {len(patterns)} pattern(s) that are not blank. It takes 3 to split."
            )
        held_out = max(1, len(patterns) // 10)
        training = len(patterns) - 2 * held_out
        return {
            "measured": patterns.part(0, training),
            "val": patterns.part(training, held_out),
            "test": patterns.part(training + held_out, held_out),
        }, skipped

    @contextmanager
    def _opened(self, path: Source) -> Iterator[Recording]:
        options = {
            name: getattr(self.settings, name)
            for name in ("dataset", "last_axis", "gamma", "mask", "dark", "flat")
        }
        with open_patterns(path, **options) as recording:
            if len(recording.shape) > 2:
                raise InputError(f"{path} says that it holds volumes. Training takes 2-D patterns.")
            check_size(recording.count, *recording.shape)
            yield recording

    def _check_alike(self) -> None:
        first: dict[str, Path] = {}
        for path in self.files:
            with self._opened(path) as recording:
                centre = recording.stated.centre
                first.setdefault(sides(recording.shape) + (f" about {point(centre)}" if centre else ""), path)
            if len(first) > 1:
                found = " and ".join(f"{kind} in {path}" for kind, path in first.items())
                raise InputError(f"The patterns must share one size and one centre, but are {found}.")

    def _centred(self) -> Prepared:
        """Settle on the median of some patterns' centres, and return one pattern about it."""
        files, sample = self.files[:: -(-len(self.files) // SAMPLE)], []
        for path in files:
            with self._opened(path) as recording:
                sample += [(path, *one) for one in islice(_lit(recording), -(-SAMPLE // len(files)))]
        if not sample:
            raise InputError(f"The patterns in {files[0]} are blank.")
        centres = np.array([self._prepared(*one).centre for one in sample])
        shape, centre = sample[0][2].stored.shape, np.median(centres, 0)
        if (np.ptp(centres, 0) > np.divide(shape, 4)).any():
            raise InputError("Some patterns have zero frequency in the corner, and others near the middle.")
        centre = np.where(abs(centre - centre.round()) < ON_A_PIXEL, centre.round(), centre)
        self.settings = replace(self.settings, centre=tuple((centre % shape).tolist()))
        return self._prepared(*sample[0])

    def _prepared(self, path: Source, number: int, exposure: Exposure) -> Prepared:
        settings = self.settings
        try:
            if settings.kind is None and exposure.stated.kind is None:
                if np.array_equal(exposure.values, exposure.values.round(), equal_nan=True):
                    raise InputError(
                        "it holds whole numbers, which may be counts or their roots. "
                        "Give --kind=intensity for counts, or --kind=amplitude."
                    )
                settings = replace(settings, kind="amplitude")
            prepared = prepare(exposure, settings)
            if self.whole and (any(prepared.offset) or not prepared.valid.all()):
                raise InputError(
                    "MODEL=paper needs every pixel, about the middle one. The default model doesn't."
                )
        except InputError as error:
            raise InputError(f"{path}, frame {number}: {error}") from error
        return prepared

    def _read(self, path: Source, _: bool) -> np.ndarray:
        """Return magnitudes of unit norm, with the sign of their intensity over the background."""
        patterns = []
        with in_training(), self._opened(path) as recording:
            for number, exposure in _lit(recording):
                prepared = self._prepared(path, number, exposure)
                signal = (prepared.intensity - prepared.background) * prepared.valid
                b = np.sign(signal) * np.sqrt(abs(signal) / abs(signal).sum())
                patterns.append(np.where(prepared.valid, b, np.nan).astype(np.float32))
        return np.array(patterns)


def valid_pixels(instrument: InstrumentConfig, pattern: tuple[int, ...]) -> Tensor | None:
    """Return what the instrument's mask leaves of a simulated pattern, with zero frequency at index 0."""
    if not instrument.mask:
        return None
    with in_training(), opened(instrument.mask, "mask") as (name, stack):
        if stack.shape not in (pattern, pattern[-2:], (1, *pattern)):
            raise InputError(
                f"The mask {name} is {sides(stack.shape)}, but the patterns are {sides(pattern)}: "
                "SIZE times instrument.oversampling."
            )
        mask = np.broadcast_to(next(arrays_of(name, stack, min(len(pattern), len(stack.shape)))), pattern)
        ramp = np.arange(mask.size).reshape(pattern)  # No side of the mask is blank.
        bad = with_bad_pixels(
            Exposure(ramp, stack.stated, mask, None), ramp, instrument.mask_marks or None
        ).mask
    assert bad is not None
    if bad.all():
        raise InputError(f"The mask {name} leaves no pixel.")
    return torch.from_numpy(~bad if instrument.origin == "corner" else np.fft.ifftshift(~bad))


def _files(name: str) -> Sequence[Path]:
    """Return a file, the files of a folder, or those that a pattern such as run/*.cxi matches."""
    path = Path(name).expanduser()
    if path.is_dir():
        files = find(path, ALL_READERS)
    else:
        files = [path] if path.is_file() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if not files:
        raise InputError(f"There is no file of measurements at {path}.")
    return files


def _lit(recording: Recording) -> Iterator[tuple[int, Exposure]]:
    return ((number, one) for number, one in enumerate(recording.exposures) if one.values.any())


@contextmanager
def in_training() -> Iterator[None]:
    """Give the options of `reconstruct` that a message names their names in training."""

    def renamed(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return f"--instrument.{name}" if name in READING else found[0]

    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"(?<![\w/-])--([a-z-]+)", renamed, str(error))) from error
