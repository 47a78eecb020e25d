"""Simulated patterns give their objects back, and what can't be phased says so."""

import numpy as np
import pytest
import skimage.data
import torch
from diffraction import intensities, psnr, specimen
from scipy import ndimage
from skimage.transform import resize

import deepphasecut as dpc
from deepphasecut.networks import PaperGenerators
from deepphasecut.physics import pyramid
from deepphasecut.physics.off_centre import OffCentre
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.registration import register
from deepphasecut.physics.supports import blur, extent
from deepphasecut.search import shells, support
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.consensus import Consensus
from deepphasecut.search.strategies import Shrinkwrap

X = specimen()


def phased(values, **options):
    (found,) = dpc.reconstruct_patterns(values, **{"kind": "intensity", "starts": 6} | options)
    return found


@pytest.mark.parametrize("shape", [(30,), (20, 31), (12, 13, 14)])
def test_blur_is_scipys(rng, shape):
    values = rng.random(shape)
    expected = ndimage.gaussian_filter(values, 1.1, mode="constant", radius=5)
    np.testing.assert_allclose(blur(torch.tensor(values)[None], 1.1)[0], expected, atol=1e-9)


def test_an_off_centre_pattern_is_the_direct_sum_and_has_its_adjoint(rng):
    x = torch.tensor(X)[None]
    operator = OffCentre(X.shape, (33, 40), True, (0.3, -0.45), x)
    np.testing.assert_allclose(
        operator.magnitudes(x)[0] ** 2, intensities(X, (33, 40), (0.3, -0.45)), atol=1e-9
    )
    spectrum = torch.randn(1, 33, 40, dtype=torch.complex128)
    assert (operator(x) * spectrum.conj()).sum().real == pytest.approx((x * operator.adjoint(spectrum)).sum())


def test_registration_undoes_twin_shift_and_phase():
    x = ndimage.gaussian_filter(np.pad(specimen(phase=1), 13), 1)
    moved = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(x), (3.25, -5.5))) * np.exp(2j)
    found = register(torch.tensor(np.stack([moved, np.flip(moved).conj()])), torch.tensor(x)[None])
    np.testing.assert_allclose(found, [x, x], atol=5e-3)


def test_the_prtf_falls_where_the_starts_phases_part(rng):
    spectrum = np.fft.fft2(rng.normal(size=(128, 128)), norm="ortho")
    beyond = np.hypot(*np.meshgrid(*[np.fft.fftfreq(128)] * 2)) > 0.25
    x = torch.tensor(
        np.fft.ifft2(spectrum * np.exp(2j * np.pi * rng.random((16, 128, 128)) * beyond), norm="ortho")
    )
    b = torch.tensor(np.abs(spectrum))[None]
    problem, everyone = (
        Problem.of(Fourier((128, 128), (128, 128)), "complex", b),
        torch.ones(1, 16, dtype=bool),
    )
    agreed = Consensus(x[None], everyone, everyone)
    found = shells.transfer(problem, agreed.x, agreed, agreed.halves())
    np.testing.assert_allclose(found.prtf, found.frequency < 0.25, atol=0.15)
    np.testing.assert_allclose(found.correlation, found.frequency < 0.25, atol=0.15)
    assert float(found.resolution) == pytest.approx(2, abs=0.2)


def test_shrinkwrap_finds_an_object_in_two_parts():
    x = np.zeros((24, 24))
    x[2:10, 3:11], x[15:21, 14:20] = specimen(8), specimen(6, seed=1)
    found = phased(intensities(x, (56, 56)), method="hio")
    assert psnr(found.image, x) > 50


@pytest.mark.parametrize("beamstop", [0, 3])
def test_the_extent_of_an_object_shows_with_or_without_a_beamstop(rng, beamstop):
    counts = intensities(rng.uniform(0.7, 1, (20, 31)), (96, 100), photons=1e6)
    valid = np.hypot(*(np.indices(counts.shape).T - (48, 50)).T) >= beamstop
    b, valid = (torch.tensor(np.fft.ifftshift(values))[None] for values in (counts**0.5, valid))
    sides = np.array(extent(Problem.of(Fourier((96, 100), (96, 100)), "complex", b, valid)))
    assert ((sides >= (20, 31)) & (sides <= (32, 42))).all()


@pytest.mark.parametrize(("phase", "model"), [(0, "particles"), (0.4, "mri")])
def test_a_prior_phases_a_dim_particle_behind_a_beamstop_without_shrinkwrap(phase, model, monkeypatch):
    x = specimen(24, phase=phase, seed=2)
    values = intensities(x, (72, 72), photons=1e6)
    values[np.hypot(*(np.indices(values.shape) - 36)) < 1.5] = np.nan
    classical = phased(values, centre=(36, 36), method="hio")
    monkeypatch.setattr(Shrinkwrap, "begin", None)
    found = phased(values, centre=(36, 36), starts=None)
    assert found.method == model and found.converged and psnr(found.image, x) > psnr(classical.image, x) + 1
    assert found.support.sum() == pytest.approx((x != 0).sum(), rel=0.25)


def test_a_flawed_detector_costs_under_2_db():
    x, shape, centre = specimen(15, seed=3), (45, 51), (24.3, 22)
    flawless = phased(intensities(x, shape, photons=1e7))
    values = intensities(x, shape, centre, photons=1e7)
    values[np.hypot(*(np.indices(shape).T - centre).T) < 1.5] = 0
    values[:, 38:40] = 0
    values[[3, 17, 40], [8, 30, 44]] = values.max() * np.array([5, 1, 0.1])
    flawed = phased(values)
    assert flawed.converged and flawed.prepared.centre == pytest.approx(centre, abs=0.01)
    assert psnr(flawed.image, x) > psnr(flawless.image, x) - 2 > 45


