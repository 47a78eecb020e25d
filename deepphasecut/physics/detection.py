"""What a lab's detector makes of an object, before any noise."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from deepphasecut.physics.coherence import blurred
from deepphasecut.physics.instrument import under_blur
from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.off_centre import fourier
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Constraint, Problem


class Detector(NamedTuple):
    """Its patterns are magnitudes with zero frequency at index 0, and NaN where nothing was measured."""

    shape: tuple[int, ...]
    """Of the objects."""
    pattern: tuple[int, ...]
    offset: tuple[float, ...] | None = None
    """Where zero frequency lies, if that is between pixels."""
    blur: tuple[float, ...] | None = None
    """As in `coherence`."""

    @classmethod
    def plain(cls, b: Tensor) -> Self:
        """Return the one whose patterns are twice the size of their objects."""
        return cls(tuple(side // 2 for side in b.shape[1:]), tuple(b.shape[1:]))

    def operator(self, beside: Tensor, real: bool = False) -> Fourier:
        return fourier(self.shape, self.pattern, real, self.offset or (), beside)

    def magnitudes(self, x: Tensor) -> Tensor:
        b = self.operator(x)(x).abs()
        if self.blur is None:
            return b
        intensity = blurred(b.reshape(-1, *self.pattern).square(), b.new_tensor([self.blur]))
        return intensity.clamp_min(TINY).sqrt().view(b.shape)

    def problem(self, constraint: Constraint, b: Tensor, real: bool = False) -> Problem:
        valid = b.isfinite()
        problem = Problem.of(self.operator(b, real), constraint, b, None if valid.all() else valid)
        return problem if self.blur is None else known_blur(problem, self.blur)

    def residuals(self, x: Tensor, b: Tensor, free: Tensor | None = None) -> dict[str, Tensor]:
        """Return ‖|A x| − b‖ / ‖b‖ over the measured pixels, and over any that were kept `free`."""
        errors, squares = (v.square() for v in (self.magnitudes(x) - b.clamp_min(0), b.clamp_min(0)))

        def share(pixels: Tensor | bool) -> Tensor:
            error, whole = ((values * pixels).flatten(1).nansum(1) for values in (errors, squares))
            return (error / whole.clamp_min(TINY)).sqrt()

        return {"residual": share(True)} | ({} if free is None else {"free_residual": share(free)})


def known_blur(problem: Problem, blur: tuple[float, ...]) -> Problem:
    """Pose a blur before any object can stand in for the unmeasured pixels."""
    rows = problem.likelihood.gain.new_tensor([blur] * len(problem))
    empty = torch.zeros(len(problem), *problem.operator.shape, dtype=problem.dtype, device=problem.device)
    return under_blur(problem, rows, empty)
