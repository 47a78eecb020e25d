"""What an offline W&B run really holds, read back from its files, and what a stand-in service gets."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import wandb
import yaml
from filelock import FileLock
from PIL import Image
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.config import RECIPES, Config
from deepphasecut.datamodules import simulators
from deepphasecut.training.folder import run_folder
from deepphasecut.training.loggers import wandb_logger
from deepphasecut.training.offline import last_batch, records, write_records


@pytest.fixture(scope="module")
def logged(tiny, fastmri_folder, tmp_path_factory):
    """A run on complex data by a user who is not logged in, stopped at 3 batches and extended to 6."""
    run = tmp_path_factory.mktemp("logged")
    options = ["--data=fastmri", f"--data_dir={fastmri_folder}", "--wandb.mode=auto"]
    options += ["--wandb.pictures=true", "--wandb.weights=true"]
    options.append("--validation.baselines=[hio,alternating-ml,alternating-ml-coded]")
    for steps in (3, 6):
        command = [sys.executable, "-m", "deepphasecut", *tiny(run, *options, f"--steps={steps}")]
        job = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert job.returncode == 0, job.stderr
    files = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    stored = [record for file in files for record in records(file)]
    return SimpleNamespace(run=run, job=job, files=files, records=stored, history=history_of(stored))


def history_of(stored):
    return [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        for record in stored
        if record.HasField("history")
    ]


def series(history, key):
    return {row["batch"]: row[key] for row in history if key in row}


def test_the_user_is_told_where_pictures_go_and_sees_the_comparison(logged):
    assert f"not logged in to W&B, so charts and pictures stay in {logged.run / 'wandb'}" in logged.job.stdout
    for text in (
        "hio, same pattern",
        "alternating-ml, same pattern",
        "alternating-ml, 8 masks",
        "comparison.png",
    ):
        assert text in logged.job.stdout
    assert logged.job.stderr == ""


def test_both_jobs_are_one_run_on_one_axis(logged):
    assert len(logged.files) == 2
    assert len({record.run.run_id for record in logged.records if record.HasField("run")}) == 1
    assert any(r.metric.glob_name == "*" and r.metric.step_metric == "batch" for r in logged.records)
    for name in ("phasecut", "cycle", "adversarial", "discriminators"):
        assert list(series(logged.history, f"loss/{name}")) == [1, 2, 3, 4, 5, 6]
    assert series(logged.history, "gradient_share/adversarial")


def test_baselines_are_level_lines_beside_the_model(logged):
    assert list(series(logged.history, "val/psnr_aligned/H")) == [3, 6]
    for name in ("hio", "alternating-ml", "alternating-ml-coded"):
        line = series(logged.history, f"val/psnr_aligned/{name}")
        assert line[3] == line[6] > 5
    assert series(logged.history, "val/psnr_aligned/alternating-ml-coded")[3] > 35
    for score in ("error", "phase_error"):
        coded, model = (series(logged.history, f"val/{score}/{one}") for one in ("alternating-ml-coded", "H"))
        assert 0 < coded[3] == coded[6] < model[6]


def test_each_validation_has_a_sheet_of_pictures_with_phase(logged):
    sheets = series(logged.history, "val/reconstructions.filenames")
    assert list(sheets) == [3, 6]
    with Image.open(logged.files[-1].parent / "files" / sheets[6][0]) as sheet:
        assert sheet.width == 8 * 144 and np.asarray(sheet).std() > 30


def test_no_file_name_or_header_of_the_data_is_logged(logged):
    for folder in (file.parent for file in logged.files):
        for path in [*folder.glob("*.wandb"), *(folder / "files").rglob("*.*")]:
            assert b"CONFIDENTIAL" not in path.read_bytes(), path


@pytest.mark.parametrize(("reachable", "modes"), [(True, ["online"]), (False, ["online", "offline"])])
def test_a_logged_in_user_goes_online_unless_that_fails(monkeypatch, tmp_path, capsys, reachable, modes):
    started = []

    def init(mode, **_):
        started.append(mode)
        if mode == "online" and not reachable:
            raise wandb.errors.CommError("no route")
        return Mock(url="https://wandb.test/run", dir=tmp_path / "files", summary={})

    monkeypatch.setattr(wandb, "login", lambda prompt, verify: not prompt)
    monkeypatch.setattr(wandb, "init", init)
    with wandb_logger(tmp_path, Config()):
        assert started == modes
    assert ("https://wandb.test/run" if reachable else "no route") in capsys.readouterr().out


def test_every_panel_of_the_saved_dashboard_has_its_key_in_a_run(logged, service, capsys):
    assert main(["dashboard", "--wandb.project=knees"]) == 0
    assert f"{service.url}/lab/knees?nw=" in capsys.readouterr().out
    (view,) = service.asked("UpsertView2")
    sections = json.loads(view["spec"])["section"]["panelBankConfig"]["sections"]
    held = {key.partition(".")[0] for row in logged.history for key in row}
    panels = [panel["config"] for section in sections for panel in section["panels"]]
    assert len(panels) > 15
    for panel in panels:
        if "panel2Config" in panel:
            keys = [panel["panel2Config"]["exp"]["fromOp"]["inputs"]["key"]["val"]]
        else:
            keys = panel.get("mediaKeys") or [panel["xAxis"], *panel["metrics"]]
        assert set(keys) <= held


def test_a_refused_dashboard_is_one_message(service, capsys):
    service.refuses = ["UpsertView2"]
    assert main(["dashboard", "--entity=others"]) == 2
    assert "did not save the dashboard" in capsys.readouterr().err


def test_sync_leaves_a_live_job_for_later(logged, tmp_path, capsys):
    run = shutil.copytree(
        logged.run, tmp_path / "run", symlinks=True, ignore=shutil.ignore_patterns("*.synced")
    )
    with FileLock(run / ".lock"):
        assert main(["sync", "--dry", f"--run={run}"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [str(run / logged.files[0].relative_to(logged.run))]


def test_sync_joins_the_jobs_and_sends_tables_and_weights_but_no_path(logged, service, capsys):
    assert main(["sync", f"--run={logged.run}"]) == 0
    assert [row["batch"] for row in service.history if "loss/cycle" in row] == [1, 2, 3, 4, 5, 6]
    assert service.files["/artifact/model.safetensors"] == (logged.run / "best.safetensors").read_bytes()
    table = json.loads(service.files["/artifact/val/worst_first.table.json"])
    scores = [row[table["columns"].index("psnr_aligned")] for row in table["data"]]
    assert {"error", "phase_error"} < set(table["columns"])
    assert scores[0] < scores[1] and all(row[-1]["_type"] == "image-file" for row in table["data"])
    assert not any(
        secret in body for body in service.received for secret in (b"CONFIDENTIAL", bytes(logged.run))
    )
    assert main(["sync", f"--run={logged.run}"]) == 0
    assert capsys.readouterr().out == f"Nothing in {logged.run} waits to be sent.\n"


def test_sync_fails_when_the_service_refuses_and_says_what_is_elsewhere(
    service, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "cluster"))
    with wandb_logger(tmp_path, parse(["--wandb.mode=offline"])) as logger:
        logger.log_weights(RECIPES / "sweep.yaml", "name")
    shutil.rmtree(tmp_path / "cluster")
    service.refuses = ["UpsertBucket"]
    assert main(["sync", f"--run={tmp_path}"]) == 1
    printed = capsys.readouterr()
    assert "they are where it trained" in printed.out and "did not take all" in printed.err


@pytest.mark.parametrize(("command", "cause"), [("dashboard", "not logged in"), ("sync", "no W&B run in")])
def test_commands_say_what_is_missing(command, cause, tmp_path, capsys):
    assert main([command, f"--run={tmp_path}"]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("mode", ["offline", "auto"])
def test_batches_that_a_killed_job_charted_are_not_charted_again(service, tmp_path, mode):
    for batches in ([1, 2, 3], [2, 3, 4]):
        with wandb_logger(tmp_path, parse([f"--wandb.mode={mode}"])) as logger:
            for batch in batches:
                logger.log_metrics({"loss/cycle": 1}, batch)
    offline = history_of(record for log in tmp_path.glob("wandb/offline*/*.wandb") for record in records(log))
    assert sorted(row["batch"] for row in offline + service.history) == [1, 2, 3, 4]


def test_a_log_that_was_cut_short_ends_at_its_last_whole_batch(tmp_path):
    with wandb_logger(tmp_path, parse(["--wandb.mode=offline"])) as logger:
        for batch in range(1, 301):
            logger.log_metrics({"long" * 250: 1}, batch)
    assert last_batch(tmp_path / "wandb") == 300
    (log,) = tmp_path.glob("wandb/offline*/*.wandb")
    whole = log.read_bytes()
    for size in (0, 9 * 32768, len(whole) - 9999):
        log.write_bytes(whole[:size])
        batches = [row["batch"] for row in history_of(records(log))]
        assert last_batch(tmp_path / "wandb") == len(batches) < 300


def test_each_trial_of_the_sweep_has_its_values_and_a_folder_of_its_own(logged, monkeypatch):
    sweep = yaml.safe_load((RECIPES / "sweep.yaml").read_text())
    assert series(logged.history, sweep["metric"]["name"])
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    for end in ("min", "max"):
        values = {name: limits[end] for name, limits in sweep["parameters"].items()}
        given = create_sweep_command_args({"args": {name: {"value": one} for name, one in values.items()}})
        config = parse([*sweep["command"][3:-1], *given["args"]])
        assert [config.loss.kappa, config.loss.rho, config.optimizer.lr] == list(values.values())
        monkeypatch.setenv("WANDB_RUN_ID", end)
        assert str(run_folder(config)) == f"runs/photos-unrolled-sweep/{end}"


@pytest.mark.parametrize(
    ("options", "pictures", "weights"),
    [
        ("--data=beads --simulated=true", True, True),
        ("--data=photos", True, True),
        *((f"--data={name}", False, False) for name in ("beads", "celeba", "fastmri", "natural", "phantoms")),
        ("--measurements=b.npy", False, False),
        ("--data=folder --wandb.pictures=true", True, False),
        ("--data=folder --wandb.weights=true", False, True),
    ],
)
def test_only_embedded_and_simulated_data_are_sent_unasked(options, pictures, weights):
    config = parse(options.split())
    assert (config.sends_pictures, config.sends_weights) == (pictures, weights)


def sent(service):
    """Return which kinds of things the service has got."""
    signs = {
        "pictures": b"\x89PNG",
        "weights": b"model.safetensors",
        "packages": b"torch==",
        "host": b"NODE-7",
    }
    everything = b"".join(service.received)
    return {kind for kind, sign in signs.items() if sign in everything}


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """The options for files in CelebA's layout, which nothing marks as simulated."""
    root = tmp_path_factory.mktemp("faces")
    simulators.write("celeba", root, 4)
    (root / "SIMULATED.txt").unlink()
    return ["--data=celeba", f"--data_dir={root}", "--size=32", "--steps=1"]


