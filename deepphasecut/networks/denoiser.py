"""The unrolled model's networks: a U-Net, a shallow one at a seventh of its cost, and one for volumes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.channels import CONVOLUTIONS, from_channels, to_channels, unblocked
from deepphasecut.physics.operators import per_image, to_single
from deepphasecut.physics.prior import NOISE_RANGE, Denoise
from deepphasecut.physics.projections import phase
from deepphasecut.physics.supports import blur

Convolve = Callable[[Tensor], Tensor]
CARRIER = 1.5
"""The blur, in pixels, whose phase an equivariant denoiser takes off an image and then puts back."""
SMOOTHING = 0.9
"""The same for a volume, which may also follow that blur."""


class Denoiser(nn.Module, ABC):
    """x ↦ gate · (x + correction), from convolutions on blocks of pixels, for images of any size.

    It starts as the identity, and stays the identity at σ = 0. The gate lets it empty a field exactly. An
    `equivariant` one gives u · net(x · ū), where u is the phase of the blurred image. So the network sees a
    nearly real image, and a global phase passes through unchanged.
    """

    BLOCK: ClassVar[int]
    """The pixels along a side of a block."""

    AXES: ClassVar[int] = 2
    LEVELS: ClassVar[int] = 1
    PADDING: ClassVar[str] = "zeros"

    def __init__(self, channels: int, width: int, gated: bool = True, equivariant: bool = True) -> None:
        super().__init__()
        self.gated, self.equivariant = gated, equivariant and channels == 2
        first, outputs = self.ends(channels, width)
        layers = [first, *self.inner(width), self.layer(width, self.BLOCK**self.AXES * outputs, 3, padding=1)]
        for weights in layers[-1].parameters():
            nn.init.zeros_(weights)
        self.layers = nn.ModuleList(layers)

    def ends(self, channels: int, width: int) -> tuple[nn.Module, int]:
        """Return the first layer, and how many numbers the last one gives each pixel."""
        return self.layer(channels + 1, width, self.BLOCK + 4, self.BLOCK, padding=2), channels + self.gated

    def layer(self, inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0) -> nn.Module:
        mode: Any = self.PADDING if padding else "zeros"
        return CONVOLUTIONS[self.AXES](inputs, outputs, kernel, stride, padding, padding_mode=mode)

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

        # By itself torch takes a kernel for a lone volume that is three times as slow.
        direct = self.AXES == 3 and weights.is_cpu and torch.backends.mkldnn.is_available()
        convolve = torch.mkldnn_convolution if direct else torch.conv2d if self.AXES == 2 else torch.conv3d
        lowered = torch.is_autocast_enabled(device) and not direct
        dtype = torch.get_autocast_dtype(device) if lowered else weights.dtype

        def bare(layer: Any) -> Convolve:
            weight, bias = (weights.detach().to(dtype) for weights in layer.parameters())
            options = {name: getattr(layer, name) for name in ("padding", "stride", "dilation", "groups")}
            if layer.padding_mode == "zeros":
                return partial(convolve, weight=weight, bias=bias, **options)
            margins, options["padding"] = 2 * layer.padding, (0,) * self.AXES
            return lambda x: convolve(functional.pad(x, margins, layer.padding_mode), weight, bias, **options)

        return partial(self._denoise, list(map(bare, self.layers)), dtype)

    def _denoise(self, layers: Iterable[Convolve], dtype: torch.dtype, x: Tensor, sigma: Tensor) -> Tensor:
        if not self.equivariant:
            return self._corrected(layers, dtype, x, sigma)
        carrier = phase(blurred(x.detach(), CARRIER))
        return carrier * self._corrected(layers, dtype, x * carrier.conj(), sigma)

    def _outputs(self, layers: Iterable[Convolve], dtype: torch.dtype, inputs: Sequence[Tensor]) -> Tensor:
        """Pass planes of the images' shape through the layers."""
        remaining, sides, stride = iter(layers), inputs[0].shape[1:], self.BLOCK * 2 ** (self.LEVELS - 1)

        def convolve(features: Tensor) -> Tensor:
            return next(remaining)(features)

        features = torch.stack(list(inputs), -1).to(dtype).movedim(-1, 1)
        if any(margins := [margin for side in sides[::-1] for margin in (0, -side % stride)]):
            features = functional.pad(features, margins, "replicate")
        features = convolve(self.features(convolve(features), convolve))
        return unblocked(features, self.BLOCK)[(slice(None), slice(None), *map(slice, sides))]

    def _corrected(self, layers: Iterable[Convolve], dtype: torch.dtype, x: Tensor, sigma: Tensor) -> Tensor:
        sigma, parts = per_image(sigma, x), (x.real, x.imag) if x.is_complex() else (x - 0.45,)
        output = self._outputs(layers, dtype, [*(2 * part for part in parts), (4 * sigma).expand(x.shape)])
        # Corrections grow about as √σ. Below the learned range they and the gate fade to nothing.
        level = sigma + NOISE_RANGE[0]
        x = torch.addcmul(x, sigma / (2 * level.sqrt()), from_channels(output[:, : len(parts)]))
        return x * (1 + 2 * sigma / level * output[:, -1]).clamp(0, 2) if self.gated else x


