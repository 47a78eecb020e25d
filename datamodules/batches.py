"""What the data modules hand to the LightningModule."""

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """Unpaired: `b` comes from other images than `x`."""

    b: Tensor
    x: Tensor
    b_of_x: Tensor
    """|A x|, with noise like b's."""
    clean: Tensor
    """More pictures, for the denoising loss."""
    normal: Tensor
    """Standard normal noise for each of `clean`."""
    quantile: Tensor
    """In [0, 1]: how much of that noise each gets."""


class HeldOut(NamedTuple):
    b: Tensor
    x: Tensor | None
    """None for recorded measurements."""
