"""The measured side of a data set: images that are measured as they are drawn, or recorded patterns."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from deepphasecut.api.measuring import measure
from deepphasecut.config import Config, checked_shape, parse_size
from deepphasecut.datamodules import recorded
from deepphasecut.datamodules.batches import HeldOut
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.sources import FEWEST, Splits
from deepphasecut.formats.frames import Source
from deepphasecut.runtime.errors import InputError

DrawImage = Callable[[Images, np.random.Generator], np.ndarray]


class SyntheticSide:
    """Half of the training images, which a model sees only through their magnitudes."""

    fewest_sources = FEWEST

    def __init__(self, config: Config) -> None:
        self.config = config
        self.shape = parse_size(config.size or "64")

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

    def patterns(self, drawn: Tensor, b: Tensor) -> Tensor:
        """Return this side's magnitudes, given those of `objects`."""
        return b[:, 0]

    def held_out(self, stored: Tensor) -> HeldOut:
        return HeldOut(measure(stored, alpha=self.config.validation.alpha, shape=self.shape, seed=0), stored)


class RecordedSide:
    """The patterns of a file, with the methods of `SyntheticSide`. All images then serve as pictures."""

    fewest_sources = 1

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.shape = checked_shape(recorded.object_shape(path), "Half of each pattern")
        if config.size and parse_size(config.size) != self.shape:
            raise InputError(f"SIZE is {config.size}, but {path} is of objects of {self.shape}.")

    def sources_of(self, splits: Splits) -> Mapping[str, Sequence[Source]]:
        return {"pictures": [source for split in splits for source in split]}

    def completed(self, images: dict[str, Images], draw_image: DrawImage) -> dict[str, Images]:
        rng = np.random.default_rng(0)
        sample = [draw_image(images["pictures"], rng) for _ in range(64)]
        # The patterns take the pictures' brightness, or the discriminators would judge the units.
        self._brightness = float(np.linalg.norm(sample, axis=(1, 2)).mean())
        return images | recorded.prepared(self.path)

    def draw(self, measured: Images, rng: np.random.Generator, draw_image: DrawImage) -> np.ndarray:
        return self._brightness * measured[int(rng.integers(len(measured)))]

    def objects(self, drawn: Tensor, x: Tensor) -> Tensor:
        return x[:, None]

    def patterns(self, drawn: Tensor, b: Tensor) -> Tensor:
        return drawn

    def held_out(self, stored: Tensor) -> HeldOut:
        return HeldOut(self._brightness * stored, None)