@pytest.mark.parametrize("mode", ["auto", "offline"])
@pytest.mark.parametrize("asked", [[], ["pictures"], ["weights"]])
def test_licensed_data_send_only_what_is_asked_for(tiny, faces, service, tmp_path, capsys, mode, asked):
    options = [f"--wandb.{kind}=true" for kind in asked]
    assert main(tiny(tmp_path, *faces, f"--wandb.mode={mode}", *options)) == 0
    first_lines = capsys.readouterr().out.partition("Training ")[0]
    if mode == "offline":  # W&B's own command, which sends all that a log holds.
        subprocess.run([sys.executable, "-m", "wandb", "sync", *tmp_path.glob("wandb/offline*")], check=True)
    assert sent(service) == set(asked) and series(service.history, "val/psnr_aligned/H")
    for kind in ("pictures", "weights"):
        assert (f"add --wandb.{kind}=true" in first_lines) == (kind not in asked)
    assert "Validation at batch 1" in (tmp_path / "report.html").read_text()


def test_no_record_names_the_host(logged):
    assert any(record.HasField("stats") for record in logged.records)
    assert not any(record.run.host or record.stats.sample.writer.hostname for record in logged.records)


@pytest.mark.parametrize(
    ("licensed", "options", "wanted"),
    [
        (True, [], set()),
        (True, ["--wandb.pictures=true"], {"pictures"}),
        (True, ["--wandb.weights=true"], {"weights"}),
        (False, [], {"pictures", "weights"}),
        (False, ["--wandb.pictures=false"], {"weights"}),
    ],
)
def test_sync_holds_back_what_a_released_version_logged_unasked(
    tiny, faces, service, tmp_path, monkeypatch, capsys, licensed, options, wanted
):
    init = wandb.init

    def as_released(settings, **named):
        settings.host, settings.x_save_requirements, settings.x_stats_typed = "NODE-7", True, True
        return init(settings=settings, **named)

    with monkeypatch.context() as patch:
        patch.setattr(wandb, "init", as_released)
        patch.setattr(Config, "private", False)
        assert main(tiny(tmp_path, *(faces if licensed else faces[2:]), "--wandb.mode=offline")) == 0
    (log,) = tmp_path.glob("wandb/offline*/*.wandb")
    before = log.read_bytes()
    assert all(text in before for text in (b"NODE-7", b"requirements.txt", b".png", b"model.safetensors"))

    assert main(["sync", "--dry", f"--run={tmp_path}", *options]) == 0
    assert ("add --wandb.pictures=true" in capsys.readouterr().out) == ("pictures" not in wanted)
    assert main(["sync", f"--run={tmp_path}", *options]) == 0
    assert sent(service) == wanted and log.read_bytes() == before
    assert series(service.history, "loss/cycle") and series(service.history, "test/psnr_aligned/H")
    assert bool(series(service.history, "val/reconstructions")) == ("pictures" in wanted)


def test_a_written_log_is_what_wandb_itself_writes(tmp_path):
    with wandb_logger(tmp_path, parse(["--wandb.mode=offline"])) as logger:
        for batch in range(1, 201):
            logger.log_metrics({"a" * (70_000 if batch == 9 else 7 * batch): 1}, batch)
    (log,) = tmp_path.glob("wandb/offline*/*.wandb")
    write_records(tmp_path / "copy", records(log))
    assert list(records(tmp_path / "copy")) == list(records(log))
    assert (tmp_path / "copy").stat().st_size == log.stat().st_size > 10 * 32768


def test_a_long_run_sends_thinned_rows_and_every_held_out_score(tiny, tmp_path, monkeypatch):
    sent = []
    monkeypatch.setattr("deepphasecut.training.loggers.MOST_POINTS", 2)
    monkeypatch.setattr(wandb.Run, "log", lambda _, row: sent.append(row))
    assert (
        main(tiny(tmp_path, "--size=32", "--steps=8", "--validation.images=1", "--wandb.mode=offline")) == 0
    )
    for name, batches in (("loss/cycle", [1, 4, 8]), ("val/error/H", [3, 6, 8])):
        assert [row["batch"] for row in sent if name in row] == batches
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 9
