"""The base of every data set: it keeps the two sides apart, draws batches, and pads and measures them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from deepphasecut.batches import Batch, HeldOut
from deepphasecut.config import Config
from deepphasecut.datamodules import cache
from deepphasecut.datamodules.cache import Source
from deepphasecut.measuring import measure
from deepphasecut.physics.noise import shot_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Constraint

HELD_OUT_BATCH = 16


class Splits(NamedTuple):
    """The sources (photographs, volumes) of each part. None is in two of them."""

    pictures: list[Source]
    measured: list[Source]
    """Training sees these only through their magnitudes."""
    val: list[Source]
    test: list[Source]


class Draw(NamedTuple):
    """A batch before it is measured."""

    pictures: Tensor
    hidden: Tensor
    seeds: list[int]
    """Of each slot's noise."""


class UnpairedData(LightningDataModule, ABC):
    constraint: ClassVar[Constraint]
    shape = (64, 64)

    def __init__(self, config: Config) -> None:
        """Refuse a data set that isn't there. Nothing is decoded yet."""
        super().__init__()
        self.config = config
        self.first_batch = 0
        self.images: dict[str, np.ndarray] = {}

    @abstractmethod
    def split(self) -> Splits:
        """Return the sources of each part."""

    @abstractmethod
    def read(self, source: Source, held_out: bool) -> np.ndarray:
        """Return the images of one source, shaped (images, *shape), with magnitudes in [0, 1]."""

    def draw_image(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one training image. A data set may augment it, with no randomness but `rng`."""
        return images[rng.integers(len(images))]

    def setup(self, stage: str = "fit") -> None:
        if not self.images:
            self.images = cache.prepared(self.config.data, self.split()._asdict(), self.read)

    def fingerprint(self) -> str:
        """Return a digest of the prepared images that survives a move, and rounding on another processor."""
        parts = []
        for split, images in sorted(self.images.items()):
            sample = images[:: max(1, len(images) // 64)]
            parts.append(f"{split} {images.shape} {np.abs(sample).mean(dtype=np.float64):.4f}")
        return ", ".join(parts)

    def draw(self, number: int) -> Draw:
        """Return batch `number`, each slot of which depends only on the seed, the number and its place."""
        pictures, hidden, seeds = [], [], []
        for slot in range(self.config.batch.size):
            rng = np.random.default_rng([self.config.seed, number, slot])
            count = 1 + self.config.batch.denoised
            pictures.append([self.draw_image(self.images["pictures"], rng) for _ in range(count)])
            hidden.append(self.draw_image(self.images["measured"], rng))
            seeds.append(int(rng.integers(2**63)))
        return Draw(torch.from_numpy(np.array(pictures)), torch.from_numpy(np.array(hidden)), seeds)

    def measured(self, draw: Draw) -> Batch:
        """Pad and measure a draw, on its device. The hidden images go no further."""
        x, clean = draw.pictures[:, 0], draw.pictures[:, 1:]
        b = Fourier(self.shape)(torch.stack([draw.hidden, x], 1)).abs()
        alpha, quantile = b.new_empty(b.shape[:2]), b.new_empty(clean.shape[:2])
        detector_noise, normal = torch.empty_like(b), clean.new_empty(clean.shape)
        generator = torch.Generator(b.device)
        for slot, seed in enumerate(draw.seeds):
            generator.manual_seed(seed)
            alpha[slot].uniform_(*sorted(self.config.batch.alpha), generator=generator)
            quantile[slot].uniform_(generator=generator)
            for noise in (detector_noise, normal):
                noise[slot].normal_(generator=generator)
        b = shot_noise(b, per_image(alpha, b), detector_noise)
        return Batch(b[:, 0], x, b[:, 1], clean.flatten(0, 1), normal.flatten(0, 1), quantile.flatten())

    def held_out(self, split: str) -> HeldOut:
        """Return images spread evenly over "val" or "test", and measurements that every run shares."""
        images = self.images[split]
        count = min(len(images), self.config.validation.images)
        x = torch.from_numpy(images[np.arange(count) * len(images) // count])
        return HeldOut(measure(x, alpha=self.config.validation.alpha, seed=0), x)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return self.measured(batch) if isinstance(batch, Draw) else batch

    def train_dataloader(self) -> DataLoader[Draw]:
        """Return the rest of the run as one long epoch."""
        numbers: Any = range(self.first_batch, self.config.steps)
        draw: Any = self.draw
        return DataLoader(numbers, batch_size=None, collate_fn=draw)

    def val_dataloader(self) -> DataLoader[HeldOut]:
        return self._held_out_loader("val")

    def test_dataloader(self) -> DataLoader[HeldOut]:
        return self._held_out_loader("test")

    def _held_out_loader(self, split: str) -> DataLoader[HeldOut]:
        pairs: Any = [HeldOut(*pair) for pair in zip(*self.held_out(split), strict=True)]
        return DataLoader(pairs, batch_size=HELD_OUT_BATCH)
