"""What the engine chooses for each image, and what it says of its answer."""

import importlib.util

import numpy as np
import pytest
import skimage
import torch
from diffraction import intensities, specimen
from scipy import ndimage

import deepphasecut as dpc
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.placement import placed
from deepphasecut.search.result import joined
from deepphasecut.search.strategies import Strategy

X = specimen(20, seed=3)
CAMERA = skimage.transform.resize(skimage.data.camera(), (32, 32))


def error(image, x):
    frames = [
        np.pad(
            one, [(0, side - n) for n, side in zip(one.shape, np.maximum(image.shape, x.shape), strict=True)]
        )
        for one in (image, x)
    ]
    return float(dpc.score(*frames, shape=frames[0].shape)["error"])


def counted(pattern, photons, rng, background=0):
    """Return counts, and the factor that takes the object to their unit."""
    exposure = photons / pattern.sum()
    return rng.poisson(pattern * exposure + background), exposure**0.5


def phased(values, **options):
    (found,) = dpc.reconstruct_patterns(values, kind="intensity", **options)
    return found


@pytest.mark.parametrize("shape", [(64, 64), (65, 67)])
def test_a_centred_pattern_gives_the_same_picture(cat, rng, shape):
    dots = 1.0 * (rng.random(cat.shape) < 0.02)
    b = abs(np.fft.fft2(np.stack([cat, dots]), shape, norm="ortho"))
    valid = np.ones(shape, bool)
    valid[5] = False
    options = {"method": "er", "shape": cat.shape, "iterations": 5, "starts": 1, "constraint": "nonnegative"}
    expected = dpc.reconstruct(b, valid=valid, **options).image
    for origin in (None, "middle"):
        found = dpc.reconstruct(
            np.fft.fftshift(b, (1, 2)), valid=np.fft.fftshift(valid), origin=origin, **options
        )
        np.testing.assert_allclose(found.image, expected)
    stated = dpc.reconstruct(np.fft.fftshift(b, (1, 2)), origin="corner", **options)
    assert not np.allclose(stated.image, expected, atol=0.1)


def test_a_flat_pattern_is_not_taken_for_a_centred_one(rng):
    b = dpc.measure(rng.normal(size=(200, 8, 8)))
    options = {"method": "er", "iterations": 1, "starts": 1, "constraint": "real"}
    same = dpc.reconstruct(b, **options).image == dpc.reconstruct(b, origin="corner", **options).image
    assert same.all((1, 2)).mean() > 0.98


def test_each_image_of_a_mixed_batch_gets_what_it_does_alone(cat):
    b = dpc.measure(np.stack([cat, cat * np.exp(4j * cat.T), cat.T]), alpha=1, seed=0)
    together = dpc.reconstruct(b)
    assert (together.method, together.methods) == ("mixed", ("photos", "mri", "photos"))
    assert (together.constraint, together.constraints[:2]) == ("mixed", ("nonnegative", "complex"))
    for row in (1, 2):
        alone = dpc.reconstruct(b[row])
        assert error(together.image[row], alone.image) < 0.02
        assert together.error[row] == pytest.approx(alone.error, rel=0.2)


def test_colour_is_named(rng):
    rgb = rng.random((32, 32, 3))
    for call in (
        lambda: dpc.measure(rgb),
        lambda: dpc.reconstruct(rng.random((64, 64, 3))),
        lambda: dpc.score(rgb, rgb),
    ):
        with pytest.raises(dpc.InputError, match="colour"):
            call()
    assert dpc.measure(rgb, shape=(32, 3)).shape == (32, 64, 6)


@pytest.mark.parametrize("phase", ["dislocation", "strain"])
def test_a_volume_keeps_its_phase(rng, phase):
    z, y, x = np.indices((10, 10, 10)) - 4.5
    crystal = (abs(z) < 4) & (np.hypot(y, x) < 4.6) & (x + y + z < 5)
    crystal = crystal * np.exp(1j * (np.arctan2(y, x) if phase == "dislocation" else 0.4 * np.cos(x * y / 4)))
    counts, unit = counted(intensities(crystal, (24, 24, 24)), 1e8, rng)
    found = phased(counts, volume=True, starts=6)
    assert found.constraint == "complex" and error(found.image, unit * crystal) < 0.1


