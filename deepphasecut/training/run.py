"""One job: set up or resume a run, train it, and sum it up. Rank 0 alone writes, logs and speaks."""

from contextlib import ExitStack

import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger

from deepphasecut.callbacks.baselines import Baselines
from deepphasecut.callbacks.final_images import FinalImages
from deepphasecut.callbacks.reconstructions import Reconstructions
from deepphasecut.callbacks.report import Report
from deepphasecut.callbacks.throughput import Throughput
from deepphasecut.callbacks.worst import WorstImages
from deepphasecut.config import Config
from deepphasecut.datamodules import DATA_MODULES, UnpairedData
from deepphasecut.module import DeepPhaseCut
from deepphasecut.networks import weights
from deepphasecut.report import page
from deepphasecut.report.failures import say
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.progress import logged
from deepphasecut.training.checkpoints import BEST_WEIGHTS, FIRST_WEIGHTS, Checkpoints, Resumed, resume_point
from deepphasecut.training.cluster import Placement, make_trainer, requeue
from deepphasecut.training.folder import claimed, run_folder, write_config
from deepphasecut.training.loggers import wandb_logger
from deepphasecut.training.metrics_file import metrics_files
from deepphasecut.training.progress import Progress
from deepphasecut.training.signals import REQUEUING, Signals
from deepphasecut.training.stopping import StopOnSignal
from deepphasecut.training.summary import summarize


def train(config: Config, signals: Signals) -> int:
    """Return 0 for a finished run, and 128 plus the signal's number for one that was stopped and saved."""
    place = Placement.of(config)
    place.end_with_the_leader()
    with ExitStack() as stack:
        stopped_by = _train(config, place, signals, stack)
    # Other ranks report success, or a launcher would kill rank 0 while it closes the loggers.
    if not stopped_by or place.rank:
        return 0
    if stopped_by in REQUEUING:
        requeue()
    return 128 + stopped_by


def _train(config: Config, place: Placement, signals: Signals, stack: ExitStack) -> int:
    """Return the signal that left the run unfinished, or 0."""
    leader = place.rank == 0
    if leader:
        say("Preparing the data.")
    data, folder = DATA_MODULES[config.data](config), run_folder(config)
    if leader:
        stack.enter_context(claimed(config))
    resumed = _plan(config, data, place)
    checkpoint = resumed.path
    if checkpoint and config.init:  # The earlier model may have been trained further, or be gone.
        data.init = str(folder / FIRST_WEIGHTS)
    torch.manual_seed(config.seed)
    module = DeepPhaseCut(config, data.constraint, data.shape, initialize=not checkpoint)

    stop, baselines = (
        StopOnSignal(signals),
        Baselines(data, folder, folder / FIRST_WEIGHTS if config.init else None),
    )
    final = FinalImages()
    callbacks: list[Callback] = [stop, final, Checkpoints(folder, module, data, resumed.best)]
    loggers: list[Logger] = []
    wandb = None
    if leader:
        write_config(folder, config, data.batch_size)
        if config.init and not checkpoint:
            weights.save(weights.load(config.init), folder / FIRST_WEIGHTS)
        for note in data.notes:
            print(note)
        loggers, history = metrics_files(folder, data.first_batch)
        wandb = stack.enter_context(wandb_logger(folder, config, resumed.wandb_id))
        loggers += [wandb] if wandb else []
        report = Report(folder, module, history)
        callbacks += [Throughput(module, data.batch_size), Reconstructions(folder, module, wandb)]
        callbacks += [baselines, report, Progress(module)]
    callbacks.append(WorstImages(folder, module, wandb))
    trainer = make_trainer(config, callbacks, loggers)
    if leader:
        start = f"Resuming {checkpoint} at batch {data.first_batch}" if checkpoint else f"Training {folder}"
        print(f"{start}, on {place.ranks} × {place.accelerator} in {trainer.precision}.")
        print(f"Follow it in {folder / page.FILE_NAME}.", flush=True)

    if data.first_batch < config.steps:
        trainer.fit(module, data, ckpt_path=checkpoint, weights_only=True)
        checkpoint = None
        if module.batches < config.steps:
            if leader:
                print(f"Stopped and saved at batch {module.batches}. The same command resumes.")
            return stop.agreed
    trainer.test(module, data, ckpt_path=checkpoint, weights_only=True, verbose=False)
    if leader:
        weights.save(module.generators, folder / weights.FILE_NAME)
        summarize(report, baselines, final)
    if wandb and config.sends_weights and (folder / BEST_WEIGHTS).exists():
        wandb.log_weights(folder / BEST_WEIGHTS, config.name)
    return 0


def _plan(config: Config, data: UnpairedData, place: Placement) -> Resumed:
    """Prepare the data, settle the batch size and the batches to run, and return where to resume."""
    with logged():
        data.setup()
    folder = run_folder(config)
    resumed = resume_point(folder, data, quiet=place.rank > 0)
    # A run keeps its batch on fewer devices, so that it goes on as it began.
    data.batch_size, data.first_batch = max(config.batch.size, resumed.batch_size), resumed.batches
    data.share(place.rank, place.ranks)
    if data.batch_size != config.batch.size:
        data.notes.append(f"The global batch is {data.batch_size}, rounded up from {config.batch.size}.")
    if resumed.batches > config.steps:
        raise InputError(
            f"The run in {folder} already has {resumed.batches} batches, more than STEPS={config.steps}."
        )
    return resumed
