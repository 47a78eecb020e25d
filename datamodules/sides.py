"""The measured side of a data set: images that are measured as they are drawn, or recorded patterns."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepphasecut.api.arrays import pattern_of, to_blur
from deepphasecut.api.measuring import measure
from deepphasecut.config import Config, checked_shape, parse_size
from deepphasecut.datamodules import cache
from deepphasecut.datamodules.batches import HeldOut
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.recorded import Recorded, valid_pixels
from deepphasecut.datamodules.sources import FEWEST, Splits
from deepphasecut.formats.frames import Source, sides
from deepphasecut.physics.detection import Detector
from deepphasecut.runtime.errors import InputError
from deepphasecut.search.selection import holding_out

DrawImage = Callable[[Images, np.random.Generator], np.ndarray]


class SyntheticSide:
    """Half of the training images, which a model sees only through their magnitudes."""

    fewest_sources = FEWEST
    files: Sequence[Source] = ()
    notes: Sequence[str] = ()

    def __init__(self, config: Config) -> None:
        self.config, shape = config, parse_size(config.size or "64")
        self.detector = _detector(config, shape, pattern_of(shape, config.instrument.oversampling))
        self.valid = valid_pixels(config.instrument, self.detector.pattern)

    def sources_of(self, splits: Splits) -> Mapping[str, Sequence[Source]]:
        """Return the sources to prepare for each split."""
        return splits._asdict()

    def completed(self, images: dict[str, Images], draw_image: DrawImage) -> dict[str, Images]:
        """Return all four splits, given those of `sources_of`."""
        return images

    def draw(self, measured: Images, rng: np.random.Generator, draw_image: DrawImage) -> np.ndarray:
        return draw_image(measured, rng)

    def objects(self, drawn: Tensor, x: Tensor) -> Tensor:
        """Return what each slot has to measure, with its picture last."""
        return torch.stack([drawn, x], 1)

    def patterns(self, drawn: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        """Return this side's patterns and the pictures', given the whole ones of `objects`."""
        b = self._masked(b)
        return b[:, 0], b[:, 1]

    def held_out(self, stored: Tensor, noise: Mapping[str, Any] | None = None) -> HeldOut:
        """`noise` is for `measure`, in place of the run's."""
        shape, pattern, _, blur = self.detector
        factors, levels = np.divide(pattern, shape).tolist(), noise or self.config.held_out_noise
        b = measure(stored, shape=shape, oversampling=factors, blur=blur, seed=0, **levels)
        return HeldOut(self._masked(b), stored, self.detector)

    def _masked(self, b: Tensor) -> Tensor:
        return b if self.valid is None else torch.where(self.valid.to(b.device), b, math.nan)


class RecordedSide:
    """The patterns of files, with the methods of `SyntheticSide`. All images then serve as pictures."""

    fewest_sources = 1
    valid = None
    notes: Sequence[str] = ()

    def __init__(self, config: Config) -> None:
        self.recorded = Recorded(config)
        self.files, pattern = [*self.recorded.files, *self.recorded.companions], self.recorded.pattern
        shape = tuple(int(side / config.instrument.oversampling + 1e-9) for side in pattern)
        shape = parse_size(config.size) if config.size else checked_shape(shape, "The patterns' object")
        if len(shape) != 2 or any(side >= length for side, length in zip(shape, pattern, strict=True)):
            raise InputError(
                f"The objects are to be {sides(shape)}, but must be smaller than their patterns, which are "
                f"{sides(pattern)}."
            )
        if self.recorded.whole and pattern != pattern_of(shape, 2):
            raise InputError(
                f"MODEL=paper needs patterns of twice the objects' {sides(shape)}, not {sides(pattern)}."
            )
        self.detector = _detector(config, shape, pattern)._replace(offset=self.recorded.offset)
        self._brightness = math.prod(shape) ** 0.5 / 2

    def sources_of(self, splits: Splits) -> Mapping[str, Sequence[Source]]:
        return {"pictures": [source for split in splits for source in split]}

    def completed(self, images: dict[str, Images], draw_image: DrawImage) -> dict[str, Images]:
        if images:
            rng = np.random.default_rng(0)
            sample = [draw_image(images["pictures"], rng) for _ in range(64)]
            # The patterns take the pictures' brightness, or the discriminators would judge the units.
            self._brightness = float(np.linalg.norm(sample, axis=(1, 2)).mean())
        patterns, skipped = self.recorded.splits()
        self.notes = [f"{len(skipped)} file(s) of patterns were skipped:\n{cache.listing(skipped)}"] * bool(
            skipped
        )
        return images | patterns

    def draw(self, measured: Images, rng: np.random.Generator, draw_image: DrawImage) -> np.ndarray:
        return self._brightness * measured[int(rng.integers(len(measured)))]

    def objects(self, drawn: Tensor, x: Tensor) -> Tensor:
        return x[:, None]

    def patterns(self, drawn: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return drawn, torch.where(drawn.isnan(), math.nan, b[:, 0])

    def held_out(self, stored: Tensor, noise: Mapping[str, Any] | None = None) -> HeldOut:
        b = self._brightness * stored
        # The engine holds out pixels of its own, by the seed 0.
        free = holding_out(self.detector.problem("complex", b), seed=1).likelihood.free
        return HeldOut(b, None, self.detector, None if self.recorded.whole else free)


def _detector(config: Config, shape: tuple[int, ...], pattern: tuple[int, ...]) -> Detector:
    blur = config.instrument.blur
    return Detector(shape, pattern, blur=None if blur is None else to_blur(blur, len(shape)))
