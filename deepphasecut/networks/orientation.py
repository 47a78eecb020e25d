"""Choosing an object's twin and its place, which no Fourier magnitude can."""

import torch
from torch import Tensor

from deepphasecut.networks.denoiser import Denoise
from deepphasecut.physics.ambiguities import shift, twin
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem

SIGMA = 0.7
DRAWS = 2
LIT, DARK = 0.3, 0.05
"""The shares of the mean energy at which a row or column lies wholly inside the outline, and outside it."""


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


def centred(problem: Problem, x: Tensor) -> Tensor:
    """Move each object's outline to the middle, on each axis where its dark margins let it."""
    if problem.support is not None:
        return x
    offsets = []
    for axis in (1, 2):
        profile = energy(x).mean(3 - axis)
        profile = profile / profile.mean(1, keepdim=True).clamp_min(1e-30)
        outline, half = profile.clamp_max(LIT), (x.shape[axis] - 1) / 2
        places = torch.arange(x.shape[axis]).to(profile) - half
        offset = (-(outline * places).sum(1) / outline.sum(1)).nan_to_num(0).round()
        wrapped = (places + offset[:, None]).abs() > half
        offsets.append(offset * ((profile * wrapped).amax(1) < DARK))
    return shift(x, torch.stack(offsets, 1).long())
