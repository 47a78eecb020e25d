"""The base of every data set: it keeps the two sides apart, draws batches, and pads and measures them."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from deepphasecut.config import Config
from deepphasecut.datamodules import cache, simulators
from deepphasecut.datamodules.batches import Batch, HeldOut
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.loader import Loader, drawn_ahead, spare_cores
from deepphasecut.datamodules.sides import RecordedSide, SyntheticSide
from deepphasecut.datamodules.sources import Splits
from deepphasecut.formats.frames import Source
from deepphasecut.physics.noise import poisson_noise, shot_noise
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.problem import Constraint
from deepphasecut.runtime.layouts import data_root, simulation_mark, unusable

HELD_OUT_BATCH = 16


class Draw(NamedTuple):
    """A batch before it is measured."""

    pictures: Tensor
    hidden: Tensor
    """The images of the measured side, or recorded patterns."""
    seeds: list[int]
    """Of each slot's noise."""


class UnpairedData(LightningDataModule, ABC):
    def __init__(self, config: Config) -> None:
        """Find the sources, or refuse a data set that isn't there. Nothing is decoded yet."""
        super().__init__()
        self.config = config
        config.label_simulated()
        self.first_batch = 0
        self.init = config.init
        """Where the first weights are now."""
        self.batch_size = config.batch.size
        self.rank, self.ranks = 0, 1
        self.images: dict[str, Images] = {}
        self.notes: list[str] = []
        """What the user should know of the data. These name files, so they are printed and never logged."""
        self.side = RecordedSide(config) if config.measurements else SyntheticSide(config)
        self.detector = self.side.detector
        self.shape = self.detector.shape
        self.root = data_root(config.data, config.data_dir)
        if config.simulated and config.data_dir:
            self.notes.append(
                f"The data count as simulated, by {simulation_mark(self.root) or 'your settings'}."
            )
        elif config.simulated:
            self.root = simulators.cached(config.data, cache.folder())
            self.notes.append(f"The data are simulated, in {self.root}.")
        self.splits = self.split()

    @abstractmethod
    def split(self) -> Splits:
        """Return the sources of each part."""

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        """Return the images of one source, shaped (images, *shape), with magnitudes in [0, 1]."""
        raise NotImplementedError

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Return one training image. A data set may augment it, with no randomness but `rng`."""
        image = images[int(rng.integers(len(images)))]
        # The global phase is arbitrary, so a model must meet them all.
        return image * np.complex64(np.exp(2j * np.pi * rng.random())) if images.dtype.kind == "c" else image

    def epoch_length(self) -> int:
        """Return how many images the paper would call an epoch."""
        return len(self.images["pictures"]) + len(self.images["measured"])

    def require(self, sources: Sequence[Source], kind: str) -> None:
        """Refuse too few sources, and say what was found and what is expected."""
        if len(sources) < self.side.fewest_sources:
            found = f"it holds {len(sources)} {kind}, and it takes {self.side.fewest_sources} to split"
            cause = found if self.root.exists() else "there is no such folder"
            raise unusable(self.config.data, self.root, cause)

    def setup(self, stage: str = "fit") -> None:
        if not self.images:
            self.images = self.side.completed(
                self.prepare(self.side.sources_of(self.splits)), self.draw_image
            )
            self.notes += self.side.notes
        self.share(*((self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)))

    def share(self, rank: int, ranks: int) -> None:
        """Take one rank's part of each batch, round the batch up to suit, and count `epochs` in batches."""
        self.rank, self.ranks = rank, ranks
        self.batch_size = ranks * math.ceil(self.batch_size / ranks)
        if self.config.epochs is not None:
            self.config.steps = math.ceil(self.config.epochs * self.epoch_length() / self.batch_size)

    def prepare(self, splits: Mapping[str, Sequence[Source]]) -> dict[str, Images]:
        """Return each split's images, from the cache."""
        name = f"{self.config.data}-{'x'.join(map(str, self.shape))}"
        images, skipped = cache.prepared(name, splits, self.read)
        if skipped:
            self.notes.append(f"{len(skipped)} file(s) were skipped:\n{cache.listing(skipped)}")
        return images

    @property
    def constraint(self) -> Constraint:
        if self.images["pictures"].dtype.kind == "c":
            return "complex"
        return "real" if any(images.signed for images in self.images.values()) else "nonnegative"

    @property
    def pictures(self) -> Images:
        return self.images["pictures"]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the prepared images that survives a move, and rounding on another processor."""
        parts = [
            f"{split} {len(images)} {images.shape} "
            f"{np.nan_to_num(abs(images.spread(64))).mean(dtype=np.float64):.4g}"
            for split, images in sorted(self.images.items())
        ]
        if self.detector.pattern != tuple(2 * side for side in self.shape):
            parts.append(f"objects {self.shape} in {self.detector.pattern}")
        if self.side.valid is not None:
            parts.append(f"mask {zlib.crc32(self.side.valid.numpy().tobytes()):x}")
        return ", ".join(parts)

    def draw(self, number: int) -> Draw:
        """Return this rank's slots of a batch. A slot depends only on the seed, `number` and its place."""
        pictures, hidden, seeds = [], [], []
        for slot in range(self.rank, self.batch_size, self.ranks):
            rng = np.random.default_rng([self.config.seed, number, slot])
            count = 1 + self.config.batch.denoised
            pictures.append([self._picture(rng) for _ in range(count)])
            hidden.append(self.side.draw(self.images["measured"], rng, self.draw_image))
            seeds.append(int(rng.integers(2**63)))
        return Draw(torch.from_numpy(np.array(pictures)), torch.from_numpy(np.array(hidden)), seeds)

    def _picture(self, rng: np.random.Generator) -> np.ndarray:
        """Tuning often has few, and would learn them by heart. So they are mirrored, as searches do too.

        Where no loss takes the measured side, its images serve as well.
        """
        if not self.config.init:
            return self.draw_image(self.pictures, rng)
        spare = not (self.config.framed or self.config.measurements) and rng.random() < 0.5
        image = self.draw_image(self.images["measured"] if spare else self.pictures, rng)
        return image[..., ::-1] if rng.random() < 0.5 else image

    def measured(self, draw: Draw) -> Batch:
        """Pad and measure a draw, on its device. The hidden images go no further."""
        x, clean = draw.pictures[:, 0], draw.pictures[:, 1:]
        b, photons = self.detector.magnitudes(self.side.objects(draw.hidden, x)), self.config.photons
        alpha, quantile = b.new_empty(b.shape[:2]), b.new_empty(clean.shape[:2])
        detector_noise, normal = torch.empty_like(b), clean.new_empty(clean.shape)
        generator = torch.Generator(b.device)
        for slot, seed in enumerate(draw.seeds):
            generator.manual_seed(seed)
            alpha[slot].uniform_(*sorted(self.config.batch.alpha), generator=generator)
            quantile[slot].uniform_(generator=generator)
            for noise in (detector_noise, normal):
                noise[slot].normal_(generator=generator)
            if photons:
                b[slot] = poisson_noise(b[slot], photons, tuple(range(1, x.ndim)), generator)
        b = b if photons else shot_noise(b, per_image(alpha, b), detector_noise)
        b, b_of_x = self.side.patterns(draw.hidden, b)
        return Batch(
            b, x, b_of_x, clean.flatten(0, 1), normal.flatten(0, 1), quantile.flatten(), self.detector
        )

    def held_out(self, split: str, noise: Mapping[str, Any] | None = None) -> HeldOut:
        """Return images spread evenly over "val" or "test", and measurements that every run shares."""
        stored = self.images[split].spread(self.config.held_out_images)
        return self.side.held_out(torch.from_numpy(stored), noise)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return self.measured(batch) if isinstance(batch, Draw) else batch

    def train_dataloader(self) -> Loader[Draw]:
        """Return the rest of the run as one long epoch. Any further epoch goes on with new batches."""
        length = self.config.steps - self.first_batch

        def from_here() -> Iterator[Draw]:
            first = self._batches_done()
            yield from self.draws(range(first, first + length))

        return Loader(length, from_here)

    def draws(self, numbers: Sequence[int]) -> Iterator[Draw]:
        trainer = self.trainer
        workers = spare_cores(trainer.strategy.root_device, trainer.num_devices) if trainer else 0
        return drawn_ahead(self.draw, numbers, workers)

    def _batches_done(self) -> int:
        """`DeepPhaseCut` keeps its count across trainers. Any other module has only its trainer's."""
        if self.trainer is None:
            return self.first_batch
        return getattr(self.trainer.lightning_module, "batches", self.trainer.fit_loop.total_batch_idx + 1)

    def val_dataloader(self) -> Loader[HeldOut]:
        return self._held_out_loader("val")

    def test_dataloader(self) -> Loader[HeldOut]:
        return self._held_out_loader("test")

    predict_dataloader = test_dataloader

    def _held_out_loader(self, split: str) -> Loader[HeldOut]:
        """Deal each batch out to the ranks. A share may be empty: padding would count an image twice."""
        whole, size = self.held_out(split), HELD_OUT_BATCH * self.ranks
        firsts = range(0, len(whole.b), size)
        batches = [whole.rows(slice(first + self.rank, first + size, self.ranks)) for first in firsts]
        return Loader(len(batches), lambda: iter(batches))
