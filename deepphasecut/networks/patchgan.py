"""The paper's discriminator: section 4.2, figure 2(c)."""

from torch import Tensor, nn

from deepphasecut.networks.channels import CONVOLUTIONS
from deepphasecut.networks.normalization import InstanceNorm


class PatchGAN(nn.Module):
    """Five convolutions that score each patch of an image's magnitude. The paper's `width` is 64."""

    def __init__(self, width: int, axes: int = 2) -> None:
        super().__init__()
        layer = CONVOLUTIONS[axes]
        layers: list[nn.Module] = [layer(1, width, 4, 2, 1), nn.LeakyReLU(0.2, True)]
        for stride in (2, 2 if axes == 2 else 1, 1):
            convolution = layer(width, 2 * width, 4, stride, 1, bias=False)
            width *= 2
            layers += [convolution, InstanceNorm(width), nn.LeakyReLU(0.2, True)]
        self.layers = nn.Sequential(*layers, layer(width, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.abs()[:, None]).float()
