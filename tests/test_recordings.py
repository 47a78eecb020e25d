"""A measured pattern reads the same from every format, with what its file states, and a bad file is named."""

import gzip
import tracemalloc

import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.io
import tifffile
from diffraction import intensities, prepared, specimen
from PIL import Image

from deepphasecut import InputError
from deepphasecut.detector.recordings import open_recording
from deepphasecut.detector.settings import Settings

EXACT = intensities(specimen(), (41, 48))
COUNTS = np.round(EXACT / EXACT.max() * 60000 + 1).astype(np.uint16)
GAP = np.zeros(COUNTS.shape, bool)
GAP[:, 30:32] = True


def hdf5(path, items, **options):
    with h5py.File(path, "w") as file:
        for name, value in items.items():
            if np.ndim(value) >= 2:
                file.create_dataset(name, data=value, **options)
            else:
                file[name] = value
    return path


def cxi(path, values, **beside):
    detector = "/entry_1/instrument_1/detector_1"
    items = {f"{detector}/{name}": value for name, value in {"data": values, **beside}.items()}
    return hdf5(path, items | {"entry_1/data_1/data": h5py.SoftLink(f"{detector}/data")})


def nexus(path, values, **beside):
    frames = hdf5(path.with_name("frames.h5"), {"data": values[None]}, **hdf5plugin.Bitshuffle())
    items = {f"entry/instrument/eiger/{name}": value for name, value in {"distance": 2, **beside}.items()}
    hdf5(
        path, items | {"entry/data/frames": h5py.ExternalLink(frames.name, "data"), "entry/photo": np.eye(9)}
    )
    with h5py.File(path, "r+") as file:
        file["entry/data"].attrs["signal"] = "frames"
        file["entry/instrument/eiger"].attrs["NX_class"] = np.bytes_("NXdetector")
    return path


def gzipped(path, values):
    path.write_bytes(gzip.compress(hdf5(path, {"image": values[..., None]}).read_bytes()))


def matlab_73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["frame"] = values.T


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values).astype(">f8")),
    "a.npz": lambda path, values: np.savez_compressed(path, frame=values, note="text", exposure=2),
    "a.mat": lambda path, values: scipy.io.savemat(
        path, {"frame": values, "note": "text"}, do_compression=True
    ),
    "73.mat": matlab_73,
    "A é.TIF": tifffile.imwrite,
    "lzw.tif": lambda path, values: Image.fromarray(values).save(path, compression="tiff_lzw"),
    "zstd.h5": lambda path, values: hdf5(path, {"deep/frame": values}, **hdf5plugin.Zstd()),
    "a.h5.gz": gzipped,
    "a.cxi": cxi,
    "a.nxs": nexus,
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("kind", ["intensity", "amplitude"])
@pytest.mark.parametrize("arrange", [np.asarray, np.fft.ifftshift])
def test_every_format_gives_the_same_magnitudes(tmp_path, name, kind, arrange):
    SAVERS[name](tmp_path / name, arrange(COUNTS if kind == "intensity" else np.sqrt(COUNTS, dtype="f4")))
    found = prepared(tmp_path / name, kind=kind)
    assert found.valid.all() and found.offset == (0, 0)
    np.testing.assert_allclose(found.b, np.fft.ifftshift(np.sqrt(COUNTS)), rtol=1e-6)


def test_a_png_keeps_its_counts(tmp_path):
    Image.fromarray(COUNTS).save(tmp_path / "a.png")
    np.testing.assert_allclose(
        prepared(tmp_path / "a.png", kind="intensity").b ** 2, np.fft.ifftshift(COUNTS)
    )


@pytest.mark.parametrize("name", ["a.npy", "fortran.npy", "a.npz", "a.mat", "73.mat", "A é.TIF", "a.cxi"])
@pytest.mark.parametrize("volume", [False, True])
def test_a_stack_is_frames_or_one_volume(tmp_path, rng, name, volume):
    stack = rng.integers(0, 999, (9, 12, 10), np.uint16)
    SAVERS[name](tmp_path / name, stack)
    settings = Settings(kind="intensity", volume=volume, last_axis="columns" if ".mat" in name else None)
    with open_recording(tmp_path / name, settings) as recording:
        found = [exposure.values for exposure in recording.exposures]
    np.testing.assert_array_equal(found, [stack] if volume else stack)


@pytest.mark.parametrize("volume", [False, True])
def test_matlab_stacks_its_frames_last(tmp_path, rng, volume):
    stack = rng.random((12, 12, 9))
    scipy.io.savemat(tmp_path / "a.mat", {"frames": stack})
    with open_recording(tmp_path / "a.mat", Settings(kind="intensity", volume=volume)) as recording:
        found = [exposure.values for exposure in recording.exposures]
    np.testing.assert_array_equal(found, [stack] if volume else stack.transpose(2, 0, 1))


