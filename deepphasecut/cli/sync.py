"""`deepphasecut sync`: send W&B what a run's jobs could not."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from deepphasecut.cli.account import require_login
from deepphasecut.cli.train import parse
from deepphasecut.runtime.errors import InputError
from deepphasecut.training.folder import UNSENT, WANDB, is_training, run_folder

if TYPE_CHECKING:  # It loads torch, which bad input shouldn't wait for.
    from deepphasecut.training.outgoing import Outgoing


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "deepphasecut sync",
        description=__doc__,
        epilog="Name the run with --run=FOLDER, or with the options of `deepphasecut train` that made it.",
        allow_abbrev=False,
    )
    parser.add_argument("--dry", action="store_true", help="list the jobs, and send nothing")
    options, training = parser.parse_known_args(arguments)
    config = parse(training)
    home = run_folder(config).resolve() / WANDB
    if not home.is_dir():
        raise InputError(f"There is no W&B run in {home.parent}. Name its folder with RUN=.")
    jobs = [*home.glob("offline-run-*"), *(mark.parent for mark in home.glob(f"run-*/{UNSENT}"))]
    if is_training(home.parent):  # W&B would mark its log as sent, and never take the rest.
        print("A job is still training. It is left for a later sync.")
        jobs = [job for job in jobs if job != (home / "latest-run").resolve()]
    logs = sorted(log for job in jobs for log in job.glob("*.wandb") if not _is_sent(log))

    from deepphasecut.training.outgoing import Outgoing

    # A job that was killed in its first seconds has written nothing.
    waiting = [job for log in logs if not (job := Outgoing(log, home.parent, config.wandb)).is_empty]
    if not waiting:
        print(f"Nothing in {home.parent} waits to be sent.")
        return 0
    _note_what_stays(waiting, options.dry)
    if options.dry:
        print(*(job.log for job in waiting), sep="\n")
        return 0
    require_login()
    _send(waiting)
    if not all(_is_sent(job.log) for job in waiting):  # `wandb sync` exits with 0 even then.
        raise OSError(f"W&B did not take all of {home.parent}. The same command tries again.")
    return 0


def _is_sent(log: Path) -> bool:
    return log.with_suffix(".wandb.synced").exists()


def _send(jobs: Sequence["Outgoing"]) -> None:
    from deepphasecut.training.outgoing import copy_progress

    with TemporaryDirectory() as scratch:
        copies = [job.copy_to(Path(scratch)) for job in jobs]
        command = [sys.executable, "-m", "wandb", "sync", "--include-online", *map(str, copies)]
        # Unless each job resumes the one before, it replaces that one's charts.
        environment = {"WANDB_ERROR_REPORTING": "false", **os.environ, "WANDB_RESUME": "allow"}
        try:
            subprocess.run(command, cwd=scratch, env=environment, check=False)
        finally:
            for job, copy in zip(jobs, copies, strict=True):
                copy_progress(copy, job.log)


def _note_what_stays(jobs: Sequence["Outgoing"], dry: bool) -> None:
    for kind in ("pictures", "weights"):
        if any(getattr(job, f"withholds_{kind}") for job in jobs):
            advice = f" To send them too, add --wandb.{kind}=true." * dry
            print(f"The {kind} that the run logged stay on this machine.{advice}")
    for job in jobs:
        if job.staged and not any(map(os.path.exists, job.staged)):  # W&B would skip them in silence.
            print(f"The tables and weights of {job.log} can't go from here: they are where it trained.")
