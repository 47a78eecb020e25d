"""The small network inside the unrolled model."""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.physics.operators import per_image

NOISE_RANGE = (0.006, 0.45)
"""The noise levels that the denoiser learns, for objects at the model's brightness."""
_STRIDE = 8


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class Denoiser(nn.Module):
    """x + σ·net(x, σ): a three-level U-Net on 2×2 blocks of pixels, for images of any size.

    It starts as the identity, and stays the identity at σ = 0.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.input = nn.Conv2d(4 * (channels + 1), width, 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(k * width, (k + 1) * width, 2, 2) for k in (1, 2))
        self.encode = nn.ModuleList(_Residual(k * width) for k in (1, 2))
        self.bottom = _Residual(3 * width)
        self.up = nn.ModuleList(nn.Conv2d((k + 1) * width, 4 * k * width, 1) for k in (2, 1))
        self.decode = nn.ModuleList(_Residual(k * width) for k in (2, 1))
        self.output = nn.Conv2d(width, 4 * channels, 3, padding=1)
        for weights in self.output.parameters():
            nn.init.zeros_(weights)

    def forward(self, x: Tensor, sigma: Tensor) -> Tensor:
        """Denoise (images, H, W), given one `sigma` for each image."""
        height, width = x.shape[1:]
        sigma = per_image(sigma, x)
        level = (4 * sigma).sqrt().expand(x.shape)[:, None]
        centred = x if x.is_complex() else x - 0.45
        features = torch.cat([3 * to_channels(centred), level], 1).to(self.input.weight.dtype)
        if height % _STRIDE or width % _STRIDE:
            features = functional.pad(features, (0, -width % _STRIDE, 0, -height % _STRIDE), "replicate")
        features = self.input(functional.pixel_unshuffle(features, 2))
        skips = []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(features))
            features = down(skips[-1])
        features = self.bottom(features)
        for up, decode in zip(self.up, self.decode, strict=True):
            features = decode(functional.pixel_shuffle(up(features), 2).add_(skips.pop()))
        correction = functional.pixel_shuffle(self.output(features), 2)[..., :height, :width]
        return x + 3 * sigma * from_channels(correction)

    def frozen(self) -> Self:
        """Return a copy for many calls without gradients. Autocast would cast each weight in each call."""
        device = self.input.weight.device.type
        if not torch.is_autocast_enabled(device):
            return self
        dtype = torch.get_autocast_dtype(device)
        cast = {id(p): nn.Parameter(p.detach().to(dtype), requires_grad=False) for p in self.parameters()}
        return copy.deepcopy(self, cast)
