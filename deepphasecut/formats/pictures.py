"""Pictures: as a viewer shows them, to train on, and the stored values of PNG and JPEG, for patterns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageOps

from deepphasecut.formats.frames import Source, Stack, Stated, check_size, divide, grey
from deepphasecut.formats.tiff import check_whole, open_tiff

_ORIENTATION = 0x0112
"""The EXIF tag. From 5 up, it swaps height and width."""


@contextmanager
def show_picture(source: Source, dataset: str | None) -> Iterator[Stack]:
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
def show_tiff(source: Source, dataset: str | None) -> Iterator[Stack]:
    """Pillow knows palettes and orientations, and tifffile wide or complex numbers and ImageJ's stacks."""
    with source.open("rb") as file, tifffile.TiffFile(file) as tiff:
        check_whole(tiff)
        first = tiff.pages.first
        narrow = first.dtype is None or (first.dtype.kind in "bu" and first.dtype.itemsize <= 2)
        planes = first.axes == "SYX" and first.bitspersample > 8
        run_on = len(tiff.pages) == 1 and tiff.series[0].is_truncated
    if narrow and not planes and not run_on:
        with show_picture(source, dataset) as stack:
            yield stack
    else:
        with open_tiff(source, dataset) as stack:
            yield replace(stack, white=2**first.bitspersample - 1 if narrow else 1)


@contextmanager
def open_picture(source: Source, dataset: str | None) -> Iterator[Stack]:
    with source.open("rb") as file, Image.open(file, formats=["PNG", "JPEG"]) as picture:
        count = getattr(picture, "n_frames", 1) if picture.format == "PNG" else 1
        check_size(count, picture.height, picture.width)
        if picture.format != "PNG":
            values = np.asarray(picture if picture.mode == "L" else picture.convert("RGB"))
        elif count == 1 and _has_colour_map(picture):
            values = np.asarray(picture)
        else:  # Pillow would cut 16-bit colour to 8 bits.
            file.seek(0)
            values = (imagecodecs.apng_decode if count > 1 else imagecodecs.png_decode)(file.read())
        values = values.reshape((count,) * (count > 1) + (picture.height, picture.width, -1))
        profiled = {"icc_profile", "srgb"} & picture.info.keys() or picture.info.get("gamma", 1) != 1
        stated = Stated(last_axis="colour", for_display=picture.format != "PNG" or bool(profiled))
    yield replace(divide(values, "colour"), stated=stated)


def _has_colour_map(picture: Image.Image) -> bool:
    """A map that shows values in colour is a full and gradual palette. Any other lists the values."""
    palette = np.reshape((picture.mode == "P" and picture.getpalette()) or (), (-1, 3))
    return len(palette) == 256 and bool(abs(np.diff(palette, axis=0)).max() <= 16)
