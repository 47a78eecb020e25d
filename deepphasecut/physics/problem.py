"""A batch of measurements, in the form that solvers and models work on."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import torch
from torch import Tensor

from deepphasecut.physics.operators import Operator

Constraint = Literal["nonnegative", "real", "complex"]
CONSTRAINTS: tuple[Constraint, ...] = get_args(Constraint)  # the strictest first


@dataclass(frozen=True)
class Problem:
    """Find x, within the constraint, such that |A x| = magnitude."""

    operator: Operator
    constraint: Constraint
    magnitude: Tensor
    """One row for each image, on the pixels that the operator's spectrum stores. 0 where unmeasured."""
    weight: Tensor | None = None
    """The measured share of each pixel: 1, 0, or ½ for half a Friedel pair. None if all is measured."""

    @classmethod
    def of(cls, operator: Operator, constraint: Constraint, b: Tensor, valid: Tensor | None = None) -> Self:
        """Take whole patterns, shaped (images, *operator.pattern).

        A real field has a symmetric spectrum, but noise is not symmetric. So the measured intensities of
        each Friedel pair are averaged, before half of the pattern is dropped.
        """
        weight = None if valid is None else valid.to(b.dtype)
        if valid is not None:
            b = torch.where(valid, b, 0)
        if not operator.real_field:
            return cls(operator, constraint, b, weight)

        def pair_mean(values: Tensor) -> Tensor:
            return (values + operator.mirror(values))[..., : operator.grid[-1] // 2 + 1] / 2

        intensity = pair_mean(b.square())
        if weight is not None:
            weight = pair_mean(weight)
            intensity = intensity / weight.clamp_min(0.5)
        return cls(operator, constraint, intensity.sqrt(), weight)

    def __len__(self) -> int:
        return len(self.magnitude)

    def __getitem__(self, rows: Tensor) -> Self:
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, magnitude=self.magnitude[rows], weight=weight)

    def repeated(self, starts: int) -> Self:
        """Return a problem with `starts` neighbouring rows for each image."""
        return self[torch.arange(len(self), device=self.magnitude.device).repeat_interleave(starts)]

    def best_rows(self, x: Tensor, starts: int) -> Tensor:
        """Return the row of each image's best fit, in a problem that was `repeated`."""
        misfits = self.misfit(x).nan_to_num(math.inf).view(-1, starts)
        return misfits.argmin(1) + starts * torch.arange(len(misfits), device=x.device)

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.weight is None else values * self.weight

    def misfit(self, x: Tensor) -> Tensor:
        """Return the RMS of |A x| − b over the pattern, for each image."""
        errors = self.weigh((self.operator(x).abs() - self.magnitude).square())
        return (self.operator.total(errors) / math.prod(self.operator.pattern)).sqrt()

    @property
    def dtype(self) -> torch.dtype:
        """The type of the objects."""
        return self.magnitude.dtype if self.operator.real else self.magnitude.dtype.to_complex()
