"""The shipped models, and what the unrolled search promises."""

from pathlib import Path

import numpy as np
import pytest
import torch
from diffraction import specimen
from scipy import ndimage

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.datamodules import simulators
from deepphasecut.networks import weights
from deepphasecut.networks.denoiser import Shallow, UNet
from deepphasecut.networks.orientation import upside_down
from deepphasecut.physics.ambiguities import twin
from deepphasecut.physics.registration import register
from deepphasecut.search import strategies
from deepphasecut.solvers import plug_and_play


def aligned(method, b, x, **options):
    return dpc.score(dpc.reconstruct(b, method, **options).image, x)["psnr_aligned"]


@pytest.mark.parametrize(
    ("name", "constraint"), [("photos", "nonnegative"), ("mri", "complex"), ("particles", "nonnegative")]
)
def test_each_shipped_model_is_small_and_beats_an_untrained_one_and_hio(
    make_data, tmp_path, name, constraint
):
    options = []
    if data := {"mri": "fastmri", "particles": "beads"}.get(name):
        simulators.write(data, tmp_path, files=4, seed=7)  # Training's files are of seed 0.
        options = [f"--data={data}", f"--data_dir={tmp_path}"]
    b, x, *_ = make_data("--validation.images=6", *options).held_out("test")
    model = dpc.load(name)
    assert (model.constraint, model.simulated) == (constraint, name != "photos")
    assert (Path(dpc.__file__).parent / "shipped" / f"{name}.safetensors").stat().st_size < 5e6
    untrained = type(model)(
        model.constraint, model.shape, width=4
    )  # Its denoiser is the identity at any width.
    without, hio = (aligned(method, b, x, constraint=constraint).mean() for method in (untrained, "hio"))
    assert aligned(model, b, x).mean() > max(without + 2, hio + 6)


