"""`deepphasecut reconstruct`: its outputs, its exit status, and what it does when things go wrong."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from diffraction import intensities, psnr, specimen
from PIL import Image

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.detector import output
from deepphasecut.files import uninterrupted
from deepphasecut.formats import writing

X = specimen(10)
PATTERN = intensities(X, (26, 26))
QUICK = {"kind": "intensity", "starts": 4, "schedule": "160 hio, 40 er", "seed": 7}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work beside a good pattern. Drawing takes longer than phasing here, so tests ask for it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output, "DRAWN", 0)
    np.save("good.npy", PATTERN)


def reconstruct(*arguments):
    return main(["reconstruct", *(f"--{name}={value}" for name, value in QUICK.items()), *arguments])


def written(name):
    """Return the object, the support and the record."""
    path = Path(name)
    if path.suffix in (".cxi", ".h5"):
        with h5py.File(path) as file:
            if path.suffix == ".h5":
                return file["object"][()], file["support"][()], json.loads(file["record"][()])
            image = file["entry_1/image_1"]
            record = json.loads(image["process_1/record"][()])
            return file["entry_1/data_1/data"][()], image["mask"][()] == 0x10000, record
    read = {".npy": np.load, ".tif": tifffile.imread, ".png": lambda at: np.asarray(Image.open(at))}[
        path.suffix
    ]
    return read(path), read(f"{path.stem}.support{path.suffix}"), json.loads(Path(f"{name}.json").read_text())


@pytest.mark.parametrize("name", ["x.cxi", "x.h5", "x.npy", "x.tif", "x.png"])
def test_each_output_holds_object_support_settings_and_seed(name, capsys):
    assert reconstruct("good.npy", f"--out={name}") == 0
    x, support, record = written(name)
    assert psnr(x / 65535 * X.max() if name == "x.png" else x, X) > 40
    assert not x[support == 0].any() and support.astype(bool).mean() < 0.3
    assert (record["format"], record["settings"]["seed"], record["patterns"][0]["converged"]) == (1, 7, True)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("good.npy: converged, residual 0.00")


@pytest.mark.parametrize("name", ["x.cxi", "x.npy", "x.tif"])
def test_files_and_frames_make_one_complex_stack(name):
    np.save("two.npy", [4 * PATTERN, PATTERN])
    reconstruct("good.npy", "two.npy", f"--out={name}", "--constraint=complex")
    x, _, record = written(name)
    (alone,) = dpc.reconstruct_patterns(PATTERN, constraint="complex", **QUICK)
    assert x.dtype == np.complex64 and [one["frame"] for one in record["patterns"]] == [None, 0, 1]
    np.testing.assert_allclose(x, np.multiply.outer([1, 2, 1], alone.image), atol=1e-5)


def test_a_bad_file_or_frame_stops_no_other(capsys):
    Path("empty.h5").touch()
    Path("other").mkdir()
    np.save("other/good.npy", [np.nan * PATTERN, PATTERN])
    assert reconstruct("empty.h5", "gone.tif", "good.npy", "other/good.npy", "--out=objects") == 2
    printed = capsys.readouterr()
    for cause in ("empty.h5 can't be read: it is empty", "gone.tif can't", "frame 0: it is fully masked"):
        assert cause in printed.err
    assert "2 converged, 0 not converged, 3 refused" in printed.out
    assert sorted(path.name for path in Path("objects").glob("*.cxi")) == ["3-good.cxi", "4-good.cxi"]


def test_noise_is_not_a_success(rng, capsys):
    np.save("noise.npy", rng.poisson(9, (26, 26)))
    assert reconstruct("noise.npy", "--out=x.h5") == 3
    assert "NOT CONVERGED" in capsys.readouterr().out and "not converged" in Path("x.h5.html").read_text()


@pytest.mark.parametrize("name", ["x.npy", "x.support.npy", "x.npy.json", "x.npy.html"])
def test_nothing_is_written_over_unless_asked(name, capsys):
    Path(name).write_text("mine")
    assert reconstruct("good.npy", "--out=x.npy") == 2
    assert f"{name} exists" in capsys.readouterr().err and Path(name).read_text() == "mine"
    assert reconstruct("good.npy", "--out=x.npy", "--overwrite") == 0
    assert Path(name).read_bytes() != b"mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out=good.npy", "--overwrite"], "is an input"),
        (["--out=x.jpg"], "suffix of --out"),
        (["--out=good.npy/x.cxi"], "can't be written"),
        (["good.npy", "--out=x.png"], "only one 2-D object"),
        (["--out=x.h5", "--shape", "30", "30"], "good.npy: --shape is 30×30"),
        (["--out=x.h5", "--volume"], "needs 3 axes"),
        (["--out=x.h5", "--model=nowhere"], "nowhere"),
    ],
)
def test_a_bad_request_writes_nothing(arguments, cause, capsys):
    assert reconstruct("good.npy", *arguments) == 2
    assert cause in capsys.readouterr().err and [path.name for path in Path().iterdir()] == ["good.npy"]


def test_a_failed_write_leaves_the_old_output(monkeypatch):
    def fill_the_disk(path, _):
        path.write_text("half")
        raise OSError("No space left on device")

    Path("x.npy").write_text("old")
    monkeypatch.setitem(writing.WRITERS[".npy"], "{name}.json", fill_the_disk)
    assert reconstruct("good.npy", "--out=x.npy", "--overwrite") == 1
    assert Path("x.npy").read_text() == "old" and len(list(Path().iterdir())) == 2


def test_ctrl_c_keeps_what_is_finished():
    np.save("many.npy", [PATTERN] * 5)
    with pytest.raises(KeyboardInterrupt):
        dpc.reconstruct_files(
            "many.npy",
            "x.cxi",
            notify=lambda done: done.frame and signal.default_int_handler(2, None),
            **QUICK,
        )
    x, _, record = written("x.cxi")
    assert len(x) == 2 and record["interrupted"] and psnr(x[1], X) > 40


def test_ctrl_c_waits_for_a_write():
    usual, steps = signal.signal(signal.SIGINT, signal.default_int_handler), []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        steps.append("written")
    signal.signal(signal.SIGINT, usual)
    assert steps == ["written"]


def test_the_page_has_its_pictures_and_keeps_names_as_text(monkeypatch):
    monkeypatch.setattr(output, "DRAWN", 1)
    Path("good.npy").rename("<img src=x>{{7*7}}.npy")
    reconstruct("<img src=x>{{7*7}}.npy", "<b>.npy", "--out=x.h5")
    page = Path("x.h5.html").read_text()
    assert page.count('<img src="data:image/png') == page.count("<img") == 7
    assert "&lt;img src=x&gt;{{7*7}}.npy" in page and "&lt;b&gt;.npy" in page and "Friedel" in page


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "deepphasecut", "reconstruct", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--mask-marks" in done.stdout and "torch" not in done.stderr
