"""A written CXI file has what the format and other programs look for."""

import h5py
import numpy as np
import pytest

from deepphasecut.formats.recordings import arrays_of, opened
from deepphasecut.formats.writing import Contents, Series, parts_of


def write(path, objects, pixels, stacked):
    shape = objects.shape if stacked else objects.shape[1:]
    evidence = dict.fromkeys(("residual", "converged", "agreement", "resolution"), 1)
    patterns = [{"file": "é.h5", "frame": n, "pixel_metres": p, **evidence} for n, p in enumerate(pixels)]
    contents = Contents(
        Series(shape, objects.dtype, lambda: iter(objects)),
        Series(shape, np.dtype("u1"), lambda: iter((abs(objects) > 0.5).astype("u1"))),
        Series(shape, np.dtype("f8"), lambda: iter(0.1 * abs(objects))),
        {"format": 1, "settings": {"seed": 0}, "patterns": patterns},
    )
    parts_of(path)[path](path, contents)
    return h5py.File(path)


def test_one_object(tmp_path, rng):
    x = rng.random((1, 10, 12)) * 1j
    with write(tmp_path / "x.cxi", x, [[2e-9, 3e-9]], stacked=False) as file:
        image = file["entry_last/image_1"]
        np.testing.assert_array_equal(image["support"], abs(x[0]) > 0.5)
        np.testing.assert_allclose(image["image_size"], [36e-9, 20e-9, 0])
        assert "axes" not in image["data"].attrs
        entry = file[file.attrs["default"]]
        shown = entry[entry.attrs["default"]]
        np.testing.assert_array_equal(shown[shown.attrs["signal"]], x[0])
    with opened(tmp_path / "x.cxi", "object") as (name, stack):
        assert stack.stated.real_space and (next(arrays_of(name, stack, 2)) == x[0]).all()


@pytest.mark.parametrize(("shape", "axes"), [((2, 8, 9), "y:x"), ((2, 7, 8, 9), "z:y:x")])
def test_a_stack_names_its_axes(tmp_path, rng, shape, axes):
    with write(tmp_path / "x.cxi", rng.random(shape), [None, None], stacked=True) as file:
        for group in (file["entry_1/data_1"], file["entry_1/image_1"]):
            assert group["data"].attrs["axes"] == f"experiment_identifier:{axes}"
            assert len(set(group["experiment_identifier"])) == 2 and "image_size" not in group
        assert list(file["entry_1/data_1"].attrs["axes"]) == ["."] * len(shape)  # or silx looks for x and y


def test_objects_of_different_geometries_each_have_a_size(tmp_path, rng):
    with write(tmp_path / "x.cxi", rng.random((2, 8, 9)), [[1, 1], [2, 3]], stacked=True) as file:
        np.testing.assert_array_equal(file["entry_1/image_1/image_size"], [[9, 8, 0], [27, 16, 0]])
