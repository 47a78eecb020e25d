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


def reconstruction_sheet(
    b: Tensor, x: Tensor | None, found: Mapping[str, Tensor], simulated: bool
) -> np.ndarray:
    """Return uint8 RGB: the measurement, each method's image, the truth and the last method's error.

    For the eye's sake each image is aligned to its truth, or else to the last method's image. Complex ones
    also show their phase.
    """
    rows = torch.linspace(0, len(b) - 1, min(ROWS, len(b))).long()
    last = list(found)[-1]
    reference = (found[last] if x is None else x).cpu()[rows]
    peak = reference.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
    shown = {name: align(images.cpu()[rows], reference) for name, images in found.items()}
    if x is not None:
        shown["truth"] = reference

    pattern = torch.fft.fftshift(b.cpu()[rows] / peak + 1e-3, (1, 2)).log()
    columns = [_Column("measurement (log)", pattern, "magma", (None, None))]
    signed = not reference.is_complex() and bool(reference.min() < 0)
    for name, images in shown.items():
        psnr = None if x is None or name == "truth" else score_batch(images, reference)["psnr_aligned"]
        columns.append(
            _Column(name, (images.real if signed else images.abs()) / peak, "gray", (-signed, 1), psnr)
        )
    if x is not None:
        error = (shown[last].abs() - reference.abs()).abs() / peak
        columns.append(
            _Column(f"error of {last}\n(0 to {LARGEST_ERROR})", error, "inferno", (0, LARGEST_ERROR))
        )
    if reference.is_complex():
        for name, images in shown.items():
            columns.append(_Column(f"phase of\n{name}", images.angle(), "twilight", (-np.pi, np.pi)))
    title = "Held-out measurements" if x is None else "Held-out images, aligned to the truth"
    return _draw(columns, "Simulated data. " * simulated + title)


def _draw(columns: list[_Column], title: str, cell: float = 1.5, header: float = 0.85) -> np.ndarray:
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
