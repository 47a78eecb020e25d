"""Run folders of format 1 resume.

The archive was written by version 0.1.0. It holds a run of two batches for each model, and the config.yaml of
each data set's defaults. The paper model's larger tensors are set to a constant, so that they compress.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
import yaml
from test_runs import rows

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.config import Config
from deepphasecut.datamodules import simulators
from deepphasecut.report.page import write_report
from deepphasecut.training.folder import CONFIG, check_ownership, run_folder, stored_settings

OPTIONS = "--network.width=1 --network.discriminator_width=1 --validation.images=1 --size=32"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("model", ["unrolled", "paper"])
def test_a_run_resumes_with_its_weights_optimizers_and_charts(released, model, capsys):
    run = released / model
    before, weights = rows(run), dpc.load(run).state_dict()
    options = [f"--model={model}", f"--run={run}", *OPTIONS.split(), "--validation.baselines=[]"]
    assert main(["train", *options, "--wandb.mode=disabled", "--devices=1", "--steps=3"]) == 0
    assert "at batch 2" in capsys.readouterr().out
    assert [{name: row[name] for name in before[0]} for row in rows(run)[:-1]] == before
    for name, tensor in dpc.load(run).state_dict().items():
        torch.testing.assert_close(tensor, weights[name], atol=0.01, rtol=0)
    checkpoint = torch.load(run / "checkpoints/last.ckpt", weights_only=True)
    assert {name.split(".")[0] for name in checkpoint["state_dict"]} == {"generators", "discriminators"}
    optimizers = checkpoint["optimizer_states"]
    assert [optimizer["state"][0]["step"] for optimizer in optimizers] == [3, 3]


def test_stored_baselines_and_worst_images_without_the_errors_still_serve(released, make_data, capsys):
    run = released / "unrolled"
    options = [*OPTIONS.split(), "--validation.baselines=[hio]"]
    old = {"psnr_raw": 1.0, "psnr_aligned": 2.0, "ssim_raw": 0.3, "ssim_aligned": 0.4, "residual": 0.5}
    for split in ("val", "test"):
        images = 0.75 * make_data(*options).held_out(split)[1]
        outcome = {"scores": old | {"capped": 0.0}, "seconds": 1.0, "images": images}
        torch.save({"hio": outcome}, run / f"baselines-{split}.pt")
    (run / "pictures").mkdir()
    (run / "pictures/worst.json").write_text(json.dumps(["test", 2, ["H"], [[0, old, ""]]]))
    write_report(run, parse(options), 2, {})
    assert "<td>0.400</td>" in (run / "report.html").read_text()

    assert main(["train", f"--run={run}", *options, "--wandb.mode=disabled", "--devices=1", "--steps=3"]) == 0
    assert "same pattern 1.00 2.00 0.300 0.400 0.250 0.000 0%" in " ".join(capsys.readouterr().out.split())
    *earlier, last = rows(run)
    assert (last["val/psnr_aligned/hio"], last["val/error/hio"]) == ("2", "0.25")
    assert float(last["val/error/H"]) > 0 and not any(row["val/error/H"] for row in earlier)


@pytest.mark.parametrize("model", ["unrolled", "paper"])
def test_a_run_is_evaluated(released, model):
    assert main(["evaluate", f"--run={released / model}", "--images=1", "--alphas=3", "--solvers"]) == 0
    assert "| Error | Estimated error |" in (released / model / "evaluation-1/tables.md").read_text("utf-8")


def test_a_run_that_overlooked_its_datas_mark_resumes_in_its_own_folder(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulators.write("celeba", Path("data/celeba/inner"), 4)
    arguments = tiny("", "--data=celeba", "--size=32")
    with monkeypatch.context() as patch:
        patch.setattr(Config, "label_simulated", lambda _: None)
        assert main([*arguments, "--steps=1"]) == 0
    assert main([*arguments, "--steps=2"]) == 0
    assert "Resuming runs/celeba-unrolled/" in capsys.readouterr().out
    assert dpc.load("runs/celeba-unrolled").simulated


def test_each_default_command_still_owns_its_folder(released):
    folders = sorted((released / "defaults").iterdir())
    assert len(folders) == 12
    for folder in folders:
        data, model = folder.name.split("-")
        config = parse([f"--data={data}", f"--model={model}", f"--run={folder}"], resuming=True)
        check_ownership(folder, config)
        assert config.steps == stored_settings(folder)["steps"] and not config.denoiser_options


def test_a_shipped_recipe_resumes_its_run_as_that_began(released, monkeypatch):
    monkeypatch.chdir(released)
    folder = shutil.copytree(released / "defaults/photos-unrolled", "runs/photos-unrolled-photos")
    stored = yaml.safe_load(Path(folder, CONFIG).read_text()) | {
        "experiment": "shipped/photos",
        "steps": 900,
    }
    Path(folder, CONFIG).write_text(yaml.safe_dump(stored))
    config = parse(["--experiment=shipped/photos"], resuming=True)
    check_ownership(Path(folder), config)
    assert (run_folder(config), config.data, config.steps) == (Path(folder), "photos", 900)
