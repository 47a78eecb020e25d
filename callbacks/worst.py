"""Ranks the held-out images, so that a good mean can't hide the failures."""

import io
import math
from pathlib import Path
from typing import Any

import torch
import wandb
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from PIL import Image
from torch import Tensor

from deepphasecut.datamodules.base import HELD_OUT_BATCH
from deepphasecut.datamodules.batches import HeldOut
from deepphasecut.metrics import merit_of, score_batch
from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.charts import WORST
from deepphasecut.report.failures import dispensable
from deepphasecut.report.figures import reconstruction_strips
from deepphasecut.report.page import PICTURES
from deepphasecut.report.worst import Row, WorstFirst

MOST_ROWS = 32


class WorstImages(Callback):
    """Runs on every rank, since each holds a share of the images."""

    def __init__(self, folder: Path, module: DeepPhaseCut, wandb: WandbLogger | None) -> None:
        self.folder = folder / PICTURES
        self.module = module
        self.wandb = wandb
        self._rows: list[Row] = []
        self._tiles: list[str] = []

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not len(batch.b):
            return
        scores = self._scores(outputs["H"], batch)
        self._tiles, strips = reconstruction_strips(batch.b, batch.x, outputs)
        for slot, png in enumerate(strips):
            image = (batch_idx * HELD_OUT_BATCH + slot) * trainer.world_size + trainer.global_rank
            self._rows.append(Row(image, {name: float(each[slot]) for name, each in scores.items()}, png))
        self._rows = self._worst(self._rows)

    on_test_batch_end = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._gather("val", trainer)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._gather("test", trainer)

    def _scores(self, images: Tensor, batch: HeldOut) -> dict[str, Tensor]:
        """Return each image's scores, first the one that ranks them, and then those that see phase."""
        scores = {} if batch.x is None else score_batch(images, batch.x)
        scores |= batch.detector.residuals(images, batch.b, batch.free)
        first = (self.module.config.ranking, "error", "phase_error")
        return {name: scores[name] for name in first if name in scores} | scores

    def _worst(self, rows: list[Row]) -> list[Row]:
        def merit(row: Row) -> float:
            merit = merit_of(self.module.config.ranking, row.scores[self.module.config.ranking])
            return -math.inf if math.isnan(merit) else merit

        return sorted(rows, key=merit)[:MOST_ROWS]

    def _gather(self, split: str, trainer: Trainer) -> None:
        shares, self._rows = [self._rows] * trainer.world_size, []
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(shares, shares[0])
        if trainer.is_global_zero:
            with dispensable("this table of its worst images"):
                self._publish(split, self._worst([row for share in shares for row in share]))

    def _publish(self, split: str, rows: list[Row]) -> None:
        self.folder.mkdir(exist_ok=True)
        WorstFirst(split, self.module.batches, self._tiles, rows).save(self.folder)
        if self.wandb:
            table = wandb.Table(
                ["image", *rows[0].scores], [[row.image, *row.scores.values()] for row in rows]
            )
            if self.module.config.sends_pictures:
                pictures = [wandb.Image(Image.open(io.BytesIO(row.png))) for row in rows]
                table.add_column(" | ".join(self._tiles), pictures)
            self.wandb.log_metrics({WORST.format(split=split): table}, self.module.batches)  # type: ignore[dict-item]
