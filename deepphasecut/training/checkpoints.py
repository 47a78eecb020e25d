"""Saving a run at safe moments, and finding where to resume it."""

import math
import pickle
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from deepphasecut import weights
from deepphasecut.errors import InputError
from deepphasecut.files import replacing
from deepphasecut.module import DeepPhaseCut
from deepphasecut.training.loggers import MetricsFile

FORMAT = 1
LAST, PREVIOUS, BEST = "last.ckpt", "previous.ckpt", "best.ckpt"


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, which across file systems is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        path = Path(path)
        path.parent.mkdir(exist_ok=True)
        with replacing(path, path.with_name(PREVIOUS) if path.name == LAST else None) as partial:
            torch.save(checkpoint, partial)


class Checkpoints(Checkpoint):
    """Decides when to validate and when to save, both by the count of batches since the run began."""

    def __init__(self, folder: Path, module: DeepPhaseCut, metrics: MetricsFile, fingerprint: str) -> None:
        self.folder = folder
        self.module = module
        self.metrics = metrics
        self.fingerprint = fingerprint
        self.best = -math.inf
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        config, batches = self.module.config, self.module.batches
        validate = batches % config.validation.every_batches == 0 or batches == config.steps
        # Lightning would count from where this job began. It reads these right after this hook.
        trainer.val_check_batch = 1
        trainer.limit_val_batches = 1.0 if validate else 0
        overdue = time.monotonic() - self._saved_at > 60 * config.checkpoint.every_minutes
        # A batch's validation comes before its save, or a resumed run would miss it.
        if not validate and (
            trainer.should_stop or overdue or batches % config.checkpoint.every_batches == 0
        ):
            self._save(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        headline = self.module.headline
        score = self.module.latest[f"val/{headline}/H"] * (-1 if headline == "residual" else 1)
        if score > self.best:
            self.best = score
            trainer.save_checkpoint(self.folder / "checkpoints" / BEST, weights_only=False)
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        self.metrics.flush()
        trainer.save_checkpoint(self.folder / "checkpoints" / LAST, weights_only=False)
        weights.save(self.module.generators, self.folder / weights.FILE_NAME)
        self._saved_at = time.monotonic()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # The count of batches is the whole position in the data, so each job starts Lightning's loops anew.
        del checkpoint["loops"]
        checkpoint.update(format=FORMAT, data=self.fingerprint, best=self.best, epoch=0)

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.best = checkpoint["best"]


def resume_point(folder: Path, fingerprint: str) -> tuple[Path | None, int]:
    """Return the newest checkpoint that can be read, and its count of batches. A new run has neither."""
    found = [path for name in (LAST, PREVIOUS, BEST) if (path := folder / "checkpoints" / name).exists()]
    for path in found:
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            version, batches, data = stored["format"], stored["batches"], stored["data"]
        except (OSError, EOFError, RuntimeError, KeyError, pickle.UnpicklingError):
            print(f"{path} is damaged, and is passed over.")
            continue
        if version > FORMAT:
            raise InputError(f"{path} has format {version}, which needs a newer DeepPhaseCut.")
        if data != fingerprint:
            raise InputError(
                f"The run in {folder} was trained on other images. Choose another folder with RUN=."
            )
        return path, batches
    if found or (folder / weights.FILE_NAME).exists():
        raise InputError(
            f"{folder} holds a run with no readable checkpoint. Choose another folder with RUN=."
        )
    return None, 0
