"""The networks' structure, and the frame of equations 22 to 24."""

import numpy as np
import pytest
import torch
from torch import nn

import deepphasecut as dpc
from deepphasecut.networks import MODELS, PaperGenerators
from deepphasecut.networks.denoiser import Shallow, UNet
from deepphasecut.networks.normalization import InstanceNorm
from deepphasecut.networks.patchgan import PatchGAN
from deepphasecut.optimizer import BOOST, OrthogonalAdam, orthogonal


def convolutions(network):
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]


@pytest.mark.parametrize(("constraint", "channels"), [("nonnegative", 1), ("complex", 2)])
def test_the_papers_generators_have_section_4_2s_layers(constraint, channels):
    with torch.device("meta"):
        model = PaperGenerators(constraint, (64, 64))
    for network, ends in ((model.phase, (1, 2)), (model.refiner, (2, channels))):
        layers = convolutions(network)
        assert (layers[0].in_channels, layers[-1].out_channels) == ends
        assert layers[-1].kernel_size == (1, 1)
        stages = [
            layer.out_channels for layer in layers if layer.kernel_size == (3, 3) and layer.bias is None
        ]
        assert stages[::2] == stages[1::2] == [64, 128, 256, 512, 1024, 512, 256, 128, 64]
        assert [layer.groups for layer in layers if layer.groups > 1] == [512, 256, 128, 64]


def test_the_discriminator_has_section_4_2s_layers():
    layers = [(layer.out_channels, layer.kernel_size[0]) for layer in convolutions(PatchGAN(64))]
    assert layers == [(64, 4), (128, 4), (256, 4), (512, 4), (1, 1)]


def test_instance_norm_is_torchs():
    ours, theirs = InstanceNorm(5), nn.InstanceNorm2d(5, affine=True)
    for weights in theirs.parameters():
        nn.init.normal_(weights)
    ours.load_state_dict(theirs.state_dict())
    features = 3 * torch.randn(2, 5, 6, 7) + 1
    torch.testing.assert_close(ours.eval()(features), theirs(features))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("constraint", ["nonnegative", "complex"])
def test_z_has_the_measured_magnitudes(name, constraint, cat):
    b = dpc.measure(torch.from_numpy(cat).float()[None])
    estimate = MODELS[name](constraint, (32, 32), 4)(b)
    np.testing.assert_allclose(abs(np.fft.fft2(estimate.field.detach(), norm="ortho")), b, atol=1e-5)
    assert torch.equal(estimate.rough, estimate.field[:, :32, :32])
    assert estimate.image.is_complex() == (constraint == "complex")


def at_random(network):
    for weights in network.parameters():
        nn.init.normal_(weights, std=0.1)
    return network.requires_grad_(False)


@pytest.mark.parametrize("kind", [UNet, Shallow])
@pytest.mark.parametrize("shape", [(16, 16), (21, 30)])
def test_a_global_phase_passes_through_an_equivariant_denoiser_alone(kind, shape):
    x, sigma = torch.randn(2, *shape, dtype=torch.complex64), torch.tensor([0.1, 0.5])
    turn = torch.polar(torch.ones(2, 1, 1), 6 * torch.rand(2, 1, 1))
    for equivariant in (True, False):
        denoiser = at_random(kind(2, 4, gated=True, equivariant=equivariant))
        assert torch.allclose(denoiser(turn * x, sigma), turn * denoiser(x, sigma), atol=1e-4) == equivariant
        torch.testing.assert_close(denoiser(x, 0 * sigma), x)
        torch.testing.assert_close(denoiser.frozen()(x, sigma), denoiser(x, sigma))


def test_the_gate_can_empty_a_field():
    denoiser = Shallow(1, 4, gated=True, equivariant=False).requires_grad_(False)
    denoiser.layers[-1].bias[Shallow.BLOCK**2 :] = -1
    assert not denoiser(torch.rand(1, 8, 8), torch.tensor([0.1])).any()


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_an_orthogonal_step_keeps_the_singular_vectors_and_evens_out_the_values(rng, shape):
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    values = np.geomspace(1, 0.02, 6)
    found = left.T @ orthogonal(torch.tensor(left * values @ right)).numpy() @ right.T
    np.testing.assert_allclose(found, np.diag(np.diag(found)), atol=1e-9)
    assert np.diag(found).max() < 1.8 * np.diag(found).min()
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(values))


def test_only_kernels_take_other_steps_than_adams():
    steps = []
    for kind in (torch.optim.Adam, OrthogonalAdam):
        torch.manual_seed(0)
        layer = nn.Conv2d(3, 4, 3)
        before = [weights.detach().clone() for weights in layer.parameters()]
        layer(torch.randn(1, 3, 8, 8)).square().sum().backward()
        kind(layer.parameters(), 0.01).step()
        steps.append([new.detach() - old for new, old in zip(layer.parameters(), before, strict=True)])
    (kernel, bias), (our_kernel, our_bias) = steps
    torch.testing.assert_close(our_bias, bias)
    torch.testing.assert_close(our_kernel.flatten(1), BOOST * orthogonal(kernel.flatten(1)))
