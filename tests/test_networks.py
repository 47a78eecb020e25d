"""The networks' structure, and the frame of equations 22 to 24."""

import numpy as np
import pytest
import torch
from torch import nn

import deepphasecut as dpc
from deepphasecut.networks import MODELS, PaperGenerators
from deepphasecut.networks.normalization import InstanceNorm
from deepphasecut.networks.patchgan import PatchGAN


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
