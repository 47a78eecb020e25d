"""The likelihood, the noise and the blur, against SciPy and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from diffraction import intensities, specimen
from scipy import ndimage, optimize, stats

import deepphasecut as dpc
from deepphasecut.physics import instrument
from deepphasecut.physics.coherence import blurred, deblurred
from deepphasecut.physics.likelihood import Likelihood
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem


def likelihood_of(intensity, weight=None, **numbers):
    plain = Likelihood.of(
        torch.tensor(intensity * 1.0)[None], None if weight is None else torch.tensor(weight)[None]
    )
    return replace(plain, **{name: torch.tensor([value]).double() for name, value in numbers.items()})


def problem_of(intensity, shape, valid=None):
    likelihood = likelihood_of(
        np.fft.ifftshift(intensity), None if valid is None else np.fft.ifftshift(valid)
    )
    return Problem(Fourier(shape, intensity.shape), likelihood, "complex")


@pytest.mark.parametrize(("background", "read_variance"), [(0, 0), (3, 0), (0, 40), (2, 500)])
def test_the_proximal_step_is_the_minimum_of_the_poisson_objective(rng, background, read_variance):
    gain, variance, flat = 2.0, 1.5, rng.uniform(0.5, 1.5, 30)
    counts, start = rng.poisson(rng.uniform(0, 8, 30) ** 2), rng.uniform(0.1, 9, 30)
    likelihood = likelihood_of(
        gain * counts / flat, flat, gain=gain, background=background, read_variance=read_variance
    )
    found = likelihood.proximal(torch.tensor(start)[None], torch.tensor([variance]))[0]

    def objective(z, count, a, response):
        shift = response * read_variance / gain**2  # Read noise is that of so many more photons.
        mean = response * (z**2 + background) / gain + shift
        return (z - a) ** 2 / (2 * variance) + mean - (count + shift) * np.log(mean)

    expected = [
        optimize.minimize_scalar(objective, bounds=(1e-9, 30), args=pixel).x
        for pixel in zip(counts, start, flat, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_the_deviance_is_poissons_and_gausss(rng):
    mean = rng.uniform(200, 5000, 2000)
    counts = rng.poisson(mean)
    exact = 2 * (stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, mean))
    found = likelihood_of(counts, gain=1).deviance(torch.tensor(mean)[None])[0]
    np.testing.assert_allclose(found, exact, rtol=0.01, atol=1e-6)
    found = likelihood_of(counts, read_variance=9).deviance(torch.tensor(mean)[None])[0]
    np.testing.assert_allclose(found, ((counts - mean) / 3) ** 2)


@pytest.mark.parametrize("mean", [0.1, 1, 100])
def test_the_truth_has_a_deviance_near_its_degrees_of_freedom(rng, mean):
    likelihood, expected = (
        likelihood_of(rng.poisson(mean, 20000), gain=1),
        torch.full((1, 20000), mean).double(),
    )
    assert likelihood.deviance(expected).sum() / likelihood.deviance_of_noise(
        expected
    ).sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("mean", [0.3, 50])
def test_the_halves_are_independent_exposures_whose_mean_is_the_data(rng, mean):
    counts = rng.poisson(mean, 50000)
    first, second = likelihood_of(counts, gain=1).halves(torch.Generator().manual_seed(0)).intensity.numpy()
    np.testing.assert_allclose(first + second, 2 * counts, atol=1e-9)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02 and first.min() >= 0
    assert first.var() == pytest.approx(2 * mean, rel=0.05)


@pytest.mark.parametrize("shape", [(40, 46), (20, 22, 24)])
def test_the_blur_is_scipys_and_can_be_undone(rng, shape):
    sharp, widths = rng.random(shape), (1.3, 1.6, 2)[: len(shape)]
    blur = torch.tensor([[0.6, *widths]]).double()
    found = blurred(torch.tensor(sharp)[None], blur)
    expected = 0.4 * sharp + 0.6 * ndimage.gaussian_filter(sharp, widths, mode="wrap", truncate=8)
    np.testing.assert_allclose(found[0], expected, atol=1e-4)
    np.testing.assert_allclose(deblurred(found, blur)[0], sharp, atol=1e-9)


def test_the_zeros_between_speckles_bound_the_blur(rng):
    x = specimen(24)
    sharp = intensities(x, (64, 64))
    smeared = 0.5 * sharp + 0.5 * ndimage.gaussian_filter(sharp, 1.3, mode="wrap")
    shares = []
    for pattern in (sharp, smeared):
        problem = with_noise(problem_of(rng.poisson(pattern * 1e8 / pattern.sum()), x.shape))
        shares.append(instrument.strongest_blur(problem, torch.tensor(x + 0j)[None])[0, 0])
    assert shares[0] < 0.05 and shares[1] > 0.45


@pytest.mark.parametrize("gain", [1, 0.037, 5e6])
def test_counts_in_any_unit_show_their_gain_and_no_read_noise(rng, gain):
    x = specimen(40, phase=1)
    pattern = intensities(x, (96, 96))
    found = with_noise(problem_of(gain * rng.poisson(pattern * 1e6 / pattern.sum()), x.shape)).likelihood
    assert float(found.gain) == pytest.approx(gain, rel=0.1) and found.read_variance == 0


def test_gaussian_noise_is_told_from_counts(rng):
    x = specimen(40)
    found = with_noise(
        problem_of(intensities(x, (96, 96)) + rng.normal(0, 0.01, (96, 96)), x.shape)
    ).likelihood
    assert float(found.read_variance.sqrt()) == pytest.approx(0.01, rel=0.1)


def test_with_a_gap_in_every_line_the_noise_shows_once_an_object_is_fitted(rng):
    x = 30 * specimen(32)
    problem = problem_of(rng.poisson(intensities(x, (64, 64))), x.shape, 1.0 - np.eye(64))
    assert with_noise(problem).likelihood.gain.isnan()
    assert float(with_noise(problem, torch.tensor(x + 0j)[None]).likelihood.gain) == pytest.approx(
        1, rel=0.25
    )


def test_alpha_means_the_same_for_a_picture_of_any_depth(cat):
    expected = dpc.measure(cat, alpha=3, seed=0).astype("f4")
    for kind in (np.uint8, np.uint16):
        white = np.iinfo(kind).max
        picture = (cat * white).round().astype(kind)
        for x in (picture, torch.from_numpy(picture)):
            noise = np.asarray(dpc.measure(x, alpha=3, seed=0) - dpc.measure(x)) / white
            assert noise.std() == pytest.approx((expected - dpc.measure(cat)).std(), rel=0.05)
    with pytest.raises(dpc.InputError, match="white is unknown"):
        dpc.measure((255 * cat).astype(int), alpha=3)
