"""Training reads recorded patterns as `deepphasecut reconstruct` does, and refuses what it can't honour."""

import numpy as np
import pytest
from diffraction import intensities, specimen
from test_recordings import cxi, hdf5

from deepphasecut import InputError
from deepphasecut.datamodules import recorded

INTENSITIES = np.stack([intensities(specimen(seed=seed), (32, 32)) for seed in range(4)])
B = np.fft.ifftshift(np.sqrt(INTENSITIES), (1, 2))
GAP = np.indices((32, 32))[1] == 5


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPPHASECUT_CACHE", str(tmp_path / "cache"))


SAVERS = {
    "unstated.npy": lambda path: np.save(path, B),
    "counts.npz": lambda path: np.savez(path, counts=INTENSITIES, mask=np.zeros((32, 32))),
    "a.cxi": lambda path: cxi(path, INTENSITIES, mask=0x1000 * GAP, image_center=[16.5, 16.5, 0]),
    "amplitudes.cxi": lambda path: cxi(path, B, data_type="amplitude", is_fft_shifted=1),
    "dark.cxi": lambda path: cxi(path, INTENSITIES + 7 * GAP, data_dark=7 * GAP),
}


@pytest.mark.parametrize("name", SAVERS)
def test_what_a_file_states_is_honoured(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert recorded.object_shape(tmp_path / name) == (16, 16)
    found = [pattern for split in recorded.prepared(tmp_path / name).values() for pattern in split]
    np.testing.assert_allclose(found, B / np.linalg.norm(B, axis=(1, 2), keepdims=True), atol=1e-6)


@pytest.mark.parametrize(
    ("beside", "cause"),
    [
        ({"mask": 1 * GAP}, "frame 0, has masked pixels"),
        ({"mask": np.stack([0 * GAP] * 3 + [GAP])}, "frame 3, has masked pixels"),
        ({"saturation_value": 1}, "saturated"),
        ({"image_center": [14, 16.5, 0]}, "states its centre"),
        ({"dimensionality": 3}, "volumes"),
        ({"data_space": "real"}, "real space"),
    ],
)
def test_what_training_cannot_honour_is_refused(tmp_path, beside, cause):
    frames = np.tile(INTENSITIES, (2, 1, 1)) if "dimensionality" in beside else INTENSITIES
    with pytest.raises(InputError, match=cause):
        recorded.prepared(cxi(tmp_path / "a.cxi", frames, **beside))


def test_a_choice_that_training_has_no_option_for_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match="Training has no such option"):
        recorded.object_shape(hdf5(tmp_path / "a.h5", {"frames": np.moveaxis(B, 0, 2)}))
