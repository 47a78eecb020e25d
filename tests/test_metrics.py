"""The scores against scikit-image, NumPy and SciPy."""

import numpy as np
import pytest
import torch
from scipy import ndimage, optimize
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import deepphasecut as dpc
from deepphasecut.metrics import Quality


@pytest.mark.parametrize("shape", [(40,), (24, 31), (12, 13, 14)])
@pytest.mark.parametrize("real", [True, False])
def test_scores_are_scikit_images_for_each_image(rng, shape, real):
    truths = np.stack([rng.random(shape), 50 * rng.random(shape)])
    images = abs(truths + rng.normal(0, 0.2, truths.shape))
    turn = 1 if real else np.exp(1j * rng.normal(size=truths.shape))
    scores = dpc.score(images * turn, truths / turn, shape=shape)
    for index, (image, truth) in enumerate(zip(images, truths, strict=True)):
        psnr = peak_signal_noise_ratio(truth, image, data_range=truth.max())
        ssim = structural_similarity(
            truth, image, data_range=truth.max(), gaussian_weights=True, use_sample_covariance=False
        )
        assert scores["psnr_raw"][index] == pytest.approx(psnr)
        assert scores["ssim_raw"][index] == pytest.approx(ssim, abs=1e-5)


def test_aligned_is_the_best_of_all_twins_shifts_and_signs(rng):
    image, truth = rng.normal(size=(5, 6)), rng.random((5, 6))
    candidates = [
        sign * np.roll(turned, offset, (0, 1))
        for sign in (1, -1)
        for turned in (image, image[::-1, ::-1])
        for offset in np.ndindex(5, 6)
    ]
    best = max(peak_signal_noise_ratio(truth, other, data_range=truth.max()) for other in candidates)
    assert dpc.score(image, truth)["psnr_aligned"] == pytest.approx(best)


def test_a_twin_is_wrong_raw_and_right_aligned(cat):
    scores = dpc.score(cat[::-1, ::-1], cat)
    assert scores["psnr_raw"] < 20 and scores["psnr_aligned"] > 200
    assert scores["ssim_raw"] < 0.5 and scores["ssim_aligned"] == pytest.approx(1)


SHAPES = [(41,), (15, 19), (7, 9, 11)]


def shifted(x, offset):
    return np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(x), offset))


def complex_normal(rng, shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def errors_near(offset, image, truth):
    """Return both errors at the best global phase, and the best shift that SciPy finds from `offset`."""

    def placed(offset):
        moved = shifted(image, offset)
        return moved * np.exp(1j * np.angle(np.vdot(moved, truth)))

    def error(offset):
        return np.linalg.norm(placed(offset) - truth) / np.linalg.norm(truth)

    best = optimize.minimize(error, offset).x
    return error(best), np.average(np.angle(placed(best) / truth) ** 2, weights=abs(truth)) ** 0.5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("twin", [False, True])
@pytest.mark.parametrize("real", [False, True])
def test_the_errors_are_scipys_after_any_twin_subpixel_shift_and_global_phase(rng, shape, twin, real):
    truths, noise = complex_normal(rng, (2, 2, *shape))
    if real:
        truths, noise = truths.real, noise.real
    noisy = truths + noise * np.reshape([0, 0.3], (2, *[1] * len(shape)))
    images = [shifted(np.flip(x).conj() if twin else x, rng.uniform(-3, 3, len(shape))) for x in noisy]
    scores = dpc.score(-np.real(images) if real else np.exp(2j) * np.array(images), truths, shape=shape)
    assert scores["error"][0] < 0.01 and scores["phase_error"][0] < 0.03
    error, phase_error = errors_near(np.zeros(len(shape)), noisy[1], truths[1])
    assert scores["error"][1] == pytest.approx(error, rel=1e-3)
    assert scores["phase_error"][1] == pytest.approx(phase_error, rel=0.02)


def test_the_errors_compare_real_with_complex_either_way(cat, rng):
    real = cat[1:, 1:]
    phased = real * np.exp(1j * (1 + rng.normal(0, 0.2, real.shape)))
    for image, truth in ((real, phased), (phased, real)):
        scores = dpc.score(image, truth)
        found = (scores["error"], scores["phase_error"])
        assert found == pytest.approx(errors_near([0, 0], image, truth), rel=1e-3)
        assert found == pytest.approx((0.2, 0.2), rel=0.1)


def test_the_right_magnitude_with_a_random_phase_scores_badly(cat, rng):
    truth = cat * np.exp(2j * cat.T)
    scores = dpc.score(cat * np.exp(2j * np.pi * rng.random(cat.shape)), truth)
    assert scores["psnr_raw"] > 100
    assert scores["error"] == pytest.approx(2**0.5, rel=0.1)
    assert scores["phase_error"] == pytest.approx(np.pi / 3**0.5, rel=0.1)


@pytest.mark.parametrize("turn", [1, 1j])
def test_a_blank_image_is_wrong_unless_its_truth_is_blank(cat, turn):
    scores = dpc.score(turn * np.array([0 * cat, cat, 0 * cat]), turn * np.array([cat, 0 * cat, 0 * cat]))
    np.testing.assert_allclose(scores["error"], [1, np.inf, 0])
    np.testing.assert_allclose(scores["phase_error"], [np.pi / 3**0.5, 0, 0])


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_errors_are_the_same_in_any_unit(cat, rng, unit):
    image, truth = (cat + 0.1 * complex_normal(rng, cat.shape)).astype("c8"), cat.astype("c8")
    plain, scaled = dpc.score(image, truth), dpc.score(unit * image, unit * truth)
    for name in ("error", "phase_error"):
        assert scaled[name] == pytest.approx(plain[name], rel=1e-4)


def test_the_mean_counts_each_image_once_and_at_most_40_db(cat):
    truth = torch.from_numpy(cat / cat.max()).float()
    quality = Quality()
    quality.update(torch.stack([truth, truth + 0.1]), torch.stack([truth, truth]))
    quality.update((truth + 0.1)[None], truth[None])
    assert quality.compute()["psnr_raw"] == pytest.approx((40 + 20 + 20) / 3)
    assert quality.compute()["capped"] == pytest.approx(1 / 3)


def test_autocast_changes_no_score(cat):
    truth = torch.from_numpy(cat).float()
    image = truth + 0.02 * torch.randn_like(truth)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = dpc.score(image, truth)
    assert mixed == dpc.score(image, truth)


def test_unequal_shapes_are_refused(cat):
    with pytest.raises(dpc.InputError, match=r"\(32, 31\).*\(32, 32\)"):
        dpc.score(cat[:, 1:], cat)