def test_cxi_states_kind_mask_dark_and_geometry(tmp_path):
    flags = np.where(GAP, 0x200, 0x1000).astype("u4")
    geometry = {"distance": 2.0, "x_pixel_size": 50e-6, "y_pixel_size": 100e-6}
    path = cxi(
        tmp_path / "a.cxi", (COUNTS + 70)[None], mask=flags, data_dark=np.full(GAP.shape, 70), **geometry
    )
    with h5py.File(path, "r+") as file:
        file["entry_1/instrument_1/source_1/energy"] = 1.602177e-19 * 12398.42  # of 1 Å
    found = prepared(path)
    np.testing.assert_allclose(np.fft.fftshift(found.b) ** 2, COUNTS * ~GAP)
    assert found.metres == pytest.approx((2e-6, 4e-6), rel=1e-5)


def test_a_cxi_image_states_its_layout(tmp_path):
    complex_pattern = np.sqrt(intensities(specimen(phase=2), (41, 48)))
    stated = {"data": complex_pattern, "data_type": "unphased amplitude", "image_center": [20.5, 25.5, 0]}
    found = prepared(hdf5(tmp_path / "a.cxi", {f"entry_1/image_1/{k}": v for k, v in stated.items()}))
    assert found.centre == (25, 20) and found.b.max() == pytest.approx(complex_pattern.max())
    stated["data_space"] = "real"
    with pytest.raises(InputError, match="real space"):
        prepared(hdf5(tmp_path / "a.cxi", {f"entry_1/image_1/{k}": v for k, v in stated.items()}))


def test_nexus_states_its_mask_and_saturation(tmp_path):
    found = prepared(
        nexus(tmp_path / "a.nxs", COUNTS, pixel_mask=GAP * 2, saturation_value=50000), kind="intensity"
    )
    np.testing.assert_array_equal(np.fft.fftshift(found.valid), ~GAP & (COUNTS < 50000))


def test_each_frame_may_have_its_own_mask(tmp_path):
    path = cxi(tmp_path / "a.cxi", np.stack([COUNTS] * 2), mask=np.stack([GAP, GAP[:, ::-1]]))
    with open_recording(path, Settings()) as recording:
        assert [one.mask.argmax() for one in recording.exposures] == [30, 16]


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_truncated_file_is_named(tmp_path, name, share):
    SAVERS[name](tmp_path / name, COUNTS)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=f"{name} can't be read"):
        prepared(tmp_path / name, kind="intensity")


def test_a_tiff_stack_that_lost_pages_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([EXACT] * 6))
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[: 3 * EXACT.nbytes])
    with pytest.raises(InputError, match="truncated"):
        prepared(tmp_path / "a.tif", kind="intensity")


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ({"entry_1/data_1/data": h5py.SoftLink("/gone"), "other": COUNTS}, "data is a broken link, to /gone"),
        ({"frames": h5py.ExternalLink("lost.h5", "data")}, "broken link, to data in lost.h5"),
        ({"first": COUNTS, "second": COUNTS, "mask": GAP}, "has /first, /second. Name one with --dataset"),
        ({"intensities": COUNTS, "mask": GAP.T}, "patterns of 41×48. Its mask /mask is 48×41"),
        ({"frame": COUNTS}, "--kind"),
    ],
)
def test_bad_hdf5_is_named(tmp_path, items, cause):
    with pytest.raises(InputError, match=f"a.h5.*{cause}"):
        prepared(hdf5(tmp_path / "a.h5", items))


def test_a_data_set_can_be_named_and_links_may_loop(tmp_path):
    path = hdf5(tmp_path / "a.h5", {"g/counts": COUNTS, "g/loop": h5py.SoftLink("/g"), "other": 4 * EXACT})
    assert prepared(path, dataset="g/counts").b.max() ** 2 == pytest.approx(60001)
    with pytest.raises(InputError, match="Did you mean '/other'"):
        prepared(path, dataset="/otter")


def test_a_virtual_data_set_needs_its_sources(tmp_path):
    layout = h5py.VirtualLayout(COUNTS.shape, COUNTS.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "data", COUNTS.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("counts", layout)
    with pytest.raises(InputError, match="broken link, to data in part"):
        prepared(tmp_path / "a.h5")
    hdf5(tmp_path / "part.h5", {"data": COUNTS})
    assert prepared(tmp_path / "a.h5").b.max() ** 2 == pytest.approx(60001)


def test_pickles_stay_unloaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.savez(tmp_path / "a.npz", frame=np.full((9, 9), Trap()))
    with pytest.raises(InputError, match="has none"):
        prepared(tmp_path / "a.npz", kind="intensity")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("shape", "volume"), [((9000, 9000), False), ((600, 2048, 2048), True)])
def test_the_limit_is_checked_from_the_header(tmp_path, shape, volume):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match="past the limit"):
        prepared(tmp_path / "a.npy", kind="intensity", volume=volume)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "A é.TIF", "a.cxi"])
def test_frames_are_read_one_at_a_time(tmp_path, name):
    stack = np.ones((40, 256, 256), "f4")
    SAVERS[name](tmp_path / name, stack)
    tracemalloc.start()
    with open_recording(tmp_path / name, Settings(kind="intensity")) as recording:
        total = sum(exposure.values.sum() for exposure in recording.exposures)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == stack.size and peak < stack.nbytes / 5
