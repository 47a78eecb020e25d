"""How fast a run trains, by the clock."""

import time
from typing import Any

from lightning.pytorch import Callback

from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.charts import THROUGHPUT


class Throughput(Callback):
    """Times each batch from the end of the one before, so that loading, validating and saving count too."""

    def __init__(self, module: DeepPhaseCut, batch_size: int) -> None:
        self.module = module
        self.batch_size = batch_size

    def on_train_start(self, *_: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_end(self, *_: Any) -> None:
        now = time.perf_counter()
        self.module.record({THROUGHPUT: self.batch_size / (now - self._since)})
        self._since = now
