"""A Fourier pattern whose zero frequency falls between pixels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from deepphasecut.physics.operators import Fourier, Operator


class OffCentre(Fourier):
    """A x = F pad(ramp · x), which has zero frequency at index `offset`.

    The pixels stay as they were measured, and the object can still be held to be real.
    """

    def __init__(
        self,
        shape: Sequence[int],
        pattern: Sequence[int],
        real: bool,
        offset: Sequence[float],
        beside: Tensor,
    ) -> None:
        super().__init__(shape, pattern, real)
        self.real_field, self.offset = False, tuple(offset)
        self._ramp = ramp(shape, [part / side for part, side in zip(offset, pattern, strict=True)], beside)
        self._unramp = self._ramp.conj().resolve_conj()

    def resized(self, shape: Sequence[int], pattern: Sequence[int], real: bool) -> Fourier:
        return OffCentre(shape, pattern, real, self.offset, self._ramp)

    def embed(self, x: Tensor) -> Tensor:
        return super().embed(self._ramp * x)

    def extract(self, field: Tensor) -> Tensor:
        x = self._unramp * super().extract(field)
        return x.real if self.real else x

    def add_embedded(self, field: Tensor, x: Tensor, weight: float = 1) -> Tensor:
        super().extract(field).addcmul_(self._ramp, x, value=weight)
        return field

    replace_object = Operator.replace_object


def fourier(
    shape: Sequence[int], pattern: Sequence[int], real: bool, offset: Sequence[float], beside: Tensor
) -> Fourier:
    return OffCentre(shape, pattern, real, offset, beside) if any(offset) else Fourier(shape, pattern, real)


def ramp(shape: Sequence[int], cycles: Sequence[float], beside: Tensor) -> Tensor:
    """Return exp(2πi · cycles · n), where the index n counts from the middle of `shape`."""
    turns = beside.real.new_zeros(())
    for side, rate in zip(shape, cycles, strict=True):
        turns = turns[..., None] + rate * (torch.arange(side).to(turns) - side // 2)
    return torch.exp(2j * math.pi * turns)
