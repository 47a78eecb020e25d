"""Training reads recorded patterns as `deepphasecut reconstruct` does."""

import numpy as np
import pytest
from diffraction import intensities, specimen
from test_recordings import cxi, hdf5

from deepphasecut import InputError
from deepphasecut.cli.train import parse
from deepphasecut.datamodules.recorded import Recorded

OBJECTS = [specimen(seed=seed) for seed in range(4)]
INTENSITIES = np.stack([intensities(x, (32, 32)) for x in OBJECTS])
B = np.fft.ifftshift(np.sqrt(INTENSITIES), (1, 2))
GAP = np.indices((32, 32))[1] == 5


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPPHASECUT_CACHE", str(tmp_path / "cache"))


def recorded(path, *options):
    return Recorded(parse([f"--measurements={path}", *options]))


def assert_holds(source, wanted):
    found = [pattern for split in source.splits()[0].values() for pattern in split]
    norms = np.linalg.norm(np.nan_to_num(wanted), axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(found, wanted / norms, atol=1e-6)


SAVERS = {
    "unstated.npy": lambda path: np.save(path, B),
    "counts.npz": lambda path: np.savez(path, counts=INTENSITIES, mask=np.zeros((32, 32))),
    "a.cxi": lambda path: cxi(path, INTENSITIES, mask=0x1000 * GAP, image_center=[16.5, 16.5, 0]),
    "amplitudes.cxi": lambda path: cxi(path, B, data_type="amplitude", is_fft_shifted=1),
    "dark.cxi": lambda path: cxi(path, INTENSITIES + 7 * GAP, data_dark=7 * GAP),
    "blank frames.npy": lambda path: np.save(path, np.insert(B, [0, 2], 0, 0)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_what_a_file_states_is_honoured(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert_holds(recorded(tmp_path / name), B)


def test_masked_pixels_are_unmeasured_and_a_changed_mask_is_read_anew(tmp_path):
    path = cxi(tmp_path / "a.cxi", INTENSITIES, mask=1 * GAP)
    assert_holds(recorded(path), np.where(np.fft.ifftshift(GAP), np.nan, B))
    for mask in (GAP.T, GAP[:, ::-1]):
        np.save(tmp_path / "mask.npy", mask)
        source = recorded(path, f"--instrument.mask={tmp_path / 'mask.npy'}")
        assert_holds(source, np.where(np.fft.ifftshift(mask), np.nan, B))
    with pytest.raises(InputError, match="MODEL=paper needs every pixel"):
        recorded(path, "--model=paper")


@pytest.mark.parametrize("name", ["frames", "frames/shot*.npy"])
def test_many_files_beside_their_dark_frame(tmp_path, name):
    (folder := tmp_path / "frames").mkdir()
    np.save(folder / "shot-dark.npy", 7.0 * GAP)
    for number, frame in enumerate(INTENSITIES):
        np.save(folder / f"shot{number}.npy", frame + 7 * GAP)
    options = ["--instrument.kind=intensity", f"--instrument.dark={folder / 'shot-dark.npy'}"]
    assert_holds(recorded(tmp_path / name, *options), B)


def test_one_centre_between_pixels_is_found_for_all(tmp_path):
    frames = np.stack([intensities(x, (40, 40), (18.3, 21)) for x in OBJECTS])
    assert recorded(cxi(tmp_path / "a.cxi", frames)).offset == pytest.approx((0.3, 0), abs=0.02)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([B, B[:, :30]], "32×32 in .*0.npy and 30×32 in .*1.npy"),
        ([B, np.sqrt(INTENSITIES)], "in the corner, and others near the middle"),
        ([(1e4 * INTENSITIES).astype(int)], r"whole numbers.* --instrument\.kind=intensity"),
        ([0 * B], "blank"),
    ],
)
def test_patterns_that_are_unlike_or_ambiguous_are_refused(tmp_path, files, cause):
    for number, frames in enumerate(files):
        np.save(tmp_path / f"{number}.npy", frames)
    with pytest.raises(InputError, match=cause):
        recorded(tmp_path / "*.npy")


@pytest.mark.parametrize(
    ("beside", "cause"), [({"dimensionality": 3}, "volumes"), ({"data_space": "real"}, "real space")]
)
def test_what_is_no_stack_of_patterns_is_refused(tmp_path, beside, cause):
    with pytest.raises(InputError, match=cause):
        recorded(cxi(tmp_path / "a.cxi", np.tile(INTENSITIES, (2, 1, 1)), **beside))


def test_a_message_names_the_option_that_training_takes(tmp_path):
    path = hdf5(tmp_path / "a.h5", {"frames": np.moveaxis(B, 0, 2)})
    with pytest.raises(InputError, match=r"--instrument\.last_axis"):
        recorded(path)
    assert_holds(recorded(path, "--instrument.last_axis=frames"), B)
