"""The frame that both models share: equations 22 to 24."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.physics.projections import constrain, impose_magnitude

BRIGHTNESS = 0.5
"""The RMS to which every object is scaled inside a model, whatever the user's units."""


class Estimate(NamedTuple):
    field: Tensor
    """z = F⁻¹(b ⊙ u), on the whole padded grid."""
    rough: Tensor
    """G's image: z on the support."""
    image: Tensor
    """H's image."""


class Effort(NamedTuple):
    """How hard an iterative G tries. None leaves the choice to it."""

    iterations: int | None = None
    starts: int | None = None
    seed: int = 0


class Generators(nn.Module, ABC):
    """u = G(b), z = F⁻¹(b ⊙ u) and x = H(z)."""

    name: ClassVar[str]

    def __init__(self, constraint: Constraint, shape: tuple[int, int], width: int, parts: str = "GH") -> None:
        """Make a model for objects of `constraint`. `shape` is the size that it is trained at.

        `parts` is "G" or "H" for the paper's ablations of section 6.1.
        """
        super().__init__()
        self.constraint = constraint
        self.shape = shape
        self.width = width
        self.parts = parts
        self.channels = 2 if constraint == "complex" else 1
        self.simulated = False
        self.shipped_as = ""

    @abstractmethod
    def pose(self, b: Tensor, shape: tuple[int, ...], valid: Tensor | None) -> Problem:
        """Return the problem that G and H work on, or refuse a measurement that they can't take."""

    @abstractmethod
    def estimate_spectrum(self, problem: Problem, b: Tensor, valid: Tensor | None, effort: Effort) -> Tensor:
        """G, but for its last step: return a spectrum whose phase is u."""

    @abstractmethod
    def refine(self, problem: Problem, field: Tensor) -> Tensor:
        """H: return the image for z."""

    def channels_last(self) -> Self:
        """Store the weights in the order in which convolutions are fastest, on CPUs and on GPUs."""
        return self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self,
        b: Tensor,
        shape: tuple[int, ...] | None = None,
        valid: Tensor | None = None,
        effort: Effort = Effort(),  # noqa: B008 (it is immutable)
        support: Tensor | None = None,
    ) -> Estimate:
        """Reconstruct from whole patterns, shaped (images, height, width)."""
        shape = shape or (b.shape[1] // 2, b.shape[2] // 2)
        # The peak goes first, as in `reconstruct`. Both ways in then round alike, and give the same image.
        peak = b.amax((1, 2), keepdim=True)
        b = b / torch.where(peak > 0, peak, 1)
        scale = scale_of(b, shape[0] * shape[1])
        b, scale = b / torch.where(scale > 0, scale, 1), peak * scale
        problem = replace(self.pose(b, shape, valid), support=support)
        spectrum = self.estimate_spectrum(problem, b, valid, effort)
        field = problem.operator.inverse(impose_magnitude(problem, spectrum))
        image = self.refine(problem, field)
        # In training a clamp would cut the gradient of every negative pixel.
        image = image if self.training else constrain(problem, image)
        return Estimate(field * scale, Fourier(shape).extract(field) * scale, image * scale)


def scale_of(values: Tensor, pixels: int) -> Tensor:
    """Return what brings an object of `pixels` to `BRIGHTNESS`, from itself or (by Parseval) its pattern."""
    return per_image(torch.linalg.vector_norm(values.flatten(1), dim=1) / (BRIGHTNESS * pixels**0.5), values)
