"""Contact sheets of reconstructions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from deepphasecut.metrics import score_batch
from deepphasecut.physics.ambiguities import align

ROWS = 6
LARGEST_ERROR = 0.2
"""The top of the error pictures' scale, as a share of the truth's peak."""


@dataclass
class _Column:
    title: str
    images: Tensor
    colours: str = "gray"
    limits: tuple[float, float] | tuple[None, None] = (0, 1)
    psnr: Tensor | None = None


def reconstruction_sheet(b: Tensor, x: Tensor, found: Mapping[str, Tensor], simulated: bool) -> np.ndarray:
    """Return uint8 RGB: the measurement, each method's image, the truth and the last method's error.

    Each image is aligned to its truth, for the eye's sake. Complex ones also show their phase.
    """
    rows = torch.linspace(0, len(x) - 1, min(ROWS, len(x))).long()
    b, x = b.cpu()[rows], x.cpu()[rows]
    peak = x.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
    aligned = {name: align(images.cpu()[rows], x) for name, images in found.items()}
    last = list(aligned)[-1]

    columns = [
        _Column("measurement (log)", torch.fft.fftshift(b / peak + 1e-3, (1, 2)).log(), "magma", (None, None))
    ]
    for name, images in aligned.items():
        columns.append(_Column(name, images.abs() / peak, psnr=score_batch(images, x)["psnr_aligned"]))
    columns.append(_Column("truth", x.abs() / peak))
    error = (aligned[last].abs() - x.abs()).abs() / peak
    columns.append(_Column(f"error of {last}\n(0 to {LARGEST_ERROR})", error, "inferno", (0, LARGEST_ERROR)))
    if x.is_complex():
        for name, images in (*aligned.items(), ("truth", x)):
            columns.append(_Column(f"phase of\n{name}", images.angle(), "twilight", (-np.pi, np.pi)))
    return _draw(columns, ("Simulated data. " if simulated else "") + "Held-out images, aligned to the truth")


def _draw(columns: list[_Column], title: str, cell: float = 1.5, header: float = 0.75) -> np.ndarray:
    rows = len(columns[0].images)
    height = cell * rows + header
    figure = Figure(figsize=(cell * len(columns), height), dpi=96)
    canvas = FigureCanvasAgg(figure)
    figure.suptitle(title, y=1 - 0.06 / height, fontsize=11)
    margins = {"left": 0.003, "right": 0.997, "bottom": 0.003, "top": 1 - header / height}
    grid = figure.subplots(
        rows, len(columns), squeeze=False, gridspec_kw=margins | {"wspace": 0.03, "hspace": 0.03}
    )
    for column, cells in zip(columns, grid.T, strict=True):
        cells[0].set_title(column.title, fontsize=9)
        for row, axes in enumerate(cells):
            least, most = column.limits
            axes.imshow(
                column.images[row].numpy(), column.colours, vmin=least, vmax=most, interpolation="nearest"
            )
            axes.set_axis_off()
            if column.psnr is not None:
                box = {"facecolor": "black", "alpha": 0.6, "pad": 1, "linewidth": 0}
                axes.text(
                    0.03,
                    0.03,
                    f"{column.psnr[row]:.1f} dB",
                    c="w",
                    size=8,
                    bbox=box,
                    transform=axes.transAxes,
                )
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
