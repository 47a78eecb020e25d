"""The processes of a job, the trainer that joins them, and the scheduler above them."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import torch
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.precision import MixedPrecision
from lightning.pytorch.strategies import DDPStrategy

from deepphasecut.config import Config
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.hardware import has_fast_bfloat16, keep_freed_memory
from deepphasecut.training.checkpoints import AtomicCheckpointIO

PATIENCE = timedelta(hours=12)
"""How long a rank waits for another, which may be preparing data or running baselines."""


@dataclass(frozen=True)
class Placement:
    """Where this process stands in its job."""

    accelerator: str
    devices: int
    """On each node."""
    nodes: int
    rank: int
    by_srun: bool

    @classmethod
    def of(cls, config: Config) -> Self:
        """Take srun's tasks if it started several. Else Lightning starts a process for each device."""
        gpus = torch.cuda.device_count()
        tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
        if tasks > 1:
            nodes, rank = int(os.environ["SLURM_STEP_NUM_NODES"]), int(os.environ["SLURM_PROCID"])
            devices = tasks // nodes
            if (
                config.devices not in (None, devices)
                or tasks % nodes
                or "SLURM_NTASKS_PER_NODE" not in os.environ
            ):
                raise InputError(
                    f"srun started {tasks} tasks on {nodes} node(s). Set --ntasks-per-node to DEVICES."
                )
        else:
            nodes, rank, devices = 1, int(os.environ.get("LOCAL_RANK", 0)), config.devices or gpus or 1
        if gpus and devices > gpus:
            raise InputError(f"DEVICES is {devices}, but this machine has {gpus} GPU(s).")
        if not gpus and devices > (cores := max(2, os.cpu_count() or 1)):
            raise InputError(
                f"DEVICES is {devices}, but this machine has 0 GPUs, and room for {cores} CPU processes."
            )
        return cls("cuda" if gpus else "cpu", devices, nodes, rank, tasks > 1)

    @property
    def ranks(self) -> int:
        return self.devices * self.nodes

    def end_with_the_leader(self) -> None:
        """Have Linux kill a process that Lightning started once rank 0 is gone. It might wait for hours."""
        if self.rank and not self.by_srun and sys.platform == "linux":
            set_parent_death_signal = 1  # from prctl.h
            ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


def make_trainer(config: Config, callbacks: Sequence[Callback], loggers: Sequence[Logger]) -> Trainer:
    """Return a trainer for one long epoch, on all GPUs if there are any, in the fastest safe precision."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning uses a name that torch has deprecated.
    warnings.filterwarnings("ignore", "The `srun` command is available")  # One task needs none.
    keep_freed_memory()

    place = Placement.of(config)
    plugins: list[Any] = [
        AtomicCheckpointIO(),
        SLURMEnvironment(auto_requeue=False) if place.by_srun else LightningEnvironment(),
    ]
    precision = config.precision
    if precision == "auto":
        precision = "bf16-mixed" if has_fast_bfloat16(torch.device(place.accelerator)) else "32-true"
    if precision != "32-true":
        # Left to itself, Lightning would turn 16-mixed into bfloat16 on a CPU.
        scaler = torch.GradScaler(place.accelerator, init_scale=2**10) if precision == "16-mixed" else None
        plugins.append(MixedPrecision(precision, place.accelerator, scaler))
    return Trainer(
        accelerator=place.accelerator,
        devices=place.devices,
        num_nodes=place.nodes,
        # Each backward pass leaves the other side's weights unused.
        strategy=DDPStrategy(find_unused_parameters=True, timeout=PATIENCE) if place.ranks > 1 else "auto",
        use_distributed_sampler=False,
        max_epochs=1,
        num_sanity_val_steps=0,
        callbacks=list(callbacks),
        logger=list(loggers) or False,
        enable_checkpointing=any(isinstance(callback, Checkpoint) for callback in callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        log_every_n_steps=1,
        plugins=plugins,
    )


def requeue() -> None:
    """Put this SLURM job, if it is one, back in the queue."""
    if job := os.environ.get("SLURM_JOB_ID"):
        print(f"Requeuing job {job}.", flush=True)
        subprocess.run(["scontrol", "requeue", job], check=False)
