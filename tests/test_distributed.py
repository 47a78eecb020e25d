"""Two ranks on gloo, mixed precision, and kills at random moments."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file
from test_runs import assert_same_run, rows

from deepphasecut.cli.main import main
from deepphasecut.metrics import Quality
from deepphasecut.module import DeepPhaseCut
from deepphasecut.networks.weights import load
from deepphasecut.report.worst import WorstFirst

both_models = pytest.mark.parametrize("model", ["unrolled", "paper"])

# Runs the command, and checks after each update that the ranks hold the same weights.
CHECKED = """
import sys, torch
from deepphasecut.cli.main import main
from deepphasecut.module import DeepPhaseCut

update = DeepPhaseCut.update

def flat(module):
    return torch.cat([weights.detach().flatten() for weights in module.parameters()])

def checked(module, optimizer, loss):
    poisoned = module.global_rank == 1 and module.batches == 1 and "--seed=9" in sys.argv
    before = flat(module)
    update(module, optimizer, loss * torch.nan if poisoned else loss)
    ours, theirs = module.all_gather(flat(module))
    assert torch.equal(ours, theirs)
    print("skipped" if torch.equal(ours, before) else "stepped", flush=True)

DeepPhaseCut.update = checked
sys.exit(main(sys.argv[1:]))
"""


def start(arguments, program=("-m", "deepphasecut"), **options):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen([sys.executable, *program, *arguments], env=environment, **options)


def finish(arguments):
    assert start(arguments).wait(300) == 0


def wait_for(job, condition):
    while job.poll() is None and not condition():
        time.sleep(0.002)


def test_ranks_hold_equal_weights_and_skip_together(tiny, tmp_path):
    (tmp_path / "checked.py").write_text(CHECKED)
    arguments = tiny(tmp_path / "run", "--devices=2", "--steps=3", "--seed=9", "--validation.images=1")
    with start(arguments, [tmp_path / "checked.py"], stdout=subprocess.PIPE, text=True) as job:
        output = job.communicate(timeout=300)[0]
    assert job.returncode == 0
    assert (output.count("stepped"), output.count("skipped"), output.count("Picture:")) == (8, 4, 1)


@both_models
def test_two_ranks_match_one_and_each_resumes_on_the_other(tiny, tmp_path, model):
    # The weights stand still. Adam would turn rounding into whole steps, and the gradients would drift apart.
    options = [f"--model={model}", "--precision=32-true", "--validation.images=3", "--optimizer.lr=0"]
    one, two = tmp_path / "one", tmp_path / "two"
    assert main(tiny(one, *options, "--steps=2")) == 0
    finish(tiny(two, *options, "--steps=2", "--devices=2"))
    finish(tiny(one, *options, "--steps=4", "--devices=2"))
    assert main(tiny(two, *options, "--steps=4")) == 0
    assert len(rows(one)) == len(rows(two)) == 4
    # An untrained step has no upright, so rounding picks the twin, which raw scores would show.
    compared = ("loss", "val/psnr_aligned" if model == "unrolled" else "val/psnr")
    for first, second in zip(rows(one), rows(two), strict=True):
        for name in [name for name in first if first[name] and name.startswith(compared)]:
            # A whole search magnifies rounding.
            tolerance = 0.05 if model == "unrolled" and name.startswith("val") else 5e-3
            assert float(first[name]) == pytest.approx(float(second[name]), rel=tolerance), name
    ranked = [{row.image: row.scores for row in WorstFirst.load(run / "pictures").rows} for run in (one, two)]
    for image in range(3):
        assert ranked[0][image]["residual"] == pytest.approx(ranked[1][image]["residual"], rel=0.2)
    gradients = (
        torch.cat([state["exp_avg"].flatten() for state in stored["optimizer_states"][0]["state"].values()])
        for stored in (torch.load(run / "checkpoints/last.ckpt", weights_only=True) for run in (one, two))
    )
    assert torch.cosine_similarity(*gradients, dim=0) > 0.999


def test_a_batch_is_rounded_up_and_a_signal_to_one_rank_stops_both(tiny, tmp_path):
    arguments = tiny(tmp_path, "--batch.size=1", "--steps=10000")
    job = start([*arguments, "--devices=2"])
    wait_for(job, (tmp_path / "model.safetensors").exists)
    job.terminate()
    assert job.wait(60) == 128 + signal.SIGTERM
    assert main([*arguments, f"--steps={len(rows(tmp_path)) + 1}"]) == 0
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["global_batch"] == 2


@pytest.mark.parametrize(
    ("model", "devices", "kills"),
    [
        ("unrolled", 2, 1),
        *(pytest.param(m, d, 5, marks=pytest.mark.slow) for m in ("unrolled", "paper") for d in (1, 2)),
    ],
)
def test_kills_at_random_moments_change_nothing(tiny, tmp_path, model, devices, kills):
    options = [f"--model={model}", f"--devices={devices}", f"--steps={12 * kills}", "--wandb.mode=offline"]
    options += ["--checkpoint.every_batches=2", "--validation.every_batches=7"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    finish(tiny(whole, *options))
    saving, chance = broken / "checkpoints/last.ckpt.partial", random.Random(kills)
    for number in range(kills + 1):
        saving.unlink(missing_ok=True)
        job = start(tiny(broken, *options))
        wait_for(job, saving.exists)
        # The first is a SIGTERM. Of the SIGKILLs, every second one lands in a save.
        time.sleep(0 if number % 2 else chance.uniform(0, 0.15))
        job.send_signal(signal.SIGKILL if number else signal.SIGTERM)
        assert job.wait(60) == (-signal.SIGKILL if number else 128 + signal.SIGTERM)
    finish(tiny(broken, *options))
    assert_same_run(broken, whole)
    assert len({path.name for path in broken.glob("wandb/offline-run-*/*.wandb")}) == 1


@both_models
def test_float16_trains_with_a_scaler_that_is_resumed(tiny, tmp_path, model):
    options = [f"--model={model}", "--precision=16-mixed", "--optimizer.decay=0"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for run, steps in ((broken, 3), (broken, 6), (whole, 6)):
        if run == broken and steps == 6:
            halfway = load_file(run / "model.safetensors")
        assert main(tiny(run, *options, f"--steps={steps}")) == 0
    assert (whole / "model.safetensors").read_bytes() == (broken / "model.safetensors").read_bytes()
    assert not all(map(torch.equal, halfway.values(), load_file(whole / "model.safetensors").values()))
    scalers = [
        torch.load(run / "checkpoints/last.ckpt", weights_only=True)["MixedPrecision"]
        for run in (whole, broken)
    ]
    assert scalers[0] == scalers[1]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_only_convolutions_run_in_half_precision(trained, make_data, dtype):
    b, x, *_ = make_data().held_out("test")
    model = load(trained)
    noisy, sigma = x + 0.03 * torch.randn_like(x), torch.full((len(x),), 0.03)
    with torch.autocast("cpu", dtype):
        estimate, denoised = model(b), model.step.frozen()(noisy, sigma)
    assert {part.dtype for part in estimate} == {torch.float32}
    mixed, single = (Quality()(image, x)["psnr_raw"] for image in (denoised, model.step(noisy, sigma)))
    assert 0 < abs(mixed - single) < 0.2


def test_a_diverging_run_keeps_its_last_good_checkpoint(tiny, tmp_path, monkeypatch, capsys):
    update = DeepPhaseCut.update
    monkeypatch.setattr(
        DeepPhaseCut,
        "update",
        lambda m, side, loss: update(m, side, loss * torch.nan if m.batches >= 3 else loss),
    )
    assert main(tiny(tmp_path, "--steps=100")) == 1
    assert "stopped being finite" in capsys.readouterr().err
    assert torch.load(tmp_path / "checkpoints/last.ckpt", weights_only=True)["batches"] == 3


def test_a_full_disk_leaves_the_checkpoint_before(tiny, tmp_path, monkeypatch, capsys):
    assert main(tiny(tmp_path, "--steps=3")) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "checkpoints").iterdir()}
    write_bytes = Path.write_bytes

    def run_out(path, data):
        if path.parent.name != "checkpoints":
            return write_bytes(path, data)
        with path.open("wb") as file:
            file.write(data[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", run_out)
    assert main(tiny(tmp_path, "--steps=6")) == 1
    assert "No space left" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in (tmp_path / "checkpoints").iterdir()}


def test_too_many_gpus_are_counted(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert main(tiny(tmp_path, "--devices=4")) == 2
    assert "has 2 GPU(s)" in capsys.readouterr().err
