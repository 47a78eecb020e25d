"""What CXI, NeXus, Eiger's and Hawk's HDF5 files state about their frames."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from deepphasecut.formats.frames import Kind, Stack, Stated, holds_images, stack_of
from deepphasecut.formats.named import PIXEL_MASK, kind_named, stated_by_names

CXI_DEFECTS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x200 | 0x400
CXI_SUPPORT = 0x10000
NEXUS_DEFECTS = 0xFFFF
EIGER_BLOCK = re.compile(r"/entry/data/data_\d{6}")
JOULE_METRES = 1.98644586e-25
"""A photon's energy times its wavelength."""
_UNITS = {
    "m meter metre j joule": 1,
    "cm centimeter centimetre": 1e-2,
    "mm millimeter millimetre": 1e-3,
    "um μm micron micrometer micrometre": 1e-6,
    "nm nanometer nanometre": 1e-9,
    "a å angstrom ångström angstroem": 1e-10,
    "pm": 1e-12,
    "ev": 1.602176634e-19,
    "kev": 1.602176634e-16,
}
_SI = {name: factor for names, factor in _UNITS.items() for name in names.split()}


def stated_in(items: Mapping[str, Any], aliases: Sequence[str]) -> Stated:
    """Read the neighbours of a data set that goes by the paths in `aliases`."""
    beside = {
        name: item
        for group in _groups(items, aliases)
        for name, item in items.items()
        if name.rpartition("/")[0] == group and isinstance(item, h5py.Dataset)
    }
    fields = {name.rpartition("/")[2]: item for name, item in reversed(beside.items())}
    stated = stated_by_names(aliases[0], beside)
    if {"scaled", "shifted", "phased"} <= fields.keys():
        return replace(
            stated,
            kind="amplitude" if _number(fields["scaled"]) else "intensity",
            in_corner=bool(_number(fields["shifted"])),
            marks_bad=lambda flags: flags == 0,
        )

    cxi = "/cxi_version" in items or bool(re.match(r"/entry_\d+/\w+_\d+/", aliases[0]))
    masks = [
        stack_of(item, name)
        for name, item in beside.items()
        if PIXEL_MASK.fullmatch(name.rpartition("/")[2]) and holds_images(item) and name not in aliases
    ]
    if masks:
        stated = replace(stated, mask=functools.reduce(_either, masks), marks_bad=None)
    if stated.mask is not None and stated.marks_bad is None:
        defects = NEXUS_DEFECTS if masks else CXI_DEFECTS * cxi
        if defects:
            stated = replace(stated, marks_bad=lambda flags: flags.astype(np.int64) & defects != 0)
    shifted, dimensions = _number(fields.get("is_fft_shifted")), _number(fields.get("dimensionality"))
    counted = cxi or any(
        EIGER_BLOCK.fullmatch(alias) or _is_detector(alias.rpartition("/")[0], items) for alias in aliases
    )
    detected = counted or any(_is_detector(group, items) for group in _groups(items, aliases))
    return replace(
        stated,
        kind=_kind(items[aliases[0]], fields) or stated.kind or ("intensity" if counted else None),
        in_corner=None if shifted is None else bool(shifted),
        centre=_centre(fields, 3 if dimensions == 3 else 2),
        volume=None if dimensions is None else dimensions == 3,
        real_space=text_of(fields.get("data_space")) == "real"
        or text_of(fields.get("data_type")) in ("electron density", "autocorrelation"),
        last_axis="columns" if detected else None,
        saturation=_number(fields.get("saturation_value"))
        or _number(fields.get("countrate_correction_count_cutoff")),
        metres=_field_of_view(fields, cxi),
    )


def text_of(stored: Any) -> str:
    """Return the string in an attribute or a small data set, and "" for anything else."""
    values = _few(stored)
    text = values[0] if len(values) == 1 else ""
    return (text.decode(errors="replace") if isinstance(text, bytes) else str(text)).strip()


