"""Each step of the preparation finds the flaw that was put in, and leaves a flawless pattern alone."""

import h5py
import numpy as np
import pytest
from diffraction import intensities, prepared, specimen
from hypothesis import given
from hypothesis import strategies as st

from deepphasecut import InputError
from deepphasecut.detector import defects
from deepphasecut.detector.settings import Settings

X = specimen(20)
CLEAN = intensities(X, (64, 64), photons=1e7)
CLEAN /= CLEAN[CLEAN > 0].min()
RADIUS = np.hypot(*(np.indices(CLEAN.shape) - 32))
COLUMNS = np.indices(CLEAN.shape)[1]


def missing(values, **options):
    return ~np.fft.fftshift(prepared(values, kind="intensity", **options).valid)


@given(st.integers(56, 71), st.integers(56, 71), st.floats(-7, 7), st.floats(-7, 7), st.booleans())
def test_the_centre_is_found_for_even_and_odd_sizes(height, width, down, right, cornered):
    centre = (height / 2 + down, width / 2 + right)
    values = intensities(X, (height, width), centre, photons=1e7)
    values[np.hypot(*(np.indices(values.shape).T - centre).T) < 2] = np.nan
    values[:, 9:12] = -1
    found = prepared(np.fft.ifftshift(values) if cornered else values, kind="intensity")
    expected = np.subtract(centre, (height // 2, width // 2)) if cornered else centre
    assert found.centre == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_without_symmetry_the_centre_is_the_centroid_and_says_so(seed):
    values = intensities(specimen(20, phase=2, seed=seed), (64, 65), (37, 25))
    found = prepared(values, kind="intensity")
    assert "centroid" in found.steps["centre"] and found.centre == pytest.approx((37, 25), abs=4)
    assert prepared(values, kind="intensity", centre=(37, 25.25)).offset == (0, 0.25)


def with_centre(path, values, row, column):
    with h5py.File(path, "w") as file:
        file["entry_1/data_1/data"] = values
        file["entry_1/data_1/image_center"] = [column + 0.5, row + 0.5, 0]
    return prepared(path)


@pytest.mark.parametrize("seed", [0, 2])
def test_a_stated_centre_outweighs_weak_symmetry(tmp_path, seed):
    values = intensities(specimen(24, phase=0.5, seed=seed), (64, 64), (32, 27), photons=1e7)
    unaided = prepared(values, kind="intensity")
    assert "from Friedel" in unaided.steps["centre"] and unaided.centre != pytest.approx((32, 27), abs=0.2)
    found = with_centre(tmp_path / "a.cxi", values, 32, 27)
    assert found.centre == (32, 27) and (seed == 0 or found.symmetry < unaided.symmetry - 0.05)


@pytest.mark.parametrize(("phase", "error"), [(0, 0.5), (0, 2), (0, -28), (0.5, 5)])
def test_a_stated_centre_that_the_data_contradict_is_corrected(tmp_path, phase, error):
    values = intensities(specimen(24, phase=phase, seed=2), (64, 64), (32, 31), photons=1e7)
    found = with_centre(tmp_path / "a.cxi", values, 32, 31 + error)
    assert found.centre == pytest.approx((32, 31), abs=0.05 + phase)
    assert "not the file's" in found.steps["centre"]


@pytest.mark.parametrize(
    ("dtype", "peak", "shape"),
    [
        ("u2", 70_000, (44, 44)),
        ("u2", 120_000, (56, 56)),
        ("u2", 400_000, (160, 150)),
        ("u2", 100_000, (56, 56, 56)),
        ("i2", 100_000, (80, 80)),
        ("u1", 400, (64, 64)),
        ("u4", 6e9, (64, 64)),
    ],
)
def test_counts_that_wrapped_are_left_out(rng, dtype, peak, shape):
    exact = intensities(specimen(20, len(shape)), shape)
    counts = rng.poisson(exact * peak / exact.max())
    stored = counts.astype(dtype)
    found = prepared(stored, kind="intensity", volume=len(shape) == 3, keep_dead=True)
    np.testing.assert_array_equal(~np.fft.fftshift(found.valid), stored != counts)
    assert "left out" in found.steps["integer overflow"]


@pytest.mark.parametrize("side", [40, 64, 200])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_dislocation_or_a_gap_is_not_taken_for_an_overflow(rng, side, dtype):
    down, right = np.indices(X.shape) - 9.5
    doughnut = intensities(X * np.exp(1j * np.arctan2(down, right)), (side, side))
    gapped = intensities(X, (side, side)) * (np.arange(side) != side // 2 + 1)
    for exact in (doughnut, gapped):
        counts = rng.poisson(exact / exact.max() * 0.8 * np.iinfo(dtype).max).astype(dtype)
        assert prepared(counts, kind="intensity").steps["integer overflow"] == "none"


def test_a_flawless_pattern_loses_next_to_nothing():
    found = prepared(CLEAN, kind="intensity")
    assert (~found.valid).sum() <= 4 and found.steps["background"] == "none"


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (RADIUS < 2.5, 0),
        (RADIUS < 2.5, 3),
        (abs(COLUMNS - 45) < 2, 0),
        (abs(COLUMNS - 45) < 2, -1),
        (abs(COLUMNS - 45) < 2, 2**32 - 1),
        (RADIUS == 13, np.nan),
        (RADIUS == 13, np.inf),
        (RADIUS == 25, 1e5 + 1e3 * COLUMNS),
        (RADIUS == 5, 0),
        (CLEAN > 65535, 65535),
        (CLEAN > 20000, 20000 - COLUMNS),
    ],
)
def test_flaws_are_left_out(where, value):
    found = missing(np.where(where, value, CLEAN))
    assert found[where].all() and found[~where].sum() <= 4


def test_each_finding_can_be_overridden():
    flawed = np.where(RADIUS < 2.5, 0, np.where(RADIUS == 25, 1e4 + COLUMNS**2, CLEAN.clip(0, 50000)))
    assert missing(flawed).sum() > 40
    assert not missing(flawed, keep_hot=True, keep_dead=True, saturation=np.inf).any()
    assert prepared(CLEAN, kind="intensity", origin="corner", centre=(0, 0)).b[0, 0] == CLEAN[0, 0] ** 0.5


@pytest.mark.parametrize("encode", [np.asarray, np.logical_not, lambda bad: 255 * ~bad])
def test_a_mask_of_either_polarity(encode):
    few, most = COLUMNS == 20, RADIUS > 19
    assert missing(CLEAN, mask=encode(few))[few].all()
    np.testing.assert_array_equal(missing(CLEAN * ~most, mask=encode(most), keep_dead=True), most)


def test_a_mask_that_could_mean_either_is_asked_about():
    with pytest.raises(InputError, match="--mask-marks"):
        missing(CLEAN, mask=COLUMNS > 30)


@pytest.mark.parametrize("mask", [COLUMNS > 99, COLUMNS < 99])
def test_a_mask_that_is_the_same_everywhere_hides_nothing(mask):
    np.testing.assert_array_equal(missing(CLEAN, mask=mask), missing(CLEAN))


def test_a_fully_masked_pattern_is_refused():
    with pytest.raises(InputError, match="fully masked"):
        missing(CLEAN, mask=COLUMNS < 99, mask_marks="bad")


def test_dark_frames_are_averaged_and_a_flat_background_is_found(rng):
    darks = rng.uniform(90, 110, (5, 64, 64))
    found = prepared(CLEAN + darks.mean(0), kind="intensity", dark=darks, keep_dead=True)
    np.testing.assert_allclose(np.fft.fftshift(found.b) ** 2, CLEAN, atol=1e-6)
    level = prepared(rng.poisson(CLEAN / 100 + 30), kind="intensity").steps["background"]
    assert float(level.split()[0]) == pytest.approx(30, abs=3)


@pytest.mark.parametrize("factor", [2, 3])
def test_bins_are_sums_about_the_centre(factor):
    half = (factor - 1) / 2
    values = intensities(X, (150, 161), (70 + half, 85 + half))
    found = prepared(values, kind="intensity", bin=factor, crop=(40 * factor, 30 * factor))
    window = values[70 - 20 * factor : 70 + 20 * factor, 85 - 15 * factor : 85 + 15 * factor]
    assert found.offset == pytest.approx((0, 0), abs=0.01)
    np.testing.assert_allclose(
        np.fft.fftshift(found.b) ** 2, window.reshape(40, factor, 30, factor).sum((1, 3))
    )


@pytest.mark.parametrize(
    "options",
    [
        {"bin": 0},
        {"starts": 1},
        {"kind": "power"},
        {"shape": (8,)},
        {"crop": (8, 8), "volume": True},
        {"seed": 1.5},
    ],
)
def test_bad_settings_name_their_option(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        Settings(**options)


def test_the_streaks_of_a_picture_that_fills_its_box_are_not_hot(cat):
    intensity = abs(np.fft.fftshift(np.fft.fft2(cat + 1, (64, 64)))) ** 2
    intensity[9, 20] = 1e3 * intensity[7:12, 18:23].max()
    assert np.argwhere(defects.hot(intensity, np.ones((64, 64), bool))).tolist() == [[9, 20]]
