"""Telling an image from its twin, which no Fourier magnitude can."""

import torch
from torch import Tensor

from deepphasecut.networks.denoiser import Denoise
from deepphasecut.physics.ambiguities import twin
from deepphasecut.physics.operators import energy, per_image

SIGMA = 0.5
DRAWS = 3


def upright(x: Tensor, denoiser: Denoise, seed: int) -> Tensor:
    """Return each image or its twin: the one that the denoiser restores better from heavy noise.

    A denoiser that has learned upright objects, such as faces, knows where their parts lie.
    """
    generator = torch.Generator().manual_seed(seed)
    normal = torch.randn(DRAWS, *x.shape[1:], dtype=x.dtype, generator=generator).to(x.device)
    clean = x.repeat_interleave(DRAWS, 0)
    noisy = clean + SIGMA * normal.repeat(len(x), 1, 1)
    sigma = torch.full((len(noisy),), SIGMA).to(x.real)
    as_it_is, turned = (
        energy(found - clean).reshape(len(x), -1).sum(1)
        for found in (denoiser(noisy, sigma), twin(denoiser(twin(noisy), sigma)))
    )
    return torch.where(per_image(turned < as_it_is, x), twin(x), x)
