"""Runs that start from earlier weights: on pictures, and on patterns alone."""

import shutil

import numpy as np
import pytest
import torch
from diffraction import intensities
from test_distributed import start
from test_module import flat
from test_recordings import cxi
from test_runs import rows

import deepphasecut as dpc
from deepphasecut.api.trials import run_trial
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.training.folder import run_folder

QUICK = ["--devices=1", "--wandb.mode=disabled", "--batch.denoised=2", "--validation.baselines=[]"]
QUICK += ["--validation.images=1"]


@pytest.fixture(scope="module")
def objects(cat):
    return np.stack([np.rot90(one, turn) for one in (cat, cat.T**2) for turn in range(4)])


@pytest.fixture(scope="module")
def counts(objects, tmp_path_factory):
    """Off centre, and with a gap."""
    light = np.stack([intensities(x, (70, 66), (34.3, 33)) for x in objects])
    frames = np.random.default_rng(0).poisson(3e7 * light / light.sum((1, 2), keepdims=True))
    return cxi(
        tmp_path_factory.mktemp("lab") / "CONFIDENTIAL.cxi", frames, mask=np.indices((70, 66))[1] // 1 == 9
    )


def alone(counts, run, *options):
    rounds = ["--rounds.batches=2", "--rounds.patterns=2", "--validation.every_batches=5", "--size=32"]
    return ["train", f"--measurements={counts}", "--init=photos", f"--run={run}", *QUICK, *rounds, *options]


def checkpoint(run, name="last"):
    return torch.load(run / f"checkpoints/{name}.ckpt", weights_only=True)


@pytest.mark.parametrize("model", ["unrolled", "paper"])
def test_a_run_starts_from_the_weights_and_networks_of_another(tiny, tmp_path, model, capsys):
    first, second, third = (tmp_path / name for name in ("CONFIDENTIAL", "second", "third"))
    assert main(tiny(first, f"--model={model}", "--size=32", "--steps=1", "--validation.images=1")) == 0
    options = ["--size=32", "--steps=1", "--optimizer.lr=0", "--seed=5", *QUICK]
    weights = flat(dpc.load(first))
    for run, init in ((second, first), (third, first / "checkpoints/last.ckpt")):
        assert main(["train", f"--run={run}", f"--init={init}", *options]) == 0
        assert torch.equal(flat(dpc.load(run)), weights)
    last = rows(second)[-1]
    assert float(last["val/psnr_aligned/init"]) == pytest.approx(float(last["val/psnr_aligned/H"]), abs=0.1)
    assert (
        "before tuning" in capsys.readouterr().out
        and "CONFIDENTIAL" not in (second / "report.html").read_text()
    )

    shutil.rmtree(first)
    assert main(["train", f"--run={second}", "--steps=2", "--wandb.mode=disabled", "--devices=1"]) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--init=mri"], "is for complex objects, and these are nonnegative"),
        (["--init=crystals"], "is for 3-D objects, and these are 2-D"),
        (["--init=photos", "--network.width=8"], "width 32 there, 8 here"),
        (["--init=photos", "--network.gated=true"], "gated False there, True here"),
        (["--init=fotos"], "Did you mean 'photos'"),
        (["--data=patterns"], "give MEASUREMENTS"),
    ],
)
def test_weights_that_do_not_suit_are_refused(tmp_path, capsys, options, cause):
    assert main(["train", f"--run={tmp_path}", *QUICK, *options]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "config.yaml").exists()


def test_each_kind_of_run_has_a_folder_of_its_own_and_keeps_the_users_files_private(trained):
    commands = [[], ["--init=photos"], [f"--init={trained}"], ["--init=photos", "--measurements=b"]]
    configs = [parse(one) for one in [*commands, [*commands[3], "--data=photos"]]]
    assert [run_folder(one).name for one in configs[:4]] == [
        "photos-unrolled",
        "photos-unrolled-from-photos",
        "photos-unrolled-tuned",
        "patterns-unrolled-from-photos",
    ]
    assert [one.private for one in configs] == [False, False, True, True, True] and configs[
        4
    ].data == "photos"


def test_patterns_alone_are_learned_from_and_resume_bit_for_bit(counts, objects, tmp_path, capsys):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert main(alone(counts, whole, "--steps=5", "--optimizer.decay=0")) == 0
    state = checkpoint(whole)["OwnReconstructions"]
    truths = objects[state["owners"]]
    assert len(truths) >= 3 and max(state["owners"]) < 6
    assert (dpc.score(state["pictures"], truths / truths.max((1, 2), keepdims=True))["error"] < 0.3).all()
    assert not torch.equal(flat(dpc.load(whole)), flat(dpc.load("photos")))
    assert checkpoint(whole, "best")["best"] == pytest.approx(
        -float(rows(whole)[-1]["val/free_residual/H"]), 1e-4
    )

    assert main(alone(counts, parts, "--steps=2", "--optimizer.decay=0")) == 0  # at the end of a round
    for steps in (3, 5):
        assert main(["train", f"--run={parts}", f"--steps={steps}", *QUICK[:2]]) == 0
    assert torch.equal(flat(dpc.load(parts)), flat(dpc.load(whole)))
    assert capsys.readouterr().out.count("Round 2:") == 2
    assert main(["evaluate", f"--run={whole}", "--solvers"]) == 0
    assert "| Free residual |" in (whole / "evaluation-1/tables.md").read_text("utf-8")


def test_two_ranks_share_a_rounds_patterns(counts, tmp_path):
    assert start(alone(counts, tmp_path, "--steps=1", "--rounds.patterns=3", "--devices=2")).wait(300) == 0
    assert checkpoint(tmp_path)["OwnReconstructions"]["owners"] == [0, 1, 2]


def test_patterns_of_which_none_converges_are_refused(tmp_path, rng, capsys):
    np.save(tmp_path / "b.npy", dpc.measure(rng.random((4, 32, 32)), photons=300, seed=0))
    assert main(alone(tmp_path / "b.npy", tmp_path / "run")) == 2
    assert "None of 2 patterns converges" in capsys.readouterr().err


def test_the_free_residual_does_not_reward_a_fit_of_the_noise(make_data, objects, tmp_path):
    np.save(tmp_path / "b.npy", dpc.measure(np.tile(objects, (3, 1, 1)), alpha=3, seed=0))
    held_out = make_data(f"--measurements={tmp_path / 'b.npy'}").held_out("val")
    model, plain = (run_trial(one, *held_out).summary() for one in (dpc.load("photos"), "hio-raar"))
    assert model["free_residual"] < plain["free_residual"] and model["residual"] > 0.9 * plain["residual"]


def test_a_run_that_was_ranked_by_its_residual_starts_its_ranking_anew(tiny, objects, tmp_path):
    np.save(tmp_path / "b.npy", dpc.measure(objects, alpha=3, seed=0))
    run = tmp_path / "run"
    command = tiny(run, f"--measurements={tmp_path / 'b.npy'}")
    assert main([*command, "--steps=1"]) == 0
    for name in ("last", "best"):
        stored = checkpoint(run, name) | {"format": 1, "best": -1e-9}
        del stored["ranking"]
        stored["data"] = stored["data"].replace("(64, 64) ", "(64, 64) 1")
        torch.save(stored, run / f"checkpoints/{name}.ckpt")
    assert main([*command, "--steps=2"]) == 0
    assert checkpoint(run, "best")["batches"] == 2
