"""Coarser copies of a Fourier problem, and the way back."""

import math

import torch
from torch import Tensor

from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem


def coarser(problem: Problem) -> Problem:
    """Keep the lower half of the frequencies on each axis: the same object, in pixels twice as large."""
    fine = problem.operator
    coarse = Fourier([-(-side // 2) for side in fine.shape], [-(-side // 2) for side in fine.grid], fine.real)

    def lowest(values: Tensor) -> Tensor:
        for axis, side in zip(coarse.axes, coarse.grid, strict=True):
            kept = torch.arange(side, device=values.device)
            if coarse.real_field and axis == -1:
                kept = kept[: side // 2 + 1]
            else:
                kept[(side + 1) // 2 :] += values.shape[axis] - side
            values = values.index_select(axis, kept)
        return values

    brightness = math.sqrt(math.prod(coarse.grid) / math.prod(fine.grid))
    weight = None if problem.weight is None else lowest(problem.weight)
    support = problem.support
    if support is not None:
        support = torch.nn.functional.adaptive_max_pool2d(support.float(), coarse.shape) > 0
    return Problem(coarse, problem.constraint, lowest(problem.magnitude) * brightness, weight, support)


def enlarge(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolate a batch of 2-D objects to `shape`."""
    if x.is_complex():
        return torch.complex(enlarge(x.real, shape), enlarge(x.imag, shape))
    return torch.nn.functional.interpolate(x[:, None], shape, mode="bicubic")[:, 0]
