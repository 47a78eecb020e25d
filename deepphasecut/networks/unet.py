"""The paper's U-Net with spatial attention: section 4.2, figure 2(a) and (b)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.normalization import InstanceNorm

STAGES = 4


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [
            nn.Conv2d(channels, outputs, 3, padding=1, bias=False),
            InstanceNorm(outputs),
            nn.ReLU(True),
        ]
    return nn.Sequential(*layers)


class SpatialAttention(nn.Module):
    """Weighs each channel by a 3×3 convolution of itself."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.convolution(features).sigmoid()


class AttentionUNet(nn.Module):
    """Four stages down and up. The paper's `width` is 64, which reaches 1024 at the bottom."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        widths = [width * 2**stage for stage in range(STAGES)]
        self.down = nn.ModuleList(map(_stage, [inputs, *widths[:-1]], widths))
        self.bottom = _stage(widths[-1], 2 * widths[-1])
        self.attention = nn.ModuleList(SpatialAttention(channels) for channels in reversed(widths))
        self.halve = nn.ModuleList(nn.Conv2d(2 * channels, channels, 1) for channels in reversed(widths))
        self.up = nn.ModuleList(_stage(2 * channels, channels) for channels in reversed(widths))
        self.output = nn.Conv2d(width, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        features = features.to(self.output.weight.dtype)
        skips = []
        for stage in self.down:
            skips.append(stage(features))
            features = functional.avg_pool2d(skips[-1], 2)
        features = self.bottom(features)
        for attention, halve, stage in zip(self.attention, self.halve, self.up, strict=True):
            skip = skips.pop()
            features = functional.interpolate(halve(features), skip.shape[-2:], mode="bilinear")
            features = stage(torch.cat([attention(skip), features], 1))
        return self.output(features)
