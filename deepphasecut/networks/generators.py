"""The frame that both models share: equations 22 to 24."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from deepphasecut.networks.channels import CHANNELS_LAST
from deepphasecut.physics.detection import Detector
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.prior import scale_of
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.physics.projections import constrain, impose_magnitude


class Estimate(NamedTuple):
    field: Tensor
    """z = F⁻¹(b ⊙ u), on the whole padded grid."""
    rough: Tensor
    """G's image: z on the support."""
    image: Tensor
    """H's image."""


class Generators(nn.Module, ABC):
    """u = G(b), z = F⁻¹(b ⊙ u) and x = H(z)."""

    name: ClassVar[str]

    def __init__(self, constraint: Constraint, shape: tuple[int, ...], width: int, parts: str = "GH") -> None:
        """Make a model for objects of `constraint`. `shape` is the size that it is trained at.

        `parts` is "G" or "H" for the paper's ablations of section 6.1.
        """
        super().__init__()
        self.constraint = constraint
        self.shape = shape
        self.width = width
        self.parts = parts
        self.channels = 2 if constraint == "complex" else 1
        self.options: dict[str, Any] = {}
        """What else the model was made with."""
        self.simulated = False
        self.upright = True
        """Whether its pictures had an upright, by which it can tell an object from the twin."""
        self.shipped_as = ""

    def check(self, problem: Problem) -> None:
        """Refuse a plain Fourier problem that this model can't take."""

    @abstractmethod
    def pose(self, b: Tensor, detector: Detector) -> Problem:
        """Return the problem that G and H work on."""

    @abstractmethod
    def estimate_spectrum(self, problem: Problem, seed: int) -> Tensor:
        """G, but for its last step: return a spectrum whose phase is u."""

    @abstractmethod
    def refine(self, problem: Problem, field: Tensor) -> Tensor:
        """H: return the image for z."""

    def channels_last(self) -> Self:
        """Store the weights in the order in which convolutions are fastest, on CPUs and on GPUs."""
        return self.to(memory_format=CHANNELS_LAST[len(self.shape)])  # type: ignore[call-overload]

    def forward(self, b: Tensor, seed: int = 0, detector: Detector | None = None) -> Estimate:
        """Make the pass that is trained. By default the patterns are twice oversampled."""
        detector = detector or Detector.plain(b)
        # The peak goes first, as in `reconstruct`. Both ways in then round alike, and give the same image.
        peak = per_image(b.nan_to_num(0).flatten(1).amax(1), b)
        b = b / torch.where(peak > 0, peak, 1)
        scale = scale_of(b.nan_to_num(0), math.prod(detector.shape))
        b, scale = b / torch.where(scale > 0, scale, 1), peak * scale
        problem = self.pose(b, detector)
        spectrum = self.estimate_spectrum(problem, seed)
        field = problem.operator.inverse(impose_magnitude(problem, spectrum))
        image = self.refine(problem, field)
        # In training a clamp would cut the gradient of every negative pixel.
        image = image if self.training else constrain(problem, image)
        return Estimate(field * scale, problem.operator.extract(field) * scale, image * scale)
