"""A user's denoiser, guess, network, loss and solver, with no change to the package."""

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from skimage.restoration import denoise_tv_chambolle
from test_own_trainer import QUIET
from torch import nn

import deepphasecut as dpc
from deepphasecut.module import DeepPhaseCut
from deepphasecut.physics.starts import first_objects, random_objects
from deepphasecut.physics.supports import blur
from deepphasecut.solvers import SOLVERS


def psnr(result, x, kind="aligned"):
    return dpc.score(result.image, x)[f"psnr_{kind}"]


def total_variation(x, sigma):
    assert x.dtype == sigma.dtype == torch.float32 and sigma.shape == x.shape[:1]
    pairs = zip(x.numpy(), sigma.tolist(), strict=True)
    return torch.tensor(
        np.array([denoise_tv_chambolle(one, 0.4 * level, max_num_iter=6) for one, level in pairs])
    )


def test_a_denoiser_is_the_prior(cat):
    b = dpc.measure(cat, alpha=3, seed=0)
    found = dpc.reconstruct(b, denoiser=total_variation)
    assert found.method == "plug-and-play" and found.image.dtype == float
    assert psnr(found, cat) > psnr(dpc.reconstruct(b, denoiser=lambda x, _: x), cat) + 1.5


@pytest.mark.parametrize("coded", [False, True])
def test_a_real_denoiser_serves_complex_objects_and_masks(cat, rng, coded):
    x, calls = cat * np.exp(1j * np.linspace(0, 2, 32)), []
    masks = np.exp(2j * np.pi * rng.random((6, 32, 32))) if coded else None

    def counted(x, sigma):
        calls.append(x.shape)
        return total_variation(x, sigma)

    found = dpc.reconstruct(
        dpc.measure(x, alpha=1, masks=masks, seed=0), masks=masks, denoiser=counted, starts=2
    )
    assert calls and found.constraint == "complex" and dpc.score(found.image, x)["error"] < 0.25


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"denoiser": "bm3d"}, "must be a function"),
        ({"denoiser": lambda x, _: x[:, None]}, "returned shape"),
        ({"denoiser": lambda x, _: x.numpy()}, "returned ndarray"),
        ({"denoiser": lambda x, _: x / 0}, "NaN or infinite"),
        ({"denoiser": total_variation, "method": "hio"}, "takes no denoiser"),
        ({"init": np.ones((8, 8))}, r"must fit \(32, 32\)"),
        ({"device": "gpu"}, "Unknown device 'gpu'"),
        ({"init": np.zeros((32, 32))}, "blank"),
    ],
)
def test_a_part_that_does_not_suit_is_refused(cat, options, cause):
    with pytest.raises(dpc.InputError, match=cause):
        dpc.reconstruct(dpc.measure(cat), **options)


@pytest.mark.parametrize("method", ["er", "phasecut", "alternating-ml", "phaselift"])
def test_a_solver_starts_from_the_guess(cat, method):
    """None of these gets there from a random start in so few iterations."""
    x = np.stack([cat, cat[::-1, ::-1]])
    found = dpc.reconstruct(dpc.measure(x), method, init=1e-9 * x, iterations=2, starts=1)
    assert (psnr(found, x, "raw") > 50).all()


def test_a_rough_guess_saves_a_short_search_and_picks_the_twin(cat):
    x = np.stack([cat, cat[::-1, ::-1]])
    b, rough = dpc.measure(x, alpha=1, seed=0), blur(torch.from_numpy(x), 1).numpy()
    assert (psnr(dpc.reconstruct(b, init=rough, iterations=3, starts=1), x, "raw") > 30).all()
    assert (psnr(dpc.reconstruct(b, init=rough), x, "raw") > 30).all()


def test_a_wrong_guess_is_outvoted(cat, rng):
    assert psnr(dpc.reconstruct(dpc.measure(cat, alpha=0.1, seed=0), init=rng.random(cat.shape)), cat) > 45


def test_a_registered_solver_may_call_backward(cat, rng, monkeypatch):
    def descend(problem, *, iterations=300, seed=0):
        x = first_objects(problem, random_objects(problem, 1, seed)).requires_grad_()
        optimizer = torch.optim.Adam([x], 0.1 * x.detach().abs().mean().item())
        for _ in range(iterations):
            optimizer.zero_grad()
            (problem.operator(x).abs() - problem.magnitude).square().sum().backward()
            optimizer.step()
        return x

    monkeypatch.setitem(SOLVERS, "descend", descend)
    masks = np.exp(2j * np.pi * rng.random((6, 32, 32)))
    assert psnr(dpc.reconstruct(dpc.measure(cat, masks=masks), "descend", masks=masks), cat) > 35


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(1, 1, 3, padding=1)

    def forward(self, x, sigma):
        return x + sigma[:, None, None] * self.layer(x[:, None])[:, 0]


def test_a_network_and_a_loss_of_the_users_are_trained(make_data, tmp_path):
    data = make_data("--size=32", "--steps=3", "--loss.kappa=0", "--loss.rho=0", "--loss.adversarial=0")
    network = Network()
    first = network.layer.weight.detach().clone()
    dark = {"dark": lambda batch, measured, synthetic: measured.image.square().mean()}
    module = DeepPhaseCut(data.config, data.constraint, data.shape, denoiser=network, extra_losses=dark)
    trainer = Trainer(max_epochs=1, limit_val_batches=0, enable_checkpointing=False, **QUIET)
    trainer.fit(module, data)
    assert not torch.equal(network.layer.weight, first) and trainer.callback_metrics["loss/dark"] > 0
    assert module.generators.refiner.layers[-1].weight.any()  # Only the extra loss reaches H.

    dpc.save(module, tmp_path / "mine.safetensors")
    with pytest.raises(dpc.InputError, match="network of your own"):
        dpc.load(tmp_path / "mine.safetensors")
    b, loaded = data.held_out("test").b[:1], dpc.load(tmp_path / "mine.safetensors", Network())
    assert torch.equal(*(dpc.reconstruct(b, one, starts=1).image for one in (loaded, module.generators)))
