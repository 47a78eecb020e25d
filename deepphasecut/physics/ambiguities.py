"""What a Fourier magnitude can't see: the twin, a shift and the global phase (equation 5)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from deepphasecut.physics.operators import per_image
from deepphasecut.physics.projections import phase


def twin(x: Tensor) -> Tensor:
    """Turn each image of a batch by 180° and conjugate it."""
    return x.flip(tuple(range(1, x.ndim))).conj().resolve_conj()


def twin_where(turn: Tensor, x: Tensor) -> Tensor:
    return torch.where(per_image(turn, x), twin(x), x)


def shift(x: Tensor, offsets: Tensor) -> Tensor:
    """Roll each image of a batch by its own row of `offsets`."""
    for axis, offset in enumerate(offsets.unbind(1), start=1):
        side = x.shape[axis]
        origins = (torch.arange(side, device=x.device) - offset[:, None]) % side
        x = x.gather(axis, per_image(origins, x).movedim(1, axis).expand_as(x))
    return x


def unravelled(index: Tensor, shape: Sequence[int]) -> Tensor:
    """Return a row of coordinates for each flat index. `torch.unravel_index` takes a second to load."""
    strides = index.new_tensor([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    return index[:, None] // strides % index.new_tensor(shape)


def over_channels(values: Tensor, channels: int) -> Tensor:
    """Give each of a picture's neighbouring rows their sum."""
    if channels == 1:
        return values
    return values.unflatten(0, (-1, channels)).sum(1).repeat_interleave(channels, 0)


def align(x: Tensor, reference: Tensor, channels: int = 1) -> Tensor:
    """Return the twin, circular shift and global phase of each image that is nearest to its reference.

    Complex images are placed by their magnitudes, which is what scores compare. Real ones stay real, so
    their global phase is a sign. So many `channels` in neighbouring rows share their twin and shift.
    """
    axes = tuple(range(1, x.ndim))
    placed, target = (
        (x.abs(), reference.abs()) if x.is_complex() or reference.is_complex() else (x, reference)
    )
    # Smooth images have a flat correlation peak, which single precision misplaces.
    spectrum = torch.fft.rfftn(target.detach().double(), dim=axes)

    def best_match(candidate: Tensor) -> tuple[Tensor, Tensor]:
        product = spectrum * torch.fft.rfftn(candidate.detach().double(), dim=axes).conj()
        correlation = torch.fft.irfftn(product, s=x.shape[1:], dim=axes).abs()
        return over_channels(correlation, channels).flatten(1).max(1)

    (upright, upright_at), (turned, turned_at) = best_match(placed), best_match(twin(placed))
    turn = turned > upright
    offsets = unravelled(torch.where(turn, turned_at, upright_at), x.shape[1:])
    x = shift(twin_where(turn, x), offsets)
    if reference.is_complex() and not x.is_complex():
        return x
    return x * phase((reference * x.conj()).sum(axes, keepdim=True).detach())


def upright_sign(x: Tensor) -> Tensor:
    """Fix the global phase of each image without a reference: its sum becomes real and non-negative."""
    return x * per_image(phase(x.flatten(1).sum(1)).conj(), x)


def nearly_real(x: Tensor) -> Tensor:
    """Turn each image's global phase so that it is as real as can be, with a non-negative sum."""
    x = x * per_image(phase(x.square().flatten(1).sum(1)).sqrt().conj(), x)
    return x * per_image(phase(x.real.flatten(1).sum(1)), x)
