"""What CXI, NeXus, Eiger's and Hawk's HDF5 files state about their frames."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from deepphasecut.formats.beamline import Beamline
from deepphasecut.formats.frames import Kind, Stack, Stated, holds_images, stack_of
from deepphasecut.formats.metadata import JOULE_METRES, SI, few_of, in_si, number_of, text_of, unit_of
from deepphasecut.formats.motors import with_motors
from deepphasecut.formats.named import PIXEL_MASK, kind_named, stated_by_names

CXI_DEFECTS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x200 | 0x400
CXI_SUPPORT = 0x10000
NEXUS_DEFECTS = 0xFFFF
EIGER_BLOCK = re.compile(r"/entry/data/data_\d{6}")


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
            kind="amplitude" if number_of(fields["scaled"]) else "intensity",
            in_corner=bool(number_of(fields["shifted"])),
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
    shifted, dimensions = number_of(fields.get("is_fft_shifted")), number_of(fields.get("dimensionality"))
    counted = cxi or any(
        EIGER_BLOCK.fullmatch(alias) or _is_detector(alias.rpartition("/")[0], items) for alias in aliases
    )
    detected = counted or any(_is_detector(group, items) for group in _groups(items, aliases))
    beamline = _beamline(fields, cxi)
    return replace(
        stated,
        kind=_kind(items[aliases[0]], fields) or stated.kind or ("intensity" if counted else None),
        in_corner=None if shifted is None else bool(shifted),
        centre=_centre(fields, 3 if dimensions == 3 else 2),
        volume=None if dimensions is None else dimensions == 3,
        real_space=text_of(fields.get("data_space")) == "real"
        or text_of(fields.get("data_type")) in ("electron density", "autocorrelation"),
        last_axis="columns" if detected else None,
        saturation=number_of(fields.get("saturation_value"))
        or number_of(fields.get("countrate_correction_count_cutoff")),
        metres=_field_of_view(beamline),
        beamline=lambda: with_motors(beamline, items, aliases[0]),
    )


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
    place = few_of(fields.get("image_center"))[:dimensions]
    if not len(place):
        place = np.array([_beam_in_pixels(fields, axis) for axis in "xy"])
    usable = len(place) == dimensions and place.dtype.kind in "uif" and np.isfinite(place).all()
    return tuple(float(index) - 0.5 for index in place[::-1]) if usable else None


def _beam_in_pixels(fields: Mapping[str, Any], axis: str) -> float:
    item = fields.get(f"beam_center_{axis}")
    if (number := number_of(item)) is None:
        return np.nan
    if unit_of(item) in ("", "pixel", "px"):
        return number
    return number * SI.get(unit_of(item), np.nan) / (in_si(fields.get(f"{axis}_pixel_size")) or np.nan)


def _beamline(fields: Mapping[str, Any], cxi: bool) -> Beamline:
    def si(*names: str) -> float | None:
        value = in_si(next((fields[name] for name in names if name in fields), None), cxi)
        return value if 0 < value < np.inf else None

    wavelength, height, width = (
        si("wavelength", "incident_wavelength"),
        si("y_pixel_size"),
        si("x_pixel_size"),
    )
    energy = JOULE_METRES / wavelength if wavelength else si("energy", "incident_energy")
    return Beamline(
        energy=energy and energy / SI["kev"],
        distance=si("distance", "detector_distance"),
        pixel_size=(height, width) if height and width else None,
        placement=_cxi_placement(fields) if cxi else None,
    )


def _cxi_placement(fields: Mapping[str, Any]) -> np.ndarray | None:
    corner, basis = fields.get("corner_position"), fields.get("basis_vectors")
    if corner is None or basis is None or corner.shape != (3,) or basis.shape not in ((2, 3), (3, 2)):
        return None
    steps = basis[()] if len(basis) == 2 else basis[()].T
    return np.array([corner[()] + steps.sum(0) / 2, *steps])


def _field_of_view(beamline: Beamline) -> tuple[float, ...] | None:
    if not (beamline.energy and beamline.distance and beamline.pixel_size):
        return None
    wavelength = JOULE_METRES / (beamline.energy * SI["kev"])
    return tuple(wavelength * beamline.distance / pixel for pixel in beamline.pixel_size)
