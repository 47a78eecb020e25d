"""A prepared pattern on a device, at any resolution. Its objects fill the whole field of view."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from deepphasecut.physics import diagnosis
from deepphasecut.physics.noise import AGREEMENT
from deepphasecut.physics.off_centre import OffCentre
from deepphasecut.physics.operators import Fourier, Operator
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.solvers.shrinkwrap import unbiased

RINGING = 0.06
"""Cutting off high frequencies makes edges ring outside of any support, which leaves up to this residual."""
OUTLYING = 7
"""How many times its neighbours' misfit marks a pixel as hot."""


@dataclass(frozen=True)
class Measurement:
    b: Tensor
    """One row, with zero frequency near index 0 and a peak of at most 1."""
    valid: Tensor
    offset: tuple[float, ...]
    floor: float = 5 * diagnosis.EXACT
    """A residual that the right object may leave without any noise."""

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.b.shape[1:])

    def operator(self, real: bool = False) -> Operator:
        if any(self.offset):
            return OffCentre(self.grid, self.grid, real, self.offset, self.b)
        return Fourier(self.grid, self.grid, real)

    def problem(self, constraint: Constraint, support: Tensor | None = None) -> Problem:
        """Return a problem with a row for each support."""
        valid = None if self.valid.all() else self.valid
        problem = Problem.of(self.operator(constraint != "complex"), constraint, self.b, valid)
        return problem if support is None else replace(problem.repeated(len(support)), support=support)

    def magnitudes(self, x: Tensor) -> Tensor:
        return self.operator().magnitudes(x)

    def residual(self, x: Tensor) -> Tensor:
        return diagnosis.residual(self.operator(), x, self.b, self.valid)

    def score(self, x: Tensor, support: Tensor) -> Tensor:
        """Return `unbiased` residuals on the whole pattern, where real and complex objects can compete."""
        unknowns = support.flatten(1).sum(1) * (2 if x.is_complex() else 1)
        return unbiased(self.residual(x), self.valid.sum() / unknowns).nan_to_num(math.inf)

    def above_the_noise(self, x: Tensor) -> bool:
        """Tell whether a real object's residual is more than the differences of Friedel mates explain."""
        exact = self.on_the_grid(x)
        mirror = exact.operator().mirror
        differences = (exact.b - mirror(exact.b))[exact.valid & mirror(exact.valid)]
        noise = (differences.square().mean() / 2 / exact.b[exact.valid].square().mean()).sqrt()
        return bool(self.residual(x) > (AGREEMENT * noise).clamp_min(self.floor))

    def halved(self) -> Self:
        """Keep the lower half of the frequencies on each axis: the same object, in pixels twice as large."""
        grid = tuple(2 * math.ceil(side / 4) for side in self.grid)
        return replace(self, b=regridded(self.b, grid), valid=regridded(self.valid, grid), floor=RINGING)

    def recentred(self, x: Tensor, step: float = 0.02) -> Self:
        """Move zero frequency to where a real object fits best, by one step of Gauss-Newton."""
        fitted = self.magnitudes(x)
        nudges = (torch.tensor(self.offset) + step * torch.eye(len(self.grid))).tolist()
        slopes = [
            (replace(self, offset=tuple(to)).magnitudes(x) - fitted)[self.valid] / step for to in nudges
        ]
        design, errors = torch.stack(slopes, 1).double(), (self.b - fitted)[self.valid].double()
        inverse = torch.linalg.pinv(design.T @ design)
        change = inverse @ (design.T @ errors)
        significant = change.abs() > (3 * errors.std() * inverse.diagonal().sqrt()).clamp_min(1e-3)
        offset = torch.tensor(self.offset) + (change * significant).clamp(-0.3, 0.3).cpu()
        return replace(self, offset=tuple(offset.tolist()))

    def without_outliers(self, x: Tensor) -> Self:
        """Leave out pixels far brighter than a fitted object makes them, where their neighbours fit."""
        fitted = self.magnitudes(x)
        errors = torch.where(self.valid, self.b - fitted, 0).square()
        around, count = errors, self.valid.to(errors)
        for axis in range(1, errors.ndim):
            around, count = (sum(v.roll(by, axis) for by in range(-3, 4)) for v in (around, count))  # type: ignore[assignment]
        usual = ((around - errors) / (count - 1).clamp_min(1)).clamp_min(errors.mean())
        surrounded = count > 0.7 * 7 ** len(self.grid)
        outlying = surrounded & (errors > OUTLYING**2 * usual) & (self.b > 1.3 * fitted)
        return replace(self, valid=self.valid & ~outlying)

    def on_the_grid(self, x: Tensor) -> Self:
        """Return the pattern with zero frequency on index 0: a fitted object's, plus its misfit nearby."""
        exact = replace(self, offset=(0.0,) * len(self.grid))
        if exact.offset == self.offset:
            return self
        b = (exact.magnitudes(x) + self.b - self.magnitudes(x)).clamp_min(0)
        return replace(exact, b=b * self.valid)

    def with_its_peak(self, x: Tensor) -> Self:
        """Take missing pixels that are brighter than all others, as behind a beamstop, from an object."""
        fitted = self.magnitudes(x)
        hidden = ~self.valid & (fitted > self.b.max())
        return replace(self, b=torch.where(hidden, fitted, self.b), valid=self.valid | hidden)


def regridded(spectra: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Cut the high frequencies off a batch of spectra, or add zeros there."""
    axes = tuple(range(1, spectra.ndim))
    margins = []
    for old, new in zip(spectra.shape[:0:-1], grid[::-1], strict=True):
        margins += [new // 2 - old // 2, (new + 1) // 2 - (old + 1) // 2]
    return torch.fft.ifftshift(torch.nn.functional.pad(torch.fft.fftshift(spectra, axes), margins), axes)


def transform(x: Tensor) -> Tensor:
    return Fourier(x.shape[1:], x.shape[1:]).transform(x)


def inverse(spectra: Tensor, like: Tensor) -> Tensor:
    """Return the objects of whole spectra, which are real if `like` is."""
    x = Fourier(spectra.shape[1:], spectra.shape[1:]).inverse(spectra)
    return x if like.is_complex() else x.real
