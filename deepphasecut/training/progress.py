"""One progress bar over the whole run, with the time left."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from rich import progress
from rich.console import Console

from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.failures import dispensable, say


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, before the save. The Ctrl-C that stops `make train | tee log` ends `tee` first."""
        with suppress(SystemExit):
            super().on_broken_pipe()


class Progress(Callback):
    def __init__(self, module: DeepPhaseCut) -> None:
        self.module = module
        self.bar = progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            "left",
            console=_Console(),
            refresh_per_second=2,
            speed_estimate_period=180,
        )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        config = self.module.config
        self.bar.add_task(config.name, total=config.steps, completed=self.module.batches)
        self.bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.advance(self.bar.task_ids[0])

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        say("Reconstructing the test images.")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Print a line too, since a log file shows no bar."""
        prefix = f"val/{self.module.config.ranking}/"
        latest = self.module.latest
        scores = [
            f"{name} {latest[prefix + name]:#.3g}" for name in ("G", "H", "hio") if prefix + name in latest
        ]
        left = timedelta(seconds=self.bar.tasks[0].time_remaining or 0)
        with dispensable("a line of its progress"):
            self.bar.console.print(
                f"batch {self.module.batches}, {self.module.config.ranking}: {', '.join(scores)}; {left} left"
            )

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.bar.stop()
