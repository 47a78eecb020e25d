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
    """A batch before it is measured, with all of its randomness."""

    pictures: Tensor
    hidden: Tensor
    alpha: Tensor
    detector_noise: Tensor
    picture_noise: Tensor
    quantile: Tensor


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
        settings = self.config.batch
        slots = []
        for slot in range(settings.size):
            rng = np.random.default_rng([self.config.seed, number, slot])
            pictures = np.stack(
                [self.draw_image(self.images["pictures"], rng) for _ in range(1 + settings.denoised)]
            )
            hidden = self.draw_image(self.images["measured"], rng)
            alpha = rng.uniform(*sorted(settings.alpha), 2).astype(np.float32)
            detector_noise = rng.standard_normal((2, *Fourier(self.shape).pattern), np.float32)
            picture_noise = rng.standard_normal(pictures[1:].view(np.float32).shape, np.float32).view(
                pictures.dtype
            )
            quantile = rng.random(settings.denoised, np.float32)
            slots.append((pictures, hidden, alpha, detector_noise, picture_noise, quantile))
        return Draw(*(torch.from_numpy(np.stack(part)) for part in zip(*slots, strict=True)))

    def measured(self, draw: Draw) -> Batch:
        """Pad and measure a draw, on its device. The hidden images go no further."""
        x = draw.pictures[:, 0]
        b = Fourier(self.shape)(torch.stack([draw.hidden, x], 1)).abs()
        b = shot_noise(b, per_image(draw.alpha, b), draw.detector_noise)
        clean, normal = draw.pictures[:, 1:].flatten(0, 1), draw.picture_noise.flatten(0, 1)
        return Batch(b[:, 0], x, b[:, 1], clean, normal, draw.quantile.flatten())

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
