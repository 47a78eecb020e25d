"""A pattern's file gives the values that were stored and every frame, or a message that names the choice."""

import h5py
import imagecodecs
import matplotlib
import numpy as np
import pytest
import scipy.io
import tifffile
from diffraction import prepared
from PIL import Image, PngImagePlugin
from test_recordings import COUNTS, GAP, hdf5, nexus

from deepphasecut import InputError
from deepphasecut.detector.recordings import open_recording
from deepphasecut.detector.settings import Settings
from deepphasecut.formats import read_frames
from deepphasecut.formats.recordings import arrays_of, open_patterns, opened

STACK = np.random.default_rng(0).integers(0, 60000, (12, 20, 24), np.uint16)
FRAME, BYTES = STACK[0], (STACK[0] >> 8).astype(np.uint8)
INFERNO = matplotlib.colormaps["inferno"](np.arange(256))[:, :3]


def values(source, **options):
    with open_patterns(source, **options) as recording:
        found = [exposure.values for exposure in recording.exposures]
    assert len(found) == recording.count
    return np.array(found)


def tiff(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def indexed(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(np.ravel(palette).astype(int).tolist())
    return picture.save


def animated(path):
    Image.fromarray(BYTES).save(path, save_all=True, append_images=[Image.fromarray(~BYTES)])


def with_thumbnail(path):
    with tifffile.TiffWriter(path) as file:
        file.write(FRAME)
        file.write(BYTES[::2, ::2], subfiletype=1)


SHUFFLED = np.random.default_rng(0).permutation(256).astype(np.uint8)
PICTURES = {
    "imagej.tif": (tiff(STACK, imagej=True, truncate=True, byteorder=">"), STACK),
    "hyperstack.tif": (tiff(STACK.reshape(3, 4, 20, 24).astype("f4"), imagej=True, truncate=True), STACK),
    "rgb16.tif": (tiff(np.stack([STACK] * 3, -1), photometric="rgb", compression="lzw"), STACK),
    "planar.tif": (tiff(np.stack([BYTES] * 3), photometric="rgb", planarconfig="separate"), [BYTES]),
    "planes.tif": (tiff(STACK[:3], photometric="rgb", planarconfig="separate"), STACK[:3]),
    "table.tif": (tiff(BYTES, colormap=(65535 * INFERNO.T).astype("u2")), [BYTES]),
    "white.tif": (tiff(BYTES, photometric="miniswhite"), [BYTES]),
    "white16.tif": (tiff(FRAME, photometric="miniswhite"), [FRAME]),
    "thumbnail.tif": (with_thumbnail, [FRAME]),
    "rgb16.png": (lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([FRAME] * 3))), [FRAME]),
    "table.png": (indexed(BYTES, 255 * INFERNO), [BYTES]),
    "optimised.png": (indexed(SHUFFLED[BYTES], SHUFFLED.argsort().repeat(3)), [BYTES]),
    "animated.png": (animated, [BYTES, ~BYTES]),
}


@pytest.mark.parametrize("name", PICTURES)
def test_pictures_give_their_stored_values(tmp_path, name):
    save, expected = PICTURES[name]
    save(tmp_path / name)
    np.testing.assert_allclose(values(tmp_path / name), expected, rtol=1e-6)


def test_training_sees_pictures_as_a_viewer_does(tmp_path):
    for name, expected in (("white.tif", [~BYTES / 255]), ("imagej.tif", STACK / 65535)):
        PICTURES[name][0](tmp_path / name)
        np.testing.assert_allclose(list(read_frames(tmp_path / name)), expected, atol=1e-6)


