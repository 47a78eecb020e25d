"""A run's place in W&B, online or offline."""

import math
import os
import re
import secrets
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import wandb
from lightning.pytorch.loggers import WandbLogger

from deepphasecut.config import Config
from deepphasecut.networks import weights
from deepphasecut.report import page
from deepphasecut.report.charts import AXIS
from deepphasecut.report.failures import dispensable, warn
from deepphasecut.runtime.files import replacing
from deepphasecut.training.folder import UNSENT, WANDB, sweep_trial
from deepphasecut.training.offline import last_batch

MOST_POINTS = 50_000
"""Of a metric. W&B advises under 100,000, and a run may be extended."""


class BatchWandbLogger(WandbLogger):
    """Puts numbers and pictures on one axis, the count of batches, and charts each batch once.

    It never raises. A scheduler's SIGTERM ends W&B's own process too, just when the run has to save.
    """

    def __init__(self, run: wandb.Run, charted: int, batches: int) -> None:
        """`charted` is the last batch that W&B has. After a kill, that may be past the checkpoint."""
        super().__init__(experiment=run)
        self._charted = charted
        self._stride = math.ceil(batches / MOST_POINTS)
        self._strides: dict[str, int] = {}
        """The last one in which each metric was sent."""
        self._failures: set[type[Exception]] = set()

    def log_metrics(self, metrics: Mapping[str, object], step: int | None = None) -> None:
        assert step is not None
        # Held-out scores always go: a kill may have come between them and their batch.
        if not any(name.startswith(("val/", "test/")) for name in metrics):
            stride = step // self._stride
            metrics = {name: value for name, value in metrics.items() if self._strides.get(name) != stride}
            if step <= self._charted or not metrics:
                return
            self._strides |= dict.fromkeys(metrics, stride)
        with self._attempt():
            self.experiment.log({**metrics, AXIS: step})

    def log_weights(self, path: Path, name: str) -> None:
        allowed = re.sub(r"[^\w.-]", "-", name[:64], flags=re.ASCII)
        with dispensable("its weights in W&B, which the same command sends later"):
            artifact = wandb.Artifact(f"{allowed}-{self.version}", "model")
            artifact.add_file(str(path), weights.FILE_NAME, skip_cache=True)
            self.experiment.log_artifact(artifact, aliases=["best"])

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        """Name each kind of failure once, since it may come with every batch."""
        try:
            yield
        except Exception as error:
            if type(error) not in self._failures:
                warn(f"W&B is missing some of the run, which its folder keeps. {error!r}")
            self._failures.add(type(error))


@contextmanager
def wandb_logger(
    folder: Path, config: Config, known_id: str | None = None
) -> Iterator[BatchWandbLogger | None]:
    """Start or continue the folder's W&B run, say where it goes, and finish it on every way out."""
    mode = os.environ.get("WANDB_MODE") if config.wandb.mode == "auto" else config.wandb.mode
    if mode == "disabled":
        print("W&B is disabled.")
        yield None
        return
    if not config.sends_pictures:
        print(f"Pictures stay in {folder / page.FILE_NAME}. To send them to W&B, add --wandb.pictures=true.")
    if not config.sends_weights:
        print(f"Weights stay in {folder}. To send the best to W&B, add --wandb.weights=true.")

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    run, logger, status = None, None, 1
    try:
        with dispensable("W&B"):
            (folder / WANDB).mkdir(exist_ok=True)
            offline = last_batch(folder / WANDB)
            run = _connect(folder, config, known_id, online=mode not in ("offline", "dryrun"))
            run.define_metric(AXIS)
            run.define_metric("*", step_metric=AXIS)
            logger = BatchWandbLogger(run, max(offline, run.summary.get(AXIS, 0)), config.steps)
        yield logger
        status = 0
    finally:
        if run:
            _finish(run, status, folder)


def _finish(run: wandb.Run, status: int, folder: Path) -> None:
    unsent = Path(run.dir).with_name(UNSENT)
    try:
        run.finish(exit_code=status)
    except TimeoutError:
        unsent.touch()
        print(f"W&B has not taken all of the run yet. To send the rest: {_sync_command(folder)}")
    except Exception as error:
        warn(f"W&B's run was not closed, so its charts may end early. {error!r}")
        # Left to itself, W&B would try its dead process again at exit, and print a traceback.
        with suppress(Exception, SystemExit):
            wandb.teardown()


def _sync_command(folder: Path) -> str:
    return f"make sync RUN={shlex.quote(str(folder))}"


def _connect(folder: Path, config: Config, known_id: str | None, online: bool) -> wandb.Run:
    sent = "charts and pictures" if config.sends_pictures else "charts"
    reason = "W&B is offline"
    if online:
        try:
            if wandb.login(prompt=False, verify=False):
                run = _start(folder, config, known_id, "online")
                print(f"The {sent} go to {run.url}" + " (and the best weights)" * config.sends_weights)
                return run
            reason = "You are not logged in to W&B"
        except wandb.Error as error:
            reason = f"W&B can't be used online ({error})"
            wandb.teardown()
    print(f"{reason}, so {sent} stay in {folder / WANDB}.")
    print(f"To send them later: {_sync_command(folder)}")
    return _start(folder, config, known_id, "offline")


def _start(
    folder: Path, config: Config, known_id: str | None, mode: Literal["online", "offline"]
) -> wandb.Run:
    identity = folder / WANDB / "id"
    if not identity.exists():
        with replacing(identity) as partial:
            partial.write_text(known_id or sweep_trial() or secrets.token_hex(6))
    # Paths can name patients. So no folder, command line or console output is sent, and nothing that names
    # the machine or lists its packages. W&B's typed system metrics hold the host's name.
    settings = wandb.Settings(
        host="",
        x_stats_typed=False,
        x_save_requirements=False,
        console="off",
        x_disable_meta=True,
        disable_git=True,
        save_code=False,
        silent=True,
        init_timeout=30,
        finish_timeout=60,
        finish_timeout_raises=True,
    )
    return wandb.init(
        project=config.wandb.project,
        name=config.name,
        id=identity.read_text().strip(),
        dir=folder,
        mode=mode,
        resume="allow",  # Offline too, or syncing a later job would replace the earlier ones' charts.
        config=page.shareable_settings(config),
        settings=settings,
    )