def test_a_run_folder_of_a_shipped_name_comes_first_and_a_folder_of_pictures_does_not(
    trained, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    assert dpc.load("photos").shipped_as == "photos"
    (tmp_path / "photos" / weights.FILE_NAME).write_bytes((trained / weights.FILE_NAME).read_bytes())
    assert dpc.load("photos").width == 16
    assert dpc.reconstruct(dpc.measure(np.tri(16))).method == "photos"
    with pytest.raises(dpc.InputError, match="Did you mean 'beads'"):
        dpc.load("bead")


def test_the_name_beads_loads_the_particles():
    for ours, theirs in zip(*(dpc.load(name).parameters() for name in ("beads", "particles")), strict=True):
        assert torch.equal(ours, theirs)


def test_the_large_denoiser_searches_only_where_the_cheap_one_leaves_a_doubt(cat, rng, monkeypatch):
    model, used = dpc.load("particles"), []
    anneal = plug_and_play.anneal

    def noted(problem, denoiser, seeds, **options):
        used.append((type(denoiser.func.__self__), len(seeds)))
        return anneal(problem, denoiser, seeds, **options)

    monkeypatch.setattr(plug_and_play, "anneal", noted)
    dpc.reconstruct(dpc.measure(ndimage.gaussian_filter(specimen(32), 1), alpha=1, seed=0), model)
    assert used == [(Shallow, 2)]
    dpc.reconstruct(dpc.measure(rng.random((32, 32)) ** 4, photons=1e4, seed=0), model)
    assert used[1:] == [(Shallow, 2), (UNet, 2), (UNet, 4)]


@pytest.mark.parametrize("name", ["photos", "particles", "mri"])
def test_a_small_hole_survives_and_none_is_added(cat, name):
    whole = cat * np.exp(2j * cat.T) if name == "mri" else cat
    holed, place = whole.copy(), np.s_[20:23, 9:12]
    holed[place] /= 2
    both = np.stack([holed, whole])
    images = dpc.reconstruct(dpc.measure(both, alpha=1, seed=0), dpc.load(name), starts=4).image
    found = abs(register(torch.from_numpy(images), torch.from_numpy(both)).numpy())
    depth = (cat - found) / (cat[place].mean() / 2)
    assert depth[0][place].mean() == pytest.approx(1, abs=0.3)
    assert abs(ndimage.uniform_filter(depth[1], 3)).max() < 0.5


def test_the_method_is_picked_for_the_measurement(cat, rng):
    masks = rng.normal(size=(8, 32, 32))
    for expected, x, options in (
        ("photos", cat, {}),
        ("mri", cat * np.exp(6j * cat.T), {}),
        ("hio-raar", cat - cat.mean(), {}),
        ("hio-raar", cat[:8, :8], {}),
        ("hio-raar", cat.reshape(8, 8, 16), {"shape": (8, 8, 16)}),
        ("alternating-ml", cat, {"masks": masks}),
    ):
        assert dpc.reconstruct(dpc.measure(x, alpha=1, seed=0, **options), **options).method == expected


def test_the_prior_invents_nothing_on_white_noise(rng):
    x = rng.random((3, 32, 32))
    b = dpc.measure(x, alpha=1, seed=0)
    result = dpc.reconstruct(b)
    noise = np.linalg.norm(b - dpc.measure(x), axis=(1, 2)) / np.linalg.norm(b, axis=(1, 2))
    found = result.dispersion < 1.5  # A search that has stalled misses the data with or without a prior.
    assert result.method == "photos" and found.sum() >= 2 and (result.residual < 1.3 * noise)[found].all()
    assert dpc.score(result.image, x)["psnr_aligned"].mean() > aligned("hio", b, x).mean()
    assert (aligned(None, dpc.measure(x), x) > 40).all()


@pytest.mark.parametrize("part", ["step", "refiner"])
def test_a_network_that_diverges_gives_way_to_the_best_iterate(rng, part):
    model, x = dpc.load("photos"), rng.random((16, 16)) ** 3
    for layer in getattr(model, part).layers:
        layer.weight.fill_(1e30)
    assert aligned(model, dpc.measure(x), x) > 40


def test_the_upright_twin_is_the_one_that_the_denoiser_knows():
    known = torch.rand(12, 12)
    both = torch.stack([known, twin(known[None])[0]])
    assert upside_down(both, lambda noisy, _: (noisy + known) / 2, seed=0).tolist() == [False, True]


def test_the_twin_that_is_returned_follows_the_denoiser(cat, monkeypatch):
    b, results, model = dpc.measure(cat, alpha=1, seed=0), [], dpc.load("photos")
    model.upright = True
    for turn in (False, True):
        monkeypatch.setattr(strategies, "upside_down", lambda x, *_, turn=turn: torch.full((len(x),), turn))
        results.append(dpc.reconstruct(b, model))
    first, second = results
    np.testing.assert_allclose(second.image, np.flip(first.image), atol=0.02)
    assert np.corrcoef(second.uncertainty.ravel(), np.flip(first.uncertainty).ravel())[0, 1] > 0.99
    model.upright = False
    np.testing.assert_array_equal(dpc.reconstruct(b, model).image, first.image)


def test_h_goes_only_as_far_as_the_data_allow(cat):
    model, b = dpc.load("photos"), dpc.measure(torch.from_numpy(cat).float()[None], alpha=3, seed=0)

    def residual():
        return (dpc.measure(model(b).image) - b).norm() / b.norm()

    honest = residual()
    for wrong in (lambda x, _: 1.1 * twin(x), lambda x, _: x + 0.2, lambda x, _: x * (1 + 1.2 * honest)):
        model.refiner.forward = wrong
        assert residual() < 1.3 * honest


def test_a_gap_in_every_line_hides_neither_the_noise_nor_an_exact_fit(rng):
    x = rng.uniform(0.3, 1, (16, 16)) * np.exp(1j * rng.random((16, 16)))
    valid = ~np.eye(32, dtype=bool)[::-1]
    clean, noisy = (
        dpc.reconstruct(dpc.measure(x, alpha=alpha, seed=0), valid=valid, constraint="complex")
        for alpha in (0, 3)
    )
    assert clean.converged and dpc.score(clean.image, x)["psnr_aligned"] > 50
    assert noisy.gain == pytest.approx((2 * 3 / 255) ** 2, rel=0.5)


def test_the_papers_model_beats_the_mean_image_on_held_out_faces(tiny, make_data, tmp_path):
    simulators.write("celeba", tmp_path / "faces", 1000)
    options = [
        "--data=celeba",
        f"--data_dir={tmp_path / 'faces'}",
        "--experiment=small",
        "--batch.denoised=0",
    ]
    options += ["--steps=150", "--optimizer.lr=4e-3", "--optimizer.warmup=10", "--validation.images=12"]
    assert main(tiny(tmp_path / "run", *options, "--network.width=8", "--validation.every_batches=150")) == 0
    data = make_data(*options)
    b, x, *_ = data.held_out("test")
    mean = torch.from_numpy(data.pictures.spread(500).mean(0)).expand_as(x)
    found = dpc.reconstruct(b, dpc.load(tmp_path / "run")).image
    ours, theirs = (dpc.score(one, x)["psnr_raw"].mean() for one in (found, mean))
    assert ours > theirs + 1.5
