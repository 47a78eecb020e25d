"""Each classical solver against an independent answer, and what all of them promise."""

import io
import sys
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import deepphasecut as dpc
from deepphasecut.api import reconstruction
from deepphasecut.api.patterns import Patterns
from deepphasecut.callbacks.baselines import Baselines
from deepphasecut.config import BASELINES
from deepphasecut.physics import starts
from deepphasecut.physics.operators import Matrix
from deepphasecut.physics.projections import object_of
from deepphasecut.runtime import hardware, progress
from deepphasecut.solvers import SOLVERS, alternating_ml, phasecut, phaselift
from deepphasecut.solvers.factors import random_factor
from deepphasecut.solvers.projections import iterate, parse_schedule

BLIND = [name for name in SOLVERS if name != "gs"]


def complex_normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j]


def error(found, x):
    turn = np.vdot(found, x)
    return np.linalg.norm(found * turn / abs(turn) - x) / np.linalg.norm(x)


def nearest_semidefinite(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(0)) @ vectors.conj().T


@pytest.fixture
def tiny_problem(rng):
    """Noise makes both relaxations' optima of higher rank, and their objectives positive."""
    matrix = complex_normal(rng, 14, 3)
    b = abs(matrix @ complex_normal(rng, 3)) * rng.uniform(0.4, 1.6, 14)
    problem = Patterns.checked(b, matrix=matrix).problem.under("complex")
    return problem, problem.operator.matrix.numpy(), problem.magnitude[0].numpy()


def test_phasecut_solves_the_dense_semidefinite_program(tiny_problem):
    problem, matrix, b = tiny_problem
    cost = np.diag(b) @ (np.eye(14) - matrix @ np.linalg.pinv(matrix)) @ np.diag(b)  # equation 19
    dense, dual = np.eye(14, dtype=complex), np.zeros((14, 14), complex)
    for _ in range(4000):  # ADMM, between the unit diagonal and the semidefinite cone
        unit = dense - dual - 10 * cost
        np.fill_diagonal(unit, 1)
        dense = nearest_semidefinite(unit + dual)
        dual += unit - dense

    factor = phasecut.relax(problem, random_factor(problem, 3, 1, 0), 5000)[0].numpy()
    rows = matrix @ factor.T
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert np.trace(cost @ dense).real > 1e-3
    found = rows @ rows.conj().T
    np.testing.assert_allclose(np.trace(cost @ found), np.trace(cost @ dense), rtol=1e-3)
    np.testing.assert_allclose(b[:, None] * found * b, b[:, None] * dense * b, atol=0.02)


def test_phaselift_solves_the_dense_semidefinite_program(tiny_problem):
    problem, matrix, b = tiny_problem
    weights = 1 / (b**2 + phaselift.FLOOR * np.mean(b**2))
    lifted = np.einsum("mi,mj->mij", matrix, matrix.conj()).reshape(14, 9)
    step = 1 / np.linalg.norm(np.sqrt(weights)[:, None] * lifted, 2) ** 2
    dense = np.zeros((3, 3), complex)
    for _ in range(5000):  # projected gradient descent
        gradient = lifted.conj().T @ (weights * (lifted @ dense.ravel() - b**2))
        dense = nearest_semidefinite(dense - step * gradient.reshape(3, 3))

    factor = phaselift.relax(problem, random_factor(problem, 3, 1, 0), 2000)[0].numpy()
    np.testing.assert_allclose(factor.T @ factor.conj(), dense, atol=1e-4 * abs(dense).max())


@given(st.integers(0, 2**31), st.sampled_from(["nonnegative", "real", "complex"]), st.integers(1, 3))
def test_error_reduction_never_raises_the_error(seed, constraint, axes):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 7, axes).tolist())
    b = dpc.measure(rng.random(shape), shape=shape, alpha=20, seed=seed)
    support = rng.random(shape) < 0.8
    support.flat[0] = True
    problem = Patterns.checked(b, shape, support=support).problem.under(constraint)
    field = starts.random_start(problem, starts.random_objects(problem, 1, seed))
    errors = []
    for _ in range(8):
        errors.append(float(problem.misfit(problem.operator.extract(field))))
        field = iterate(problem, field, "er", 1)
    assert (np.diff(errors) <= 1e-12).all() and errors[-1] < errors[0]


