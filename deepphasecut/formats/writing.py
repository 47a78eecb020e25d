"""Writing objects with their supports, uncertainties and record, one object in memory at a time."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tifffile
from numpy.lib import format as npy
from PIL import Image

from deepphasecut.formats.conventions import CXI_SUPPORT
from deepphasecut.formats.vti import write_vti
from deepphasecut.runtime.files import FileForHdf5

CXI_VERSION = 160
_UNITS = {"phase": "rad", "displacement": "nm"}
_UNCERTAINTY = "{stem}.uncertainty{suffix}"


@dataclass(frozen=True)
class Series:
    shape: tuple[int, ...]
    """With a leading axis if it is a stack."""
    dtype: np.dtype
    items: Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Maps:
    """A volume's maps, indexed by z, y and x, about the origin."""

    arrays: dict[str, np.ndarray]
    spacing: float
    scattering_vector: np.ndarray | None
    """In radians a nanometre. With it the spacing is in nanometres, and without it in voxels."""

    @property
    def origin(self) -> np.ndarray:
        """The first voxel's x, y and z."""
        return -self.spacing * (np.array(self.arrays["magnitude"].shape[::-1]) - 1) / 2


@dataclass(frozen=True)
class Contents:
    objects: Series
    supports: Series
    uncertainties: Series
    """A standard deviation for each pixel, in the objects' units."""
    record: dict[str, Any]
    """The format's version, the settings, and under "patterns" the evidence for each object."""
    maps: Callable[[], Iterator[Maps]] = lambda: iter(())
    """For each object, if they are volumes."""


Writer = Callable[[Path, Contents], None]


def parts_of(path: Path) -> dict[Path, Writer]:
    """Return the files that make up an output, with the one that the user named last."""
    *others, (_, main) = WRITERS[path.suffix.lower()].items()
    names = {"name": path.name, "stem": path.stem, "suffix": path.suffix}
    return {path.with_name(name.format(**names)): writer for name, writer in others} | {path: main}


def _json(path: Path, contents: Contents) -> None:
    path.write_text(_text(contents.record, indent=1))


def _text(record: dict[str, Any], indent: int | None = None) -> str:
    """JSON has no NaN and no infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(record), parse_constant=lambda _: None), indent=indent)


def _npy(path: Path, series: Series) -> None:
    with path.open("wb") as file:
        header = {"descr": npy.dtype_to_descr(series.dtype), "fortran_order": False, "shape": series.shape}
        npy.write_array_header_1_0(file, header)
        for item in series.items():
            file.write(item.tobytes())


def _tiff(path: Path, series: Series) -> None:
    pages = (page for item in series.items() for page in item.reshape(-1, *item.shape[-2:]))
    tifffile.imwrite(path, pages, shape=series.shape, dtype=series.dtype, photometric="minisblack")


def _png(path: Path, series: Series, shade: Callable[[np.ndarray], np.ndarray]) -> None:
    (item,) = series.items()
    Image.fromarray(np.round(65535 * shade(item).astype(float)).astype(np.uint16)).save(path, "PNG")


def _uncertainty_png(path: Path, contents: Contents) -> None:
    """It has the grey scale of the object's picture, so that the two can be compared."""
    (x,) = contents.objects.items()
    _png(path, contents.uncertainties, lambda deviation: (deviation / (np.abs(x).max() or 1)).clip(max=1))


def _brightness(x: np.ndarray) -> np.ndarray:
    return np.abs(x) / (np.abs(x).max() or 1)


def _turns(x: np.ndarray) -> np.ndarray:
    return np.where(x == 0, 0, np.angle(x)).clip(-np.pi, np.pi) / (2 * np.pi) + 0.5


def _hdf5(path: Path, contents: Contents) -> None:
    with FileForHdf5(path) as stream, h5py.File(stream, "w") as file:
        _stream(file, "object", contents.objects).attrs["data_space"] = "real"
        _stream(file, "support", contents.supports)
        _stream(file, "uncertainty", contents.uncertainties)
        _evidence(file, contents.record)
        _maps(file, contents)
        file.attrs["signal"] = "object"


