"""The networks inside the unrolled model: a U-Net, and a shallow one that costs a seventh of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.channels import CONVOLUTIONS, from_channels, to_channels, unblocked
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.prior import NOISE_RANGE, Denoise
from deepphasecut.physics.projections import phase
from deepphasecut.physics.supports import blur

Convolve = Callable[[Tensor], Tensor]
CARRIER = 1.5
"""The blur, in pixels, whose phase an equivariant denoiser takes off an image and then puts back."""


class Denoiser(nn.Module, ABC):
    """x ↦ gate · (x + correction), from convolutions on blocks of pixels, for images or volumes of any size.

    It starts as the identity, and stays the identity at σ = 0. The gate lets it empty a field exactly. An
    `equivariant` one gives u · net(x · ū), where u is the phase of the blurred image. So the network sees a
    nearly real image, and a global phase passes through unchanged.
    """

    BLOCK: ClassVar[int]
    """The pixels along a side of a block."""

    def __init__(self, channels: int, width: int, gated: bool, equivariant: bool, axes: int = 2) -> None:
        super().__init__()
        self.gated, self.equivariant, self.axes = gated, equivariant and channels == 2, axes
        self.layer = CONVOLUTIONS[axes]
        layers = [self.layer(channels + 1, width, self.BLOCK + 4, self.BLOCK, padding=2), *self.inner(width)]
        layers.append(self.layer(width, self.BLOCK**axes * (channels + gated), 3, padding=1))
        for weights in layers[-1].parameters():
            nn.init.zeros_(weights)
        self.layers = nn.ModuleList(layers)

    @property
    def levels(self) -> int:
        return 1

    def pair(self, width: int) -> list[nn.Module]:
        return [self.layer(width, width, 3, padding=1) for _ in range(2)]

    @abstractmethod
    def inner(self, width: int) -> list[nn.Module]:
        """Return the layers between the first and the last, in the order in which `features` takes them."""

    @abstractmethod
    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        """Each call of `convolve` applies the next layer."""

    def forward(self, x: Tensor, sigma: Tensor) -> Tensor:
        return self._denoise(self.layers, next(self.parameters()).dtype, x, sigma)

    def frozen(self) -> Denoise:
        """Return the network for many calls without gradients, with its weights cast once and not in each."""
        weights = next(self.parameters())
        device = weights.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weights.dtype

        # By itself torch takes a kernel for a lone volume that is three times as slow.
        direct = self.axes == 3 and weights.is_cpu and torch.backends.mkldnn.is_available()
        convolve = torch.mkldnn_convolution if direct else torch.conv2d if self.axes == 2 else torch.conv3d

        def bare(layer: Any) -> Convolve:
            weight, bias = (weights.detach().to(dtype) for weights in layer.parameters())
            options = {name: getattr(layer, name) for name in ("padding", "stride", "dilation", "groups")}
            return partial(convolve, weight=weight, bias=bias, **options)

        return partial(self._denoise, list(map(bare, self.layers)), dtype)

    def _denoise(self, layers: Iterable[Convolve], dtype: torch.dtype, x: Tensor, sigma: Tensor) -> Tensor:
        if not self.equivariant:
            return self._corrected(layers, dtype, x, sigma)
        with torch.autocast(x.device.type, enabled=False):
            parts = blur(to_channels(x.detach()).flatten(0, 1), CARRIER)
        carrier = phase(from_channels(parts.unflatten(0, (-1, 2))))
        return carrier * self._corrected(layers, dtype, x * carrier.conj(), sigma)

    def _corrected(self, layers: Iterable[Convolve], dtype: torch.dtype, x: Tensor, sigma: Tensor) -> Tensor:
        remaining = iter(layers)

        def convolve(features: Tensor) -> Tensor:
            return next(remaining)(features)

        sigma, stride = per_image(sigma, x), self.BLOCK * 2 ** (self.levels - 1)
        parts = (x.real, x.imag) if x.is_complex() else (x - 0.45,)
        features = torch.stack([*(2 * part for part in parts), (4 * sigma).expand(x.shape)], -1)
        features = features.to(dtype).movedim(-1, 1)
        if any(margins := [margin for side in x.shape[:0:-1] for margin in (0, -side % stride)]):
            features = functional.pad(features, margins, "replicate")
        features = convolve(self.features(convolve(features), convolve))
        output = unblocked(features, self.BLOCK)[(..., *map(slice, x.shape[1:]))]
        # Corrections grow about as √σ. Below the learned range they and the gate fade to nothing.
        level = sigma + NOISE_RANGE[0]
        x = torch.addcmul(x, sigma / (2 * level.sqrt()), from_channels(output[:, : len(parts)]))
        return x * (1 + 2 * sigma / level * output[:, -1]).clamp(0, 2) if self.gated else x


class UNet(Denoiser):
    """Three levels for images and two for volumes, on blocks of 2 pixels a side."""

    BLOCK = 2

    @property
    def levels(self) -> int:
        return 5 - self.axes

    def inner(self, width: int) -> list[nn.Module]:
        layers, upper = [], range(1, self.levels)
        for level in upper:
            layers += [*self.pair(level * width), self.layer(level * width, (level + 1) * width, 2, 2)]
        layers += self.pair(self.levels * width)
        for level in reversed(upper):
            layers += [self.layer((level + 1) * width, 2**self.axes * level * width, 1), *self.pair(level * width)]
        return layers

    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        skips = [_residual(features, convolve)]
        for _ in range(1, self.levels):
            skips.append(_residual(convolve(skips[-1]), convolve))
        features = skips.pop()
        for skip in reversed(skips):
            features = _residual(unblocked(convolve(features), 2).add_(skip), convolve)
        return features


class Shallow(Denoiser):
    """One level, on blocks of 4 pixels a side."""

    BLOCK = 4

    def inner(self, width: int) -> list[nn.Module]:
        return [*self.pair(width), *self.pair(width)]

    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        return _residual(_residual(features, convolve), convolve)


def _residual(features: Tensor, convolve: Convolve) -> Tensor:
    return convolve(convolve(features).relu_()).add_(features)
