"""The classical solvers, through `reconstruct`."""

import numpy as np
import pytest
import torch

import deepphasecut as dpc
from deepphasecut.physics.operators import CodedDiffraction
from deepphasecut.physics.problem import Problem
from deepphasecut.solvers.alternating_ml import half_step


def draw(rng, shape, real):
    return rng.normal(size=shape) + (0 if real else 1j * rng.normal(size=shape))


def psnr(result, x, shape=None):
    return dpc.score(result.image, x, shape=shape)["psnr_aligned"]


@pytest.mark.parametrize("shape", [(15, 20), (6, 7, 8)])
def test_hio_solves_clean_patterns(rng, shape):
    x = rng.random(shape) ** 3
    result = dpc.reconstruct(dpc.measure(x, shape=shape), "hio", shape=shape)
    assert psnr(result, x, shape) > 60
    assert result.converged and result.constraint == "nonnegative"


def test_hio_solves_a_complex_object(cat):
    x = (cat * np.exp(2j * cat.T))[8:24, 8:24]
    result = dpc.reconstruct(dpc.measure(x), "hio")
    assert psnr(result, x) > 40 and result.constraint == "complex"


def test_hio_fills_unmeasured_pixels(rng):
    x, valid = rng.random((16, 16)) ** 3, rng.random((32, 32)) < 0.9
    result = dpc.reconstruct(np.where(valid, dpc.measure(x), np.nan), "hio", valid=valid)
    assert psnr(result, x) > 60 and result.converged


@pytest.mark.parametrize("real", [True, False])
def test_a_half_step_is_dense_least_squares(rng, real):
    masks, x, fixed = draw(rng, (8, 6), real), draw(rng, 6, real), draw(rng, 6, real)
    dense = np.concatenate([np.fft.fft(np.diag(mask), axis=0, norm="ortho") for mask in masks])
    b = abs(dense @ x)
    rows = (dense @ fixed).conj()[:, None] * dense
    design = rows.real if real else np.hstack([rows.real, -rows.imag])
    best = np.linalg.lstsq(design, b**2)[0]

    operator = CodedDiffraction(torch.from_numpy(masks), real)
    problem = Problem.of(operator, "real" if real else "complex", torch.from_numpy(b.reshape(1, 8, 6)))
    found = held = torch.from_numpy(fixed)[None]
    for _ in range(3):  # Each call gains the digits of single precision.
        found, _ = half_step(problem, held, found, accuracy=torch.tensor([1e-12]))
    found = found[0].numpy()
    np.testing.assert_allclose((rows @ found).real, design @ best, atol=1e-8)


@pytest.mark.parametrize(
    ("shape", "count", "real", "real_masks"),
    [
        ((128,), 8, True, True),
        ((32, 32), 4, True, True),
        ((17, 24), 8, False, True),
        ((32, 32), 4, False, False),
        ((6, 6, 6), 6, True, False),
    ],
)
def test_alternating_ml_solves_coded_patterns(rng, shape, count, real, real_masks):
    x = draw(rng, shape, real)
    masks = (
        rng.normal(size=(count, *shape)) if real_masks else np.exp(2j * np.pi * rng.random((count, *shape)))
    )
    result = dpc.reconstruct(dpc.measure(x, masks=masks), masks=masks)
    turn = np.vdot(result.image, x)
    assert np.linalg.norm(result.image * turn / abs(turn) - x) < 1e-6 * np.linalg.norm(x)
    assert (result.method, result.constraint) == ("alternating-ml", "real" if real else "complex")
    assert result.converged


def test_hio_takes_masks_too(rng, cat):
    masks = np.exp(2j * np.pi * rng.random((4, 32, 32)))
    result = dpc.reconstruct(dpc.measure(cat, masks=masks), "hio", masks=masks, iterations=200)
    assert dpc.score(result.image, cat)["psnr_raw"] > 60


def test_converged_follows_the_noise(rng, cat):
    masks = np.exp(2j * np.pi * rng.random((8, 32, 32)))
    noisy = dpc.reconstruct(dpc.measure(cat, masks=masks, alpha=3, seed=0), masks=masks, starts=2)
    assert noisy.converged and noisy.residual > 0.01
    assert not dpc.reconstruct(rng.random((8, 32, 32)), masks=masks).converged


def test_an_exact_fit_that_determines_nothing_is_not_converged(rng):
    signal, image = rng.random(16), rng.random((8, 8))
    same_masks = np.ones((4, 8, 8))
    for result in (
        dpc.reconstruct(dpc.measure(signal), "hio", shape=(16,), iterations=3000),
        dpc.reconstruct(abs(np.fft.fft2(image)), "hio", shape=(8, 8)),
        dpc.reconstruct(dpc.measure(image, masks=same_masks), "hio", masks=same_masks),
    ):
        assert result.residual < 1e-3 and not result.converged


def test_noise_and_ordinary_pictures_are_not_converged(rng, cat):
    assert not dpc.reconstruct(np.stack([rng.random((32, 32)), cat])).converged.any()


def test_a_point_in_a_halo_is_not_converged_however_well_it_fits(rng):
    halo = np.pad(0.02 * rng.normal(size=(7, 7, 2)) @ [1, 1j], (0, 1))
    x = np.pad([[1]], (3, 4)) + halo + np.roll(np.flip(halo).conj(), (-1, -1), (0, 1))
    result = dpc.reconstruct(dpc.measure(x))
    assert result.residual < 0.01 and "no phase" in result.cause


def test_a_signed_object_with_a_bright_mean_is_not_clipped(rng):
    x = rng.random((12, 12)) - 0.15
    result = dpc.reconstruct(dpc.measure(x))
    assert result.constraint == "real" and psnr(result, x) > 40


@pytest.mark.parametrize("noise", [{"alpha": 5}, {"photons": 1e4}, {"sigma": 0.002}, {"sigma": 0.05}])
def test_no_kind_of_noise_makes_a_real_object_look_complex(cat, noise):
    for x, constraint in ((cat, "nonnegative"), (cat * np.exp(6j * cat.T), "complex")):
        b = dpc.measure(np.stack([x] * 4), seed=0, **noise)
        assert dpc.reconstruct(b, "hio", iterations=200).constraint == constraint
