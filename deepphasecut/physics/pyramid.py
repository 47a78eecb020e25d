"""Coarser copies of a Fourier problem, and the way back.

Low frequencies are the least noisy and decide between an object and its twin, and a quarter of the pixels
costs a quarter of the time. So searches begin there.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.supports import about_the_middle, autocorrelation_support

SEARCHED_PIXELS = {2: 200**2, 3: 56**3}
"""Shrinkwrap searches a larger pattern on its low frequencies."""
FEWEST_OBJECT_PIXELS = 150


def coarser(problem: Problem) -> Problem:
    """Keep the lower half of the frequencies on each axis: the same object, in pixels twice as large."""
    fine, likelihood, support = problem.operator, problem.likelihood, problem.support
    assert isinstance(fine, Fourier)
    coarse = fine.resized(
        [-(-side // 2) for side in fine.shape], [-(-side // 2) for side in fine.grid], fine.real
    )
    pixels = {name: getattr(likelihood, name) for name in ("intensity", "weight", "halo", "free")}
    likelihood = replace(
        likelihood, **{k: regridded(v, coarse.grid) for k, v in pixels.items() if v is not None}
    )
    if support is not None:
        pool = functional.adaptive_max_pool2d if len(coarse.shape) == 2 else functional.adaptive_max_pool3d
        support = pool(support.float(), coarse.shape) > 0
    brightness = math.prod(coarse.grid) / math.prod(fine.grid)
    return Problem(coarse, likelihood.scaled(brightness), problem.constraint, support)


def grids(problem: Problem) -> list[Problem]:
    """Return ever finer problems, from one that is quick to search, but still shows the object."""
    found = [problem]
    share = autocorrelation_support(problem.under("complex")).float().mean()
    while math.prod(found[-1].operator.grid) > SEARCHED_PIXELS.get(len(problem.operator.grid), math.inf):
        coarse = coarser(found[-1])
        measured = coarse.likelihood.measured.float().mean()
        if (
            measured < 0.8
            or share * coarse.operator.pixels < FEWEST_OBJECT_PIXELS
            or not coarse.magnitude.any()
        ):
            break
        found.append(coarse)
    return found[::-1]


def regridded(spectra: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Cut the high frequencies off a batch of spectra, or add zeros there."""
    axes = tuple(range(1, spectra.ndim))
    return torch.fft.ifftshift(about_the_middle(torch.fft.fftshift(spectra, axes), grid), axes)


def enlarge(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolate a batch of objects to `shape`."""
    if x.is_complex():
        return torch.complex(enlarge(x.real, shape), enlarge(x.imag, shape))
    return functional.interpolate(x[:, None], shape, mode="bicubic" if len(shape) == 2 else "trilinear")[:, 0]
