"""`deepphasecut sync`: send W&B what a run's jobs could not."""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from deepphasecut.cli.account import require_login
from deepphasecut.cli.train import parse
from deepphasecut.errors import InputError
from deepphasecut.training.folder import UNSENT, WANDB, is_training, run_folder


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "deepphasecut sync",
        description=__doc__,
        epilog="Name the run with --run=FOLDER, or with the options of `deepphasecut train` that made it.",
        allow_abbrev=False,
    )
    parser.add_argument("--dry", action="store_true", help="list the jobs, and send nothing")
    options, training = parser.parse_known_args(arguments)
    home = run_folder(parse(training)).resolve() / WANDB
    if not home.is_dir():
        raise InputError(f"There is no W&B run in {home.parent}. Name its folder with RUN=.")
    jobs = [*home.glob("offline-run-*"), *(mark.parent for mark in home.glob(f"run-*/{UNSENT}"))]
    if is_training(home.parent):  # W&B would mark its log as sent, and never take the rest.
        print("A job is still training. It is left for a later sync.")
        jobs = [job for job in jobs if job != (home / "latest-run").resolve()]
    logs = sorted(log for job in jobs for log in job.glob("*.wandb"))

    def unsent() -> list[str]:
        return [str(log) for log in logs if not log.with_suffix(".wandb.synced").exists()]

    if options.dry or not unsent():
        print("\n".join(unsent()) or f"Nothing in {home.parent} waits to be sent.")
        return 0
    require_login()
    _note_missing_artifacts(unsent())
    # Unless each job resumes the one before, it replaces that one's charts.
    command = [sys.executable, "-m", "wandb", "sync", "--include-online", *unsent()]
    subprocess.run(command, cwd=home.parent, env=os.environ | {"WANDB_RESUME": "allow"}, check=False)
    if unsent():  # `wandb sync` exits with 0 even then.
        raise OSError(f"W&B did not take all of {home.parent}. The same command tries again.")
    return 0


def _note_missing_artifacts(logs: Sequence[str]) -> None:
    """They wait in W&B's data folder, at paths that the logs hold. It skips missing ones in silence."""
    for log in logs:
        staged = re.findall(rb"/[^\0-\x1f]*/artifacts/staging/tmp\w{8}", Path(log).read_bytes())
        if staged and not any(map(os.path.exists, staged)):
            print(f"Only charts and pictures can go from {log}: its tables and weights are where it trained.")
