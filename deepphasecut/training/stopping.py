"""All ranks stop after the same batch, whichever of them was signalled."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from deepphasecut.training.signals import STOPPING, Signals


class StopOnSignal(Callback):
    """Takes over from the handlers that Lightning installs for each stage, and itself restores after it."""

    def __init__(self, signals: Signals) -> None:
        self.signals = signals
        self.agreed = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.signals.catch(*STOPPING)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.signals.catch(*STOPPING)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        received = torch.tensor(self.signals.received, device=pl_module.device)
        self.agreed = int(trainer.strategy.reduce(received, reduce_op="max"))
        trainer.should_stop = bool(self.agreed)
