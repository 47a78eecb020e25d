"""A picture reads the same however it was saved, and a bad file is named."""

import struct
import zlib

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from deepphasecut import InputError
from deepphasecut.formats import read_frames

GREY = (np.add.outer(3 * np.arange(40), 2 * np.arange(60)) + 10).astype(np.uint8)
PICTURE = Image.fromarray(GREY)
WIDE = GREY.astype(np.uint16) * 257


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=100)


def with_palette(path):
    indexed = Image.fromarray(255 - GREY)
    indexed.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    indexed.save(path)


def in_hdf5(path):
    with h5py.File(path, "w") as file:
        file["entry/image"], file["entry/affine"], file["title"] = GREY / 255, np.eye(4), "a knee"


SAVERS = {
    "UPPER é.PNG": PICTURE.save,
    "rgb.png": PICTURE.convert("RGB").save,
    "palette.png": with_palette,
    "rgba.png": PICTURE.convert("RGBA").save,
    "la.png": PICTURE.convert("LA").save,
    "16.png": Image.fromarray(WIDE).save,
    "cmyk.jpg": lambda path: PICTURE.convert("CMYK").save(path, quality=100),
    "turned.jpeg": turned,
    "turned.png": turned,
    "lzw.tif": lambda path: PICTURE.save(path, compression="tiff_lzw"),
    "big-endian.tif": lambda path: tifffile.imwrite(path, WIDE, byteorder=">"),
    "rgb16.tif": lambda path: tifffile.imwrite(path, np.dstack([WIDE] * 3), photometric="rgb"),
    "float64.tiff": lambda path: tifffile.imwrite(path, GREY / 255),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(GREY / 255).astype(">f8")),
    "rgb.npy": lambda path: np.save(path, np.dstack([GREY / 255] * 3)),
    "nested.h5": in_hdf5,
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_same_frame(tmp_path, name):
    SAVERS[name](tmp_path / name)
    (frame,) = read_frames(tmp_path / name)
    assert frame.dtype == np.float32
    np.testing.assert_allclose(frame, GREY / 255, atol=1.1 / 255 if ".jp" in name else 1e-6)


def test_what_is_transparent_is_black(tmp_path):
    Image.fromarray(np.dstack([GREY, 255 * (GREY > 99).astype(np.uint8)])).save(tmp_path / "a.png")
    np.testing.assert_allclose(next(read_frames(tmp_path / "a.png")), GREY * (GREY > 99) / 255, atol=1e-6)


@pytest.mark.parametrize(("factor", "white"), [(1, 255), (1j, 1), (np.float32(1), 1)])
def test_each_page_of_a_tiff_is_a_frame(tmp_path, factor, white):
    stack = np.stack([GREY, GREY[::-1]]) * factor
    tifffile.imwrite(tmp_path / "stack.tif", stack)
    np.testing.assert_allclose(list(read_frames(tmp_path / "stack.tif")), stack / white, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["rgb.png", "cmyk.jpg", "big-endian.tif", "float64.tiff", "rgb.npy", "nested.h5"]
)
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    SAVERS[name](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        list(read_frames(path))


def test_the_limit_is_checked_from_the_header(tmp_path):
    PICTURE.save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 9000, 9000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("images", (10**7, 64, 64), "f4", chunks=True)
    for name in ("huge.png", "huge.h5"):
        with pytest.raises(InputError, match="past the limit"):
            next(read_frames(tmp_path / name))


def test_pickles_nan_and_ambiguous_files_are_refused(tmp_path):
    np.save(tmp_path / "pickle.npy", np.full((8, 8), None))
    np.save(tmp_path / "nan.npy", np.full((8, 8), np.nan))
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["first"] = file.create_dataset("second", data=GREY)[()]
    for name, cause in (("pickle.npy", "objects"), ("nan.npy", "NaN"), ("two.h5", "/first, /second")):
        with pytest.raises(InputError, match=cause):
            list(read_frames(tmp_path / name))
