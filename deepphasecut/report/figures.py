"""Contact sheets of reconstructions."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import torch
from matplotlib.colors import Normalize
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from deepphasecut.metrics import score_batch
from deepphasecut.physics.ambiguities import align
from deepphasecut.physics.operators import per_image
from deepphasecut.runtime.files import replacing

ROWS = 6
LARGEST_ERROR = 0.2
"""The top of the error pictures' scale, as a share of the truth's peak."""
_CELL, _GAP, _HEADER = 144, 4, 76  # pixels
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")


@dataclass
class _Column:
    title: str
    images: Tensor
    colours: str = "gray"
    limits: tuple[float, float] | tuple[None, None] = (0, 1)
    psnr: Tensor | None = None

    def tile(self, row: int, side: int) -> Image.Image:
        """Return one image in colour, with `side` pixels along its longer side. A volume shows its middle."""
        image = self.images[row]
        values = Normalize(*self.limits)((image[len(image) // 2] if image.ndim == 3 else image).numpy())
        tile = Image.fromarray(matplotlib.colormaps[self.colours](values, bytes=True)[..., :3])
        scale = side / max(tile.size)
        size = (max(1, round(scale * tile.width)), max(1, round(scale * tile.height)))
        return tile.resize(size, Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX)


def reconstruction_sheet(
    b: Tensor, x: Tensor | None, found: Mapping[str, Tensor], simulated: bool
) -> np.ndarray:
    """Return uint8 RGB: the measurement, each method's image, the truth and the last method's error.

    For the eye's sake each image is aligned to its truth, or else to the last method's image. Complex ones
    also show their phase.
    """
    rows = torch.linspace(0, len(b) - 1, min(ROWS, len(b))).long()
    title = "Held-out measurements" if x is None else "Held-out images, aligned to the truth"
    return _draw(_columns(b, x, found, rows), "Simulated data. " * simulated + title)


def reconstruction_strips(
    b: Tensor, x: Tensor | None, found: Mapping[str, Tensor]
) -> tuple[list[str], list[bytes]]:
    """Return the titles of a sheet's columns, and a small row of it for each image, as a PNG file."""
    columns = _columns(b, x, found, torch.arange(len(b)))
    side = min(128, max(columns[-1].images.shape[1:]))
    strips = [np.hstack([np.asarray(column.tile(row, side)) for column in columns]) for row in range(len(b))]
    return [column.title.replace("\n", " ") for column in columns], list(map(_png, strips))


def save_png(picture: np.ndarray, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(_png(picture))


def _png(picture: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    return file.getvalue()


def _columns(b: Tensor, x: Tensor | None, found: Mapping[str, Tensor], rows: Tensor) -> list[_Column]:
    last = list(found)[-1]
    reference = (found[last] if x is None else x).cpu()[rows]
    peak = per_image(reference.abs().flatten(1).amax(1), reference).clamp_min(1e-30)
    shown = {name: align(images.cpu()[rows], reference) for name, images in found.items()}
    if x is not None:
        shown["truth"] = reference

    pattern = torch.fft.fftshift(
        b.cpu()[rows].nan_to_num(0).clamp_min(0) / peak + 1e-3, tuple(range(1, b.ndim))
    ).log()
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
    return columns


def _draw(columns: list[_Column], title: str) -> np.ndarray:
    """Paste the tiles. An axes of matplotlib for each would take most of a second."""
    rows, height = len(columns[0].images), columns[-1].tile(0, _CELL - _GAP).height + _GAP
    large, small = (ImageFont.truetype(_FONT, size) for size in (15, 12))
    width = max(_CELL * len(columns), round(large.getlength(title)) + 2 * _GAP)
    sheet = Image.new("RGB", (width, _HEADER + height * rows), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((_GAP, _GAP), title, "black", large)
    for number, column in enumerate(columns):
        middle = _CELL * number + _CELL // 2
        pen.text((middle, _HEADER - _GAP), column.title, "black", small, "md", spacing=2, align="center")
        for row in range(rows):
            tile = column.tile(row, _CELL - _GAP)
            left, top = middle - tile.width // 2, _HEADER + height * row
            sheet.paste(tile, (left, top))
            if column.psnr is not None:
                corner, label = (left + _GAP, top + tile.height - _GAP), f"{column.psnr[row]:.1f} dB"
                pen.text(corner, label, "white", small, "ld", stroke_width=2, stroke_fill="black")
    return np.array(sheet)
