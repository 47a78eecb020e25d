"""The run folder, which belongs to one configuration and to one job at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from deepphasecut.config import DEFAULTS, READING, Config, flattened
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.files import PARTIAL, replacing
from deepphasecut.runtime.layouts import data_root

FORMAT = 2
"""Format 1 lacks some settings, and means their defaults."""
CONFIG = "config.yaml"
LOCK = ".lock"
WANDB = "wandb"
UNSENT = "unsent"
"""Marks the W&B folder of an online job that gave up waiting for the service."""
MAY_CHANGE = (
    "run",
    "steps",
    "epochs",
    "data_dir",
    "simulated",
    "measurements",
    "experiment",
    "size",
    "devices",
    "precision",
    "instrument.oversampling",
    *(f"instrument.{name}" for name in READING),
    "checkpoint.",
    "wandb.",
    "validation.every_batches",
    "validation.baselines",
)
"""The settings that a resumed run may change. Whether the data are the same is told by their content."""
OF_THE_JOB = ("run", "devices", "precision", "checkpoint.", "wandb.")
"""A job never takes these from the one before."""
_ADVICE = "Choose another folder with RUN=."


def run_folder(config: Config) -> Path:
    """A sweep's trials share one command, so each gets a folder of its own, named by its W&B id."""
    folder = Path(config.run or f"runs/{config.name}").expanduser()
    if trial := sweep_trial():
        return Path(f"{folder}-sweep", trial)
    if config.simulated and config.data_dir and not config.run and not folder.exists():
        return _unlabelled_run(config) or folder
    return folder


def _unlabelled_run(config: Config) -> Path | None:
    """Return the folder of a run that began on these data without knowing them to be simulated."""
    folder = run_folder(replace(config, simulated=False))
    if not (folder / CONFIG).is_file():
        return None
    began_on = data_root(config.data, stored_settings(folder)["data_dir"])
    return folder if began_on.resolve() == data_root(config.data, config.data_dir).resolve() else None


def sweep_trial() -> str | None:
    """Return the id that `wandb agent` gave this run, if it started it."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


@contextmanager
def claimed(config: Config) -> Iterator[None]:
    """Hold the run's folder, if it is new or this run's own. The system frees the lock of a dead job."""
    folder = run_folder(config)
    check_ownership(folder, config)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another job is training in {folder}. {_ADVICE}") from error
    try:
        check_ownership(folder, config)  # Another job may have come and gone since the first look.
        yield
    finally:
        lock.release()


def is_training(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK, blocking=False):
            return False
    except Timeout:
        return True


def write_config(folder: Path, config: Config, global_batch: int) -> None:
    with replacing(folder / CONFIG) as partial:
        partial.write_text(
            yaml.safe_dump(
                {"format": FORMAT, "global_batch": global_batch} | asdict(config), sort_keys=False
            ),
            "utf-8",
        )


def check_ownership(folder: Path, config: Config) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"The run folder {folder} is a file. {_ADVICE}")
    if all(path.name in (LOCK, CONFIG + PARTIAL) for path in folder.iterdir()):
        return
    stored = stored_settings(folder)
    differences = [
        f"  {name}: {stored[name]} there, {value} here\n"
        for name, value in flattened(asdict(config)).items()
        if not name.startswith(MAY_CHANGE) and stored[name] != value
    ]
    if differences:
        raise InputError(f"{folder} holds a run with other settings:\n{''.join(differences)}{_ADVICE}")


def stored_settings(folder: Path) -> dict[str, Any]:
    try:
        stored = flattened(yaml.safe_load((folder / CONFIG).read_bytes()))
    except (FileNotFoundError, yaml.YAMLError):
        stored = {}
    if not isinstance(stored.get("format"), int):
        raise InputError(f"{folder} holds files, but not the {CONFIG} of a run. {_ADVICE}")
    if stored["format"] > FORMAT:
        raise InputError(
            f"The run in {folder} has format {stored['format']}, which needs a newer DeepPhaseCut."
        )
    return DEFAULTS | stored  # A setting that is newer than the run had its default there.


def kept_on_resuming(stored: dict[str, Any], stated: set[str]) -> dict[str, Any]:
    """Return a run's settings, but for its place of the data if the `stated` names give another."""
    kept = {name: stored[name] for name in DEFAULTS if not name.startswith(OF_THE_JOB)}
    if stated & {"data", "data_dir", "simulated"}:
        return kept | {"data_dir": "", "simulated": False}
    return kept | {"simulated": stored["simulated"] and not stored["data_dir"]}  # A folder has its own mark.
