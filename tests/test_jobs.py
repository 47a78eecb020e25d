"""`deepphasecut reconstruct`: its outputs, its exit status, and what it does when things go wrong."""

import errno
import json
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGTERM

import h5py
import numpy as np
import pytest
import tifffile
from diffraction import intensities, psnr, specimen
from PIL import Image

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.detector import job, output
from deepphasecut.formats import writing
from deepphasecut.formats.recordings import arrays_of, opened
from deepphasecut.runtime.files import replacing

X = specimen(10)
PATTERN = intensities(X, (26, 26))
QUICK = {"kind": "intensity", "starts": 4, "schedule": "160 hio, 40 er", "seed": 7}
COMMAND = ["reconstruct", *(f"--{name}={value}" for name, value in QUICK.items())]
READ = {".npy": np.load, ".tif": tifffile.imread, ".png": lambda at: np.asarray(Image.open(at))}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work beside a good pattern. Drawing takes longer than phasing here, so tests ask for it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output, "DRAWN", 0)
    np.save("good.npy", PATTERN)


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """The system's temporary folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    return Path(tempfile.tempdir)


@pytest.fixture(autouse=True)
def handlers():
    """Signals as in a terminal, except that SIGHUP raises where it would kill the tests."""
    usual = {number: signal.signal(number, signal.default_int_handler) for number in (SIGINT, SIGHUP)}
    yield
    for number, handler in usual.items():
        signal.signal(number, handler)


def reconstruct(*arguments):
    return main([*COMMAND, *arguments])


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def written(name):
    """Return the object, the support and the record."""
    path = Path(name)
    if path.suffix in (".cxi", ".h5"):
        with h5py.File(path) as file:
            if path.suffix == ".h5":
                return file["object"][()], file["support"][()], strict(file["record"][()])
            image = file["entry_1/image_1"]
            record = strict(image["process_1/record"][()])
            return file["entry_1/data_1/data"][()], image["mask"][()] == 0x10000, record
    read = READ[path.suffix]
    return read(path), read(path.with_stem(f"{path.stem}.support")), strict(Path(f"{name}.json").read_text())


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def uncertainty_in(name):
    path = Path(name)
    if path.suffix in READ:
        return READ[path.suffix](path.with_stem(f"{path.stem}.uncertainty"))
    with h5py.File(path) as file:
        return file["uncertainty" if path.suffix == ".h5" else "entry_1/image_1/data_error"][()]


@pytest.mark.parametrize("name", ["x.cxi", "x.h5", "x.npy", "x.tif", "x.png"])
def test_each_output_holds_object_support_settings_and_seed(name, capsys):
    assert reconstruct("good.npy", f"--out={name}") == 0
    x, support, record = written(name)
    assert psnr(x / 65535 * X.max() if name == "x.png" else x, X) > 40
    assert not x[support == 0].any() and support.astype(bool).mean() < 0.3
    assert (record["format"], record["settings"]["seed"], record["patterns"][0]["converged"]) == (1, 7, True)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("good.npy: converged, estimated error 0.0") and "residual 0.00" in line


@pytest.fixture(scope="module")
def noisy():
    counts = np.random.default_rng(0).poisson(1e6 * PATTERN / PATTERN.sum())
    (phased,) = dpc.reconstruct_patterns(counts, constraint="complex", **QUICK)
    return phased


@pytest.mark.parametrize("name", ["x.cxi", "x.h5", "x.npy", "x.tif"])
@pytest.mark.parametrize(("unit", "dtype"), [(1, "f4"), (1e-60, "f8")])
def test_each_object_has_its_own_uncertainty(name, unit, dtype, noisy, monkeypatch):
    image, deviation = unit * noisy.image.astype(complex), unit * noisy.uncertainty.astype(float)
    results = (replace(noisy, image=image, uncertainty=times * deviation) for times in (1, 3))
    monkeypatch.setattr(job, "phase", lambda *_: next(results))
    reconstruct("good.npy", "good.npy", f"--out={name}")
    assert uncertainty_in(name).dtype == dtype and deviation.max() > 0
    np.testing.assert_allclose(uncertainty_in(name), [deviation, 3 * deviation], rtol=1e-6)
    np.testing.assert_allclose(written(name)[0], [image, image], rtol=1e-6)


def test_a_picture_of_the_uncertainty_has_the_objects_grey_scale(noisy, monkeypatch):
    deviation, peak = noisy.uncertainty.copy(), abs(noisy.image).max()
    deviation[0, 0] = 1.5 * peak
    monkeypatch.setattr(job, "phase", lambda *_: replace(noisy, uncertainty=deviation))
    reconstruct("good.npy", "--out=x.png")
    np.testing.assert_allclose(uncertainty_in("x.png"), 65535 * np.minimum(deviation / peak, 1), atol=0.51)


@pytest.mark.parametrize("name", ["x.cxi", "x.h5"])
def test_the_object_is_still_the_one_image_of_its_file(name, noisy, monkeypatch):
    monkeypatch.setattr(job, "phase", lambda *_: noisy)
    reconstruct("good.npy", f"--out={name}")
    with opened(Path(name), "object") as (label, stack):
        np.testing.assert_allclose(next(arrays_of(label, stack, 2)), noisy.image, rtol=1e-6)


@pytest.mark.parametrize("name", ["x.cxi", "x.h5", "x.npy"])
def test_a_number_that_json_lacks_is_recorded_as_null(name, noisy, monkeypatch):
    monkeypatch.setattr(job, "phase", lambda *_: replace(noisy, agreement=np.nan, dispersion=np.inf))
    reconstruct("good.npy", f"--out={name}")
    (pattern,) = written(name)[2]["patterns"]
    assert (pattern["agreement"], pattern["dispersion"], pattern["residual"]) == (None, None, noisy.residual)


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


@pytest.mark.parametrize("name", ["x.npy", "x.support.npy", "x.uncertainty.npy", "x.npy.json", "x.npy.html"])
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


def test_one_input_never_takes_a_file_of_anothers_output():
    np.save("good.support.npy", PATTERN)
    assert reconstruct("good.npy", "good.support.npy", "--out=objects", "--format=npy", "--overwrite") == 0
    assert len(list(Path("objects").iterdir())) == 10


def test_a_failed_write_leaves_every_old_file(monkeypatch, temporary, capsys):
    def fill_the_disk(path, _):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "in a library's own words")

    Path("x.npy").write_text("old")
    before = contents()
    monkeypatch.setitem(writing.WRITERS[".npy"], "{name}.json", fill_the_disk)
    assert reconstruct("good.npy", "--out=x.npy", "--overwrite") == 1
    assert contents() == before and not any(temporary.iterdir())
    assert capsys.readouterr().err == "error: x.npy.json can't be written: No space left on device.\n"


needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")


@needs_full_device
@pytest.mark.parametrize("name", ["x.cxi", "x.npy", "x.tif"])
def test_a_full_disk_names_the_file_and_the_result_is_kept_elsewhere(name, temporary, capsys, caplog):
    Path(f"{name}.partial").symlink_to("/dev/full")
    assert reconstruct("good.npy", f"--out={name}") == 1
    assert f"error: {name} can't be written: " in capsys.readouterr().err and list(contents()) == ["good.npy"]
    (kept,) = temporary.glob(f"*/{name}")
    assert str(kept) in caplog.text and psnr(written(kept)[0], X) > 40


@needs_full_device
def test_a_disk_that_fills_in_mid_job_keeps_even_the_last_pattern(monkeypatch, capsys):
    monkeypatch.setattr(job, "_spool", lambda _: Path("/dev/full").open("rb+", buffering=0))  # noqa: SIM115
    np.save("many.npy", [PATTERN] * 3)
    assert reconstruct("many.npy", "--out=x.h5") == 1
    assert "x.h5 can't be written: No space left" in capsys.readouterr().err
    (x,), (support,), record = written("x.h5")
    assert record["interrupted"] and psnr(x, X) > 40 and ((x != 0) <= support).all() and support.mean() < 0.3


@needs_full_device
def test_a_full_disk_names_any_file_that_is_replaced():
    Path("weights.partial").symlink_to("/dev/full")
    with (
        pytest.raises(OSError, match=r"^weights can't be written: No space"),
        replacing(Path("weights")) as at,
    ):
        at.write_text("text")


def test_hdf5_survives_a_disk_that_fills_at_any_byte():
    program = """
