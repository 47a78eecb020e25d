"""Pictures of held-out reconstructions. They hold pixels and fixed labels, and nothing else."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.charts import SHEET
from deepphasecut.report.failures import dispensable
from deepphasecut.report.figures import reconstruction_sheet, save_png
from deepphasecut.report.page import sheet_path


class Reconstructions(Callback):
    """Keeps them in the run folder. W&B gets no private ones: even an offline run may be synced later."""

    def __init__(self, folder: Path, module: DeepPhaseCut, wandb: WandbLogger | None) -> None:
        self.folder = folder
        self.module = module
        self.wandb = wandb

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if batch_idx > 0:
            return
        config, batches = self.module.config, self.module.batches
        with dispensable("this validation's pictures"):
            sheet = reconstruction_sheet(batch.b, batch.x, outputs, config.simulated)
            save_png(sheet, sheet_path(self.folder, batches))
            if self.wandb and config.sends_pictures:
                self.wandb.log_image(SHEET, [sheet], step=batches)
