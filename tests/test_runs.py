"""Whole runs: what their folders hold, how they resume, and what they refuse."""

import csv
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.module import DeepPhaseCut


def rows(run):
    with (run / "metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def assert_same_run(run, other):
    assert (run / "model.safetensors").read_bytes() == (other / "model.safetensors").read_bytes()
    assert rows(run) == rows(other)


@pytest.fixture(scope="module", params=["unrolled", "paper"])
def finished(request, tiny, tmp_path_factory):
    """The options and the folder of an uninterrupted run."""
    options = [f"--model={request.param}", "--steps=10", "--checkpoint.every_batches=2"]
    run = tmp_path_factory.mktemp("finished")
    assert main(tiny(run, *options)) == 0
    return options, run


@pytest.fixture
def copy(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "copy")


def test_a_finished_folder_holds_the_last_weights_and_each_batch_once(finished):
    _, run = finished
    for name in ("config.yaml", "checkpoints/best.ckpt", "comparison.png", "report.html"):
        assert (run / name).stat().st_size
    assert [int(row["batch"]) for row in rows(run)] == list(range(1, 11))
    assert [int(row["batch"]) for row in rows(run) if row["val/psnr_aligned/H"]] == [3, 6, 9, 10]
    last = torch.load(run / "checkpoints/last.ckpt", weights_only=True)["state_dict"]
    for name, tensor in dpc.load(run).state_dict().items():
        assert torch.equal(tensor, last[f"generators.{name}"])
    best = torch.load(run / "checkpoints/best.ckpt", weights_only=True)
    scores = {int(row["batch"]): float(row["val/psnr_aligned/H"] or "-inf") for row in rows(run)}
    assert scores[best["batches"]] == max(scores.values())
    for name, tensor in dpc.load(run / "best.safetensors").state_dict().items():
        assert torch.equal(tensor, best["state_dict"][f"generators.{name}"])


@pytest.mark.parametrize(("batch", "number"), [(5, signal.SIGTERM), (6, signal.SIGINT), (1, signal.SIGUSR1)])
def test_a_signalled_run_saves_and_resumes_bit_for_bit(finished, tiny, tmp_path, monkeypatch, batch, number):
    options, reference = finished
    loss = DeepPhaseCut.discriminator_loss

    def interrupted(module, *arguments):
        if module.batches + 1 == batch:
            signal.raise_signal(number)
        return loss(module, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(DeepPhaseCut, "discriminator_loss", interrupted)
        assert main(tiny(tmp_path, *options)) == 128 + number
    assert len(rows(tmp_path)) == batch
    assert main(tiny(tmp_path, *options)) == 0
    assert_same_run(tmp_path, reference)


def test_a_killed_run_resumes_bit_for_bit(finished, tiny, tmp_path):
    options, reference = finished
    with subprocess.Popen([sys.executable, "-m", "deepphasecut", *tiny(tmp_path, *options)]) as job:
        while job.poll() is None and not (tmp_path / "checkpoints/previous.ckpt").exists():
            time.sleep(0.005)
        job.kill()
    assert job.returncode == -signal.SIGKILL
    assert main(tiny(tmp_path, *options)) == 0
    assert_same_run(tmp_path, reference)


def test_the_same_command_leaves_a_finished_run_as_it_is(finished, copy, tiny):
    options, run = copy
    assert main(tiny(run, *options)) == 0
    assert_same_run(run, finished[1])


def test_the_folder_alone_resumes_a_run_with_its_settings(finished, copy):
    _, run = copy
    (run / "checkpoints/last.ckpt").unlink()
    assert main(["train", f"--run={run}", "--wandb.mode=disabled"]) == 0
    assert_same_run(run, finished[1])


def test_more_steps_extend_a_run(finished, copy, tiny):
    options, run = copy
    assert main(tiny(run, *options, "--steps=12")) == 0
    assert rows(run)[:10] == rows(finished[1]) and len(rows(run)) == 12
    before, after = (load_file(folder / "model.safetensors") for folder in (finished[1], run))
    assert not all(map(torch.equal, before.values(), after.values()))


@pytest.mark.parametrize("cut_short", [True, False])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(finished, copy, tiny, capsys, cut_short):
    options, run = copy
    last = run / "checkpoints/last.ckpt"
    whole, stored = last.read_bytes(), torch.load(last, weights_only=True)["state_dict"]
    at = whole.index(bytes(max(stored.values(), key=torch.numel).untyped_storage()[:64].tolist()))
    last.write_bytes(whole[:at] + (b"" if cut_short else bytes(4) + whole[at + 4 :]))
    assert main(tiny(run, *options)) == 0
    assert "last.ckpt is damaged" in capsys.readouterr().out
    assert_same_run(run, finished[1])


def test_no_run_overwrites_another(copy, tiny, capsys):
    options, run = copy

    def refusal(*more):
        before = contents(run)
        assert main(tiny(run, *options, *more)) == 2
        assert contents(run) == before
        return capsys.readouterr().err

    assert "seed: 0 there, 1 here" in refusal("--seed=1")
    assert "here" in refusal("--experiment=no-cycle") and "data: photos there" in refusal(
        "--data=beads", "--simulated=true"
    )
    assert "already has 10 batches" in refusal("--steps=4")
    with FileLock(run / ".lock"):
        assert "Another job" in refusal()
    for path in (run / "checkpoints").iterdir():
        path.write_bytes(b"")
    assert "no readable checkpoint" in refusal()
    (run / "config.yaml").write_text("someone: else")
    assert "not the config.yaml of a run" in refusal()


def test_other_images_are_not_resumed_on(tiny, fastmri_folder, tmp_path, capsys):
    moved = shutil.copytree(fastmri_folder, tmp_path / "moved")
    arguments = tiny(tmp_path / "run", "--data=fastmri", "--steps=1")
    assert main([*arguments, f"--data_dir={fastmri_folder}"]) == 0
    assert main([*arguments, f"--data_dir={moved}"]) == 0
    next((moved / "singlecoil_train").iterdir()).unlink()
    assert main([*arguments, f"--data_dir={moved}"]) == 2
    assert "other images" in capsys.readouterr().err