import pathlib, resource, numpy
from deepphasecut.formats.writing import Contents, Series, parts_of
series = Series((4, 32, 32), numpy.dtype("f4"), lambda: iter(numpy.ones((4, 32, 32), "f4")))
entry = dict.fromkeys("residual converged agreement resolution pixel_metres file frame".split(), 0)
contents = Contents(*[series] * 3, {"format": 1, "settings": {"seed": 0}, "patterns": [entry] * 4})
for room in [*range(0, 32000, 1000), 10**6]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, 10**6))
    for path in map(pathlib.Path, ("x.h5", "x.cxi")):
        try:
            parts_of(path)[path](path, contents)
        except OSError as error:
            print(error.errno)
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.split()) == (0, "", [str(errno.EFBIG)] * 64)
    assert (written("x.h5")[0] == 1).all() and (written("x.cxi")[0] == 1).all()


@pytest.mark.parametrize("number", [SIGINT, SIGTERM, SIGHUP], ids=lambda number: number.name)
def test_a_signal_keeps_what_is_finished(number):
    np.save("many.npy", [PATTERN] * 200)
    handler = "default_int_handler" if number == SIGINT else "SIG_DFL"  # whatever the tests' own parent set
    program = (
        f"import signal; signal.signal({number}, signal.{handler})\n"
        "import deepphasecut.detector.output as output; output.DRAWN = 0; import deepphasecut.__main__"
    )
    command = [sys.executable, "-c", program, *COMMAND, "many.npy", "--out=x.cxi"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as running:
        lines = [running.stdout.readline(), running.stdout.readline()]
        running.send_signal(number)
        lines += running.stdout.readlines()
        message = running.stderr.read()
    x, _, record = written("x.cxi")
    assert running.returncode == 128 + number and record["interrupted"]
    assert len(lines) <= len(x) < 200 and psnr(x[-1], X) > 40
    assert message == f"Stopped early. The {len(x)} finished pattern(s) are in x.cxi.\n"
    assert sorted(contents()) == ["good.npy", "many.npy", "x.cxi", "x.cxi.html"]


def signalling(monkeypatch, owner, name, number):
    """Have a signal arrive whenever that function starts."""
    usual = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: signal.raise_signal(number) or usual(*given))