def _cxi(path: Path, contents: Contents) -> None:
    supports = contents.supports
    with FileForHdf5(path) as stream, h5py.File(stream, "w") as file:
        file["cxi_version"] = CXI_VERSION
        image = file.create_group("entry_1/image_1")
        data = _stream(image, "data", contents.objects)
        error = _stream(image, "data_error", contents.uncertainties)
        support = _stream(image, "support", supports)
        flags = Series(
            supports.shape, np.dtype("u4"), lambda: (s.astype("u4") * CXI_SUPPORT for s in supports.items())
        )
        mask = _stream(image, "mask", flags)
        image["data_space"], image["data_type"], image["is_fft_shifted"] = "real", "electron density", 0
        shape = next(supports.items()).shape
        image["dimensionality"] = len(shape)
        image["process_1/program"] = "deepphasecut"
        _evidence(image["process_1"], contents.record)
        _maps(file["entry_1"], contents)
        file["entry_1/data_1/data"] = h5py.SoftLink(data.name)
        file["entry_last"] = h5py.SoftLink("/entry_1")
        patterns, stacked = contents.record["patterns"], data.ndim > len(shape)
        _image_size(image, shape, [pattern["pixel_metres"] for pattern in patterns])
        if stacked:
            names = [json.dumps([pattern["file"], pattern["frame"]]) for pattern in patterns]
            file["entry_1/experiment_identifier"] = names
            for group in (image, file["entry_1/data_1"]):
                group["experiment_identifier"] = h5py.SoftLink("/entry_1/experiment_identifier")
            for stored in (data, error, support, mask):
                stored.attrs["axes"] = ":".join(["experiment_identifier", *"zyx"[-len(shape) :]])
        # NeXus's attributes lead a viewer such as silx to the object. It would misread CXI's own axes.
        file.attrs["default"] = "entry_1"
        file["entry_1"].attrs.update(NX_class="NXentry", default="data_1")
        file["entry_1/data_1"].attrs.update(NX_class="NXdata", signal="data", axes=["."] * data.ndim)


def _maps(parent: h5py.Group, contents: Contents) -> None:
    """Each object that has a geometry gets an NXdata group, which viewers draw with its axes."""
    for number, maps in enumerate(contents.maps(), start=1):
        if maps.scattering_vector is None:
            continue
        group = parent.create_group(f"maps_{number}")
        group.attrs.update(NX_class="NXdata", signal="magnitude", axes=["z", "y", "x"])
        for name, values in maps.arrays.items():
            group[name] = values
        for name, first, side in zip("xyz", maps.origin, group["magnitude"].shape[::-1], strict=True):
            group[name] = first + maps.spacing * np.arange(side)
        group["scattering_vector"] = maps.scattering_vector
        for name, unit in (_UNITS | dict.fromkeys("xyz", "nm") | {"scattering_vector": "1/nm"}).items():
            group[name].attrs["units"] = unit


def _vti(path: Path, contents: Contents) -> None:
    (maps,) = contents.maps()
    fields = {} if maps.scattering_vector is None else {"scattering_vector": maps.scattering_vector}
    write_vti(path, maps.arrays, maps.origin, maps.spacing, fields)


def _image_size(image: h5py.Group, shape: tuple[int, ...], pixels: list[list[float] | None]) -> None:
    """Write the width, height and depth in metres, once or for each object, if all of them have one."""
    if all(pixels):
        sizes = np.pad(np.multiply(np.array(pixels), shape)[:, ::-1], ((0, 0), (0, 3 - len(shape))))
        image["image_size"] = sizes[0] if (sizes == sizes[0]).all() else sizes
        if image["image_size"].ndim > 1:
            image["image_size"].attrs["axes"] = "experiment_identifier:dimension"


def _stream(group: h5py.Group, name: str, series: Series) -> h5py.Dataset:
    stored = group.create_dataset(name, series.shape, series.dtype)
    for number, item in enumerate(series.items()):
        stored[number if item.ndim < stored.ndim else ...] = item
    return stored


def _evidence(group: h5py.Group, record: dict[str, Any]) -> None:
    group["record"], group["format"], group["seed"] = (
        _text(record),
        record["format"],
        record["settings"]["seed"],
    )
    for name in ("residual", "converged", "agreement", "resolution"):
        group[name] = [pattern[name] for pattern in record["patterns"]]


def _beside(write: Callable[[Path, Series], None]) -> dict[str, Writer]:
    """For a format that holds one array and nothing else."""
    return {
        "{name}.json": _json,
        "{stem}.support{suffix}": lambda path, contents: write(path, contents.supports),
        _UNCERTAINTY: lambda path, contents: write(path, contents.uncertainties),
        "{name}": lambda path, contents: write(path, contents.objects),
    }


WRITERS: dict[str, dict[str, Writer]] = {
    ".cxi": {"{name}": _cxi},
    ".h5": {"{name}": _hdf5},
    ".vti": {"{name}.json": _json, "{name}": _vti},
    ".npy": _beside(_npy),
    ".tif": _beside(_tiff),
    ".tiff": _beside(_tiff),
    ".png": {"{stem}.phase{suffix}": lambda path, contents: _png(path, contents.objects, _turns)}
    | _beside(lambda path, series: _png(path, series, _brightness))
    | {_UNCERTAINTY: _uncertainty_png},
}
