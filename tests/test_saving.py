"""Nothing that shows a run may cost it a save, and the best score is always that of weights on the disk."""

import errno
import os
import signal
import subprocess
from contextlib import suppress
from unittest.mock import Mock

import psutil
import pytest
import torch
import wandb
from test_distributed import start, wait_for
from test_runs import rows

from deepphasecut.cli.main import main
from deepphasecut.module import DeepPhaseCut
from deepphasecut.training.metrics_file import metrics_files

NO_SPACE = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def saved(run, name="last"):
    return torch.load(run / f"checkpoints/{name}.ckpt", weights_only=True)


@pytest.mark.parametrize(("mode", "devices"), [("offline", 2), ("auto", 1)])
def test_sigterm_to_every_process_saves(tiny, service, tmp_path, mode, devices):
    arguments = tiny(tmp_path, "--size=32", f"--wandb.mode={mode}", "--validation.every_batches=9999")
    with start([*arguments, f"--devices={devices}"], stderr=subprocess.PIPE, text=True) as job:
        wait_for(job, (tmp_path / "report.html").exists)
        leader = psutil.Process(job.pid)
        others = leader.children(recursive=True)
        (uploader,) = (one for one in leader.children() if one.name() == "wandb-core")
        for process in others:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        wait_for(
            job, lambda: uploader.status() == psutil.STATUS_ZOMBIE
        )  # The worst order: W&B is gone first.
        job.terminate()
        complaints = job.communicate(timeout=25)[1]
    assert job.returncode == 128 + signal.SIGTERM and "Traceback" not in complaints
    batches = saved(tmp_path)["batches"]
    assert batches == len(rows(tmp_path)) > 0
    assert main([*arguments, f"--steps={batches + 1}"]) == 0
    if mode == "offline":  # The dead service's log may end anywhere.
        assert main(["sync", f"--run={tmp_path}"]) == 0
    assert batches + 1 in [row["batch"] for row in service.history if "loss/cycle" in row]


@pytest.mark.parametrize(
    "broken",
    [
        "wandb.init",
        "wandb.Run.log",
        "wandb.Run.log_artifact",
        "wandb.Image.__init__",
        "wandb.Table.__init__",
        "wandb.Artifact.add_file",
        "deepphasecut.training.metrics_file.replacing",
        "deepphasecut.callbacks.reconstructions.save_png",
        "deepphasecut.report.worst.replacing",
    ],
)
def test_a_failing_logger_is_named_and_costs_no_save(tiny, tmp_path, monkeypatch, capsys, broken):
    monkeypatch.setattr(broken, Mock(side_effect=NO_SPACE))
    assert main(tiny(tmp_path, "--size=32", "--steps=2", "--wandb.mode=offline")) == 0
    assert saved(tmp_path)["batches"] == 2 and "No space left" in capsys.readouterr().err
    assert wandb.run is None


def test_a_report_that_cannot_be_written_costs_no_save(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("deepphasecut.report.page.replacing", Mock(side_effect=NO_SPACE))
    assert main(tiny(tmp_path, "--size=32", "--steps=2")) == 1
    assert saved(tmp_path)["batches"] == 2


def test_a_closed_pipe_costs_no_save(tiny, tmp_path):
    arguments = tiny(tmp_path, "--size=32", "--steps=6", "--validation.every_batches=6")
    with start(arguments, stdout=subprocess.PIPE) as job:
        next(line for line in job.stdout if line.startswith(b"Follow"))
        job.stdout.close()
    assert saved(tmp_path)["batches"] == 6


@pytest.mark.parametrize("name", ["old", "new"])
def test_rows_that_could_not_be_written_are_written_later(tmp_path, monkeypatch, name):
    def run_out(writer, _):
        writer.writerow({"batch": "half"})
        raise NO_SPACE

    (logger, _), _ = metrics_files(tmp_path, 0)
    logger.log_metrics({"old": 1}, 1)
    logger.flush()
    logger.log_metrics({name: 2}, 2)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("csv.DictWriter.writerows", run_out)
        logger.flush()
    logger.flush()
    assert [(row["batch"], row[name]) for row in rows(tmp_path)][1:] == [("2", "2")]


@pytest.fixture
def scored(tiny, tmp_path, monkeypatch):
    """Train with the given validation scores by batch. In the `skipping` batches, gradients have failed."""

    def train(scores, skipping=()):
        def record_quality(module, split):
            usual(module, split)
            module.latest["val/psnr_aligned/H"] = scores[module.batches]
            module.skips = 9 * (module.batches in skipping)

        usual = DeepPhaseCut.record_quality
        with monkeypatch.context() as patch:
            patch.setattr(DeepPhaseCut, "record_quality", record_quality)
            assert (
                main(tiny(tmp_path, "--size=32", "--validation.every_batches=1", f"--steps={max(scores)}"))
                == 0
            )
        best = saved(tmp_path, "best")
        return best["batches"], best["best"]

    return train


def test_the_score_of_a_declined_save_is_not_the_best(scored):
    assert scored({1: 10, 2: 30, 3: 20, 4: 15}, skipping=[2]) == (3, 20)


def test_a_resumed_run_has_to_beat_the_best_weights_and_no_other_score(scored, tmp_path):
    scored({1: 20, 2: 10})
    assert scored({3: 15}) == (1, 20)
    torch.save(saved(tmp_path) | {"best": 30}, tmp_path / "checkpoints/last.ckpt")
    assert scored({4: 25}) == (4, 25)