@pytest.mark.parametrize("number", [SIGINT, SIGHUP], ids=lambda number: number.name)
@pytest.mark.parametrize(
    ("steps", "count"), [(["evidence_of"], 1), (["page"], 2), (["evidence_of", "page"], 1)], ids=str
)
def test_signals_wait_while_results_are_stored(monkeypatch, number, steps, count):
    for step in steps:
        signalling(monkeypatch, output, step, number)
    assert reconstruct("good.npy", "good.npy", "--out=x.h5") == 130
    x, _, record = written("x.h5")
    assert len(x) == count and record["interrupted"] == (count == 1)
    assert signal.getsignal(number) is signal.default_int_handler


@pytest.mark.parametrize("heard", [0, 2], ids=["nohup", "a caller's handler"])
def test_a_signal_that_stops_no_program_stops_no_job(monkeypatch, heard):
    numbers = []
    signal.signal(SIGHUP, (lambda number, _: numbers.append(number)) if heard else signal.SIG_IGN)
    signalling(monkeypatch, job, "phase", SIGHUP)
    assert reconstruct("good.npy", "good.npy", "--out=x.h5") == 0
    assert numbers == [SIGHUP] * heard


@pytest.mark.parametrize("suffix", [".cxi", ".npy"])
def test_a_part_replaces_no_earlier_result_and_is_kept_beside_it(suffix, monkeypatch, caplog):
    arguments = ["good.npy", "good.npy", f"--out=x{suffix}", "--overwrite"]
    assert reconstruct(*arguments) == 0
    signalling(monkeypatch, output, "evidence_of", SIGINT)
    for part in (f"x.interrupted-1{suffix}", f"x.interrupted-2{suffix}"):
        before = contents()
        assert reconstruct(*arguments) == 130
        (x,), _, record = written(part)
        assert psnr(x, X) > 40 and record["interrupted"] and f"are in {part}" in caplog.text
        assert before.items() < contents().items()


@pytest.mark.parametrize(
    "options", [["--out=x.npy"], ["--out=x.npy", "--overwrite"], ["--out=x.support.npy"]]
)
def test_a_second_job_is_refused_the_output_of_a_running_one(options, capsys):
    statuses = []
    (first,) = dpc.reconstruct_files(
        "good.npy",
        Path("x.npy").absolute(),
        notify=lambda _: statuses.append(reconstruct("good.npy", *options, "--seed=8")),
        **QUICK,
    )
    assert statuses == [2] and "Another job is writing x." in capsys.readouterr().err
    assert first.converged and written("x.npy")[2]["settings"]["seed"] == 7


def test_a_killed_job_holds_no_output():
    program = (
        "import os, pathlib; from deepphasecut.runtime.files import claimed\n"
        "with claimed(pathlib.Path('x.h5')): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(contents()) == 2
    assert reconstruct("good.npy", "--out=x.h5") == 0
    assert sorted(contents()) == ["good.npy", "x.h5", "x.h5.html"]


def test_a_file_that_appears_during_the_job_is_not_written_over():
    def write_mine(outcome):
        if not outcome.error:
            Path("x.h5").write_text("mine")

    _, last = dpc.reconstruct_files("good.npy", "x.h5", notify=write_mine, **QUICK)
    assert Path("x.h5").read_text() == "mine" and "x.new-1.h5" in last.error
    assert psnr(written("x.new-1.h5")[0], X) > 40


def test_the_page_has_its_pictures_and_keeps_names_as_text(monkeypatch):
    monkeypatch.setattr(output, "DRAWN", 1)
    Path("good.npy").rename("<img src=x>{{7*7}}.npy")
    reconstruct("<img src=x>{{7*7}}.npy", "<b>.npy", "--out=x.h5")
    page = Path("x.h5.html").read_text()
    assert page.count('<img src="data:image/png') == page.count("<img") == 9
    assert "&lt;img src=x&gt;{{7*7}}.npy" in page and "&lt;b&gt;.npy" in page and "(13.00, 13.00)" in page


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "deepphasecut", "reconstruct", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--mask-marks" in done.stdout and "torch" not in done.stderr
