"""Instance normalization for channels-last features."""

import torch
from torch import Tensor, nn

from deepphasecut.networks.channels import CHANNELS_LAST


class InstanceNorm(nn.Module):
    """`nn.InstanceNorm2d(affine=True)`, at twice its speed on a CPU: it keeps the channels innermost."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        images, channels, *sides = features.shape
        # To batch normalization the pixels are now the batch, and each image's each channel is a feature.
        columns = features.movedim((0, 1), (-2, -1)).reshape(-1, images * channels)
        weight, bias = self.weight.repeat(images), self.bias.repeat(images)
        columns = nn.functional.batch_norm(columns, None, None, weight, bias, training=True)
        features = columns.view(*sides, images, channels).movedim((-2, -1), (0, 1))
        return features.contiguous(memory_format=CHANNELS_LAST[len(sides)])
