"""Noise, Friedel averaging, projections, ambiguities and coarse grids."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import deepphasecut as dpc
from deepphasecut.physics.ambiguities import align, shift, twin
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import hio_update, phase, project_magnitude, relaxed_update
from deepphasecut.physics.pyramid import coarser

shapes = st.lists(st.integers(2, 5), min_size=1, max_size=3).map(tuple)


def mate(pattern):
    return pattern[np.ix_(*(-np.arange(side) % side for side in pattern.shape))]


def numpy_projection(field, b):
    return np.fft.ifftn(b * np.exp(1j * np.angle(np.fft.fftn(field))), norm="ortho")


@given(shapes, st.booleans(), st.booleans())
def test_real_fft_projects_as_the_full_fft_does_on_averaged_friedel_pairs(shape, odd, gaps):
    rng = np.random.default_rng(0)
    pattern = [2 * side + odd for side in shape]
    b, field = rng.random(pattern), rng.normal(size=pattern)
    valid = rng.random(pattern) < (0.6 if gaps else 1)

    counts = 1 * valid + mate(valid)
    averaged = np.sqrt((valid * b**2 + mate(valid * b**2)) / np.maximum(counts, 1))
    expected = numpy_projection(field, np.where(counts, averaged, abs(np.fft.fftn(field, norm="ortho"))))

    hidden = torch.from_numpy(np.where(valid, b, np.nan))[None]
    mask = torch.from_numpy(valid)[None] if gaps else None
    problem = Problem.of(Fourier(shape, pattern, real=True), "real", hidden, mask)
    np.testing.assert_allclose(
        project_magnitude(problem, torch.from_numpy(field)[None])[0], expected, atol=1e-12
    )


def test_friedel_averaging_halves_the_noise_variance(cat):
    clean, noisy = (torch.from_numpy(dpc.measure(cat + 1, alpha=alpha, seed=0))[None] for alpha in (0, 0.1))
    averaged = Problem.of(Fourier(cat.shape, real=True), "real", noisy).magnitude
    assert (averaged - clean[..., :33]).var() / (noisy - clean).var() == pytest.approx(0.5, abs=0.05)


def test_hio_update_is_equation_13(rng):
    b, field = abs(np.fft.fft2(rng.normal(size=(4, 5)), (8, 10))), rng.normal(size=(8, 10))
    projected = numpy_projection(field, b).real
    allowed = np.pad(np.ones((4, 5), bool), ((0, 4), (0, 5))) & (projected >= 0)
    problem = Problem.of(Fourier((4, 5), real=True), "nonnegative", torch.from_numpy(b)[None])
    found = hio_update(problem, torch.tensor(field)[None])[0]
    np.testing.assert_allclose(found, np.where(allowed, projected, field - 0.9 * projected), atol=1e-12)


def test_relaxed_update_is_raar(rng):
    b, y = rng.random((8, 10)), rng.normal(size=(8, 10)) + 1j * rng.normal(size=(8, 10))
    p = numpy_projection(y, b)
    d = np.pad((2 * p - y)[:4, :5] / 2, ((0, 4), (0, 5)))
    problem = Problem.of(Fourier((4, 5)), "complex", torch.from_numpy(b)[None])
    found, _ = relaxed_update(problem, torch.from_numpy(y)[None], lambda x: x / 2, beta=0.8)
    np.testing.assert_allclose(found[0], 0.8 * (d + y - p) + 0.2 * p, atol=1e-12)


def test_phase_has_unit_modulus_and_a_finite_gradient_at_zero():
    values = torch.tensor([0, 1e-20j, 3 + 4j], requires_grad=True)
    found = phase(values)
    np.testing.assert_allclose(found.detach(), [1, 1j, 0.6 + 0.8j], atol=1e-6)
    found.real.sum().backward()
    assert values.grad.abs().max() < 1


@given(shapes, st.booleans(), st.booleans(), st.integers(0, 99))
def test_ambiguities_keep_the_pattern_and_align_undoes_them(shape, real, turned, seed):
    generator = torch.Generator().manual_seed(seed)
    small = torch.randn(
        2, *(s + 1 for s in shape), dtype=torch.double if real else torch.cdouble, generator=generator
    )
    x = torch.nn.functional.pad(small, [2, 2] * len(shape))
    offsets = torch.randint(-2, 3, (2, len(shape)), generator=generator)
    other = shift(twin(x) if turned else x, offsets) * (-1 if real else np.exp(1j * seed))
    operator = Fourier(x.shape[1:])
    np.testing.assert_allclose(operator(other).abs(), operator(x).abs(), atol=1e-12)
    np.testing.assert_allclose(align(other, x), x, atol=1e-12)


def test_shot_noise_has_prdeeps_variance(rng):
    x = 50 * rng.random((64, 64))
    b = dpc.measure(x)
    normal = (dpc.measure(x, alpha=3, seed=0) ** 2 - b**2) / (2 * 3 / 255 * b)
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.03)


def test_photons_are_whole_counts_that_sum_to_the_budget(cat):
    b = dpc.measure(np.stack([cat, 100 * cat]), photons=1e6, seed=0)
    counts = b**2 * 1e6 / np.array([1, 1e4])[:, None, None] / (cat**2).sum()
    np.testing.assert_allclose(counts, counts.round(), atol=1e-6)
    assert counts.sum((1, 2)) == pytest.approx([1e6, 1e6], abs=4000)
    expected = dpc.measure(cat) ** 2 * 1e6 / (cat**2).sum()
    assert ((counts - expected) ** 2 / expected).mean() == pytest.approx(1, abs=0.1)


def test_sigma_is_added_to_the_intensities():
    x = np.zeros((64, 64))
    x[0, 0] = 128
    assert (dpc.measure(x, sigma=0.05, seed=0) ** 2 - 1).std() == pytest.approx(0.05, rel=0.03)


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("alpha", [0, 1, 5])
def test_noise_is_estimated_from_the_pattern_alone(rng, real, alpha):
    x = rng.random((8, 48, 48)) * (1 if real else np.exp(1j * rng.random((8, 48, 48))))
    b = torch.from_numpy(dpc.measure(x, alpha=alpha, seed=0))
    found = with_noise(Problem.of(Fourier((48, 48)), "complex", b)).likelihood.noise
    assert found.mean() == pytest.approx(alpha / 255, rel=0.07, abs=1e-5)


@pytest.mark.parametrize("real", [True, False])
def test_a_coarser_problem_is_that_of_the_object_in_larger_pixels(real):
    rows, columns = torch.meshgrid(torch.arange(32.0), torch.arange(48.0), indexing="ij")
    x = torch.exp(-((rows - 15) ** 2 + (columns - 20) ** 2 + (rows - 15) * (columns - 20)) / 24)[None]
    x = x if real else x * torch.exp(0.1j * rows)
    problem = Problem.of(Fourier((32, 48), real=real), "real" if real else "complex", dpc.measure(x))
    assert coarser(problem).misfit(x[:, ::2, ::2]) < 1e-3
