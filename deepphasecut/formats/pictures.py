"""PNG, JPEG and TIFF."""

from collections.abc import Iterator

import numpy as np
import tifffile
from PIL import Image, ImageOps

from deepphasecut.formats.frames import Source, check_size, frames_of, grey


def read_picture(source: Source) -> Iterator[np.ndarray]:
    """Yield each page as a viewer shows it, in [0, 1]."""
    with source.open("rb") as file, Image.open(file, formats=["PNG", "JPEG", "TIFF"]) as picture:
        # A JPEG's further frames are thumbnails and depth maps.
        pages = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
        for page in range(pages):
            picture.seek(page)
            check_size(pages, picture.height, picture.width)
            upright = ImageOps.exif_transpose(picture)
            if upright.mode.startswith("I;16"):
                yield np.asarray(upright, np.float32) / 65535
            elif upright.has_transparency_data:
                yield grey(np.asarray(upright.convert("RGBA"), np.float32), 255) / 255
            else:
                yield np.asarray(upright.convert("RGB").convert("F")) / 255


def read_tiff(source: Source) -> Iterator[np.ndarray]:
    """Pillow knows palettes and orientations, and tifffile floats, complex numbers and wide integers."""
    with source.open("rb") as file, tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages")
        first = tiff.pages.first
        if first.dtype is None or (first.dtype.kind in "bu" and first.dtype.itemsize <= 2):
            yield from read_picture(source)
            return
        for page in tiff.pages:
            check_size(len(tiff.pages), page.aspage().imagelength, page.aspage().imagewidth)
            yield from frames_of(page.asarray())
