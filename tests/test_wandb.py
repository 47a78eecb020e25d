"""What an offline W&B run really holds, read back from its files."""

import json
import struct
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import wandb
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record

from deepphasecut.config import Config
from deepphasecut.training.loggers import wandb_logger

BLOCK, HEADER = 32768, 7


def records(path):
    """Yield the protobuf records of a .wandb file, which are framed as in a LevelDB log."""
    data, position, pieces = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if BLOCK - position % BLOCK < HEADER:
            position += BLOCK - position % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pieces += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""


@pytest.fixture(scope="module")
def logged(tiny, fastmri_folder, tmp_path_factory):
    """A run on complex data by a user who is not logged in, stopped at 3 batches and extended to 6."""
    run = tmp_path_factory.mktemp("logged")
    options = ["--data=fastmri", f"--data_dir={fastmri_folder}", "--wandb.mode=auto"]
    options.append("--validation.baselines=[hio,alternating-ml,alternating-ml-coded]")
    for steps in (3, 6):
        command = [sys.executable, "-m", "deepphasecut", *tiny(run, *options, f"--steps={steps}")]
        job = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert job.returncode == 0, job.stderr
    files = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    stored = [record for file in files for record in records(file)]
    history = [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        for record in stored
        if record.HasField("history")
    ]
    return SimpleNamespace(run=run, job=job, files=files, records=stored, history=history)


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
        return Mock(url="https://wandb.test/run", dir=tmp_path / "files")

    monkeypatch.setattr(wandb, "login", lambda prompt, verify: not prompt)
    monkeypatch.setattr(wandb, "init", init)
    with wandb_logger(tmp_path, Config()):
        assert started == modes
    assert ("https://wandb.test/run" if reachable else "no route") in capsys.readouterr().out