def test_the_error_and_the_uncertainty_follow_the_noise():
    for alpha in (1, 9):
        result = dpc.reconstruct(dpc.measure(CAMERA, alpha=alpha, seed=0), keep_starts=True, starts=3)
        assert 0.5 < result.error / error(result.image, CAMERA) < 2
        assert np.linalg.norm(result.uncertainty) == pytest.approx(
            result.error * np.linalg.norm(result.image)
        )
        assert result.starts.shape == (3, 32, 32) and 0 < abs(result.starts - result.image).mean() < 0.1


def test_searches_are_added_only_where_they_disagree(rng):
    easy = dpc.reconstruct(dpc.measure(CAMERA, alpha=1, seed=0))
    hard = dpc.reconstruct(dpc.measure(rng.normal(size=(12, 12)), photons=2e3, seed=0))
    assert (len(easy.history), easy.converged) == (2, True)
    assert (len(hard.history), hard.converged) == (8, False)


def test_a_clean_object_is_moved_to_its_own_place_between_dark_margins(cat, rng):
    x = 0.004 * (rng.normal(size=(32, 32)) + 1j * rng.normal(size=(32, 32)))
    x[:, 1:23] += (cat * np.exp(2j * cat.T))[:, 1:23] * np.hanning(22) ** 0.5
    problem = Problem.of(Fourier((32, 32)), "complex", dpc.measure(torch.from_numpy(x))[None])
    astray = torch.from_numpy(np.roll(x, 5, 1)).expand(1, 2, -1, -1)
    found = placed(Candidates.of(torch.arange(1), problem, Strategy(), astray))
    np.testing.assert_allclose(found.x[0], [x, x], atol=1e-3)


def test_noise_limits_the_resolution():
    bright, dim = (
        dpc.reconstruct(dpc.measure(specimen(40), photons=n, seed=0), starts=2) for n in (1e8, 1e4)
    )
    assert bright.resolution == 1 and dim.resolution > 1.5


@pytest.mark.parametrize("entry", ["array", "detector"])
def test_a_blur_is_found_where_there_is_one_and_nowhere_else(rng, entry):
    sharp = intensities(X, (48, 48))
    for share in (0, 0.4):
        pattern = (1 - share) * sharp + share * ndimage.gaussian_filter(sharp, 1.1, mode="wrap")
        counts, unit = counted(pattern, 1e7, rng)
        found = (
            phased(counts)
            if entry == "detector"
            else dpc.reconstruct(counts, kind="intensity", shape=X.shape)
        )
        assert found.blur[0] == pytest.approx(share, abs=0.05 * bool(share))
        assert found.converged and error(found.image, unit * X) < 0.05


def test_a_background_and_a_flat_field_enter_the_model(rng):
    flat, sharp = rng.uniform(0.5, 1.5, (48, 48)), intensities(X, (48, 48))
    flat[7, 9] = 0
    exposure = 2e7 / sharp.sum()
    counts = rng.poisson(flat * (exposure * sharp + 100))
    found, unflattened = (
        phased(counts, flat=flat, shape=X.shape),
        phased(counts, shape=X.shape, starts=2, constraint="nonnegative"),
    )
    assert found.background == pytest.approx(100, rel=0.1) and found.gain == pytest.approx(1, rel=0.3)
    assert error(found.image, exposure**0.5 * X) < 0.02 < error(unflattened.image, exposure**0.5 * X)


def test_a_signed_object_is_not_clipped(rng):
    x = np.where(X, X - 0.8, 0)
    counts, unit = counted(intensities(x, (50, 50)), 1e8, rng)
    found = phased(counts)
    assert found.constraint == "real" and found.converged and error(found.image, unit * x) < 0.05


