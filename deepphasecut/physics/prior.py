"""A denoiser as the prior of objects in any unit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem

BRIGHTNESS = 0.5
"""The RMS of the objects that a denoiser sees, which is that of a picture in [0, 1]."""
NOISE_RANGE = (0.006, 0.9)
"""The noise levels that a denoiser is to know, at that brightness."""

Denoise = Callable[[Tensor, Tensor], Tensor]
"""Takes a batch of objects, and one σ for each."""


@dataclass(frozen=True)
class Prior:
    denoiser: Denoise
    scale: Tensor
    """For each image, the objects' RMS over `BRIGHTNESS`. σ is in this unit."""

    @classmethod
    def of(cls, denoiser: Denoise, problem: Problem, x: Tensor) -> Self:
        """The brightness follows from the pattern, by Parseval. Where that is unmeasured, x stands in."""
        operator, intensity = problem.operator, problem.magnitude.square()
        if problem.weight is not None:
            intensity = torch.where(problem.weight > 0, intensity, energy(operator(x)))
        illumination = torch.as_tensor(operator.illumination).mean()
        power = operator.total(intensity) / (operator.pixels * illumination)
        return cls(denoiser, (power.sqrt() / BRIGHTNESS).clamp_min(TINY))

    def __call__(self, x: Tensor, sigma: Tensor) -> Tensor:
        scale = per_image(self.scale, x)
        return scale * self.denoiser(x / scale, sigma)


def scale_of(values: Tensor, pixels: int) -> Tensor:
    """Return what brings an object of `pixels` to `BRIGHTNESS`, from itself or (by Parseval) its pattern."""
    return per_image(torch.linalg.vector_norm(values.flatten(1), dim=1) / (BRIGHTNESS * pixels**0.5), values)
