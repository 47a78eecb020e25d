"""A colour picture's channels share one twin and one shift."""

import numpy as np
import pytest
import skimage.data
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from skimage.transform import resize

import deepphasecut as dpc


@pytest.fixture(scope="module")
def rgb():
    return resize(skimage.data.chelsea()[:, 60:400] / 255, (24, 28), anti_aliasing=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_channel_is_measured_alone(rgb, axis):
    b = dpc.measure(np.moveaxis(rgb, -1, axis), channel_axis=axis)
    wanted = abs(np.fft.fft2(rgb, (48, 56), (0, 1), "ortho"))
    np.testing.assert_allclose(np.moveaxis(b, axis, -1), wanted, atol=1e-12)


def test_a_score_takes_one_twin_and_one_shift(rgb, rng):
    noisy = rgb + 0.02 * rng.normal(size=rgb.shape)
    scores = dpc.score(np.roll(noisy[::-1, ::-1], (3, 5), (0, 1)), rgb, channel_axis=-1)
    options = {"data_range": rgb.max()}
    assert scores["psnr_aligned"] == pytest.approx(peak_signal_noise_ratio(rgb, noisy, **options))
    options |= {"channel_axis": -1, "gaussian_weights": True, "use_sample_covariance": False}
    assert scores["ssim_aligned"] == pytest.approx(structural_similarity(rgb, noisy, **options))
    assert scores["error"] == pytest.approx(np.linalg.norm(noisy - rgb) / np.linalg.norm(rgb), rel=0.02)
    for apart in (noisy[::-1, ::-1, 2], np.roll(noisy[..., 2], 4, 0)):
        scores = dpc.score(np.dstack([noisy[..., :2], apart]), rgb, channel_axis=-1)
        assert scores["psnr_aligned"] < 25 and scores["error"] > 0.1


@pytest.mark.parametrize("method", [None, "hio-raar"])
def test_no_channel_is_turned_against_another(rgb, method):
    """The last picture's red is the negative of its green, and its blue is black."""
    x = np.stack([rgb, rgb[::-1], np.dstack([0.8 - rgb[..., 1], rgb[..., 1], 0 * rgb[..., 2]])])
    b = dpc.measure(x, alpha=0.3, channel_axis=-1, seed=0)
    found = dpc.reconstruct(b, method, channel_axis=-1, valid=np.ones((48, 56)))
    assert found.image.shape == found.uncertainty.shape == x.shape and found.valid.shape == b.shape
    assert found.error.shape == found.converged.shape == (len(found.causes),) == (3,)
    assert (dpc.score(found.image, x, channel_axis=-1)["psnr_aligned"] > 28).all()
    assert method or found.converged.all()


def test_channels_that_are_not_there_are_refused(rgb):
    with pytest.raises(dpc.InputError, match="no channels on axis -1"):
        dpc.measure(rgb[..., 0], channel_axis=-1)
    with pytest.raises(dpc.InputError, match="no channels on axis 3"):
        dpc.reconstruct(rgb, channel_axis=3)
    with pytest.raises(dpc.InputError, match="give channel_axis=-1"):
        dpc.score(rgb, rgb)
