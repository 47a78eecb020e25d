"""CBF, EDF and MRC, through fabio. It loads on first use, and only the suffix picks its reader."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from deepphasecut.formats.frames import Source, Stack, Stated, check_size

_STATED = Stated(last_axis="columns")
MOST_CBF_BYTES = 2**29


def _shape(count: int, height: int, width: int) -> tuple[int, ...]:
    return (int(count),) * (count != 1) + (int(height), int(width))


@contextmanager
def open_cbf(source: Source, dataset: str | None) -> Iterator[Stack]:
    from fabio.cbfimage import CbfImage
    from fabio.compression import md5sum

    with source.open("rb") as file:
        data = file.read(MOST_CBF_BYTES)
    # fabio would look for a missing start for ever, and it only logs a wrong checksum.
    section = data.find(CbfImage.BINARAY_SECTION)
    if section < 0 or data.find(CbfImage.STARTER, section) < 0:
        raise ValueError("it has no binary image")
    image = CbfImage()
    packed = image.read(io.BytesIO(data), only_raw=True)
    header, shape = image.header, tuple(image.shape)
    check_size(1, *shape)
    if header.get("conversions") != "x-CBF_BYTE_OFFSET":
        raise ValueError("only CBF's byte-offset compression is read")
    if len(packed) < int(header["X-Binary-Size"]):
        raise ValueError("it is truncated")
    if "Content-MD5" in header and header["Content-MD5"].encode() != md5sum(packed):
        raise ValueError("its checksum is wrong, so it is damaged")
    yield Stack(
        shape, lambda: iter([CbfImage().read(io.BytesIO(data), check_MD5=False).data]), stated=_STATED
    )


@contextmanager
def open_edf(source: Source, dataset: str | None) -> Iterator[Stack]:
    from fabio.edfimage import EdfImage

    with EdfImage().read(str(source)) as image:
        if image.incomplete_file or not image.nframes:  # fabio would fill it up with zeros.
            raise ValueError("it is truncated")
        if len(image.shape) != 2:
            raise ValueError(f"its frames have {len(image.shape)} axes, not 2")
        shape = _shape(image.nframes, *image.shape)

    def frames() -> Iterator[np.ndarray]:
        return (frame.data for frame in EdfImage.lazy_iterator(str(source)))

    yield Stack(shape, frames, stated=_STATED)


@contextmanager
def open_mrc(source: Source, dataset: str | None) -> Iterator[Stack]:
    from fabio.mrcimage import MrcImage

    with MrcImage() as image:
        image.readheader(str(source))
        count, height, width, mode = (int(image.header[key]) for key in ("NZ", "NY", "NX", "MODE"))
    if mode == 3:  # fabio takes these pairs of 16-bit integers for floats.
        raise ValueError("MRC's mode 3 is not read")
    if min(count, height, width) < 1:
        raise ValueError("it holds no images")

    def frames() -> Iterator[np.ndarray]:
        return (MrcImage().read(str(source), number).data for number in range(count))

    yield Stack(_shape(count, height, width), frames, stated=_STATED)
