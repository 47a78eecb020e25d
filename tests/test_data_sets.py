"""Each data set from files in its real layout, the cache, and recorded measurements."""

import errno
import gc
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from test_runs import rows

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.config import DATA_SETS, Config
from deepphasecut.datamodules import CelebA, Folder, simulators
from deepphasecut.datamodules.beads import find_clusters
from deepphasecut.datamodules.simulators import microscope
from deepphasecut.training.offline import records

PICTURED = [name for name in DATA_SETS if name != "patterns"]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Return the options for six simulated files of a data set, one folder down as after unzipping."""
    root = tmp_path_factory.mktemp("simulated")
    for name in simulators.SIMULATORS:
        assert main(["simulate", f"--data={name}", f"--out={root / name / 'déjà vu'}", "--files=6"]) == 0
    return lambda name: [f"--data={name}", *([f"--data_dir={root / name}"] * (name != "photos"))]


@pytest.fixture
def pictures(tmp_path, rng):
    """A folder of twelve pictures."""
    root = tmp_path / "pictures"
    (root / "nested").mkdir(parents=True)
    for number in range(12):
        Image.fromarray(rng.integers(256, size=(64, 64), dtype=np.uint8)).save(root / f"nested/{number}.png")
    return root


def everything(data):
    return {split: images.spread(len(images)) for split, images in data.images.items()}


@pytest.mark.parametrize("name", [name for name in PICTURED if name != "crystals"])
@pytest.mark.parametrize("model", ["unrolled", "paper"])
def test_every_data_set_trains_both_models_on_oblong_images(simulated, tiny, tmp_path, name, model):
    size = {"unrolled": (32, 48), "paper": (47, 33)}[model]
    options = [f"--model={model}", "--size={}x{}".format(*size), "--steps=2"]
    assert main(tiny(tmp_path, *simulated(name), *options)) == 0
    assert dpc.load(tmp_path).shape == size
    assert dpc.load(tmp_path).constraint == ("complex" if name in ("fastmri", "phantoms") else "nonnegative")


@pytest.mark.parametrize("name", PICTURED)
def test_no_source_or_image_is_in_two_splits(simulated, make_data, name):
    data = make_data(*simulated(name))
    sources = [source.name for split in data.splits for source in split]
    assert all(data.splits) and len(set(sources)) == len(sources) and "camera.png" not in sources
    owners = {}
    for split, images in everything(data).items():
        assert np.abs(images).max() <= 1.0001
        assert all(owners.setdefault(image.tobytes(), split) == split for image in images)


@pytest.mark.parametrize("name", PICTURED)
def test_measurements_are_of_the_measured_side_alone(simulated, make_data, name):
    data = make_data(*simulated(name), "--batch.alpha=[0,0]")
    data.draw_image = lambda images, rng: np.full(data.shape, images is data.images["measured"], np.float32)
    marked = data.measured(data.draw(0))
    peak = (np.prod(data.shape) / 2 ** len(data.shape)) ** 0.5
    assert marked.b.flatten(1)[:, 0].tolist() == pytest.approx([peak, peak])
    assert not marked.x.any() and not marked.clean.any()


@pytest.mark.parametrize("below", ["", "déjà vu", "déjà vu/img_align_celeba"])
def test_a_folder_from_simulate_counts_as_simulated_from_any_level(simulated, below):
    folder = Path(parse(simulated("celeba")).data_dir, below)
    config = parse(["--data=celeba", f"--data_dir={folder}"])
    assert config.name == "celeba-unrolled-simulated" and config.private
    assert CelebA(Config(data="celeba", data_dir=str(folder))).config.simulated


def test_a_simulation_beside_the_data_does_not_label_them(pictures):
    simulators.write("folder", pictures.with_name("beside"), 1)
    assert not parse(["--data=folder", f"--data_dir={pictures}"]).simulated


def test_a_simulated_run_says_so(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(simulators.SIMULATORS, "fastmri", simulators.SIMULATORS["fastmri"]._replace(files=4))
    assert main(tiny(tmp_path, "--data=fastmri", "--simulated=true", "--steps=1")) == 0
    assert "The data are simulated" in capsys.readouterr().out
    assert dpc.load(tmp_path).simulated and "is on simulated data" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("ablation", ["no-cycle", "no-phasecut", "no-adversarial", "g-alone", "h-alone"])
def test_ablations_train_and_load(tiny, tmp_path, ablation):
    assert main(tiny(tmp_path, "--model=paper", f"--experiment={ablation}", "--steps=1")) == 0
    networks = {name.split(".")[0] for name in dpc.load(tmp_path).state_dict()}
    assert networks == {"g-alone": {"phase"}, "h-alone": {"refiner"}}.get(ablation, {"phase", "refiner"})
    absent = [
        term for term in ("cycle", "phasecut", "adversarial") if not float(rows(tmp_path)[0][f"loss/{term}"])
    ]
    assert absent == [ablation.removeprefix("no-")] * ablation.startswith("no-")


def test_celeba_splits_as_the_paper_does(tmp_path, monkeypatch):
    monkeypatch.setattr("deepphasecut.datamodules.celeba.find", lambda *_: range(202_599))
    splits = CelebA(Config(data="celeba", data_dir=str(tmp_path))).splits
    assert (len(splits.pictures) + len(splits.measured), len(splits.val), splits.test[0]) == (
        199_000,
        1_121,
        200_121,
    )


def test_celeba_is_the_grey_centre_from_the_folder_or_the_zip(simulated, make_data, tmp_path):
    data = make_data(*simulated("celeba"))
    with Image.open(data.splits.test[0]) as face:
        expected = face.convert("F").crop((35, 55, 143, 163)).resize((64, 64), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(data.images["test"][0], np.asarray(expected) / 255, atol=1e-5)
    archive = shutil.make_archive(tmp_path / "faces", "zip", data.root)
    for place in (archive, tmp_path):
        np.testing.assert_equal(
            everything(make_data("--data=celeba", f"--data_dir={place}")), everything(data)
        )


def test_natural_tests_on_set12_where_it_is_present(simulated, make_data, tmp_path):
    data = make_data(*simulated("natural"))
    assert "Set12 is absent" in data.notes[-1]
    root = shutil.copytree(data.root, tmp_path / "natural")
    ramp = np.tile(np.arange(256, dtype=np.uint8).repeat(2), (512, 1))
    for folder in ("Set12", "BSDS300/images/test"):
        (root / folder).mkdir(parents=True)
        Image.fromarray(ramp).save(root / folder / "01.png")
    data = make_data("--data=natural", f"--data_dir={root}")
    assert data.notes[-1] == "Found 6 photographs of DIV2K and 1 of BSD300. The test set is Set12."
    (whole,) = everything(data)["test"]
    np.testing.assert_allclose(whole[0], np.linspace(0, 1, 64), atol=0.01)


@pytest.mark.parametrize("dark", [True, False])
def test_clusters_are_found_where_they_are(rng, dark):
    centres = np.array([[100, 150], [300, 700], [800, 400]])
    frame = microscope.intensity(microscope.transmission(centres @ [1, 1j]), rng)
    found = find_clusters(frame if dark else 2 - frame)
    np.testing.assert_allclose(sorted(found.tolist()), centres, atol=4)


def test_a_folder_trains_at_any_size_and_may_be_complex(tiny, tmp_path, rng):
    for number in range(4):
        np.save(tmp_path / f"{number}.npy", rng.random((2, 50, 90)) * (1j if number == 2 else 1))
    assert (
        main(tiny(tmp_path / "run", "--data=folder", f"--data_dir={tmp_path}", "--size=36×70", "--steps=1"))
        == 0
    )
    # The run lies among its data, and its own pictures must not become some.
    assert (
        main(tiny(tmp_path / "run", "--data=folder", f"--data_dir={tmp_path}", "--size=36x70", "--steps=2"))
        == 0
    )
    model = dpc.load(tmp_path / "run")
    assert (model.shape, model.constraint) == ((36, 70), "complex")


def test_clutter_and_links_change_nothing_and_sources_stay_untouched(make_data, pictures):
    clean = everything(make_data("--data=folder", f"--data_dir={pictures}"))
    (pictures / "__MACOSX").mkdir()
    for name in (".DS_Store", "Thumbs.db", "nested/._1.png", "__MACOSX/1.png"):
        (pictures / name).write_text("clutter")
    (pictures / "nested/again.png").symlink_to("1.png")
    (pictures / "nested/loop").symlink_to("..")
    before = {path: path.lstat().st_mtime_ns for path in pictures.rglob("*")}
    data = make_data("--data=folder", f"--data_dir={pictures}")
    np.testing.assert_equal(everything(data), clean)
    assert not data.notes and before == {path: path.lstat().st_mtime_ns for path in pictures.rglob("*")}


def test_a_few_bad_files_are_named_and_many_stop_the_run(make_data, pictures):
    (pictures / "nested/0.png").write_text("not a picture")
    Image.new("L", (20, 80), 9).save(pictures / "nested/1.png")
    Image.new("L", (64, 64)).save(pictures / "nested/2.png")
    for _ in range(2):  # The second time they come from the cache.
        data = make_data("--data=folder", f"--data_dir={pictures}")
        assert all(
            text in data.notes[0] for text in ("2 file(s)", "0.png can't be read", "1.png is too small")
        )
        assert sum(map(len, data.images.values())) == 9
    (pictures / "nested/3.png").write_text("")
    with pytest.raises(dpc.InputError, match="Too many of the 12 files"):
        make_data("--data=folder", f"--data_dir={pictures}")


def test_too_few_files_are_counted(make_data, tmp_path):
    np.save(tmp_path / "one.npy", np.ones((64, 64)))
    with pytest.raises(dpc.InputError, match=r"holds 1 file\(s\) .* takes 4 to split"):
        make_data("--data=folder", f"--data_dir={tmp_path}")


def test_one_stack_is_split_into_blocks_of_frames(make_data, tmp_path):
    stack = np.zeros((21, 64, 64))
    stack[np.arange(21), 0, np.arange(21)] = 1
    np.save(tmp_path / "stack.npy", stack)
    for place in (tmp_path, tmp_path / "stack.npy"):
        images = everything(make_data("--data=folder", f"--data_dir={place}"))
        assert {split: frames[:, 0].argmax(1).tolist() for split, frames in images.items()} == {
            "pictures": list(range(9)),
            "measured": list(range(9, 17)),
            "val": [17, 18],
            "test": [19, 20],
        }


def test_a_split_of_one_bad_file_is_repaired_once(make_data, pictures, monkeypatch):
    options = ["--data=folder", f"--data_dir={pictures}"]
    make_data(*options).splits.val[0].write_text("not a picture")
    repaired = everything(make_data(*options))
    assert {split: len(images) for split, images in repaired.items()} == {
        "pictures": 4,
        "measured": 5,
        "val": 1,
        "test": 1,
    }
    monkeypatch.setattr(Folder, "read", lambda *_: pytest.fail("decoded again"))
    np.testing.assert_equal(everything(make_data(*options)), repaired)


def test_outdated_caches_go_unless_a_job_holds_them(make_data, pictures, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("DEEPPHASECUT_CACHE", str(cache))

    def prepare_changed(number):
        (pictures / f"nested/{number}.png").unlink()
        gc.collect()
        return make_data("--data=folder", f"--data_dir={pictures}")

    running = prepare_changed(0)
    names = (f"celeba-64x64-{'0' * 16}.h5", "my-own.h5", f"celeba-32x32-{'0' * 16}.h5")
    for name, days in zip(names, (31, 31, 29), strict=True):
        (cache / name).touch()
        os.utime(cache / name, (time.time() - days * 86400,) * 2)
    prepare_changed(1)
    assert len(list(cache.glob("folder*.h5"))) == 2
    assert [(cache / name).exists() for name in names] == [False, True, True]
    del running
    prepare_changed(2)
    assert len(list(cache.glob("folder*.h5"))) == 1


def test_a_full_cache_is_named_and_left_without_a_part(make_data, pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPPHASECUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(np, "save", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match=r"No space left.* DEEPPHASECUT_CACHE"):
        make_data("--data=folder", f"--data_dir={pictures}")
    assert not list((tmp_path / "cache").glob("*.h5*"))


def test_two_jobs_prepare_one_cache_and_a_third_decodes_nothing(make_data, pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPPHASECUT_CACHE", str(tmp_path / "cache"))
    program = (
        "import sys; from deepphasecut.config import Config; from deepphasecut.datamodules import Folder\n"
        "Folder(Config(data='folder', data_dir=sys.argv[1])).setup()"
    )
    jobs = [subprocess.Popen([sys.executable, "-c", program, pictures]) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    monkeypatch.setattr(Folder, "read", lambda *_: pytest.fail("decoded again"))
    assert len(make_data("--data=folder", f"--data_dir={pictures}").images["pictures"]) == 5
    assert sorted(path.suffix for path in (tmp_path / "cache").iterdir() if path.suffix != ".lock") == [".h5"]


def test_recorded_measurements_read_alike_in_any_unit_centred_or_not(make_data, pictures, tmp_path):
    assert main(["simulate", str(pictures), f"--out={tmp_path / 'b.npy'}", "--alpha=2", "--size=48"]) == 0
    b = np.load(tmp_path / "b.npy")
    np.save(pictures / "centred.npy", 1e4 * np.fft.fftshift(b, (1, 2)))
    plain, centred = (
        make_data(f"--measurements={path}") for path in (tmp_path / "b.npy", pictures / "centred.npy")
    )
    assert plain.shape == (48, 48)
    held_out, truth, *_ = plain.held_out("test")
    assert truth is None
    np.testing.assert_allclose(held_out[0] / held_out.max(), b[-1] / b[-1].max(), atol=1e-6)
    drawn = plain.measured(plain.draw(0)).b
    np.testing.assert_allclose(centred.measured(centred.draw(0)).b, drawn, atol=1e-5)
    assert all(np.isclose(b[:10, 1, 1] / b[:10, 0, 0], float(one[1, 1] / one[0, 0])).any() for one in drawn)


@pytest.mark.parametrize(
    ("b", "cause"),
    [
        (-np.full((4, 64, 64), 0.5), "frame 0: it is"),
        (dpc.measure(np.stack([np.tri(32)] * 2)), "takes 3"),
        (dpc.measure(np.stack([np.tri(20)] * 4)), "20×20, but must be from 32"),
    ],
)
def test_bad_recordings_are_named(make_data, pictures, tmp_path, b, cause):
    np.save(tmp_path / "b.npy", b)
    with pytest.raises(dpc.InputError, match=cause):
        make_data("--data=folder", f"--data_dir={pictures}", f"--measurements={tmp_path / 'b.npy'}")


@pytest.mark.parametrize("asked", [False, True])
def test_private_pictures_reach_wandb_only_when_asked_and_without_weights(
    tiny, pictures, tmp_path, capsys, asked
):
    main(["simulate", str(pictures), f"--out={pictures / 'b.npy'}"])
    run, options = (
        tmp_path / "run",
        ["--data=folder", f"--data_dir={pictures}", f"--measurements={pictures / 'b.npy'}"],
    )
    options += ["--steps=1", "--wandb.mode=offline", "--validation.baselines=[hio,alternating-ml-coded]"]
    assert main(tiny(run, *options, *["--wandb.pictures=true"] * asked)) == 0
    kept = [path.read_bytes() for path in (run / "wandb").rglob("*") if path.is_file()]
    assert any(file.startswith(b"\x89PNG") for file in kept) == asked
    (log,) = run.glob("wandb/offline*/*.wandb")
    assert {record.artifact.type for record in records(log)} == {"", "run_table"}
    assert list(run.glob("pictures/*.png"))
    assert "val/residual/hio" in (run / "metrics.csv").read_text() and "residual" in capsys.readouterr().out


def test_simulate_overwrites_nothing(pictures, capsys):
    assert main(["simulate", "--data=beads", f"--out={pictures}"]) == 2
    assert "is not written over" in capsys.readouterr().err
