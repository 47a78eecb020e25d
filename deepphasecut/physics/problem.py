"""A batch of measurements, in the form that solvers and models work on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import TINY, Likelihood, total
from deepphasecut.physics.operators import CodedDiffraction, Fourier, Operator, energy
from deepphasecut.physics.rows import Rows

Constraint = Literal["nonnegative", "real", "complex"]
CONSTRAINTS: tuple[Constraint, ...] = get_args(Constraint)  # the strictest first


@dataclass(frozen=True)
class Problem(Rows):
    """Find the x, within the constraint and the support, under which the measurement is most likely."""

    operator: Operator
    likelihood: Likelihood
    """One whole pattern for each image."""
    constraint: Constraint
    support: Tensor | None = None
    """True where each object may be nonzero. None if that is all of the operator's shape."""
    object_magnitude: Tensor | None = None
    """|x|, where that was measured too."""
    guess: Tensor | None = None
    """The user's objects, in any unit, for a solver to start from."""

    @classmethod
    def of(cls, operator: Operator, constraint: Constraint, b: Tensor, valid: Tensor | None = None) -> Self:
        """Take magnitudes, shaped (images, *operator.pattern). A negative b is an intensity of −b²."""
        return cls(operator, Likelihood.of(b * b.abs(), valid), constraint)

    def under(self, constraint: Constraint) -> Self:
        """Return the same measurement, for objects of another constraint."""
        same = self.operator.real == (constraint != "complex")
        return replace(
            self, operator=self.operator if same else self.operator.counterpart, constraint=constraint
        )

    def given(self, **changes: Any) -> Self:
        """Return the problem with other fields in its likelihood."""
        return replace(self, likelihood=replace(self.likelihood, **changes))

    # What the iterations work on: the pixels that the spectrum stores, without the free ones.

    @cached_property
    def folded(self) -> Likelihood:
        return self.likelihood.folded(self.operator)

    @property
    def intensity(self) -> Tensor:
        """Without background and blur. Noise may make it negative."""
        return self.folded.signal

    @cached_property
    def magnitude(self) -> Tensor:
        return self.intensity.clamp_min(0).sqrt()

    @property
    def weight(self) -> Tensor | None:
        return self.folded.weight

    @cached_property
    def factors(self) -> tuple[Tensor, Tensor | None]:
        """The magnitude, and 1 on unmeasured pixels. Complex factors multiply a spectrum fastest."""
        dtype = self.magnitude.dtype.to_complex()
        return self.magnitude.to(dtype), None if self.weight is None else (self.weight == 0).to(dtype)

    @cached_property
    def inside(self) -> Tensor | None:
        """The support, as a factor."""
        return None if self.support is None else self.support.to(self.dtype)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the objects."""
        real = self.likelihood.intensity.dtype
        return real if self.operator.real else real.to_complex()

    @property
    def device(self) -> torch.device:
        return self.likelihood.intensity.device

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.weight is None else values * self.weight

    def errors(self, x: Tensor) -> Tensor:
        """Return |A x| − b."""
        return energy(self.operator(x)).sqrt() - self.magnitude

    def misfit(self, x: Tensor) -> Tensor:
        """Return the RMS of the errors over the pattern, for each image."""
        return (
            self.operator.total(self.weigh(self.errors(x).square())) / math.prod(self.operator.pattern)
        ).sqrt()

    def relative_misfit(self, x: Tensor) -> Tensor:
        """Return the misfit as a share of b's RMS."""
        return self.misfit(x) / self.rms.clamp_min(TINY)

    @cached_property
    def rms(self) -> Tensor:
        """Of b, which is the misfit of an empty object."""
        return (
            self.operator.total(self.weigh(self.magnitude.square())) / math.prod(self.operator.pattern)
        ).sqrt()

    def ranked_rows(self, x: Tensor, starts: int) -> Tensor:
        """Return each image's rows from the best fit to the worst, in a problem that was `repeated`."""
        misfits = self.misfit(x).nan_to_num(math.inf).view(-1, starts)
        return (
            misfits.argsort(dim=1, stable=True)
            + starts * torch.arange(len(misfits), device=x.device)[:, None]
        )

    def better(self, old: Tensor, new: Tensor) -> Tensor:
        """Return the object that fits each image better."""
        wins = self.misfit(new) < self.misfit(old).nan_to_num(math.inf)
        return torch.where(wins.view(-1, *[1] * (old.ndim - 1)), new, old)

    # What judges an object: whole patterns, as they were measured.

    def expected(self, x: Tensor) -> Tensor:
        """Return the intensities that the objects would give."""
        return self.likelihood.expected(self.operator.magnitudes(x).square())

    def residual(self, x: Tensor) -> Tensor:
        """Return ‖|A x| − b‖ / ‖b‖ over the measured pixels, and 0 for a blank pattern."""
        b, measured = self.likelihood.intensity.clamp_min(0).sqrt(), self.likelihood.measured
        errors = total((self.expected(x).sqrt() - b).square(), measured)
        return (errors / total(b.square(), measured).clamp_min(TINY)).sqrt()

    @property
    def hides_noise(self) -> bool:
        """Whether the pattern is so little oversampled that a misfit can't be told from noise."""
        sides = zip(self.operator.shape, self.operator.grid, strict=True)
        if not isinstance(self.operator, Fourier) or (self.redundancy >= 2).all():
            return False
        return any(length // 2 < side < length for side, length in sides)

    @cached_property
    def unknowns(self) -> Tensor:
        """The real numbers that make up each object."""
        whole = torch.full_like(self.likelihood.gain, self.operator.pixels)
        pixels = whole if self.support is None else self.support.flatten(1).sum(1).to(whole)
        return pixels * (1 if self.operator.real or self.object_magnitude is not None else 2)

    @cached_property
    def redundancy(self) -> Tensor:
        """The independent measurements for each unknown. Friedel mates repeat each other."""
        operator = self.operator
        equations = operator.total(self.folded.measured.to(self.unknowns)) / (2 if operator.mated else 1)
        if isinstance(operator, CodedDiffraction):
            equations *= operator.independent_share
        return equations / self.unknowns
