"""The stored values of a TIFF file's pages. Colour tables, min-is-white and orientations are for display."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import tifffile

from deepphasecut.formats.frames import Source, Stack, Stated, check_size, divide

_COLOUR = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


class _Pages:
    """The pages as one array, whose first axis counts their planes."""

    def __init__(self, tiff: tifffile.TiffFile) -> None:
        self._tiff, self._first = tiff, tiff.pages.first
        if self._first.dtype is None:
            raise ValueError(f"its samples of {self._first.bitspersample} bits are of no known type")
        self.dtype = self._first.dtype
        self._numbers = [n for n, page in enumerate(tiff.pages) if n == 0 or not page.aspage().is_reduced]
        # A large stack of ImageJ has one directory, and its other frames follow the first.
        self.run_on = len(self._numbers) == 1 and tiff.series[0].is_truncated
        count = tiff.series[0].size // self._first.size if self.run_on else len(self._numbers)
        if count < (tiff.imagej_metadata or {}).get("images", 0) // self._first.samplesperpixel:
            raise ValueError("it is truncated")

        planes, depth, height, width, samples = self._first.shaped
        check_size(planes * depth, height, width)
        # Three or four frames of counts are often saved as the planes of one colour picture.
        rgb = self._first.photometric in _COLOUR
        self.planar_colour = planes > 1 and rgb and self._first.bitspersample <= 8
        self.coloured = self.planar_colour or (samples > 1 and (rgb or samples == 2))
        self._each = depth if self.planar_colour else planes * depth
        samples = planes if self.planar_colour else samples
        frames = count * self._each
        self.shape = (frames,) * (frames > 1) + (height, width) + (samples,) * (samples > 1)
        self._stacked, self._held = frames > 1, (-1, np.empty(0))

    def __getitem__(self, index: tuple[int, ...]) -> np.ndarray:
        if not self._stacked:
            return self._page(0)[0][index]
        if not index:
            return np.stack([self[(number,)] for number in range(self.shape[0])])
        page, plane = divmod(index[0], self._each)
        return self._page(page)[plane][index[1:]]

    def _page(self, number: int) -> np.ndarray:
        if self._held[0] != number:
            page = self._first if self.run_on else self._tiff.pages[self._numbers[number]].aspage()
            check_size(math.prod(page.shaped[:2]), *page.shaped[2:4])
            if self.run_on:
                self._tiff.filehandle.seek(page.dataoffsets[0] + number * page.nbytes)
                values = self._tiff.filehandle.read_array(self._tiff.byteorder + self.dtype.char, page.size)
            else:
                values = page.asarray()
            values = values.reshape(page.shaped)
            values = np.moveaxis(values[..., 0], 0, -1) if self.planar_colour else np.concatenate(values)
            self._held = number, values[..., 0] if values.shape[-1] == 1 else values
        return self._held[1]


@contextmanager
def open_tiff(source: Source, dataset: str | None) -> Iterator[Stack]:
    with source.open("rb") as file, tifffile.TiffFile(file) as tiff:
        check_whole(tiff)
        first, pages = tiff.pages.first, _Pages(tiff)
        if first.photometric in (tifffile.PHOTOMETRIC.SEPARATED, tifffile.PHOTOMETRIC.CIELAB):
            raise ValueError("it holds CMYK or Lab colours, not a detector's values")
        stack = divide(pages, "colour" if pages.coloured else "columns")
        # tifffile saves any array as it lies, so there the frames may be last.
        free = not pages.coloured and (tiff.is_shaped or first.shaped[-1] > 1)
        stated = Stated(
            last_axis=None if free else "colour" if pages.coloured else "columns",
            for_display="InterColorProfile" in first.tags,
        )
        yield replace(stack, stated=stated)


def check_whole(tiff: tifffile.TiffFile) -> None:
    """The last page points to no other. tifffile only logs where it does, and drops the pages that follow."""
    if not tiff.pages:
        raise ValueError("it has no pages")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError("it is truncated")
