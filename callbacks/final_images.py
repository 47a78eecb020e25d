"""Keeps the model's images of the test split, for the picture that ends a run."""

import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor


class FinalImages(Callback):
    """Runs on every rank, since each holds a share of the images."""

    images: Tensor
    seconds: float
    """For each image."""

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._parts: list[Tensor] = []
        self._spent = 0.0

    def on_test_batch_start(self, *_: Any) -> None:
        self._began = time.perf_counter()

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self._parts += outputs["H"].cpu().unbind()
        self._spent += time.perf_counter() - self._began

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        shares = [self._parts] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(shares, self._parts)
        # The images were dealt out in turn.
        dealt = range(sum(map(len, shares)))
        self.images = torch.stack([shares[image % len(shares)][image // len(shares)] for image in dealt])
        self.seconds = self._spent / max(1, len(self._parts))
