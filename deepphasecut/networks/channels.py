"""Between real or complex images and the channels that convolutions take."""

import torch
from torch import Tensor, nn

CONVOLUTIONS: dict[int, type[nn.Conv2d] | type[nn.Conv3d]] = {2: nn.Conv2d, 3: nn.Conv3d}
CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}
"""For images and for volumes: the layer, and the order in memory in which it is fastest."""


def to_channels(images: Tensor) -> Tensor:
    """Turn (images, H, W) into (images, 1, H, W), or into two channels if they are complex."""
    return torch.view_as_real(images).movedim(-1, 1) if images.is_complex() else images[:, None]


def from_channels(channels: Tensor) -> Tensor:
    """Undo `to_channels`, in at least single precision: only convolutions run in half."""
    channels = channels.to(torch.promote_types(channels.dtype, torch.float32))
    return torch.complex(channels[:, 0], channels[:, 1]) if channels.shape[1] == 2 else channels[:, 0]


def unblocked(features: Tensor, block: int) -> Tensor:
    """Deal each pixel's channels out to a block of pixels. torch's `pixel_shuffle` takes no volumes."""
    if features.ndim == 4:
        return nn.functional.pixel_shuffle(features, block)
    blocks = features.unflatten(1, (-1, block, block, block)).permute(0, 5, 2, 6, 3, 7, 4, 1)
    return blocks.reshape(len(features), *(block * side for side in features.shape[2:]), -1).movedim(-1, 1)
