"""Keeps `report.html` up to date."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback

from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.curves import Curve
from deepphasecut.report.failures import dispensable
from deepphasecut.report.page import write_report
from deepphasecut.report.tables import Comparison

EVERY_SECONDS = 60


class Report(Callback):
    """Writes it after a job's first batch, each minute, each validation, and when the job stops."""

    def __init__(self, folder: Path, module: DeepPhaseCut, history: Mapping[str, Curve]) -> None:
        self.folder = folder
        self.module = module
        self.history = history
        self._due = 0.0

    def write(self, comparison: Comparison | None = None) -> None:
        write_report(self.folder, self.module.config, self.module.batches, self.history, comparison)

    def _update(self) -> None:
        with dispensable("this update of its report"):
            self.write()
        self._due = time.monotonic() + EVERY_SECONDS

    def on_train_batch_end(self, *_: Any) -> None:
        if time.monotonic() >= self._due:
            self._update()

    def on_validation_end(self, *_: Any) -> None:
        self._update()

    def on_train_end(self, *_: Any) -> None:
        self._update()
