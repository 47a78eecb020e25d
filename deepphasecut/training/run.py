"""One job: set up or resume a run, train it, and sum it up."""

import logging
import math
import warnings
from collections.abc import Sequence

import torch
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger

from deepphasecut import weights
from deepphasecut.callbacks.baselines import Baselines
from deepphasecut.callbacks.reconstructions import Reconstructions
from deepphasecut.config import Config
from deepphasecut.datamodules import DATA_MODULES
from deepphasecut.errors import InputError
from deepphasecut.hardware import has_fast_bfloat16, keep_freed_memory
from deepphasecut.module import DeepPhaseCut
from deepphasecut.training.checkpoints import AtomicCheckpointIO, Checkpoints, resume_point
from deepphasecut.training.folder import claimed, write_config
from deepphasecut.training.loggers import MetricsFile, wandb_logger
from deepphasecut.training.progress import Progress
from deepphasecut.training.signals import StopOnSignal
from deepphasecut.training.summary import summarize


def train(config: Config) -> int:
    """Return 0 for a finished run, and 128 plus the signal's number for one that was stopped and saved."""
    data = DATA_MODULES[config.data](config)
    with claimed(config) as folder:
        data.setup()
        if config.epochs is not None:
            config.steps = math.ceil(config.epochs * data.epoch_length() / config.batch.size)
        checkpoint, data.first_batch = resume_point(folder, data.fingerprint())
        if data.first_batch > config.steps:
            raise InputError(
                f"The run in {folder} already has {data.first_batch} batches, more than STEPS={config.steps}."
            )
        write_config(folder, config)

        torch.manual_seed(config.seed)
        module = DeepPhaseCut(config, data.constraint, data.shape)
        metrics = MetricsFile(folder / "metrics.csv", data.first_batch)
        baselines, stop = Baselines(data, folder), StopOnSignal()
        checkpoints = Checkpoints(folder, module, metrics, data.fingerprint())
        print(*data.notes, sep="\n", end="\n" if data.notes else "")
        with wandb_logger(folder, config) as loggers:
            callbacks = [stop, baselines, Reconstructions(folder), Progress(module), checkpoints]
            trainer = make_trainer(config, callbacks, [metrics, *loggers])
            device = trainer.strategy.root_device
            start = (
                f"Resuming {checkpoint} at batch {data.first_batch}" if checkpoint else f"Training {folder}"
            )
            print(f"{start}, on {device} in {trainer.precision}.", flush=True)

            if data.first_batch < config.steps:
                trainer.fit(module, data, ckpt_path=checkpoint, weights_only=True)
                checkpoint = None
            if stop.received is not None and module.batches < config.steps:
                print(f"Stopped and saved at batch {module.batches}. The same command resumes.")
                return 128 + stop.received
            trainer.test(module, data, ckpt_path=checkpoint, weights_only=True, verbose=False)
            metrics.flush()
            weights.save(module.generators, folder / weights.FILE_NAME)
            summarize(folder, module, baselines, device)
    return 0


def make_trainer(config: Config, callbacks: Sequence[Callback], loggers: Sequence[Logger]) -> Trainer:
    """Return a trainer for one long epoch, on a GPU if there is one, in the fastest safe precision."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", ".*does not have many workers")  # A batch is drawn in milliseconds.
    warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning uses a name that torch has deprecated.

    keep_freed_memory()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    precision = config.precision
    if precision == "auto":
        precision = "bf16-mixed" if has_fast_bfloat16(device) else "32-true"
    return Trainer(
        accelerator=device.type,
        devices=1,
        precision=precision,
        max_epochs=1,
        num_sanity_val_steps=0,
        callbacks=list(callbacks),
        logger=list(loggers) or False,
        enable_checkpointing=any(isinstance(callback, Checkpoints) for callback in callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        log_every_n_steps=1,
        plugins=[AtomicCheckpointIO(), LightningEnvironment()],
    )
