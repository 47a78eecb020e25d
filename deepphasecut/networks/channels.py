"""Between real or complex images and the channels that convolutions take."""

import torch
from torch import Tensor


def to_channels(images: Tensor) -> Tensor:
    """Turn (images, H, W) into (images, 1, H, W), or into two channels if they are complex."""
    return torch.view_as_real(images).movedim(-1, 1) if images.is_complex() else images[:, None]


def from_channels(channels: Tensor) -> Tensor:
    """Undo `to_channels`, in at least single precision: only convolutions run in half."""
    channels = channels.to(torch.promote_types(channels.dtype, torch.float32))
    return torch.complex(channels[:, 0], channels[:, 1]) if channels.shape[1] == 2 else channels[:, 0]
