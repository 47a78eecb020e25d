"""Where a run's numbers go: `metrics.csv` always, and W&B online or offline."""

import csv
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import wandb
from lightning.pytorch.loggers import Logger, WandbLogger

from deepphasecut.callbacks.reconstructions import FOLDER
from deepphasecut.config import Config
from deepphasecut.files import replacing

PATHS = ("data_dir", "measurements", "experiment", "run")


class MetricsFile(Logger):
    """A CSV file with one row for each batch. Lightning's own deletes the file when a run resumes."""

    name = "metrics"
    version = 0

    def __init__(self, path: Path, resumed_at: int) -> None:
        self.path = path
        self._written = resumed_at
        self._columns: list[str] = []
        self._pending: dict[int, dict[str, Any]] = {}

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        assert step is not None
        self._pending.setdefault(step, {"batch": step}).update(
            {name: f"{v:.6g}" for name, v in metrics.items()}
        )

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    def flush(self) -> None:
        """Write what is pending: by appending, unless that would need a new column or repeat a batch."""
        if not self._pending:
            return
        newest = max(self._pending)
        names = dict.fromkeys(name for row in self._pending.values() for name in row)
        if names.keys() <= set(self._columns) and min(self._pending) > self._written:
            with self.path.open("a", newline="") as file:
                csv.DictWriter(file, self._columns).writerows(self._pending.values())
        else:
            self._rewrite(list(names))
        self._written = newest
        self._pending = {}

    def _rewrite(self, names: list[str]) -> None:
        """Keep the rows up to the last known batch. Later ones, maybe cut short, are a dead job's."""
        self.path.touch()
        with (
            replacing(self.path) as partial,
            self.path.open(newline="") as old,
            partial.open("w", newline="") as new,
        ):
            reader = csv.DictReader(old)
            self._columns = list(dict.fromkeys([*(reader.fieldnames or []), *names]))
            writer = csv.DictWriter(new, self._columns)
            writer.writeheader()
            for row in reader if self._written else ():
                batch = int(row["batch"])
                writer.writerow(row | self._pending.pop(batch, {}))
                if batch >= self._written:
                    break
            writer.writerows(self._pending.values())


class BatchWandbLogger(WandbLogger):
    """Puts numbers and pictures on one axis, the count of batches."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.experiment.log({**metrics, "batch": step})


@contextmanager
def wandb_logger(folder: Path, config: Config, known_id: str | None = None) -> Iterator[list[Logger]]:
    """Start or continue the folder's W&B run, say where it goes, and finish it on every way out."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode = os.environ.get("WANDB_MODE") if config.wandb.mode == "auto" else config.wandb.mode
    sent = "charts and pictures" if config.sends_pictures else "charts"
    if not config.sends_pictures:
        print(f"Pictures stay in {folder / FOLDER}. To send them to W&B, add --wandb.pictures=true.")
    if mode == "disabled":
        print(f"W&B is disabled, so {sent} go nowhere.")
        yield []
        return

    run, reason = None, "W&B is offline"
    if mode not in ("offline", "dryrun"):
        try:
            if wandb.login(prompt=False, verify=False):
                run = _start(folder, config, known_id, "online")
                print(f"The {sent} go to {run.url}")
            reason = "You are not logged in to W&B"
        except wandb.Error as error:
            reason = f"W&B can't be used online ({error})"
            wandb.teardown()
    if run is None:
        run = _start(folder, config, known_id, "offline")
        print(f"{reason}, so {sent} stay in {folder / 'wandb'}.")
    status = 1
    try:
        run.define_metric("batch")
        run.define_metric("*", step_metric="batch")
        yield [BatchWandbLogger(experiment=run)]
        status = 0
    finally:
        run.finish(exit_code=status)


def _start(
    folder: Path, config: Config, known_id: str | None, mode: Literal["online", "offline"]
) -> wandb.Run:
    identity = folder / "wandb" / "id"
    if not identity.exists():
        identity.parent.mkdir(exist_ok=True)
        with replacing(identity) as partial:
            partial.write_text(known_id or secrets.token_hex(6))
    # Paths can name patients. So no folder, command line or console output is sent.
    settings = wandb.Settings(
        console="off",
        x_disable_meta=True,
        disable_git=True,
        save_code=False,
        silent=True,
        init_timeout=30,
        finish_timeout=60,
    )
    return wandb.init(
        project=config.wandb.project,
        name=config.name,
        id=identity.read_text().strip(),
        dir=folder,
        mode=mode,
        resume="allow" if mode == "online" else None,
        config={name: value for name, value in asdict(config).items() if name not in PATHS},
        settings=settings,
    )
