"""The linear maps A, from an object to its spectrum."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import EllipsisType

import torch
from torch import Tensor


class Operator(ABC):
    """A = F E, where E embeds the object in a field and F is the DFT.

    With a real field, `adjoint` is the adjoint for the inner product of the whole spectrum, in which most
    stored pixels count twice: see `total`.
    """

    def __init__(self, shape: Sequence[int], pattern: Sequence[int], real: bool, real_field: bool) -> None:
        self.shape = tuple(shape)
        self.pattern = tuple(pattern)
        self.real = real
        self.real_field = real_field
        self.axes = tuple(range(-len(self.shape), 0))
        self.pattern_axes = tuple(range(-len(self.pattern), 0))
        self.grid = self.pattern[-len(self.shape) :]
        self.pixels = math.prod(self.shape)

    @abstractmethod
    def embed(self, x: Tensor) -> Tensor:
        """Return E x."""

    @abstractmethod
    def extract(self, field: Tensor) -> Tensor:
        """Return E⁺ y: the object whose field is nearest."""

    @abstractmethod
    def add_embedded(self, field: Tensor, x: Tensor, weight: float = 1) -> Tensor:
        """Add `weight` · E x to the field, in place."""

    @abstractmethod
    def adjoint(self, spectrum: Tensor) -> Tensor:
        """Return Aᴴ Y, or its real part for real objects."""

    def __call__(self, x: Tensor) -> Tensor:
        return self.transform(self.embed(x))

    def transform(self, field: Tensor) -> Tensor:
        fft = torch.fft.rfftn if self.real_field else torch.fft.fftn
        return fft(field, dim=self.axes, norm="ortho")

    def inverse(self, spectrum: Tensor) -> Tensor:
        ifft = torch.fft.irfftn if self.real_field else torch.fft.ifftn
        return ifft(spectrum, s=self.grid, dim=self.axes, norm="ortho")

    def pseudoinverse(self, spectrum: Tensor) -> Tensor:
        return self.extract(self.inverse(spectrum))

    def mirror(self, pattern: Tensor) -> Tensor:
        """Return the whole pattern at -k: each pixel's Friedel mate."""
        return pattern.flip(self.axes).roll((1,) * len(self.axes), self.axes)

    def total(self, values: Tensor) -> Tensor:
        """Sum values on the spectrum's pixels over the whole pattern, stored or not."""
        if self.real_field:
            mated = values[..., 1 : (self.grid[-1] + 1) // 2]
            return values.sum(self.pattern_axes) + mated.sum(self.pattern_axes)
        return values.sum(self.pattern_axes)


class Fourier(Operator):
    """A x = F pad(x), equation 7. The object lies in the first corner of the field."""

    def __init__(
        self, shape: Sequence[int], pattern: Sequence[int] | None = None, real: bool = False
    ) -> None:
        super().__init__(shape, pattern or [2 * side for side in shape], real, real_field=real)
        self.support: tuple[EllipsisType | slice, ...] = (..., *(slice(side) for side in self.shape))
        margins = [outer - inner for inner, outer in zip(self.shape, self.pattern, strict=True)]
        self._padding = [amount for margin in reversed(margins) for amount in (0, margin)]

    def embed(self, x: Tensor) -> Tensor:
        return torch.nn.functional.pad(x, self._padding)

    def extract(self, field: Tensor) -> Tensor:
        return field[self.support]

    def add_embedded(self, field: Tensor, x: Tensor, weight: float = 1) -> Tensor:
        field[self.support].add_(x, alpha=weight)
        return field

    def adjoint(self, spectrum: Tensor) -> Tensor:
        return self.pseudoinverse(spectrum)


class CodedDiffraction(Operator):
    """A x = F(masks · x): one unpadded pattern for each of the K masks."""

    def __init__(self, masks: Tensor, real: bool = False) -> None:
        super().__init__(masks.shape[1:], masks.shape, real, real_field=real and not masks.is_complex())
        self.masks = masks
        self.exposure = masks.abs().square().sum(0)  # the diagonal of AᴴA, which is all of it
        self._unmasks = torch.where(self.exposure > 0, masks.conj() / self.exposure, 0)
        self._mask_axis = -masks.ndim

    def embed(self, x: Tensor) -> Tensor:
        return self.masks * x.unsqueeze(self._mask_axis)

    def extract(self, field: Tensor) -> Tensor:
        x = (self._unmasks * field).sum(self._mask_axis)
        return x.real if self.real else x

    def add_embedded(self, field: Tensor, x: Tensor, weight: float = 1) -> Tensor:
        return field.add_(self.embed(x), alpha=weight)

    def adjoint(self, spectrum: Tensor) -> Tensor:
        return self.pseudoinverse(spectrum) * self.exposure


def per_image(values: Tensor, beside: Tensor) -> Tensor:
    """Give one value for each image the trailing axes that it needs to broadcast with `beside`."""
    return values.reshape(*values.shape, *[1] * (beside.ndim - values.ndim))


def energy(values: Tensor) -> Tensor:
    """Return |values|², with a finite gradient at 0."""
    return values.real.square() + values.imag.square() if values.is_complex() else values.square()
