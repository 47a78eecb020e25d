"""Pictures of held-out reconstructions. They hold pixels and fixed labels, and nothing else."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from PIL import Image

from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.figures import reconstruction_sheet

FOLDER = "pictures"


class Reconstructions(Callback):
    """Sends them to W&B, or keeps private ones in the run folder: even an offline run may be synced later."""

    def __init__(self, run: Path) -> None:
        self.folder = run / FOLDER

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
        config = pl_module.config
        loggers = [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]
        if batch_idx > 0 or (config.sends_pictures and not loggers):
            return
        sheet = reconstruction_sheet(batch.b, batch.x, outputs, config.simulated)
        if config.sends_pictures:
            loggers[0].log_image("val/reconstructions", [sheet], step=pl_module.batches)
        else:
            self.folder.mkdir(exist_ok=True)
            Image.fromarray(sheet).save(self.folder / f"batch-{pl_module.batches:07}.png")