def test_a_cut_imagej_stack_and_pages_of_two_sizes_are_refused(tmp_path):
    path = tmp_path / "a.tif"
    PICTURES["imagej.tif"][0](path)
    path.write_bytes(path.read_bytes()[: STACK.nbytes // 2])
    with pytest.raises(InputError, match="truncated"):
        values(path)
    tifffile.imwrite(path, FRAME)
    tifffile.imwrite(path, FRAME[:16], append=True)
    with pytest.raises(InputError, match="both 20×24 and 16×24"):
        values(path)


ARRAYS = {
    "a.npy": np.save,
    "a.h5": lambda path, array: hdf5(path, {"frames": array}),
    "a.mat": lambda path, array: scipy.io.savemat(path, {"frames": array}),
    "a.tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
}


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("count", [2, 3, 6, 12])
def test_frames_on_the_last_axis_are_read_or_asked_about(tmp_path, name, count):
    ARRAYS[name](tmp_path / name, np.moveaxis(STACK[:count], 0, 2))
    np.testing.assert_array_equal(values(tmp_path / name, last_axis="frames"), STACK[:count])
    if count in (3, 12):
        with pytest.raises(InputError, match="--last-axis frames for patterns of 20×24"):
            values(tmp_path / name)
    else:
        np.testing.assert_array_equal(values(tmp_path / name), STACK[:count])


def test_colour_volumes_and_companions_on_the_last_axis(tmp_path):
    np.testing.assert_allclose(values(np.dstack([FRAME] * 3), last_axis="colour"), [FRAME], rtol=1e-6)
    np.testing.assert_array_equal(values(np.stack([STACK, ~STACK], -1), dimensions=3), [STACK, ~STACK])
    with open_patterns(FRAME, dark=np.moveaxis(STACK, 0, 2)) as recording:
        np.testing.assert_allclose(next(recording.exposures).dark, STACK.mean(0))
    scipy.io.savemat(tmp_path / "a.mat", {"support": STACK[:, :12, :9]})
    with opened(tmp_path / "a.mat", "support") as support:
        np.testing.assert_array_equal(next(arrays_of(*support, 3)), STACK[:, :12, :9])


def matlab_73(path, variables):
    """Structs are groups. Cell arrays, and the fields of a struct array, are references into #refs#."""

    def refer(items):
        return np.array([[put(file["#refs#"], str(len(file["#refs#"])), one).ref] for one in items], object)

    def put(group, name, value):
        if value.__class__ is dict:
            item, kind = group.create_group(name), "struct"
            for field, member in value.items():
                put(item, field, member)
        elif value.dtype.names:
            item, kind = group.create_group(name), "struct"
            for field in value.dtype.names:
                item.create_dataset(field, data=refer(value[field]), dtype=h5py.ref_dtype)
        elif value.dtype == object:
            item, kind = group.create_dataset(name, data=refer(value), dtype=h5py.ref_dtype), "cell"
        else:
            item, kind = group.create_dataset(name, data=value.T), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            put(file, name, value)


@pytest.mark.parametrize("save", [scipy.io.savemat, matlab_73])
def test_matlab_structs_and_cells(tmp_path, save):
    def first(variables, dataset=None):
        save(tmp_path / "a.mat", variables)
        with open_patterns(tmp_path / "a.mat", dataset=dataset) as recording:
            return next(recording.exposures)

    gap = GAP * 1.0
    found = first({"run": {"scan": {"counts": COUNTS}}, "mask": gap})
    assert (found.values == COUNTS).all() and (found.mask == gap).all() and found.stated.kind == "intensity"

    scans = np.array([(COUNTS, gap), (COUNTS[::-1], 1 - gap)], [("counts", object), ("mask", object)])
    found = first({"scan": scans, "mask": 0 * gap}, "scan(2).counts")
    assert (found.values == COUNTS[::-1]).all() and (found.mask == 1 - gap).all()

    cells = np.array([COUNTS, FRAME], object)
    assert (first({"runs": cells}, "runs{2}").values == FRAME).all()
    with pytest.raises(InputError, match=r"runs\{1\}, runs\{2\}"):
        first({"runs": cells})
    with pytest.raises(InputError, match="no images but mask"):
        first({"mask": gap})
    nested = COUNTS
    for _ in range(17):
        nested = {"a": nested}
    with pytest.raises(InputError, match="16 levels"):
        first(nested)


def test_an_eiger_master_gives_all_blocks_with_its_mask_and_cut_off(tmp_path):
    frames = np.stack([COUNTS, COUNTS // 2, COUNTS // 3])
    specific = {"pixel_mask": 16 * GAP, "countrate_correction_count_cutoff": 50000, "flatfield": 1.0 * GAP}
    items = {f"entry/instrument/detector/detectorSpecific/{name}": value for name, value in specific.items()}
    for number, block in ((1, frames[:2]), (2, frames[2:])):
        hdf5(tmp_path / f"{number}.h5", {"entry/data/data": block})
        items[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"{number}.h5", "/entry/data/data")
    master = hdf5(tmp_path / "a_master.h5", items | {"entry/instrument/detector/trimbits": COUNTS})
    with h5py.File(master, "r+") as file:
        file["entry/instrument/detector"].attrs["NX_class"] = "NXdetector"
    np.testing.assert_array_equal(values(master), frames)
    np.testing.assert_array_equal(values(master, dataset="entry/data/data_000002"), frames[2:])
    np.testing.assert_array_equal(np.fft.fftshift(prepared(master).valid), ~GAP & (COUNTS < 50000))
    (tmp_path / "2.h5").unlink()
    with pytest.raises(InputError, match="data_000002 is a broken link"):
        values(master)


def test_all_of_nxmx_masks_count(tmp_path):
    shadow, virtual = np.roll(GAP, 5, 1), np.roll(GAP, 10, 1)
    masks = {"pixel_mask": 2 * GAP, "pixel_mask_2": 256 * shadow[None], "pixel_mask_3": 2**31 * virtual}
    found = prepared(nexus(tmp_path / "a.nxs", COUNTS, **masks), kind="intensity")
    np.testing.assert_array_equal(~np.fft.fftshift(found.valid), GAP | shadow)


@pytest.mark.parametrize("angstrom", ["\u00c5", "\u212b", "A", "Angstroms"])
@pytest.mark.parametrize("micron", ["\u00b5m", "\u03bcm", "microns"])
def test_nexus_units(tmp_path, angstrom, micron):
    fields = {
        "distance": (200, "cm"),
        "wavelength": (1.5, angstrom),
        "x_pixel_size": (75, micron),
        "y_pixel_size": (50, micron),
        "beam_center_x": (24.5 * 75e-6, "m"),
        "beam_center_y": (20.5 * 50e-3, "mm"),
    }
    path = nexus(tmp_path / "a.nxs", COUNTS, **{name: value for name, (value, _) in fields.items()})
    with h5py.File(path, "r+") as file:
        for name, (_, unit) in fields.items():
            file[f"entry/instrument/eiger/{name}"].attrs["units"] = unit
    with open_patterns(path) as recording:
        assert recording.stated.metres == pytest.approx((6e-6, 4e-6))
        assert recording.stated.centre == pytest.approx((20, 24))


def test_a_camera_picture_is_asked_about_and_decoded_by_channel(tmp_path):
    profile = PngImagePlugin.PngInfo()
    profile.add(b"sRGB", b"\0")
    picture = np.zeros((8, 8, 3), np.uint8)
    picture[0, :3] = [(188, 188, 188), (188, 10, 0), (245, 10, 0)]
    for name in ("a.jpg", "a.png"):
        Image.fromarray(picture).save(tmp_path / name, pnginfo=profile)
        with pytest.raises(InputError, match=r"aren't linear.*--gamma srgb"):
            values(tmp_path / name)
    half, dim = 0.5029, 0.003035  # sRGB's 188 and 10
    with open_recording(tmp_path / "a.png", Settings(kind="intensity", gamma="srgb")) as recording:
        found = next(recording.exposures)
    np.testing.assert_allclose(found.values[0, :3] / 255, [half, 0.299 * half + 0.587 * dim, 1], rtol=1e-3)
    assert found.stated.saturation == 255 and found.steps == {"gamma": "srgb, as given"}
    for gamma, expected in ((1, 188), (2, 188**2 / 255)):
        assert values(tmp_path / "a.png", gamma=gamma)[0, 0, 0] == pytest.approx(expected)
    assert Settings(gamma="2.2").gamma == 2.2
    with pytest.raises(InputError, match="--gamma takes"):
        Settings(gamma="linear")