def test_behind_a_wide_beamstop_the_picture_is_right_or_not_converged(cat):
    valid = np.fft.ifftshift(np.hypot(*(np.indices((64, 64)) - 32)) > 6)
    result = dpc.reconstruct(dpc.measure(cat, alpha=3, seed=0), valid=valid)
    true = error(result.image, cat)
    assert result.error > true / 2 and (true < 0.2 or not result.converged)


def test_causes_name_the_option_that_mends_them(cat):
    b = dpc.measure(cat, alpha=1, seed=0)
    assert "kind='intensity'" in dpc.reconstruct(b**2, starts=2).cause
    assert "--kind intensity" in next(dpc.reconstruct_patterns(b**2, kind="amplitude", starts=2)).cause
    sparse = abs(np.fft.fft2(cat, (52, 52), norm="ortho"))
    assert "shape=" in dpc.reconstruct(sparse, starts=2).cause


def test_a_clean_pattern_that_is_oversampled_by_half_converges(rng):
    x = specimen(24) * (rng.random((24, 24)) < 0.5)
    result = dpc.reconstruct(abs(np.fft.fft2(x, (36, 36), norm="ortho")), shape=x.shape, starts=16)
    assert result.converged and error(result.image, x) < 0.01


def test_rescaled_counts_give_the_same_object(rng):
    counts, _ = counted(intensities(X, (48, 48)), 1e6, rng)
    whole, scaled = (phased(counts * unit, shape=X.shape) for unit in (1, 0.37))
    assert error(scaled.image / 0.37**0.5, whole.image) < 0.01 and scaled.gain == pytest.approx(
        0.37 * whole.gain, rel=0.01
    )


def test_a_pattern_with_too_few_pixels_to_hold_any_out_is_solved_through_both_entry_points():
    x = np.array([[3.0, 1, 0], [1, 2, 5], [4, 1, 1]])
    pattern = intensities(x, (8, 8))
    for found in (dpc.reconstruct(pattern, kind="intensity", shape=x.shape), phased(pattern, shape=x.shape)):
        assert np.isnan(found.free_deviance) and found.converged and error(found.image, x) < 1e-3


def test_a_blank_pattern_is_named_through_both_entry_points():
    result = dpc.reconstruct(np.zeros((32, 32)))
    assert not result.converged and not result.image.any() and "blank" in result.cause
    with pytest.raises(dpc.InputError, match="blank"):
        phased(np.zeros((32, 32)))


def test_raar_solves_clean_photographs_by_lukes_schedule(cat):
    b = dpc.measure(cat)
    scheduled, constant = (
        dpc.reconstruct(b, "raar", constraint="nonnegative", beta=beta) for beta in (None, 0.9)
    )
    assert error(scheduled.image, cat) < 1e-3 < error(constant.image, cat)


def test_the_verdict_holds_on_the_small_cases_of_the_suite(repository):
    spec = importlib.util.spec_from_file_location("suite", repository / "benchmarks/suite.py")
    suite = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(suite)
    cases = [one for one in map(suite.case, range(0, 50, 2)) if one.traits["side"] == 24]
    results = [suite.solved(one) for one in cases]
    errors = np.array(
        [suite.error(r.image, one.truth, one.valid.shape) for r, one in zip(results, cases, strict=True)]
    )
    converged, ratios = np.array([r.converged for r in results]), [r.error for r in results] / errors
    assert (errors > 0.3).any() and not converged[errors > 0.3].any()
    assert (errors < 0.1).any() and converged[errors < 0.1].all()
    assert np.mean((ratios > 0.5) & (ratios < 2)) >= 0.75


def test_groups_with_one_search_and_with_two_are_joined(cat):
    b = dpc.measure(torch.from_numpy(cat)[None], alpha=1, seed=0)
    parts = [dpc.reconstruct(b, starts=starts, iterations=2) for starts in (2, 1)]
    found = joined(parts, torch.tensor([1, 0]))
    assert found.transfer is None and torch.equal(found.image[0], parts[1].image[0])
