"""The small network inside the unrolled model."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.prior import NOISE_RANGE, Denoise

_STRIDE = 8


class Denoiser(nn.Module):
    """A residual, three-level U-Net on 2×2 blocks of pixels, for images of any size.

    It starts as the identity, and stays the identity at σ = 0.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()

        def block(level: int) -> list[nn.Conv2d]:
            return [nn.Conv2d(level * width, level * width, 3, padding=1) for _ in range(2)]

        # In the order in which `_denoise` takes them.
        layers = [nn.Conv2d(channels + 1, width, 6, 2, padding=2)]
        for level in (1, 2):
            layers += [*block(level), nn.Conv2d(level * width, (level + 1) * width, 2, 2)]
        layers += block(3)
        for level in (2, 1):
            layers += [nn.Conv2d((level + 1) * width, 4 * level * width, 1), *block(level)]
        layers.append(nn.Conv2d(width, 4 * channels, 3, padding=1))
        for weights in layers[-1].parameters():
            nn.init.zeros_(weights)
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor, sigma: Tensor) -> Tensor:
        return _denoise(self.layers, next(self.parameters()).dtype, x, sigma)

    def frozen(self) -> Denoise:
        """Return the network for many calls without gradients, with its weights cast once and not in each."""
        weights = next(self.parameters())
        device = weights.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weights.dtype

        def bare(layer: nn.Conv2d) -> Callable[[Tensor], Tensor]:
            weight, bias = (weights.detach().to(dtype) for weights in layer.parameters())
            return lambda features: torch.conv2d(features, weight, bias, layer.stride, layer.padding)

        return partial(
            _denoise, [bare(layer) for layer in self.layers if isinstance(layer, nn.Conv2d)], dtype
        )


def _denoise(
    layers: Iterable[Callable[[Tensor], Tensor]], dtype: torch.dtype, x: Tensor, sigma: Tensor
) -> Tensor:
    remaining = iter(layers)

    def convolve(features: Tensor) -> Tensor:
        return next(remaining)(features)

    def block(features: Tensor) -> Tensor:
        return convolve(convolve(features).relu_()).add_(features)

    height, width = x.shape[1:]
    sigma = per_image(sigma, x)
    centred = x if x.is_complex() else x - 0.45
    features = torch.cat([2 * to_channels(centred), (4 * sigma).expand(x.shape)[:, None]], 1).to(dtype)
    if height % _STRIDE or width % _STRIDE:
        features = functional.pad(features, (0, -width % _STRIDE, 0, -height % _STRIDE), "replicate")

    fine = block(convolve(features))
    middle = block(convolve(fine))
    features = block(convolve(middle))
    for skip in (middle, fine):
        features = block(functional.pixel_shuffle(convolve(features), 2).add_(skip))
    correction = functional.pixel_shuffle(convolve(features), 2)[..., :height, :width]
    # Corrections grow about as √σ. Below the learned range they fade to nothing.
    return x + sigma / (2 * (sigma + NOISE_RANGE[0]).sqrt()) * from_channels(correction)
