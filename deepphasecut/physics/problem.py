"""A batch of measurements, in the form that solvers and models work on."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor

from deepphasecut.physics.operators import Operator, energy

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
    support: Tensor | None = None
    """True where each object may be nonzero. None if that is all of the operator's shape."""
    object_magnitude: Tensor | None = None
    """|x|, where that was measured too."""
    signed_intensity: Tensor | None = None
    """The intensities, where noise has taken some below 0."""

    @classmethod
    def of(cls, operator: Operator, constraint: Constraint, b: Tensor, valid: Tensor | None = None) -> Self:
        """Take whole patterns, shaped (images, *operator.pattern). A negative b is an intensity of −b².

        A real field has a symmetric spectrum, but noise is not symmetric. So the measured intensities of
        each Friedel pair are averaged, before half of the pattern is dropped.
        """
        weight = None if valid is None else valid.to(b.dtype)
        if valid is not None:
            b = torch.where(valid, b, 0)
        intensity = b * b.abs()
        signed = bool((b < 0).any())
        if not operator.real_field:
            return cls(
                operator, constraint, b.clamp_min(0), weight, None, None, intensity if signed else None
            )

        def pair_mean(values: Tensor) -> Tensor:
            return (values + operator.mirror(values))[..., : operator.grid[-1] // 2 + 1] / 2

        intensity = pair_mean(intensity)
        if weight is not None:
            weight = pair_mean(weight)
            intensity = intensity / weight.clamp_min(0.5)
        magnitude = intensity.clamp_min(0).sqrt()
        return cls(operator, constraint, magnitude, weight, None, None, intensity if signed else None)

    def __len__(self) -> int:
        return len(self.magnitude)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return take_rows(self, rows)

    def repeated(self, starts: int) -> Self:
        """Return a problem with `starts` neighbouring rows for each image."""
        return self[torch.arange(len(self), device=self.magnitude.device).repeat_interleave(starts)]

    def ranked_rows(self, x: Tensor, starts: int) -> Tensor:
        """Return each image's rows from the best fit to the worst, in a problem that was `repeated`."""
        misfits = self.misfit(x).nan_to_num(math.inf).view(-1, starts)
        return (
            misfits.argsort(dim=1, stable=True)
            + starts * torch.arange(len(misfits), device=x.device)[:, None]
        )

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.weight is None else values * self.weight

    def misfit(self, x: Tensor) -> Tensor:
        """Return the RMS of |A x| − b over the pattern, for each image."""
        errors = self.weigh((energy(self.operator(x)).sqrt() - self.magnitude).square())
        return (self.operator.total(errors) / math.prod(self.operator.pattern)).sqrt()

    def relative_misfit(self, x: Tensor) -> Tensor:
        """Return the misfit as a share of b's RMS."""
        return self.misfit(x) / self.misfit(torch.zeros_like(x)).clamp_min(1e-30)

    @cached_property
    def intensity(self) -> Tensor:
        return self.magnitude.square() if self.signed_intensity is None else self.signed_intensity

    @cached_property
    def inside(self) -> Tensor | None:
        """The support, as a factor."""
        return None if self.support is None else self.support.to(self.dtype)

    @cached_property
    def factors(self) -> tuple[Tensor, Tensor | None]:
        """The magnitude, and 1 on unmeasured pixels. Complex factors multiply a spectrum fastest."""
        dtype = self.magnitude.dtype.to_complex()
        return self.magnitude.to(dtype), None if self.weight is None else (self.weight == 0).to(dtype)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the objects."""
        return self.magnitude.dtype if self.operator.real else self.magnitude.dtype.to_complex()


def take_rows(record: Any, rows: Tensor | slice) -> Any:
    """Return a copy of a dataclass with the given rows of each of its tensors."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return replace(record, **{name: v[rows] for name, v in values.items() if isinstance(v, Tensor)})