@pytest.mark.parametrize("real", [True, False])
def test_a_matrix_has_numpys_pseudoinverse(rng, real):
    matrix, y = complex_normal(rng, 12, 6), complex_normal(rng, 12)
    stacked = (np.vstack([matrix.real, matrix.imag]), np.hstack([y.real, y.imag])) if real else (matrix, y)
    found = Matrix(torch.from_numpy(matrix), (2, 3), real).pseudoinverse(torch.from_numpy(y))
    np.testing.assert_allclose(found.flatten().numpy(), np.linalg.lstsq(*stacked)[0])


@pytest.mark.parametrize("solver", BLIND)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_solver_takes_odd_sizes_gaps_and_any_units(rng, cat, solver, dtype):
    x = (1e6 * cat[:9, 10:23]).astype(dtype)
    masks = np.exp(2j * np.pi * rng.random((8, 9, 13)))
    valid = rng.random(masks.shape) < 0.9
    b = np.where(valid, dpc.measure(x, masks=masks), np.nan)
    effort = {"starts": 1} | ({} if solver in ("phasemax", "wirtinger-flow") else {"iterations": 150})
    result = dpc.reconstruct(b, solver, masks=masks, valid=valid, constraint="nonnegative", **effort)
    assert result.image.dtype == dtype and result.method == solver
    assert error(result.image, x) < 1e-3 and result.converged and not result.cause


@pytest.mark.parametrize("solver", [name for name in BLIND if name not in ("prdeep", "on-red")])
def test_each_image_of_a_batch_comes_out_as_it_does_alone(rng, solver):
    matrix, x = complex_normal(rng, 100, 10), complex_normal(rng, 3, 10) * [[1], [1e-6], [1e6]]
    b = dpc.measure(x, matrix=matrix) * rng.normal(1, 0.01, (3, 100))
    options = {
        "matrix": matrix,
        "constraint": "complex",
        "iterations": 25 if "hio" in solver else 400,
        "starts": 1,
    }
    together = dpc.reconstruct(b, solver, **options).image
    for image, pattern, truth in zip(together, b, x, strict=True):
        assert error(image, dpc.reconstruct(pattern, solver, **options).image) < 1e-4
        assert error(image, truth) < 0.25


@pytest.mark.parametrize(("solver", "coded"), [("prdeep", False), ("prdeep", True), ("on-red", True)])
def test_denoiser_priors_gain_under_noise_in_a_batch_and_alone(rng, solver, coded):
    x = np.stack([np.tri(24, 24, 4), np.tri(24, 24, -3)]) * np.linspace(0.4, 1, 24)
    masks = np.exp(2j * np.pi * rng.random((4, 24, 24))) if coded else None
    b = dpc.measure(x, alpha=20 if coded else 3, masks=masks, seed=0)

    def psnr(method, rows, **effort):
        found = dpc.reconstruct(b[rows], method, masks=masks, constraint="nonnegative", **effort).image
        return dpc.score(found, x[rows])["psnr_aligned"].mean()

    for rows in (slice(None), 0):
        assert psnr(solver, rows, starts=1, iterations=40) > psnr("er" if coded else "hio", rows) + 1


def test_gs_finds_the_phase_from_two_magnitudes(rng):
    x = rng.random((2, 12, 12)) * np.exp(0.5j * rng.normal(size=(2, 12, 12)))
    result = dpc.reconstruct(5 * dpc.measure(x), object_magnitude=5 * abs(x))
    assert result.method == "gs" and result.converged.all()
    assert max(error(found, 5 * truth) for found, truth in zip(result.image, x, strict=True)) < 1e-6


@pytest.mark.parametrize("method", ["hio", "raar", "phasecut", None])
def test_a_support_on_the_whole_grid_places_the_object(rng, method):
    support = np.zeros((45, 48), bool)
    support[10:28, 20:39] = np.tri(18, 19, 3)
    x = rng.random(support.shape) * support
    result = dpc.reconstruct(abs(np.fft.fft2(x, norm="ortho")), method, support=support)
    assert error(result.image, x) < 1e-3 and not result.image[~support].any() and result.converged


def test_a_schedule_runs_its_stages_in_order(cat):
    b = dpc.measure(cat, alpha=3, seed=0)
    patterns = Patterns.checked(b)
    problem = patterns.problem.under("nonnegative")
    field = starts.random_start(problem, starts.random_objects(problem, 1, 0))
    x = object_of(problem, iterate(problem, iterate(problem, field, "hio", 25), "er", 15)) * patterns.scale
    found = dpc.reconstruct(b, schedule="25 hio, 15 er", starts=1, constraint="nonnegative").image
    np.testing.assert_allclose(found, x[0].numpy())
    backwards = dpc.reconstruct(b, schedule="15 er, 25 hio", starts=1, constraint="nonnegative").image
    assert error(backwards, found) > 0.01


