"""The paper's generators: one U-Net from magnitudes to a phase, and one from z to the image."""

import math

import torch
from torch import Tensor

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.networks.generators import Generators
from deepphasecut.networks.unet import AttentionUNet
from deepphasecut.physics.detection import Detector
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.runtime.errors import InputError


class PaperGenerators(Generators):
    name = "paper"

    def __init__(
        self, constraint: Constraint, shape: tuple[int, ...], width: int = 64, parts: str = "GH"
    ) -> None:
        super().__init__(constraint, shape, width, parts)
        self.phase = AttentionUNet(1, 2, width) if "G" in parts else None
        self.refiner = AttentionUNet(2, self.channels, width) if "H" in parts else None

    def check(self, problem: Problem) -> None:
        given, own = problem.operator, Fourier(self.shape)
        if (given.shape, given.pattern) != (own.shape, own.pattern):
            raise InputError(
                f"This paper model takes only patterns of shape {own.pattern}, of objects of shape "
                f"{own.shape}. It got {given.pattern} and {given.shape}."
            )
        if not problem.likelihood.measured.all():
            raise InputError(
                "The paper model needs every pixel of b. With valid=, use hio or an unrolled model."
            )

    def pose(self, b: Tensor, detector: Detector) -> Problem:
        # G's phase has no symmetry, so z is complex even for real objects.
        operator, b = Fourier(self.shape), b.clamp_min(0)
        if self.constraint != "complex":
            b = ((b.square() + operator.mirror(b).square()) / 2).sqrt()
        return Problem.of(operator, self.constraint, b)

    def estimate_spectrum(self, problem: Problem, seed: int) -> Tensor:
        spectrum = problem.magnitude
        if self.phase is not None:
            # Magnitudes span six decades, and convolutions need neighbouring frequencies side by side.
            centred = torch.fft.fftshift((spectrum + 1e-3).log(), dim=(1, 2))
            spectrum = torch.fft.ifftshift(from_channels(self.phase(to_channels(centred))), dim=(1, 2))
        # The network gives the phase of an object about the origin, which is smooth. This ramp moves it.
        rows, columns = (
            torch.fft.fftfreq(2 * side, device=problem.device) * (side // 2) for side in self.shape
        )
        return spectrum * torch.exp(-2j * math.pi * (rows[:, None] + columns))

    def refine(self, problem: Problem, field: Tensor) -> Tensor:
        image = problem.operator.extract(field)
        if self.refiner is not None:
            image = from_channels(self.refiner(to_channels(image)))
        # No loss can tell an image from its negative, so H is as likely to learn either.
        if self.constraint == "nonnegative":
            return image.abs()
        return image.real if self.constraint == "real" else image
