"""Raw rocking scans, all simulated: their files, the part that is kept, and what may be wrong with them."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from diffraction import intensities, prepared, specimen
from fabio.cbfimage import CbfImage
from fabio.edfimage import EdfImage
from rocking import write_frames, write_spec
from scipy import fft

import deepphasecut as dpc
from deepphasecut import InputError
from deepphasecut.detector import output
from deepphasecut.detector.preparation import prepare
from deepphasecut.detector.recordings import open_recording
from deepphasecut.detector.settings import Settings
from deepphasecut.physics.fringes import oversampling

X = specimen(7, axes=3)
SMALL = np.round(1e3 * intensities(X, (20, 18, 22))).astype("i4")
ROWS, COLUMNS = np.indices(SMALL.shape[1:])


def volume(source, **options):
    return prepared(source, kind="intensity", volume=True, **options)


def stored(source, **options):
    with open_recording(source, Settings(kind="intensity", volume=True, **options)) as recording:
        return next(recording.exposures).values


def block(fringes, shape, centre=None, photons=1e7, strain=0.0):
    """Return the mean counts of a block whose fringes are so many pixels wide."""
    places = np.linspace(-0.5, 0.5, 64)
    lines = [
        abs(
            np.exp(2j * np.pi * np.outer((np.arange(side) - at) / width, places))
            @ np.exp(1j * strain * places**2)
        )
        for width, side, at in zip(fringes, shape, centre or np.array(shape) // 2, strict=True)
    ]
    exact = np.einsum("i,j,k", *lines) ** 2
    return photons * exact / exact.sum()


def write_mrc(path, frames):
    """By the MRC2014 standard, with an extended header."""
    header = bytearray(1024)
    header[:16] = struct.pack("<4i", *frames.shape[::-1], 2)
    header[92:96], header[208:214] = struct.pack("<i", 160), b"MAP DD"
    path.write_bytes(header + bytes(160) + frames.astype("<f4").tobytes())


def write_edf(path, frames):
    image = EdfImage(data=frames[0])
    for frame in frames[1:]:
        image.append_frame(data=frame)
    image.write(str(path))


WRITERS = {
    ".cbf": lambda path, frames: CbfImage(data=frames[0]).write(str(path)),
    ".edf": write_edf,
    ".mrc": write_mrc,
}


@pytest.mark.parametrize("suffix", [".cbf", ".edf", ".mrc", ".edf.gz"])
def test_a_folder_of_each_format(tmp_path, suffix):
    for number, frame in enumerate(SMALL):
        path = tmp_path / f"é {number}{suffix}"
        WRITERS[suffix[:4]](tmp_path / "frame", frame[None])
        data = (tmp_path / "frame").read_bytes()
        path.write_bytes(gzip.compress(data) if suffix.endswith(".gz") else data)
    np.testing.assert_array_equal(stored(tmp_path), SMALL)


@pytest.mark.parametrize("suffix", [".edf", ".mrc"])
def test_a_stack_in_one_file(tmp_path, suffix):
    WRITERS[suffix](tmp_path / f"a{suffix}", SMALL)
    np.testing.assert_array_equal(stored(tmp_path / f"a{suffix}"), SMALL)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_that_was_cut_short_or_is_something_else_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    WRITERS[suffix](path, SMALL[10:11])
    whole = path.read_bytes()
    for data in (*(whole[:end] for end in range(1, len(whole) - 60, 97)), b"some text\n" * 200):
        path.write_bytes(data)
        with pytest.raises(InputError, match=f"a{suffix} can't be read"):
            prepared(path, kind="intensity")


def test_a_cbf_file_with_a_wrong_checksum_is_refused(tmp_path):
    WRITERS[".cbf"](tmp_path / "a.cbf", SMALL[10:])
    data = bytearray((tmp_path / "a.cbf").read_bytes())
    data[-100] ^= 1
    (tmp_path / "a.cbf").write_bytes(data)
    with pytest.raises(InputError, match="checksum"):
        prepared(tmp_path / "a.cbf", kind="intensity")


@pytest.mark.parametrize("name", ["{}.tif", "Au20_S54_{:05}.TIF", "f{0}_at_{0}{0}7_of_20.tif"])
def test_frames_are_in_natural_order_without_the_files_beside_them(tmp_path, name):
    files = sorted(write_frames(tmp_path, SMALL, name).iterdir(), reverse=True)
    for other in ("dark_1.tif", "notes.txt", f"._{files[0].name}"):
        (tmp_path / other).touch()
    np.testing.assert_array_equal(stored(tmp_path), SMALL)
    np.testing.assert_array_equal(stored(files), SMALL)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda at: (at / "f_9.tif").unlink(), r"frame 9 is missing, between f_8\.tif and f_10\.tif"),
        (
            lambda at: tifffile.imwrite(at / "f_9.tif", SMALL[0, 1:]),
            r"f_0\.tif is 18×22, and f_9\.tif is 17×22",
        ),
        (lambda at: tifffile.imwrite(at / "f_9.tif", SMALL[:9]), r"f_9\.tif holds 9 frames"),
        (lambda at: (at / "f_9.tif").write_bytes(b""), r"f_9\.tif can't be read"),
        (lambda at: write_frames(at, SMALL, "g_{}.tif"), "several series"),
        (lambda at: write_frames(at, SMALL, "f_{:03}.tif"), "numbers repeat"),
        (lambda at: [path.unlink() for path in at.glob("*")], "no series"),
    ],
)
def test_a_series_that_is_not_whole(tmp_path, spoil, cause):
    spoil(write_frames(tmp_path, SMALL, "f_{}.tif"))
    with pytest.raises(InputError, match=cause):
        volume(tmp_path)


def test_a_job_takes_listed_frames_as_one_scan_and_never_writes_over_one(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "DRAWN", 0)
    folder = write_frames(tmp_path / "scan", SMALL, "{}.tif")
    options = {"kind": "intensity", "starts": 2, "schedule": "20 er", "overwrite": True}
    (outcome,) = dpc.reconstruct_files(list(folder.iterdir()), tmp_path / "x.npy", volume=True, **options)
    assert not outcome.error and np.load(tmp_path / "x.npy").shape == SMALL.shape
    assert "is an input" in dpc.reconstruct_files(folder, folder / "3.tif", volume=True, **options)[0].error
    assert "give --volume" in dpc.reconstruct_files(folder, tmp_path / "y.npy", **options)[0].error


@pytest.mark.parametrize("region", ["whole", "roi", "spec"])
def test_one_mask_dark_and_flat_serve_every_frame(tmp_path, rng, region):
    dark, flat = rng.uniform(5, 9, (3, 18, 22)), rng.uniform(0.5, 2, (18, 22))
    flat[4, 5], mask = 0, COLUMNS == 15
    given, options = {"dark": dark, "flat": flat, "mask": mask}, {}
    if region != "whole":
        given = {name: np.pad(a, [(0, 0), (3, 9), (7, 1)][-a.ndim :], "edge") for name, a in given.items()}
        with pytest.raises(InputError, match="--roi"):
            volume(SMALL, **given)
        spec = {"spec": write_spec(tmp_path / "a.spec", 20, region="7 22 3 18"), "scan": 54}
        options = {"roi": (3, 7)} if region == "roi" else spec
    found = volume(SMALL * flat + dark.mean(0), keep_dead=True, **given, **options)
    bad = np.broadcast_to(mask | (flat == 0), SMALL.shape)
    np.testing.assert_array_equal(np.fft.fftshift(found.valid), ~bad)
    expected = SMALL * ~bad * np.median(flat[flat > 0])
    np.testing.assert_allclose(np.fft.fftshift(found.intensity), expected, atol=1e-6)


def test_a_flat_field_of_zeros_is_refused():
    with pytest.raises(InputError, match="flat field is 0"):
        volume(SMALL, flat=np.zeros((18, 22)))


def test_a_counters_dark_frame_marks_bad_pixels():
    dark = 100 * ((ROWS == 8) & (COLUMNS == 12))
    found = volume(SMALL, dark=dark, keep_dead=True)
    np.testing.assert_array_equal(np.fft.fftshift(found.valid), np.broadcast_to(dark == 0, SMALL.shape))


@pytest.mark.parametrize("value", [0, 300])
def test_a_pixel_that_is_dead_or_hot_in_every_frame(rng, value):
    counts = rng.poisson(block((3, 3, 3), (32, 32, 32), photons=1e6))
    pixel = (4, 5) if value else (15, 16)
    counts[:, *pixel] = rng.poisson(value, 32)
    valid = np.fft.fftshift(volume(counts).valid)
    assert not valid[:, *pixel].any() and valid.mean() > 0.99


RAW, PEAK, FRINGES = (150, 200, 190), (80.4, 70, 111.7), (9, 5, 2.6)


@pytest.fixture(scope="module")
def raw():
    """With a background, a gap of flags, a hot cluster and a cosmic ray, each brighter than the peak."""
    counts = np.random.default_rng(0).poisson(block(FRINGES, RAW, PEAK, 3e6) + 0.02).astype("u4")
    counts[:, 170:176], counts[:, 10:13, 20:23], counts[30, 150:154, 40:44] = 2**32 - 1, 10**6, 10**7
    return counts


def test_a_raw_scan_is_cropped_and_binned_to_its_peak(raw):
    found = volume(raw)
    assert found.centre == pytest.approx(PEAK, abs=0.3)
    assert (abs(np.divide(FRINGES, found.bins) - 2.6) < 0.7).all() and found.peak.warnings == ()
    assert all(32 <= side <= 96 and fft.next_fast_len(side) == side for side in found.valid.shape)
    assert (found.intensity * found.weight).sum() == pytest.approx(3e6, rel=0.05)
    assert found.intensity.argmax() == 0 and not found.peak.strays.any()


def test_more_light_keeps_more_of_the_scan(rng):
    shape = (128, 160, 160)
    radius = np.linalg.norm(np.indices(shape).T - np.array(shape) // 2, axis=-1).T * np.pi / 3 + 1e-3
    ball = ((np.sin(radius) - radius * np.cos(radius)) / radius**3) ** 2
    dim, bright, brightest = (volume(rng.poisson(ball * n / ball.sum())) for n in (1e5, 3e6, 1e10))
    assert dim.valid.size < bright.valid.size < brightest.valid.size == ball.size


@pytest.mark.parametrize(
    ("options", "grid"),
    [({"crop": 48, "bin": 2}, (24, 24, 24)), ({"crop": (60, 40, 30), "bin": (3, 2, 1)}, (20, 20, 30))],
)
def test_each_axis_can_be_overridden(raw, options, grid):
    centre = np.add((80, 70, 112), (np.array(options["bin"]) - 1) / 2)
    found = volume(raw, centre=tuple(centre), keep_dead=True, keep_hot=True, **options)
    halves = np.multiply(grid, options["bin"]) // 2
    part = raw[tuple(slice(at - half, at + half) for at, half in zip((80, 70, 112), halves, strict=True))]
    sums = part.reshape(grid[0], -1, grid[1], found.bins[1], grid[2], found.bins[2]).sum((1, 3, 5))
    np.testing.assert_array_equal(np.fft.fftshift(found.intensity), sums)


def test_only_the_part_about_the_peak_is_held(tmp_path, rng):
    frames = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "i4", (160, 600, 600))
    frames[60:100, 400:440, 100:140] = rng.poisson(block((3, 3, 3), (40, 40, 40), photons=1e5))
    frames.flush()
    tracemalloc.start()
    found = volume(tmp_path / "a.npy")
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.centre == pytest.approx((80, 420, 120), abs=0.2) and most < 0.7 * frames.nbytes


@pytest.mark.parametrize(("side", "fringe", "cornered"), [(64, 6, False), (112, 2.8, False), (112, 6, True)])
def test_a_volume_that_is_ready_comes_through_unchanged(rng, side, fringe, cornered):
    counts = rng.poisson(block([fringe] * 3, [side] * 3, photons=1e9))
    found = volume(np.fft.ifftshift(counts) if cornered else counts, keep_dead=True)
    np.testing.assert_array_equal(np.fft.fftshift(found.intensity), counts)


def test_a_stray_peak_is_left_out_unless_it_is_asked_for(rng):
    own, stray = block((3, 3, 3), (48, 48, 48)), block((5, 5, 5), (48, 48, 48), (10, 36, 12), photons=2e4)
    counts = rng.poisson(own + stray)
    found = volume(counts)
    out = found.peak.strays > 0
    assert stray[out].sum() > 0.7 * stray.sum() and own[out].sum() < 1e-3 * own.sum()
    assert not np.fft.fftshift(found.valid)[out].any() and "voxel(s) left out" in found.steps["stray peaks"]
    assert np.fft.fftshift(volume(counts, keep_strays=True).valid)[10, 36, 12]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("phase", [1, 2.5])
def test_a_strained_crystals_own_light_is_no_stray(seed, phase):
    values = intensities(specimen(18, 3, phase, seed), (48, 48, 48), photons=1e7)
    assert volume(values).steps["stray peaks"] == "none"


@pytest.mark.parametrize(
    ("fringes", "shape", "centre", "cause"),
    [
        ((3, 3, 3), (32, 32, 32), (30, 16, 16), "cut off along the rocking axis"),
        ((6, 3, 3), (60, 150, 150), (2, 70, 80), "cut off along the rocking axis"),
        ((3, 3, 3), (32, 32, 32), (16, 16, 1), "cut off along the detector's columns"),
        ((1.4, 3, 3), (32, 32, 32), None, "less than twice along the rocking axis"),
        ((1.4, 6, 6), (60, 150, 150), None, "less than twice along the rocking axis"),
    ],
)
def test_a_peak_that_is_cut_off_or_undersampled_is_named(rng, fringes, shape, centre, cause):
    (warning,) = volume(rng.poisson(block(fringes, shape, centre))).peak.warnings
    assert cause in warning


def test_a_warning_reaches_the_line_and_the_page(tmp_path, rng):
    np.save(tmp_path / "a.npy", rng.poisson(block((1.4, 3, 3), (16, 16, 16))))
    options = {"kind": "intensity", "volume": True, "starts": 2, "schedule": "20 er"}
    (outcome,) = dpc.reconstruct_files(tmp_path / "a.npy", tmp_path / "x.h5", **options)
    assert "finer steps" in str(outcome) and "finer steps" in (tmp_path / "x.h5.html").read_text("utf-8")


def test_a_large_scan_without_a_peak_is_refused():
    with pytest.raises(InputError, match="no peak"):
        volume(np.ones((20, 256, 256), "u2"))


def test_each_large_scan_of_a_file_has_its_own_peak(rng):
    centres = [(20, 70, 90), (26, 100, 60)]
    scans = np.array([rng.poisson(block((3, 3, 3), (48, 160, 160), at, 1e5)) for at in centres])
    settings = Settings(kind="intensity", volume=True, last_axis="columns")
    with open_recording(scans, settings) as recording:
        found = [prepare(exposure, settings).centre for exposure in recording.exposures]
    np.testing.assert_allclose(found, centres, atol=0.2)


@pytest.mark.parametrize("strain", [0, 7, 12])
def test_strain_does_not_widen_the_fringes(rng, strain):
    """A rounded crystal has no streaks to show its size. The strain is in radians at its surface."""
    squares = sum(
        np.square(np.arange(-48, 48) / half).reshape(-1, *[1] * axis) for axis, half in enumerate((16, 12, 8))
    )
    light = abs(np.fft.fftshift(np.fft.fftn((squares < 1) * np.exp(1j * strain * squares)))) ** 2
    counts = rng.poisson(1e6 * light / light.sum()).astype(float)
    np.testing.assert_allclose(oversampling(counts, np.ones(counts.shape, bool)), (6, 4, 3), rtol=0.2)
