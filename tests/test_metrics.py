"""The scores against scikit-image."""

import numpy as np
import pytest
import torch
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
