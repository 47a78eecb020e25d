"""The small values of an HDF5 file: texts, numbers and their units."""

import unicodedata
from typing import Any

import h5py
import numpy as np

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
    "rad radian": 1,
    "deg degree °": np.pi / 180,
    "ev": 1.602176634e-19,
    "kev": 1.602176634e-16,
}
SI = {name: factor for names, factor in _UNITS.items() for name in names.split()}


def text_of(stored: Any) -> str:
    """Return the string in an attribute or a small data set, and "" for anything else."""
    values = few_of(stored)
    text = values[0] if len(values) == 1 else ""
    return (text.decode(errors="replace") if isinstance(text, bytes) else str(text)).strip()


def unit_of(item: Any) -> str:
    """Normalising makes one sign of the two for micro, and of the two for ångström."""
    text = "" if item is None else text_of(item.attrs.get("units"))
    return unicodedata.normalize("NFKC", text).lower().removesuffix("s")


def in_si(item: Any, by_default: bool = False) -> float:
    """Return 0 where the number or its unit is unknown."""
    return (number_of(item) or 0) * SI.get(unit_of(item), by_default and not unit_of(item))


def number_of(stored: Any) -> float | None:
    values = few_of(stored)
    return float(values[0]) if len(values) == 1 and values.dtype.kind in "buif" else None


def few_of(stored: Any) -> np.ndarray:
    """Return the values of metadata. Long arrays, such as one value for each frame, count as absent."""
    if isinstance(stored, h5py.Dataset):
        stored = stored[()] if 0 < (stored.size or 0) <= 3 else None
    return np.ravel(() if stored is None else stored)