class UNet(Denoiser):
    BLOCK, LEVELS = 2, 3

    def inner(self, width: int) -> list[nn.Module]:
        layers, upper = [], range(1, self.LEVELS)
        for level in upper:
            layers += [*self.pair(level * width), self.layer(level * width, (level + 1) * width, 2, 2)]
        layers += self.pair(self.LEVELS * width)
        for level in reversed(upper):
            layers += [
                self.layer((level + 1) * width, 2**self.AXES * level * width, 1),
                *self.pair(level * width),
            ]
        return layers

    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        skips = [_residual(features, convolve)]
        for _ in range(1, self.LEVELS):
            skips.append(_residual(convolve(skips[-1]), convolve))
        features = skips.pop()
        for skip in reversed(skips):
            features = _residual(unblocked(convolve(features), 2).add_(skip), convolve)
        return features


class VolumeUNet(UNet):
    """Two levels, which say how far each voxel follows the blurred volume, what it gains, and if it is empty.

    A block has so many voxels that few channels would be left if its noise had to pass through the layers.
    """

    AXES, LEVELS = 3, 2
    PADDING = "replicate"
    """With zeros, a network that is trained on small volumes would never see the inside of a large one."""

    def ends(self, channels: int, width: int) -> tuple[nn.Module, int]:
        return self.layer(channels + 3, width, 4, 2, padding=1), channels + 2

    def _denoise(self, layers: Iterable[Convolve], dtype: torch.dtype, x: Tensor, sigma: Tensor) -> Tensor:
        smooth, sigma = blurred(x.detach(), SMOOTHING), per_image(sigma, x)
        carrier, level = phase(smooth), sigma + NOISE_RANGE[0]
        size = (smooth * carrier.conj()).real
        detail, contrast = x * carrier.conj() - size, size / level
        bounded = to_channels(detail / (level + detail.abs())).unbind(1)
        inputs = [*bounded, 2 * size, contrast.log1p() / 2, (level.log() / 2 + 1).expand(x.shape)]
        output = self._outputs(layers, dtype, inputs).to(size.dtype)
        kept = torch.sigmoid(4 * output[:, -2] - (5 * level).log())
        lit = torch.sigmoid(4 * output[:, -1] + contrast.clamp_max(6) + 1)
        found = (size + kept * detail + sigma * from_channels(output[:, :-2])) * lit * carrier
        return x + sigma / level * (found - x)


class Shallow(Denoiser):
    """One level, on blocks of 4 pixels a side."""

    BLOCK = 4

    def inner(self, width: int) -> list[nn.Module]:
        return [*self.pair(width), *self.pair(width)]

    def features(self, features: Tensor, convolve: Convolve) -> Tensor:
        return _residual(_residual(features, convolve), convolve)


class Own(nn.Module):
    """A user's network of (x, sigma), in the place of a `Denoiser`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, sigma: Tensor) -> Tensor:
        return self.network(to_single(x), sigma.float()).to(x.dtype)

    def frozen(self) -> Denoise:
        return torch.no_grad()(self.forward)


def blurred(x: Tensor, sigma: float) -> Tensor:
    """Blur real or complex objects, in their own precision."""
    with torch.autocast(x.device.type, enabled=False):
        return from_channels(blur(to_channels(x).flatten(0, 1), sigma).unflatten(0, (len(x), -1)))


def _residual(features: Tensor, convolve: Convolve) -> Tensor:
    return convolve(convolve(features).relu_()).add_(features)
