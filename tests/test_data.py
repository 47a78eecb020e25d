"""Unpaired and repeatable batches, and fastMRI's layout."""

import multiprocessing
import os
import shutil
import signal
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from skimage.transform import resize

import deepphasecut as dpc
from deepphasecut.datamodules.fastmri import read_slices
from deepphasecut.datamodules.loader import drawn_ahead


@pytest.fixture(params=["photos", "fastmri"])
def options(request, fastmri_folder):
    return ["--data=fastmri", f"--data_dir={fastmri_folder}"] if request.param == "fastmri" else []


def test_a_slot_depends_only_on_the_seed_the_number_and_its_place(make_data, options):
    data, larger = make_data(*options), make_data(*options, "--batch.size=3")
    data.draw(3)
    for part, same in zip(data.measured(data.draw(7)), larger.measured(larger.draw(7)), strict=True):
        torch.testing.assert_close(part, same[: len(part)])
    assert not torch.equal(data.draw(7).pictures, data.draw(8).pictures)
    assert not torch.equal(data.draw(7).pictures, make_data(*options, "--seed=1").draw(7).pictures)


def test_an_oblong_photograph_is_mirrored_and_turned_every_way_that_keeps_its_shape(make_data, rng):
    data = make_data("--size=32x48")
    dot = np.full((1, 32, 48), 0.5, np.float32)
    dot[0, 1, 2] = 1
    images = Mock(__len__=lambda _: 1, __getitem__=lambda _, index: dot[index], dtype=dot.dtype)
    varied = [data._varied(images, rng) for _ in range(50)]
    places = {tuple(*np.argwhere(image != image[0, 0])) for image in varied}
    assert places == {(1, 2), (1, 45), (30, 2), (30, 45)}


def test_measurements_come_from_other_volumes_than_the_pictures(make_data, fastmri_folder):
    data = make_data(
        "--data=fastmri", f"--data_dir={fastmri_folder}", "--batch.size=32", "--batch.alpha=[0,0]"
    )
    batch = data.measured(data.draw(0))

    def widths(values):
        return set((values.abs().square().sum((1, 2)) / 44).round().tolist())

    assert widths(batch.x) == widths(batch.clean) == {10, 18}
    assert widths(batch.b) == {14, 22}
    np.testing.assert_allclose(batch.b_of_x, abs(np.fft.fft2(batch.x, (128, 128), norm="ortho")), atol=1e-5)


@pytest.mark.parametrize("width", [368, 371])
def test_the_reader_keeps_the_centre_and_the_phase(write_volume, tmp_path, width):
    def scene(rows, columns):
        return np.exp(-((rows + 30) ** 2 + (columns - 50) ** 2) / 8000 + 1j * rows / 100)

    image = scene(np.arange(640)[:, None] - 319.5, np.arange(width) - (width - 320) // 2 - 159.5)
    (found,) = read_slices(write_volume(tmp_path / "a.h5", np.stack([0 * image, image])), (64, 64))
    centres = 5 * (np.arange(64) - 31.5)
    np.testing.assert_allclose(found, scene(centres[:, None], centres), atol=0.01)


def test_a_real_knee_reads_as_its_picture(repository, tmp_path):
    source = repository.parent / "shared/data/mri/coronal_fatsat_2D_knee.mat"
    if not source.exists():
        pytest.skip("the real k-space is not beside the checkout")
    kspace = scipy.io.loadmat(source)["kdata"].T
    with h5py.File(tmp_path / "knee.h5", "w") as file:
        file["kspace"] = kspace[None]
    picture = abs(np.fft.fftshift(np.fft.ifft2(kspace)))[160:480, 6:326]
    (found,) = read_slices(tmp_path / "knee.h5", (64, 64))
    assert np.corrcoef(abs(found).ravel(), resize(picture, (64, 64)).ravel())[0, 1] > 0.97


def test_coils_combine_to_the_objects_magnitude_and_phase(tmp_path):
    rows, columns = np.mgrid[-1:1:64j, -1:1:64j]
    x = (1.2 + np.sin(5 * columns)) * np.exp(3j * np.sin(4 * rows))
    coils = np.stack([np.cos(0.7 + 0.5 * columns), 1j * np.sin(0.7 + 0.5 * columns)])
    with h5py.File(tmp_path / "coils.h5", "w") as file:
        file["kspace"] = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(coils * x, (1, 2))), (1, 2))[None]
    (found,) = read_slices(tmp_path / "coils.h5", (64, 64))
    np.testing.assert_allclose(found / found[0, 0] * x[0, 0], x, atol=1e-4)


def test_undersampled_and_multicoil_copies_of_a_knee_are_left_out(make_data, fastmri_folder, tmp_path):
    root = shutil.copytree(fastmri_folder, tmp_path / "copy")
    for name in ("singlecoil_test_v2", "multicoil_train"):
        shutil.copytree(root / "singlecoil_val", root / name)
    data = make_data("--data=fastmri", f"--data_dir={root}")
    assert {path.parent.name for split in data.splits for path in split} == {
        "singlecoil_train",
        "singlecoil_val",
    }
    assert "4 test volume(s) are left out" in data.notes[0]
    with pytest.raises(dpc.InputError, match="undersampled"):
        make_data("--data=fastmri", f"--data_dir={root / 'singlecoil_test_v2'}")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({}, "no 'kspace'"),
        ({"kspace": np.ones((1, 8, 8), "c8"), "mask": np.ones(8)}, "undersampled"),
        ({"kspace": np.ones((1, 8, 8))}, "float64"),
        ({"kspace": np.full((1, 8, 8), np.nan, "c8")}, "NaN"),
        (None, "can't be read"),
    ],
)
def test_a_bad_volume_is_named(tmp_path, contents, cause):
    path = tmp_path / "bad.h5"
    with h5py.File(path, "w") as file:
        file.update(contents or {})
    if contents is None:
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(dpc.InputError, match=rf"(?=.*bad\.h5).*{cause}"):
        read_slices(path, (64, 64))


def test_a_changed_volume_is_prepared_again(make_data, fastmri_folder, write_volume, tmp_path):
    root = shutil.copytree(fastmri_folder, tmp_path / "copy")
    before = make_data("--data=fastmri", f"--data_dir={root}")
    write_volume(before.split().test[0], np.ones((5, 64, 64)))
    after = make_data("--data=fastmri", f"--data_dir={root}")
    assert (len(before.images["test"]), len(after.images["test"])) == (4, 7)


def test_workers_draw_the_same_batches_and_outlast_a_schedulers_signal(make_data):
    data, others = make_data("--size=32"), set(multiprocessing.active_children())
    draws = drawn_ahead(data.draw, range(3, 12), workers=2)
    found = [next(draws), next(draws)]
    workers = set(multiprocessing.active_children()) - others
    for worker in workers:
        os.kill(worker.pid, signal.SIGTERM)
    found += draws
    assert len(workers) == 2 and len(found) == 9
    for number, draw in enumerate(found, start=3):
        assert (
            torch.equal(draw.pictures, data.draw(number).pictures) and draw.seeds == data.draw(number).seeds
        )
