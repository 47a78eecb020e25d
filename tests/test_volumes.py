"""The model for volumes: its data, its denoiser, its training and its search."""

import numpy as np
import pytest
import torch
from diffraction import intensities
from scipy import ndimage

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES
from deepphasecut.datamodules.cropping import whole_volume
from deepphasecut.networks import weights
from deepphasecut.networks.channels import unblocked
from deepphasecut.physics.supports import about_the_middle

GRID = (36, 36, 36)


def crystal(screw=False, void=False):
    z, y, x = np.indices((15, 15, 15)) - 7.0
    inside = (abs(x + 0.3 * y) < 5.5) & (abs(y) < 5.5) & (x + y + z < 8) & (abs(z - 0.2 * x) < 5)
    inside &= ~((np.hypot(np.hypot(x - 1, y + 1), z) < 1.5) & void)
    return inside * np.exp(1j * (0.03 * x**2 - 0.02 * y * z + screw * np.arctan2(y - 1.5, x + 0.5)))


def phased(counts, **options):
    centre = [side // 2 for side in counts.shape]
    return next(dpc.reconstruct_patterns(counts, kind="intensity", centre=centre, **options))


def error(image, x):
    x = about_the_middle(torch.tensor(x), image.shape).numpy()
    return dpc.score(image * np.linalg.norm(x) / np.linalg.norm(image), x, shape=x.shape)["error"]


def test_blocks_of_a_volume_are_dealt_out_as_those_of_an_image(rng):
    features = rng.random((2, 16, 3, 4, 5))
    found = unblocked(torch.tensor(features), 2).numpy()
    for z, y, x in np.ndindex(2, 2, 2):
        np.testing.assert_array_equal(found[:, :, z::2, y::2, x::2], features[:, 4 * z + 2 * y + x :: 8])


def test_the_denoiser_is_equivariant_and_works_deep_inside_a_volume_larger_than_it_has_seen(rng):
    model = dpc.load("crystals")
    x = torch.tensor(np.pad(np.full((35, 33, 30), 0.7), 3) * np.exp(0.05j * np.arange(36))).cfloat()[None]
    noisy, sigma = (
        x + 0.2 * torch.tensor(rng.normal(size=(*x.shape, 2)) @ [1, 1j]).cfloat(),
        torch.tensor([0.3]),
    )
    found = model.step.frozen()(noisy, sigma)
    assert (found - x)[0, 12:-12, 12:-12, 12:-12].abs().square().mean().sqrt() < 0.085  # of 0.28
    torch.testing.assert_close(model.step(noisy * 1j, sigma), found * 1j, atol=1e-3, rtol=0)
    torch.testing.assert_close(model.step(noisy, 0 * sigma), noisy)


@pytest.mark.parametrize("screw", [False, True])
def test_the_shipped_model_is_the_default_and_beats_shrinkwrap(screw):
    counts = intensities(x := crystal(screw), GRID, photons=1e5)
    ours, theirs = phased(counts), phased(counts, method="hio", starts=4)
    found = error(ours.image, x)
    assert ours.method == "crystals" and not ours.blur[0]
    assert found < 0.8 * error(theirs.image, x) and 0.4 < ours.error / found < 2.5


@pytest.mark.parametrize("void", [False, True])
def test_a_void_is_kept_and_none_is_made(void):
    magnitude = abs(phased(intensities(crystal(void=void), GRID, photons=1e6)).image)
    solid = magnitude > np.median(magnitude[magnitude > magnitude.max() / 3]) / 2
    assert (ndimage.binary_fill_holes(solid) & ~solid).any() == void


def test_a_blur_that_the_pattern_shows_is_fitted(rng):
    sharp = intensities(x := crystal(), GRID)
    counts = rng.poisson((sharp + ndimage.gaussian_filter(sharp, 1.1, mode="wrap")) * 1e6 / sharp.sum())
    found = phased(counts)
    assert 0.35 < found.blur[0] < 0.65 and error(found.image, x) < 0.2


def test_a_model_refuses_the_other_number_of_axes():
    with pytest.raises(dpc.InputError, match="crystals takes 3-D objects"):
        dpc.reconstruct(np.ones((32, 32)), dpc.load("crystals"))
    with pytest.raises(dpc.InputError, match="crystals takes volumes"):
        phased(np.ones((32, 32)), model="crystals")
    with pytest.raises(dpc.InputError, match="mri takes 2-D patterns"):
        phased(np.ones(GRID), model="mri")


def test_a_volume_loses_its_empty_field_before_it_is_shrunk(tmp_path):
    np.save(tmp_path / "small.npy", np.pad(np.ones((6, 8, 10)), ((1, 30), (20, 2), (9, 9))))
    np.save(tmp_path / "large.npy", np.pad(np.ones((32, 16, 24)), 5))
    for name, sides in (("small", (6, 8, 10)), ("large", (16, 8, 12))):
        wanted = np.pad(np.ones(sides), [(8 - side // 2,) * 2 for side in sides])
        np.testing.assert_allclose(whole_volume(tmp_path / f"{name}.npy", (16, 16, 16)), wanted, atol=1e-5)


@pytest.mark.parametrize("data", [["--data=crystals"], ["--data=folder", "--size=16x20x16"]])
def test_volumes_train_into_weights_that_reconstruct_them(tmp_path, data):
    assert main(["simulate", "--data=crystals", "--files=4", f"--out={tmp_path / 'data'}"]) == 0
    options = [
        *data,
        f"--data_dir={tmp_path / 'data'}",
        "--steps=2",
        "--network.width=2",
        "--batch.denoised=1",
    ]
    config = parse(options)
    module = DATA_MODULES[config.data](config)
    module.setup()
    assert module.measured(module.draw(0)).b.shape[1:] == tuple(2 * side for side in module.shape)
    quiet = ["--wandb.mode=disabled", "--validation.baselines=[]"]
    assert main(["train", f"--run={tmp_path / 'run'}", *options, *quiet]) == 0
    model = weights.load(tmp_path / "run")
    assert (model.shape, model.constraint, model.simulated) == (module.shape, "complex", True)
    assert model.step.layers[-1].weight.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--data=crystals --size=32", "three sides"),
        ("--data=crystals --model=paper", "MODEL=unrolled"),
        ("--data=beads --size=32x32x32", "volumes are DATA=crystals"),
        ("--data=folder --size=256x128x128", "past the limit"),
        ("--data=crystals --network.search_width=8", "no search_width"),
    ],
)
def test_settings_that_suit_no_volume_are_refused(options, cause):
    with pytest.raises(dpc.InputError, match=cause):
        parse(options.split())
