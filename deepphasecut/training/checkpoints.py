"""Saving a run at safe moments, and finding where to resume it."""

import io
import math
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from deepphasecut.datamodules import UnpairedData
from deepphasecut.module import DeepPhaseCut
from deepphasecut.networks import weights
from deepphasecut.report.failures import dispensable
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.files import replacing
from deepphasecut.training.metrics_file import MetricsFile

FORMAT = 2
"""Format 1 is the same, for the networks that its run's settings describe."""
LAST, PREVIOUS, BEST = "last.ckpt", "previous.ckpt", "best.ckpt"
BEST_WEIGHTS = "best.safetensors"
_DAMAGE = (OSError, EOFError, RuntimeError, KeyError, pickle.UnpicklingError, zipfile.BadZipFile)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, which across file systems is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        path = Path(path)
        path.parent.mkdir(exist_ok=True)
        # Written by Python, a full disk is an OSError that says so.
        serialized = io.BytesIO()
        torch.save(checkpoint, serialized)
        with replacing(path, path.with_name(PREVIOUS) if path.name == LAST else None) as partial:
            partial.write_bytes(serialized.getbuffer())


class Checkpoints(Checkpoint):
    """Decides when to validate and when to save, both by the count of batches since the run began."""

    def __init__(self, folder: Path, module: DeepPhaseCut, data: UnpairedData, best: float) -> None:
        """`best` is the score of the best weights that the folder holds."""
        self.folder = folder
        self.module = module
        self.facts = {"format": FORMAT, "data": data.fingerprint, "batch_size": data.batch_size}
        self.best = best
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        config, batches = self.module.config, self.module.batches
        validate = batches % config.validation.every_batches == 0 or batches == config.steps
        # Lightning would count from where this job began. It reads these right after this hook.
        trainer.val_check_batch = 1
        trainer.limit_val_batches = 1.0 if validate else 0
        overdue = time.monotonic() - self._saved_at > 60 * config.checkpoint.every_minutes
        overdue = trainer.strategy.reduce_boolean_decision(overdue, all=False)
        # A batch's validation comes before its save, or a resumed run would miss it.
        if not validate and (
            trainer.should_stop or overdue or batches % config.checkpoint.every_batches == 0
        ):
            self._save(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        headline = self.module.headline
        score = self.module.latest[f"val/{headline}/H"] * (-1 if headline == "residual" else 1)
        self._save(trainer, score)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _flush(trainer)

    def _save(self, trainer: Trainer, score: float = -math.inf) -> None:
        ending = trainer.should_stop or self.module.batches == self.module.config.steps
        if self.module.skips > 2 and not ending:
            return  # The weights may be past saving, and must not push out the last good ones.
        _flush(trainer)
        names = [LAST]
        if score > self.best:
            self.best, names = score, [BEST, LAST]
            # Before the checkpoints: once they hold the best score, a resumed run doesn't beat it again.
            if trainer.is_global_zero:
                weights.save(self.module.generators, self.folder / BEST_WEIGHTS)
        for name in names:
            trainer.save_checkpoint(self.folder / "checkpoints" / name, weights_only=False)
        if trainer.is_global_zero:
            weights.save(self.module.generators, self.folder / weights.FILE_NAME)
        self._saved_at = time.monotonic()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # The count of batches is the whole position in the data, so each job starts Lightning's loops anew.
        del checkpoint["loops"]
        runs = [logger.version for logger in trainer.loggers if isinstance(logger, WandbLogger)]
        checkpoint.update(self.facts, best=self.best, epoch=0, wandb_id=runs[0] if runs else None)


def _flush(trainer: Trainer) -> None:
    for logger in trainer.loggers:
        if isinstance(logger, MetricsFile):
            with dispensable(f"the latest rows of {logger.path.name}"):
                logger.flush()


class Resumed(NamedTuple):
    path: Path | None = None
    batches: int = 0
    batch_size: int = 0
    wandb_id: str | None = None
    best: float = -math.inf


def resume_point(folder: Path, fingerprint: str, quiet: bool) -> Resumed:
    """Return the newest checkpoint that is whole. A new run has none."""
    found = [path for name in (LAST, PREVIOUS, BEST) if (path := folder / "checkpoints" / name).exists()]
    for path in found:
        try:
            stored = _load(path)
            if stored["format"] > FORMAT:
                raise InputError(f"{path} has format {stored['format']}, which needs a newer DeepPhaseCut.")
            if stored["data"] != fingerprint:
                raise InputError(
                    f"The run in {folder} was trained on other images. By count, size and mean, they are\n"
                    f"  there: {stored['data']}\n  here:  {fingerprint}\nChoose another folder with RUN=."
                )
            best = _best_kept(folder, stored["best"])
            return Resumed(path, stored["batches"], stored["batch_size"], stored["wandb_id"], best)
        except _DAMAGE:
            if not quiet:
                print(f"{path} is damaged, and is passed over.")
    if found or (folder / weights.FILE_NAME).exists():
        raise InputError(
            f"{folder} holds a run with no readable checkpoint. Choose another folder with RUN=."
        )
    return Resumed()


def _load(path: Path) -> dict[str, Any]:
    # torch.load checks no checksum, so it would take damaged numbers as they are.
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise zipfile.BadZipFile
    return torch.load(path, map_location="cpu", weights_only=True)


def _best_kept(folder: Path, claimed: float) -> float:
    """Return the score of the best weights that exist. Another checkpoint's claim may be ahead or behind."""
    try:
        return _load(folder / "checkpoints" / BEST)["best"]
    except _DAMAGE:
        return claimed if (folder / BEST_WEIGHTS).exists() else -math.inf
