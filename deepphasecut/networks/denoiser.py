"""The networks inside the unrolled model: a U-Net, and a shallow one that costs a seventh of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.prior import NOISE_RANGE, Denoise
from deepphasecut.physics.projections import phase
from deepphasecut.physics.supports import blur

Convolve = Callable[[Tensor], Tensor]
CARRIER = 1.5
"""The blur, in pixels, whose phase an equivariant denoiser takes off an image and then puts back."""


class Denoiser(nn.Module, ABC):
    """x ↦ gate · (x + correction), from convolutions on blocks of pixels, for images of any size.

    It starts as the identity, and stays the identity at σ = 0. The gate lets it empty a field exactly. An
    `equivariant` one gives u · net(x · ū), where u is the phase of the blurred image. So the network sees a
    nearly real image, and a global phase passes through unchanged.
    """

    BLOCK: ClassVar[int]
    STRIDE: ClassVar[int]
    """The pixels along a side of a block, and of a cell of the coarsest features."""

    def __init__(self, channels: int, width: int, gated: bool, equivariant: bool) -> None:
        super().__init__()
        self.gated, self.equivariant = gated, equivariant and channels == 2
        layers = [nn.Conv2d(channels + 1, width, self.BLOCK + 4, self.BLOCK, padding=2), *self.inner(width)]
        layers.append(nn.Conv2d(width, self.BLOCK**2 * (channels + gated), 3, padding=1))
        for weights in layers[-1].parameters():
            nn.init.zeros_(weights)
        self.layers = nn.ModuleList(layers)

    @abstractmethod
    def inner(self, width: int) -> list[nn.Conv2d]:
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

        def bare(layer: nn.Conv2d) -> Convolve:
            weight, bias = (weights.detach().to(dtype) for weights in layer.parameters())
            return lambda features: torch.conv2d(features, weight, bias, layer.stride, layer.padding)

        layers = [bare(layer) for layer in self.layers if isinstance(layer, nn.Conv2d)]
        return partial(self._denoise, layers, dtype)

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

        (height, width), sigma = x.shape[1:], per_image(sigma, x)
        parts = (x.real, x.imag) if x.is_complex() else (x - 0.45,)
        features = torch.stack([*(2 * part for part in parts), (4 * sigma).expand(x.shape)], 3)
        features = features.to(dtype).movedim(3, 1)
        if height % self.STRIDE or width % self.STRIDE:
            features = functional.pad(
                features, (0, -width % self.STRIDE, 0, -height % self.STRIDE), "replicate"
            )
        features = convolve(self.features(convolve(features), convolve))
        output = functional.pixel_shuffle(features, self.BLOCK)[..., :height, :width]
        # Corrections grow about as √σ. Below the learned range they and the gate fade to nothing.
        level = sigma + NOISE_RANGE[0]
        x = torch.addcmul(x, sigma / (2 * level.sqrt()), from_channels(output[:, : len(parts)]))
        return x * (1 + 2 * sigma / level * output[:, -1]).clamp(0, 2) if self.gated else x


class UNet(Denoiser):
    """Three levels, on 2×2 blocks."""

    BLOCK, STRIDE = 2, 8

    def inner(self, width: int) -> list[nn.Conv2d]:
        layers = []
        for level in (1, 2):
            layers += [*_pair(level * width), nn.Conv2d(level * width, (level + 1) * width, 2, 2)]
        layers += _pair(3 * width)
        for level in (2, 1):
            layers += [nn.Conv2d((level + 1) * width, 4 * level * width, 1), *_pair(level * width)]
        return layers

    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        fine = _residual(features, convolve)
        middle = _residual(convolve(fine), convolve)
        features = _residual(convolve(middle), convolve)
        for skip in (middle, fine):
            features = _residual(functional.pixel_shuffle(convolve(features), 2).add_(skip), convolve)
        return features


class Shallow(Denoiser):
    """One level, on 4×4 blocks."""

    BLOCK = STRIDE = 4

    def inner(self, width: int) -> list[nn.Conv2d]:
        return [*_pair(width), *_pair(width)]

    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        return _residual(_residual(features, convolve), convolve)


def _pair(width: int) -> list[nn.Conv2d]:
    return [nn.Conv2d(width, width, 3, padding=1) for _ in range(2)]


def _residual(features: Tensor, convolve: Convolve) -> Tensor:
    return convolve(convolve(features).relu_()).add_(features)
