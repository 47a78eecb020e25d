"""PNG, JPEG and TIFF."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tifffile
from PIL import Image, ImageOps

from deepphasecut.formats.frames import Source, Stack, check_size, grey, stack_of

_ORIENTATION = 0x0112
"""The EXIF tag. From 5 up, it swaps height and width."""


@contextmanager
def open_picture(source: Source, dataset: str | None) -> Iterator[Stack]:
    """Each page is read as a viewer shows it."""
    with source.open("rb") as file, Image.open(file, formats=["PNG", "JPEG", "TIFF"]) as picture:
        # A JPEG's further frames are thumbnails and depth maps.
        pages = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
        check_size(1, picture.height, picture.width)
        turned = picture.format != "TIFF" and picture.getexif().get(_ORIENTATION, 1) >= 5
        shape = picture.size if turned else picture.size[::-1]

        def frames() -> Iterator[np.ndarray]:
            for page in range(pages):
                picture.seek(page)
                check_size(1, picture.height, picture.width)
                upright = ImageOps.exif_transpose(picture)
                if upright.mode[0] in "IF":
                    yield np.asarray(upright)
                elif upright.has_transparency_data:
                    yield grey(np.asarray(upright.convert("RGBA"), np.float32), 255)
                else:
                    yield np.asarray(upright.convert("RGB").convert("F"))

        white = 65535 if picture.mode.startswith("I;16") else 1 if picture.mode[0] in "IF" else 255
        yield Stack((pages, *shape) if pages > 1 else shape, frames, white)


@contextmanager
def open_tiff(source: Source, dataset: str | None) -> Iterator[Stack]:
    """Pillow knows palettes, orientations and LZW, and tifffile floats, complex numbers and wide integers."""
    with source.open("rb") as file, tifffile.TiffFile(file) as tiff:
        _check_whole(tiff)
        first = tiff.pages.first
        narrow = first.dtype is None or (first.dtype.kind in "bu" and first.dtype.itemsize <= 2)
        # Three or four frames of counts are often saved as the planes of one colour picture.
        planes = first.axes == "SYX" and first.bitspersample > 8
        if (narrow and not planes) or first.compression == tifffile.COMPRESSION.LZW:
            with open_picture(source, dataset) as stack:
                yield stack
            return

        def frames() -> Iterator[np.ndarray]:
            for page in tiff.pages:
                stored = stack_of(page)
                check_size(len(stored), *stored.shape[-2:])
                yield from stack_of(page.asarray()).frames()

        one = stack_of(first)
        count = len(tiff.pages) * len(one)
        yield Stack((count, *one.shape[-2:]) if count > 1 else one.shape[-2:], frames, 65535 if narrow else 1)


def _check_whole(tiff: tifffile.TiffFile) -> None:
    """The last page points to no other. tifffile only logs where it does, and drops the pages that follow."""
    if not tiff.pages:
        raise ValueError("it has no pages")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError("it is truncated")
