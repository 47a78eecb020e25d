"""Bringing objects into one frame, to a fraction of a pixel and in phase, so that they can be compared."""

import math

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import over_channels, shift, twin, twin_where, unravelled, upright_sign
from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.projections import phase
from deepphasecut.physics.supports import to_the_middle


def register(x: Tensor, reference: Tensor, by_detail: bool = False, channels: int = 1) -> Tensor:
    """Return the twin, circular shift and global phase of each object that is nearest to its reference.

    `by_detail` matches the square roots of the spectra, so that an outline which twins share doesn't decide.
    So many `channels` in neighbouring rows share their twin and shift.
    """
    axes = tuple(range(1, x.ndim))
    spectrum, target = (torch.fft.fftn(values, dim=axes) for values in (x, reference))

    def product(spectrum: Tensor) -> Tensor:
        values = target * spectrum.conj()
        return values / values.abs().sqrt().clamp_min(TINY) if by_detail else values

    (upright, upright_at), (turned, turned_at) = (
        _peak(product(one), channels) for one in (spectrum, spectrum.conj())
    )
    turn = turned > upright
    spectrum = torch.where(per_image(turn, x), spectrum.conj(), spectrum)
    found = _moved(spectrum, torch.where(turn[:, None], turned_at, upright_at))
    found = found if x.is_complex() or reference.is_complex() else found.real
    return found * phase((reference * found.conj()).sum(axes, keepdim=True))


def pose_of(x: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
    """Return whether to take each object's twin, and then the whole pixels by which its detail is off."""
    axes = tuple(range(1, x.ndim))
    target = torch.fft.fftn(reference, dim=axes)

    def peak(values: Tensor) -> tuple[Tensor, Tensor]:
        product = target * torch.fft.fftn(values, dim=axes).conj()
        product = product / product.abs().sqrt().clamp_min(TINY)
        product.flatten(1)[:, 0] = 0
        return energy(torch.fft.ifftn(product, dim=axes)).flatten(1).max(1)

    (upright, upright_at), (turned, turned_at) = peak(x), peak(twin(x))
    turn = turned > upright
    return turn, unravelled(torch.where(turn, turned_at, upright_at), x.shape[1:])


def posed(x: Tensor, turn: Tensor, offsets: Tensor) -> Tensor:
    return shift(twin_where(turn, x), offsets)


def distance(x: Tensor, reference: Tensor) -> Tensor:
    """Return ‖x − reference‖ / ‖reference‖ for each object, as it lies."""
    squares = [energy(values).flatten(1).sum(1) for values in (x - reference, reference)]
    return (squares[0] / squares[1].clamp_min(TINY)).sqrt()


def centred(x: Tensor) -> Tensor:
    """Put each object in the middle, where its edges fall between pixels and its sum is positive."""
    spectrum = torch.fft.fftn(x, dim=tuple(range(1, x.ndim)))
    offsets = x.real.new_zeros(len(x), x.ndim - 1)
    for direction in torch.eye(x.ndim - 1).to(offsets):
        for step in (1 / 3, 1 / 9, 1 / 27):
            # Edges ring unless they are on the grid, which adds to the sum of the magnitudes.
            sums = [
                _moved(spectrum, offsets + side * step * direction).abs().flatten(1).sum(1)
                for side in (0, -1, 1)
            ]
            offsets = (
                offsets
                + offsets.new_tensor([0, -step, step])[torch.stack(sums).argmin(0)][:, None] * direction
            )
    x = moved(x, offsets)
    return upright_sign(shift(x, to_the_middle(energy(x))))


def moved(x: Tensor, offsets: Tensor) -> Tensor:
    """Shift each object by its row of `offsets`, which needn't be whole pixels."""
    found = _moved(torch.fft.fftn(x, dim=tuple(range(1, x.ndim))), offsets)
    return found if x.is_complex() else found.real


def _peak(product: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Return the height and the place of each cross-correlation's peak, from its spectrum."""
    product = product.to(torch.complex128)  # Smooth objects have a flat peak.
    shape = product.shape[1:]
    correlation = torch.fft.ifftn(product, dim=tuple(range(1, product.ndim)))
    height, index = over_channels(energy(correlation), channels).flatten(1).max(1)
    place = unravelled(index, shape).double()
    for zoom in (4, 32, 256):
        steps, near = torch.arange(-4, 5).to(place) / zoom, product
        for axis, side in enumerate(shape):
            turns = torch.fft.fftfreq(side).to(place)[:, None] * (place[:, axis, None, None] + steps)
            near = near.reshape(len(near), side, -1).mT @ torch.exp(2j * math.pi * turns)
        height, index = over_channels(energy(near), channels).flatten(1).max(1)
        place = place + steps[unravelled(index, [len(steps)] * len(shape))]
    return height, place


def _moved(spectrum: Tensor, offsets: Tensor) -> Tensor:
    """Return the objects of whole spectra, each shifted by its row of `offsets`."""
    for axis, offset in enumerate(offsets.double().unbind(1), start=1):
        turns = offset[:, None] * torch.fft.fftfreq(
            spectrum.shape[axis], dtype=torch.double, device=offset.device
        )
        spectrum = spectrum * per_image(torch.exp(-2j * math.pi * turns), spectrum).movedim(1, axis).to(
            spectrum
        )
    return torch.fft.ifftn(spectrum, dim=tuple(range(1, spectrum.ndim)))