@pytest.mark.parametrize("text", ["250 hio, 150 er", " 250*HIO + 150 * ER", [("hio", 250), ("er", 150)]])
def test_schedules_read_as_people_type_them(text):
    assert parse_schedule(text) == [("hio", 250), ("er", 150)]


def test_starts_in_groups_find_what_one_batch_does(cat, monkeypatch):
    b, options = dpc.measure(cat, alpha=3, seed=0), {"schedule": "20 hio", "starts": 7}
    whole = dpc.reconstruct(b, **options).image
    monkeypatch.setattr(starts, "chunk_size", lambda *_: 3)
    np.testing.assert_allclose(dpc.reconstruct(b, **options).image, whole, atol=1e-9)


@pytest.mark.parametrize("solver", ["hio", "phasecut", "wirtinger-flow"])
def test_a_start_that_turns_non_finite_spoils_no_other(rng, monkeypatch, solver):
    matrix, x = complex_normal(rng, 80, 8), complex_normal(rng, 8)
    honest = Matrix.embed

    def poisoned(self, objects):
        field = honest(self, objects)
        if len(field) == 3:
            field[0] = torch.nan
        return field

    b = dpc.measure(x, matrix=matrix)
    monkeypatch.setattr(Matrix, "embed", poisoned)
    result = dpc.reconstruct(b, solver, matrix=matrix, starts=3, constraint="complex")
    assert error(result.image, x) < 1e-4


def test_an_image_that_turns_non_finite_spoils_no_other(rng, monkeypatch):
    hio = SOLVERS["hio"]
    monkeypatch.setitem(
        SOLVERS, "hio", lambda p, *, seed: hio(p) * torch.tensor([torch.nan, 1])[:, None, None]
    )
    result = dpc.reconstruct(dpc.measure(rng.random((2, 8, 8)) ** 3), "hio", constraint="nonnegative")
    assert np.isfinite(result.image).all() and result.converged.tolist() == [False, True]


def test_averaging_makes_alternating_ml_exact_sooner(rng):
    masks, x = rng.normal(size=(8, 64)), rng.normal(size=64)
    options = {"masks": masks, "constraint": "real", "start": "truncated", "iterations": 6, "starts": 1}
    b = dpc.measure(x, masks=masks)
    assert error(dpc.reconstruct(b, **options).image, x) < 1e-9
    assert 1e-3 < error(dpc.reconstruct(b, averaging=False, **options).image, x) < 0.5


def test_alternating_ml_keeps_negative_intensities(rng):
    masks, x = rng.normal(size=(8, 16)), rng.normal(size=16)
    dense = np.concatenate([np.fft.fft(np.diag(mask), axis=0, norm="ortho") for mask in masks])
    y = abs(dense @ x) ** 2 + rng.normal(0, 0.3, 128)
    found = dpc.reconstruct(y.reshape(8, 16), masks=masks, kind="intensity", constraint="real").image
    gradient = dense.conj().T @ ((abs(dense @ found) ** 2 - y) * (dense @ found))
    assert y.min() < 0 and abs(gradient.real).max() < 1e-4


def test_alternating_ml_restarts_an_image_that_does_not_fit():
    def solved(starts):
        for seed in range(6):
            rng = np.random.default_rng(seed)
            masks, x = rng.normal(size=(3, 32)), rng.normal(size=32)
            b = dpc.measure(x, masks=masks)
            yield error(dpc.reconstruct(b, masks=masks, constraint="real", starts=starts).image, x) < 1e-6

    assert sum(solved(1)) < sum(solved(None))


def test_alternating_ml_stops_when_nothing_moves(rng):
    masks, x = rng.normal(size=(8, 32)), rng.normal(size=32)
    problem = Patterns.checked(dpc.measure(x, masks=masks), masks=masks).problem.under("real")
    start = starts.spectral_start(problem, starts.random_objects(problem, 1, 0))
    *earlier, last = islice(alternating_ml.iterates(problem, start), 30)
    found = last[0].numpy()
    assert len(earlier) < 6 and error(found / np.linalg.norm(found), x / np.linalg.norm(x)) < 1e-6