@pytest.mark.parametrize(
    ("x", "constraint"), [(specimen(phase=1.5, seed=5), "complex"), (np.where(X, X - 0.9, 0), "real")]
)
def test_the_constraint_follows_the_data(x, constraint):
    found = phased(intensities(x, photons=1e9))
    assert found.converged and found.constraint == constraint and psnr(found.image, x) > 30


@pytest.mark.parametrize(("phase", "photons", "seed"), [(1.5, 1e9, 1), (0.5, None, 4)])
def test_an_exact_fit_on_a_loose_support_keeps_the_doubt_of_its_searches(phase, photons, seed):
    x = specimen(phase=phase, seed=seed)
    found = phased(intensities(x, photons=photons))
    error = 10 ** (-psnr(found.image, x) / 20)
    assert found.residual < 0.01 and found.error > error


@pytest.mark.parametrize(
    "known", [{"shape": X.shape}, {"support": X > 0}, {"shape": X.shape, "method": "raar"}]
)
def test_a_known_support_sets_the_size_and_units_are_kept(known):
    found = phased(1e40 * intensities(X), **known)
    assert found.converged and found.image.shape == X.shape and psnr(found.image / 1e20, X) > 50


def test_a_volume():
    x = specimen(7, axes=3)
    found = phased(intensities(x, (16, 18, 20), photons=1e9), volume=True, starts=4)
    assert found.converged and psnr(found.image, x) > 45


def test_a_large_pattern_is_searched_on_its_low_frequencies(monkeypatch):
    monkeypatch.setitem(pyramid.SEARCHED_PIXELS, 2, 48**2)
    x = specimen(40)
    values = intensities(x, (96, 96), photons=1e8)
    b = torch.tensor(np.fft.ifftshift(values) ** 0.5)[None]
    problem = Problem.of(Fourier((96, 96), (96, 96)), "complex", b)
    assert [one.operator.grid for one in pyramid.grids(problem)] == [(48, 48), (96, 96)]
    found = phased(values)
    assert found.converged and psnr(found.image, x) > 30


def test_a_background_that_is_fitted_to_low_frequencies_does_not_outshine_the_high_ones():
    values = np.fft.ifftshift(intensities(specimen(20), (48, 48), photons=1e6))
    fine = Problem.of(Fourier((48, 48), (48, 48)), "complex", torch.tensor(values**0.5)[None])
    found = Candidates.begin(torch.arange(1), pyramid.coarser(fine), Shrinkwrap(schedule=[("er", 2)]), [0])
    found = found.posed(found.problem.given(background=torch.tensor([1e4]).double()))
    outer = np.pad(np.zeros((24, 24), bool), 12, constant_values=True)
    carried = support.refined(found, fine).problem.likelihood.background
    assert carried.item() == pytest.approx(np.fft.fftshift(values)[outer].mean())


def test_a_model_takes_over_only_where_it_predicts_free_pixels():
    x = resize(skimage.data.camera(), (32, 32), anti_aliasing=True)
    noisy = intensities(x, (72, 72), photons=1e6)
    chosen, classical = (phased(noisy, method=method) for method in (None, "hio"))
    assert chosen.method in ("photos", "particles") and psnr(chosen.image, x) > psnr(classical.image, x) + 1
    assert phased(intensities(X - 0.9 * (X > 0))).method == "hio+raar+er with shrinkwrap"
    assert phased(intensities(x, (64, 64)), shape=x.shape, model="photos").method == "photos"


@pytest.mark.parametrize("name", ["noise", "photograph", "undersampled"])
def test_what_cannot_be_phased_is_not_converged(name, rng, cat):
    values = {
        "noise": rng.poisson(50, (32, 32)),
        "photograph": cat,
        "undersampled": intensities(cat, (34, 34)),
    }
    found = phased(values[name], starts=4)
    assert not found.converged and found.cause


def test_the_measured_ring(repository):
    path = repository.parent / "shared/data/diffraction/ring.h5"
    if not path.exists():
        pytest.skip("The measured patterns are not here.")
    (found,) = dpc.reconstruct_patterns(path)
    radius, x = np.hypot(*(np.indices((98, 98)) - 49)), np.abs(found.image)
    assert found.converged and found.residual < 0.11 and found.support.mean() < 0.036
    assert x[abs(radius - 7.5) < 1].min() > 0.5 * x.max() and not x[(radius < 2) | (radius > 13)].any()


@pytest.mark.parametrize("known", [{}, {"shape": X.shape}])
def test_a_named_solver_gets_the_evidence_of_several_searches(tmp_path, known):
    np.save(tmp_path / "counts.npy", intensities(X))
    options = {"kind": "intensity", "method": "hio-raar", "constraint": "nonnegative", **known}
    (outcome,) = dpc.reconstruct_files(tmp_path / "counts.npy", tmp_path / "x.h5", **options)
    assert (
        outcome.converged
        and outcome.evidence["method"] == "hio-raar"
        and outcome.evidence["agreement"] > 0.99
    )


def test_the_papers_model_refuses_a_pattern_of_another_size():
    with pytest.raises(dpc.InputError, match="takes only patterns of shape"):
        phased(intensities(X), shape=X.shape, model=PaperGenerators("nonnegative", (32, 32), width=2))