def _groups(items: Mapping[str, Any], aliases: Sequence[str]) -> list[str]:
    """Return the groups that describe a data set: its own, then its entry's only detector and beam."""
    groups = [alias.rpartition("/")[0] for alias in aliases]
    if any(re.search(r"/image_\d+$", group) for group in groups):
        return groups  # A processed image no longer has the detector's pixels.
    entry = [name for name in items if name.split("/")[1:2] == aliases[0].split("/")[1:2]]
    detectors = [name for name in entry if _is_detector(name, items)]
    beams = [name for name in entry if re.search(r"/(source_1|beam|monochromator)$", name)]
    groups += detectors if len({items[name] for name in detectors}) == 1 else []
    return [*groups, *(name for group in groups if (name := f"{group}/detectorSpecific") in items), *beams]


def _either(first: Stack, second: Stack) -> Stack:
    """Join two masks, each of which is for all frames or has one for each."""
    if first.shape[-2:] != second.shape[-2:] or len({len(first), len(second)} - {1}) > 1:
        raise ValueError(f"its masks {first.name} and {second.name} differ in shape")
    fewer, more = sorted((first, second), key=len)

    def frames() -> Iterator[np.ndarray]:
        others = itertools.repeat(next(fewer.frames())) if len(fewer) == 1 else fewer.frames()
        for flags, other in zip(more.frames(), others, strict=False):
            yield flags.astype(np.int64) | other.astype(np.int64)

    return Stack(more.shape, frames, name=first.name)


def _is_detector(name: str, items: Mapping[str, Any]) -> bool:
    return isinstance(items[name], h5py.Group) and (
        bool(re.search(r"/detector_\d+$", name)) or text_of(items[name].attrs.get("NX_class")) == "NXdetector"
    )


def _kind(array: h5py.Dataset, fields: Mapping[str, Any]) -> Kind | None:
    return kind_named(text_of(fields.get("data_type"))) or kind_named(text_of(array.attrs.get("units")))


def _centre(fields: Mapping[str, Any], dimensions: int) -> tuple[float, ...] | None:
    """Both formats give x first, and count from the outer corner of the first pixel."""
    place = _few(fields.get("image_center"))[:dimensions]
    if not len(place):
        place = np.array([_beam_in_pixels(fields, axis) for axis in "xy"])
    usable = len(place) == dimensions and place.dtype.kind in "uif" and np.isfinite(place).all()
    return tuple(float(index) - 0.5 for index in place[::-1]) if usable else None


def _beam_in_pixels(fields: Mapping[str, Any], axis: str) -> float:
    item = fields.get(f"beam_center_{axis}")
    if (number := _number(item)) is None:
        return np.nan
    if _unit(item) in ("", "pixel", "px"):
        return number
    return number * _SI.get(_unit(item), np.nan) / (_in_si(fields.get(f"{axis}_pixel_size")) or np.nan)


def _unit(item: Any) -> str:
    """Normalising makes one sign of the two for micro, and of the two for ångström."""
    text = "" if item is None else text_of(item.attrs.get("units"))
    return unicodedata.normalize("NFKC", text).lower().removesuffix("s")


def _in_si(item: Any, by_default: bool = False) -> float:
    """Return 0 where the number or its unit is unknown."""
    return (_number(item) or 0) * _SI.get(_unit(item), by_default and not _unit(item))


def _field_of_view(fields: Mapping[str, Any], cxi: bool) -> tuple[float, ...] | None:
    def si(*names: str) -> float:
        return _in_si(next((fields[name] for name in names if name in fields), None), cxi)

    energy = si("energy", "incident_energy")
    wavelength = si("wavelength", "incident_wavelength") or (energy and JOULE_METRES / energy)
    distance, pixels = si("distance", "detector_distance"), (si("y_pixel_size"), si("x_pixel_size"))
    if not all(0 < value < np.inf for value in (wavelength, distance, *pixels)):
        return None
    return tuple(wavelength * distance / pixel for pixel in pixels)


def _number(stored: Any) -> float | None:
    values = _few(stored)
    return float(values[0]) if len(values) == 1 and values.dtype.kind in "buif" else None


def _few(stored: Any) -> np.ndarray:
    """Return the values of metadata. Long arrays, such as one value for each frame, count as absent."""
    if isinstance(stored, h5py.Dataset):
        stored = stored[()] if 0 < (stored.size or 0) <= 3 else None
    return np.ravel(() if stored is None else stored)
