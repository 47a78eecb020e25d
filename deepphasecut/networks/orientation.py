"""Choosing an object's twin, which no Fourier magnitude can."""

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import twin
from deepphasecut.physics.operators import energy
from deepphasecut.physics.prior import Denoise

SIGMA = 0.7
DRAWS = 2


def upside_down(x: Tensor, denoiser: Denoise, seed: int) -> Tensor:
    """Tell where the denoiser restores the twin of an image better than the image, from heavy noise.

    A denoiser that has learned upright objects, such as faces, knows where their parts lie.
    """
    generator = torch.Generator().manual_seed(seed)
    normal = torch.randn(DRAWS, *x.shape[1:], dtype=x.dtype, generator=generator).to(x.device)
    clean = x.repeat_interleave(DRAWS, 0)
    noisy = clean + SIGMA * torch.cat([normal] * len(x))
    sigma = torch.full((len(noisy),), SIGMA).to(x.real)
    as_it_is, turned = (
        energy(found - clean).reshape(len(x), -1).sum(1)
        for found in (denoiser(noisy, sigma), twin(denoiser(twin(noisy), sigma)))
    )
    return turned < as_it_is
