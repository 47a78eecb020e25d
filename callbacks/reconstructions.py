"""Pictures of held-out reconstructions, sent to W&B. They hold pixels and fixed labels, and nothing else."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.figures import reconstruction_sheet


class Reconstructions(Callback):
    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        assert isinstance(pl_module, DeepPhaseCut)
        for logger in trainer.loggers:
            if batch_idx == 0 and isinstance(logger, WandbLogger):
                sheet = reconstruction_sheet(batch.b, batch.x, outputs, pl_module.config.simulated)
                logger.log_image("val/reconstructions", [sheet], step=pl_module.batches)
