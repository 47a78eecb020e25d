"""Saving a run at safe moments, and finding where to resume it."""

import io
import math
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from deepphasecut.datamodules import UnpairedData
from deepphasecut.metrics import merit_of
from deepphasecut.module import DeepPhaseCut
from deepphasecut.networks import weights
from deepphasecut.report.failures import dispensable
from deepphasecut.runtime import models
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.files import replacing
from deepphasecut.training.metrics_file import MetricsFile

FORMAT = 3
"""Formats 1 and 2 describe neither their model nor what ranked them, and took recorded patterns as stored."""
LAST, PREVIOUS, BEST = "last.ckpt", "previous.ckpt", "best.ckpt"
BEST_WEIGHTS = "best.safetensors"
FIRST_WEIGHTS = "init.safetensors"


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
        self.facts |= {"ranking": module.config.ranking, "ranked_images": _ranked_images(data)}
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
        ranking = self.module.config.ranking
        self._save(trainer, merit_of(ranking, self.module.latest[f"val/{ranking}/H"]))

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


def resume_point(folder: Path, data: UnpairedData, quiet: bool) -> Resumed:
    """Return the newest checkpoint that is whole. A new run has none."""
    found = [path for name in (LAST, PREVIOUS, BEST) if (path := folder / "checkpoints" / name).exists()]
    for path in found:
        if not (stored := _load(path)):
            if not quiet:
                print(f"{path} is damaged, and is passed over.")
            continue
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has format {stored['format']}, which needs a newer DeepPhaseCut.")
        there, here = stored["data"], data.fingerprint
        if stored["format"] < 3 and data.config.measurements:  # The patterns' means were before any cleaning.
            there, here = (
                re.sub(r"((measured|val|test) \d+ \(.*?\)) [^,]*", r"\1", one) for one in (there, here)
            )
        if there != here:
            raise InputError(
                f"The run in {folder} was trained on other images. By count, size and mean, they are\n"
                f"  there: {there}\n  here:  {here}\nChoose another folder with RUN=."
            )
        best = _best_kept(folder, stored, data)
        return Resumed(path, stored["batches"], stored["batch_size"], stored["wandb_id"], best)
    if found or (folder / weights.FILE_NAME).exists():
        raise InputError(
            f"{folder} holds a run with no readable checkpoint. Choose another folder with RUN=."
        )
    return Resumed()


def _load(path: Path) -> dict[str, Any] | None:
    try:
        stored = models.checkpoint(path)
    except InputError:
        return None
    return (
        stored if stored.keys() >= {"format", "data", "batches", "batch_size", "wandb_id", "best"} else None
    )


def _ranked_images(data: UnpairedData) -> int:
    return min(data.config.held_out_images, len(data.images["val"]))


def _best_kept(folder: Path, resumed: dict[str, Any], data: UnpairedData) -> float:
    """Return the score of the best weights that exist. Another checkpoint's claim may be ahead or behind.

    A score of another kind or of other images says nothing, so the next validation's weights are the best.
    """
    best = _load(folder / "checkpoints" / BEST) or (resumed if (folder / BEST_WEIGHTS).exists() else {})
    ranking, images = data.config.ranking, _ranked_images(data)
    stored = best.get("ranking", ranking.removeprefix("free_")), best.get("ranked_images", images)
    return best["best"] if best and stored == (ranking, images) else -math.inf
