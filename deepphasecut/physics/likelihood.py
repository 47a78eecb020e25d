"""How probable the measured intensities are, given an object's spectrum z.

    μ = blur ∗ |z|² + background            the expected intensity
    variance = (gain · μ + read_variance) / weight

Counts are Poisson: they have no read variance, and their gain is the intensity of one photon. Gaussian noise
is the other end, at which the read variance outweighs the rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from deepphasecut.physics.coherence import blurred
from deepphasecut.physics.operators import Operator, per_image
from deepphasecut.physics.rows import Rows

TINY = 1e-30


@dataclass(frozen=True)
class Likelihood(Rows):
    intensity: Tensor
    """As measured, over the pixel's weight. Noise may make it negative. 0 where unmeasured."""
    weight: Tensor | None
    """Each pixel's sensitivity, as a flat field gives it, and 0 where unmeasured. None if all are 1."""
    background: Tensor
    gain: Tensor
    """0 until the noise has been estimated."""
    read_variance: Tensor
    blur: Tensor | None = None
    """The share of the intensity that a Gaussian spreads, and then its width on each axis, in pixels."""
    halo: Tensor | None = None
    """The light that the blur has spread onto each pixel. To a fit it is a background."""
    free: Tensor | None = None
    """True on measured pixels that no fit may see, so that they can judge the fits."""

    @classmethod
    def of(cls, intensity: Tensor, weight: Tensor | None = None) -> Self:
        if weight is not None:
            intensity, weight = torch.where(weight > 0, intensity, 0), weight.to(intensity.dtype)
        zeros = intensity.new_zeros(len(intensity))
        return cls(intensity, weight, zeros, zeros, zeros)

    @cached_property
    def measured(self) -> Tensor:
        return torch.ones_like(self.intensity, dtype=torch.bool) if self.weight is None else self.weight > 0

    @cached_property
    def fitted(self) -> Tensor:
        """True on the pixels that a fit sees."""
        return self.measured if self.free is None else self.measured & ~self.free

    @cached_property
    def signal(self) -> Tensor:
        """The object's own intensity, |z|², with the noise."""
        return (self.intensity - self._stray) / self._sharp_share * self.measured

    @cached_property
    def _stray(self) -> Tensor:
        return per_image(self.background, self.intensity) + (0 if self.halo is None else self.halo)

    @cached_property
    def _sharp_share(self) -> Tensor | float:
        return 1 if self.blur is None else per_image(1 - self.blur[:, 0], self.intensity)

    def scaled(self, factor: Tensor | float) -> Self:
        """Return the same measurement in a unit that makes its intensities `factor` times as large."""
        factor = torch.ones_like(self.gain) * factor
        return replace(
            self,
            intensity=self.intensity * per_image(factor, self.intensity),
            halo=None if self.halo is None else self.halo * per_image(factor, self.halo),
            background=self.background * factor,
            gain=self.gain * factor,
            read_variance=self.read_variance * factor**2,
        )

    def folded(self, operator: Operator) -> Self:
        """Return what a fit sees, on the pixels that the operator's spectrum stores.

        A real field has a symmetric spectrum, but noise is not symmetric. So each Friedel pair is averaged
        before half of the pattern is dropped.
        """
        intensity, weight, halo = self.intensity, self.weight, self.halo
        if self.free is not None:
            weight = self.fitted.to(intensity) if weight is None else weight * self.fitted
            intensity = intensity * self.fitted
        if operator.real_field:

            def pair_mean(values: Tensor) -> Tensor:
                return (values + operator.mirror(values))[..., : operator.grid[-1] // 2 + 1] / 2

            intensity = pair_mean(intensity if weight is None else intensity * weight)
            halo = None if halo is None else pair_mean(halo)
            if weight is not None:
                weight = pair_mean(weight)
                intensity = intensity / weight.clamp_min(TINY)
        return replace(self, intensity=intensity, weight=weight, halo=halo, free=None)

    def expected(self, sharp: Tensor) -> Tensor:
        """Return μ, for the intensities |z|² of whole patterns."""
        return (sharp if self.blur is None else blurred(sharp, self.blur)) + per_image(self.background, sharp)

    def variance(self, expected: Tensor) -> Tensor:
        return per_image(self.gain, expected) * expected.clamp_min(0) + per_image(
            self.read_variance, expected
        )

    def variance_of_pixels(self) -> Tensor:
        """Return the variance of each measured intensity, as that intensity itself shows it."""
        variance = self.variance(self.intensity)
        return variance if self.weight is None else variance / self.weight.clamp_min(TINY) * self.measured

    def precision(self, expected: Tensor) -> Tensor:
        """Return what each pixel's squared difference from μ counts in the deviance.

        With the variance taken a third of the way from μ to the count, that is Poisson's deviance to third
        order, and exactly Gauss's. One photon is added, so that no count is impossible.
        """
        level = torch.lerp(expected, self.intensity, 1 / 3).clamp_min(0) + per_image(self.gain, expected)
        weight = 1 if self.weight is None else self.weight
        return weight / self.variance(level).clamp_min(TINY)

    def deviance(self, expected: Tensor) -> Tensor:
        """Return twice the log-likelihood that each pixel loses against a perfect fit."""
        return (self.intensity - expected).square() * self.precision(expected)

    def deviance_of_noise(self, expected: Tensor) -> Tensor:
        """Return each pixel's degrees of freedom: 1 where it is bright, and less where it is nearly dark."""
        return self.variance_of_pixels() * self.precision(expected)

    @cached_property
    def noise(self) -> Tensor:
        """The standard deviation of Gaussian noise on |z| that would leave as much information."""
        level = self.signal.clamp_min(0) * self._sharp_share + per_image(self.gain, self.signal)
        information = 4 * level * self._sharp_share / self.variance(level + self._stray).clamp_min(TINY)
        return (self.measured.flatten(1).sum(1) / total(information, self.measured)).sqrt()

    def proximal(self, magnitude: Tensor, variance: Tensor) -> Tensor:
        """Return the |z| that minimises (|z| − magnitude)² / (2·variance) − log-likelihood."""
        a, signal = magnitude, self.signal
        step = 2 * per_image(variance / self.gain.clamp_min(TINY), a) * self._sharp_share
        step = step if self.weight is None else step * self.weight
        z = (a + (a.square() + 4 * step * (1 + step) * signal.clamp_min(0)).sqrt()) / (2 * (1 + step))
        if self._offset is None:
            return z
        # z is the largest root of (1 + step)·z³ − a·z² + (offset − step·signal)·z − a·offset.
        offset = self._offset
        linear, z = offset - step * signal, z.maximum(a)
        for _ in range(4):
            slope = (3 * (1 + step) * z - 2 * a) * z + linear
            z = z - ((((1 + step) * z - a) * z + linear) * z - a * offset) / slope.clamp_min(TINY)
            z = z.clamp_min(0)
        return z

    @cached_property
    def _offset(self) -> Tensor | None:
        """The intensity whose shot noise equals the noise of a pixel that the object leaves dark."""
        offset = self._stray + per_image(self.read_variance / self.gain.clamp_min(TINY), self.intensity)
        return offset.clamp_min(0) / self._sharp_share if offset.any() else None

    def halves(self, generator: torch.Generator) -> Self:
        """Return two neighbouring rows for each image, whose mean is the data and whose noise is independent.

        They are what two exposures of half the length might have shown, at the brightness of the whole.
        """
        signs = 2 * torch.randint(2, self.intensity.shape[1:], generator=generator).to(self.intensity) - 1
        noise = self.variance_of_pixels().sqrt()
        most = self.intensity.clamp_min(0) + per_image(self.read_variance.sqrt(), noise)
        noise = noise.minimum(most) * signs * self.measured
        both = torch.stack([self.intensity + noise, self.intensity - noise], 1).flatten(0, 1)
        twice = self.repeated(2)
        return replace(twice, intensity=both, gain=2 * twice.gain, read_variance=2 * twice.read_variance)


def total(values: Tensor, where: Tensor) -> Tensor:
    """Sum each image's values on the pixels where `where` is true."""
    return torch.where(where, values, 0).flatten(1).sum(1)
