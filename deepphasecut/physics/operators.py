"""The linear maps A, from an object to its spectrum."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from types import EllipsisType

import torch
from torch import Tensor


class Operator(ABC):
    """A = F E, where E embeds the object in a field and F is the DFT.

    With a real field, `adjoint` is the adjoint for the inner product of the whole spectrum, in which most
    stored pixels count twice: see `total`.
    """

    illumination: Tensor | float = 1.0
    """A diagonal that bounds AᴴA. For Fourier and coded patterns it is all of AᴴA."""

    def __init__(self, shape: Sequence[int], pattern: Sequence[int], real: bool, real_field: bool) -> None:
        self.shape = tuple(shape)
        self.pattern = tuple(pattern)
        self.real = real
        self.real_field = real_field
        self.mated = real_field
        """Whether the intensity is the same at opposite frequencies."""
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

    @cached_property
    @abstractmethod
    def counterpart(self) -> "Operator":
        """The same operator for complex objects if this one is for real ones, and the other way round."""

    def add_embedded(self, field: Tensor, x: Tensor, weight: float = 1) -> Tensor:
        """Add `weight` · E x to the field, in place."""
        return field.add_(self.embed(x), alpha=weight)

    def replace_object(self, field: Tensor, x: Tensor, where: Tensor | None) -> Tensor:
        """Make x the field's object, in place. `where` is 1 on the pixels to replace, and 0 on the rest."""
        change = x - self.extract(field)
        return self.add_embedded(field, change if where is None else change * where)

    def adjoint(self, spectrum: Tensor) -> Tensor:
        """Return Aᴴ Y, or its real part for real objects."""
        return self.pseudoinverse(spectrum) * self.illumination

    @cached_property
    def single(self) -> "Operator":
        """The same operator, for objects in single precision."""
        return self

    def magnitudes(self, x: Tensor) -> Tensor:
        """Return |A x| on the whole pattern."""
        field = self.embed(x)
        whole = (
            torch.fft.fftn(field, dim=self.axes, norm="ortho") if self.real_field else self.transform(field)
        )
        return whole.abs()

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
        self.offset = (0.0,) * len(self.shape)
        """Where zero frequency lies, from index 0."""
        self.support: tuple[EllipsisType | slice, ...] = (..., *(slice(side) for side in self.shape))
        margins = [outer - side for side, outer in zip(self.shape, self.pattern, strict=True)]
        self._padding = [amount for margin in reversed(margins) for amount in (0, margin)]

    def resized(self, shape: Sequence[int], pattern: Sequence[int], real: bool) -> "Fourier":
        """Return an operator with the same zero frequency, for other objects or patterns."""
        return Fourier(shape, pattern, real)

    @cached_property
    def counterpart(self) -> Operator:
        return self.resized(self.shape, self.pattern, not self.real)

    def embed(self, x: Tensor) -> Tensor:
        return torch.nn.functional.pad(x, self._padding)

    def extract(self, field: Tensor) -> Tensor:
        return field[self.support]

    def add_embedded(self, field: Tensor, x: Tensor, weight: float = 1) -> Tensor:
        field[self.support].add_(x, alpha=weight)
        return field

    def replace_object(self, field: Tensor, x: Tensor, where: Tensor | None) -> Tensor:
        inside = field[self.support]
        inside.copy_(x) if where is None else inside.lerp_(x, where)
        return field


class CodedDiffraction(Operator):
    """A x = F(masks · x): one unpadded pattern for each of the K masks."""

    def __init__(self, masks: Tensor, real: bool = False) -> None:
        super().__init__(masks.shape[1:], masks.shape, real, real_field=real and not masks.is_complex())
        self.masks = masks
        illumination = energy(masks).sum(0)
        self.lit = bool((illumination > 0).all())
        self.illumination = illumination.clamp_min(1e-30)
        self._unmasks = (masks.conj() / self.illumination).resolve_conj()
        self._mask_axis = -masks.ndim

    @cached_property
    def independent_share(self) -> float:
        """Of the masks. A mask that is a mix of others adds next to nothing."""
        flat = self.masks.flatten(1).to(torch.complex128)
        return int(torch.linalg.matrix_rank(flat @ flat.mH, rtol=1e-10, hermitian=True)) / len(flat)

    @cached_property
    def counterpart(self) -> Operator:
        return CodedDiffraction(self.masks, not self.real)

    @cached_property
    def single(self) -> Operator:
        return CodedDiffraction(to_single(self.masks), self.real)

    def embed(self, x: Tensor) -> Tensor:
        return self.masks * x.unsqueeze(self._mask_axis)

    def extract(self, field: Tensor) -> Tensor:
        x = (self._unmasks * field).sum(self._mask_axis)
        return x.real if self.real else x


class Matrix(Operator):
    """A x = matrix @ x.flatten(). Its field is its spectrum."""

    def __init__(self, matrix: Tensor, shape: Sequence[int], real: bool = False) -> None:
        super().__init__(shape, matrix.shape[:1], real, real_field=False)
        self.matrix = matrix.to(matrix.dtype.to_complex())

    @cached_property
    def counterpart(self) -> Operator:
        return Matrix(self.matrix, self.shape, not self.real)

    @cached_property
    def single(self) -> Operator:
        return Matrix(to_single(self.matrix), self.shape, self.real)

    @cached_property
    def illumination(self) -> float:  # type: ignore[override]
        return float(torch.linalg.matrix_norm(self.matrix, 2)) ** 2

    @cached_property
    def _inverse_gram(self) -> Tensor:
        # Forming AᴴA squares the condition number, so it is done in double precision.
        matrix = self.matrix.to(torch.complex128)
        gram = matrix.mH @ matrix
        return torch.linalg.pinv(gram.real if self.real else gram, hermitian=True)

    def embed(self, x: Tensor) -> Tensor:
        return x.flatten(-len(self.shape)).to(self.matrix.dtype) @ self.matrix.T

    def extract(self, field: Tensor) -> Tensor:
        x = self.adjoint(field)
        flat = x.flatten(-len(self.shape)).to(self._inverse_gram.dtype)
        return (flat @ self._inverse_gram.T).to(x.dtype).view(x.shape)

    def adjoint(self, spectrum: Tensor) -> Tensor:
        x = (spectrum.conj() @ self.matrix).conj().resolve_conj().unflatten(-1, self.shape)
        return x.real if self.real else x

    def transform(self, field: Tensor) -> Tensor:
        return field.clone()

    def inverse(self, spectrum: Tensor) -> Tensor:
        return spectrum


def per_image(values: Tensor, beside: Tensor) -> Tensor:
    """Give one value for each image the trailing axes that it needs to broadcast with `beside`."""
    return values.reshape(*values.shape, *[1] * (beside.ndim - values.ndim))


def to_single(values: Tensor) -> Tensor:
    return values.to(torch.complex64 if values.is_complex() else torch.float32)


def inner(first: Tensor, second: Tensor) -> Tensor:
    """Return the real inner product of each pair of rows."""
    return torch.linalg.vecdot(first.flatten(1), second.flatten(1)).real


def energy(values: Tensor) -> Tensor:
    """Return |values|², with a finite gradient at 0."""
    return values.real.square() + values.imag.square() if values.is_complex() else values.square()