def test_the_cause_of_a_failure_is_named(rng):
    x, masks = rng.random((8, 8)), rng.normal(size=(2, 8, 8))
    assert "oversampling" in dpc.reconstruct(abs(np.fft.fft2(x)), "er", shape=(8, 8)).cause
    assert "Too few masks" in dpc.reconstruct(dpc.measure(x, masks=masks), masks=masks, starts=1).cause
    assert "1-D" in dpc.reconstruct(dpc.measure(x[0]), "er", shape=8).cause


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "gs"}, "object_magnitude=.*'er'"),
        ({"method": "hio", "object_magnitude": np.ones((4, 4))}, "method='gs'"),
        ({"method": "wirtinger-flow"}, "masks=.*'hio'"),
        ({"method": "phasemax"}, "masks=.*'hio'"),
        ({"method": "prdeep", "shape": 4}, "2-D.*'hio'"),
        ({"method": "phasecut", "schedule": "5 er"}, "option of er"),
        ({"schedule": "5 hoi"}, "Did you mean 'hio'"),
        ({"schedule": "hio"}, "250 hio"),
        ({"schedule": [("hio", 2.5)]}, "250 hio"),
        ({"schedule": "5 er", "iterations": 3}, "not both"),
        ({"beta": 0}, "beta must"),
        ({"support": np.zeros((4, 4))}, "whole object"),
        ({"support": np.ones((3, 3)), "shape": (4, 4)}, "support has shape"),
        ({"matrix": np.ones((5, 3))}, "5 rows"),
        ({"matrix": np.ones((8, 3)), "shape": (2, 2)}, "3 columns"),
        ({"kind": "intensities"}, "Did you mean 'intensity'"),
    ],
)
def test_what_does_not_suit_is_refused_with_what_does(options, cause):
    with pytest.raises(dpc.InputError, match=cause):
        dpc.reconstruct(np.ones((8, 8)), **options)


def test_a_job_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(reconstruction, "memory", lambda _: 10**5)
    with pytest.raises(dpc.InputError, match="Crop or bin"):
        dpc.reconstruct(np.ones((64, 64)), "hio")


def test_long_work_shows_progress_in_a_terminal_alone(monkeypatch):
    labels, screen = [], io.StringIO()
    monkeypatch.setattr(progress, "tqdm", lambda items, label, **_: labels.append(label) or items)
    monkeypatch.setattr(sys, "stderr", screen)
    dpc.reconstruct(np.ones((8, 8)), "er", iterations=2)
    assert not labels
    screen.isatty = lambda: True
    dpc.reconstruct(np.ones((8, 8)), "er", iterations=2)
    assert "er" in labels


def test_small_work_takes_one_thread_and_gives_the_others_back(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    for side, threads in ((64, 1), (256, 2)):
        with hardware.threads_for(torch.empty(side, side)):
            assert torch.get_num_threads() == threads
        assert torch.get_num_threads() == 2


def test_every_blind_solver_can_be_a_baseline(make_data, tmp_path):
    assert set(BLIND) <= set(BASELINES)
    data = make_data("--size=32", "--validation.images=1", "--validation.baselines=[raar,wirtinger-flow]")
    outcomes = Baselines(data, tmp_path).outcomes("val", torch.device("cpu"))
    assert list(outcomes) == ["raar", "wirtinger-flow-coded"]
    assert outcomes["wirtinger-flow-coded"].scores["psnr_aligned"] > 35


@pytest.mark.parametrize("method", [None, "raar"])
def test_an_unknown_support_is_found(rng, method):
    x = np.zeros((32, 32))
    x[8:24, 10:22] = np.tri(16, 12) * rng.uniform(0.5, 1, (16, 12))
    result = dpc.reconstruct(dpc.measure(x), method, support="auto")
    assert dpc.score(result.image, x)["psnr_aligned"] > 50
    assert np.count_nonzero(result.image) < 3 * np.count_nonzero(x)


def test_the_default_for_a_noisy_volume_is_better_than_plain_hio(rng):
    x = rng.random((8, 9, 10)) ** 2
    b = dpc.measure(x, shape=x.shape, alpha=2, seed=0)
    default, hio = (dpc.reconstruct(b, method, shape=x.shape) for method in (None, "hio"))
    psnr = [dpc.score(result.image, x, shape=x.shape)["psnr_aligned"] for result in (default, hio)]
    assert psnr[0] > psnr[1] + 3 and default.converged
