"""What `measure`, `load` and `reconstruct` promise, for solvers and models alike."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import deepphasecut as dpc
from deepphasecut.networks import PaperGenerators


@pytest.fixture(params=["hio", "alternating-ml", "unrolled", "paper"])
def method(request, trained):
    if request.param == "paper":
        return PaperGenerators("real", (32, 32), width=2)
    return dpc.load(trained) if request.param == "unrolled" else request.param


def test_the_package_imports_neither_lightning_nor_wandb(trained):
    program = (
        "import sys, numpy as np, deepphasecut as dpc; x = np.eye(16)\n"
        "dpc.score(dpc.reconstruct(dpc.measure(x), dpc.load(sys.argv[1])).image, x)\n"
        "assert not {'lightning', 'pytorch_lightning', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, trained], check=True)


def test_measure_is_the_padded_magnitude(rng):
    x = rng.random((2, 3, 5, 6))
    np.testing.assert_allclose(dpc.measure(x), abs(np.fft.fft2(x, (10, 12), norm="ortho")))
    assert dpc.measure(x, shape=(3, 5, 6)).shape == (2, 6, 10, 12)
    assert (dpc.measure(x, alpha=3, seed=1) == dpc.measure(x, alpha=3, seed=1)).all()
    assert (dpc.measure(x, alpha=3) != dpc.measure(x, alpha=3)).any()


def test_a_short_run_beats_the_untrained_model_and_hio_under_noise(trained, make_data):
    b, x, *_ = make_data("--validation.images=8").held_out("test")
    model = dpc.load(trained)
    untrained = type(model)(model.constraint, model.shape, model.width)
    learned, *others = (
        dpc.score(dpc.reconstruct(b, method).image, x)["psnr_aligned"].mean()
        for method in (model, untrained, "hio")
    )
    assert learned > max(others) + 2


def test_a_model_loses_nothing_on_clean_data(trained, cat):
    result = dpc.reconstruct(dpc.measure(cat), dpc.load(trained))
    assert dpc.score(result.image, cat)["psnr_aligned"] > 50 and result.converged


def test_data_that_contradict_the_prior_are_fitted_to_the_noise(trained, rng):
    x = 1.0 * (rng.random((4, 32, 32)) < 0.03)
    b = dpc.measure(x, alpha=1, seed=0)
    noise = np.linalg.norm(b - dpc.measure(x), axis=(1, 2)) / np.linalg.norm(b, axis=(1, 2))
    assert (dpc.reconstruct(b, dpc.load(trained)).residual < 1.2 * noise).all()


@pytest.mark.parametrize("shape", [(1, 1), (5, 9), (33, 70)])
def test_one_model_takes_any_size(trained, rng, shape):
    b = dpc.measure(rng.random(shape), alpha=1, seed=0)
    result = dpc.reconstruct(b, dpc.load(trained))
    assert result.image.shape == shape and result.residual < 0.3


def test_kinds_precisions_and_batch_axes_are_kept(method, cat):
    b = dpc.measure(np.stack([cat, cat.T])[:, None], alpha=3, seed=0)
    result = dpc.reconstruct(b, method)
    assert result.image.shape == (2, 1, 32, 32) and result.image.dtype == np.float64
    assert result.residual.shape == result.converged.shape == (2, 1)
    expected = np.linalg.norm(dpc.measure(result.image) - b, axis=(2, 3)) / np.linalg.norm(b, axis=(2, 3))
    np.testing.assert_allclose(result.residual, expected)
    image = dpc.reconstruct(torch.from_numpy(b[0, 0]).float(), method).image
    assert image.shape == (32, 32) and image.dtype == torch.float32


def test_units_are_the_users(method, cat):
    b = dpc.measure(cat.astype(np.float32), alpha=3, seed=0)
    untouched = b.copy()
    image = dpc.reconstruct(b, method).image
    for scale in (2.0**-80, 2.0**80):
        np.testing.assert_array_equal(dpc.reconstruct(scale * b, method).image, scale * image)
    np.testing.assert_array_equal(b, untouched)


def test_a_blank_pattern_gives_a_blank_image_and_spoils_no_other(method, cat):
    b = dpc.measure(np.stack([0 * cat, cat]), alpha=3, seed=0)
    result = dpc.reconstruct(b, method)
    assert not result.image[0].any() and result.residual[0] == 0
    assert np.isfinite(result.image).all() and result.image[1].any()


def test_arrays_as_files_hold_them_give_the_same_image(cat):
    b = (1000 * dpc.measure(cat)).round().astype(np.float32)
    expected = dpc.reconstruct(b, "hio", iterations=5, constraint="nonnegative").image
    for stored in (b.astype(">f4"), b.astype(np.uint16), np.asfortranarray(b), b[::-1].copy()[::-1]):
        np.testing.assert_array_equal(
            dpc.reconstruct(stored, "hio", iterations=5, constraint="nonnegative").image, expected
        )


ONES = np.ones((8, 8))


@pytest.mark.parametrize(
    ("b", "options", "cause"),
    [
        (np.ones(8), {}, r"shape \(8,\)"),
        (np.ones((7, 8)), {}, r"shape \(7, 8\)"),
        (np.ones((0, 8, 8)), {}, "no image"),
        (ONES, {"shape": (9, 4)}, "too small"),
        (ONES, {"shape": (2.5, 4)}, "whole numbers"),
        (ONES, {"masks": np.ones((3, 8, 8))}, "masks' shape"),
        (ONES * np.nan, {}, "NaN"),
        (ONES * np.inf, {}, "infinite"),
        (ONES * 1j, {}, "complex"),
        (-ONES, {}, "negative"),
        ("pattern.npy", {}, "array of numbers"),
        (ONES, {"valid": np.ones((4, 4))}, "valid has shape"),
        (ONES, {"valid": 0 * ONES}, "whole pattern"),
        (ONES, {"method": "hoi"}, "Did you mean 'hio'"),
        (ONES, {"constraint": "non-negative"}, "Did you mean 'nonnegative'"),
        (ONES, {"starts": 0}, "starts must be"),
    ],
)
def test_bad_measurements_are_named(b, options, cause):
    with pytest.raises(dpc.InputError, match=cause):
        dpc.reconstruct(b, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alpha": 1, "photons": 10}, "one kind of noise"),
        ({"alpha": -1}, "alpha must be"),
        ({"photons": 0}, "photons must be"),
        ({"masks": np.ones((3, 4, 4))}, "doesn't end in"),
    ],
)
def test_bad_noise_and_masks_are_named(options, cause):
    with pytest.raises(dpc.InputError, match=cause):
        dpc.measure(ONES, **options)


def test_a_model_refuses_what_it_is_not_for(trained, cat):
    model = dpc.load(trained)
    with pytest.raises(dpc.InputError, match="trained on nonnegative"):
        dpc.reconstruct(ONES, model, constraint="complex")
    with pytest.raises(dpc.InputError, match="alternating-ml"):
        dpc.reconstruct(ONES[None], model, masks=ONES[None])
    with pytest.raises(dpc.InputError, match=r"shape \(64, 64\)"):
        dpc.reconstruct(ONES, PaperGenerators("nonnegative", (32, 32), width=2))


def test_bad_weights_are_named(trained, tmp_path):
    good, path = trained / "model.safetensors", tmp_path / "model.safetensors"
    with pytest.raises(dpc.InputError, match="no model at"):
        dpc.load(tmp_path)
    path.write_bytes(good.read_bytes()[:-100])
    with pytest.raises(dpc.InputError, match="can't be read"):
        dpc.load(path)
    save_file(load_file(good), path)
    with pytest.raises(dpc.InputError, match="not a DeepPhaseCut"):
        dpc.load(path)
    save_file(load_file(good), path, {"deepphasecut": json.dumps({"format": 99})})
    with pytest.raises(dpc.InputError, match="newer"):
        dpc.load(path)
