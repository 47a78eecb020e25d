"""What the data modules hand to the LightningModule. Patterns are NaN where nothing was measured."""

from typing import NamedTuple, Self

from torch import Tensor

from deepphasecut.physics.detection import Detector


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
    detector: Detector


class HeldOut(NamedTuple):
    b: Tensor
    x: Tensor | None
    """None for recorded measurements."""
    detector: Detector
    free: Tensor | None = None
    """True on pixels of `b` that are kept from each method, to judge it where there is no truth."""

    def rows(self, part: slice) -> Self:
        x, free = (None if values is None else values[part] for values in (self.x, self.free))
        return self._replace(b=self.b[part], x=x, free=free)
