"""`deepphasecut evaluate`."""

import csv
import shutil

import numpy as np
import pytest
import torch
from scipy import stats

import deepphasecut as dpc
from deepphasecut.api.trials import Trial
from deepphasecut.cli.main import main
from deepphasecut.evaluation import run as evaluation
from deepphasecut.metrics import SCORES
from deepphasecut.networks import PaperGenerators, weights

QUICK = ["--images=2", "--alphas", "0", "3", "--solvers", "hio"]


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_summary_caps_and_has_students_interval():
    values = np.array([15.0, 25, 31, 90])
    summary = Trial(torch.zeros(4, 1), dict.fromkeys(SCORES, torch.from_numpy(values)), 1).summary()
    capped = values.clip(max=40)
    low, high = stats.t.interval(0.95, 3, capped.mean(), stats.sem(capped))
    assert summary["psnr_raw"] == capped.mean()
    assert summary["psnr_raw_interval"] == pytest.approx((high - low) / 2)
    assert (summary["worst"], summary["failures"], summary["capped"]) == (15, 0.25, 0.25)


def test_a_run_is_scored_as_a_user_would_and_no_result_is_written_over(trained, make_data, tmp_path, capsys):
    run = shutil.copytree(trained, tmp_path / "run")
    assert main(["evaluate", f"--run={run}", *QUICK]) == 0
    out = run / "evaluation-1"
    b, x, *_ = make_data().held_out("test")
    result = dpc.reconstruct(b, dpc.load(run))
    expected = dpc.score(result.image, x) | {"estimated_error": result.error}
    found = [row for row in rows(out / "images.csv") if (row["alpha"], row["method"]) == ("3.0", "model")]
    text = (out / "tables.md").read_text("utf-8")
    for name in ("psnr_aligned", "error", "phase_error", "estimated_error"):
        np.testing.assert_allclose([float(row[name]) for row in found], expected[name], rtol=1e-4)
        np.testing.assert_allclose(
            float(rows(out / "summary.csv")[2][name]), expected[name].mean(), rtol=1e-4
        )
    assert len(rows(out / "summary.csv")) == 4 and (out / "alpha-3.png").is_file()
    assert f"{expected['psnr_aligned'].mean():.2f} ± " in text
    assert f"| {expected['estimated_error'].mean():.3f} | {expected['phase_error'].mean():.3f} ± " in text

    assert main(["evaluate", f"--run={run}", f"--out={out}"]) == 2
    assert "not written over" in capsys.readouterr().err


@pytest.mark.parametrize(("options", "status", "count"), [([], 0, 2), (["--out=runs/mine"], 2, 1)])
def test_two_jobs_never_share_a_folder(options, status, count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["evaluate", "--weights=photos", "--size=32", "--images=2", "--alphas=3", "--solvers", *options]
    statuses = []

    def start_another(*arguments):
        monkeypatch.setattr(evaluation, "evaluate", evaluate)
        statuses.append(main(command))
        evaluate(*arguments)

    evaluate = evaluation.evaluate
    monkeypatch.setattr(evaluation, "evaluate", start_another)
    assert main(command) == 0
    assert statuses == [status] and len(list(tmp_path.glob("runs/*/tables.md"))) == count


def test_the_papers_tables_and_the_ablations_stand_beside_a_run(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", "--data=beads", "--files=4", "--out=frames"]) == 0
    run = tmp_path / "beads-unrolled-simulated"
    assert main(tiny(run, "--data=beads", "--data_dir=frames", "--size=32", "--steps=1")) == 0
    ablation = shutil.copytree(run, tmp_path / "beads-unrolled-no-cycle-simulated")
    weights.save(PaperGenerators("nonnegative", (32, 32), width=2), ablation / weights.FILE_NAME)
    assert main(["evaluate", f"--run={run}", "--images=2", "--alphas", "0", "--solvers"]) == 0
    text = (run / "evaluation-1" / "tables.md").read_text("utf-8")
    assert "images of simulated beads" in text and "32×32" in text and "Table 3 and Table 4" in text
    cells = {line.split(" | ")[0]: line.split(" | ") for line in text.splitlines()}
    assert cells["| no-cycle"][4] == "9.72"
    scores = {row["method"]: row for row in rows(run / "evaluation-1" / "summary.csv")}
    assert float(scores["no-cycle"]["psnr_aligned"]) < float(scores["model"]["psnr_aligned"]) - 5
    assert float(cells["| no-cycle"][1]) == pytest.approx(float(scores["no-cycle"]["psnr_raw"]), abs=0.01)
    assert cells["| no-phasecut"][1] == "not run"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--run=nowhere"], "no run in nowhere"),
        (["--weights=mri"], "trained on complex"),
        (["--solvers", "hoi"], "Did you mean 'hio'"),
        (["--alphas", "nan"], "finite"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(options, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", *options]) == 2
    assert cause in capsys.readouterr().err and not any(tmp_path.iterdir())
