"""VTK's XML image data, which ParaView opens."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

_TYPES = {"u1": "UInt8", "f4": "Float32", "f8": "Float64"}


def write_vti(
    path: Path,
    arrays: Mapping[str, np.ndarray],
    origin: Iterable[float],
    spacing: float,
    fields: Mapping[str, np.ndarray],
) -> None:
    """The arrays are indexed by z, y and x. `fields` hold for the whole image."""
    first, values = next(iter(arrays.items()))
    extent = " ".join(f"0 {side - 1}" for side in values.shape[::-1])
    root = Element(
        "VTKFile", type="ImageData", version="1.0", byte_order="LittleEndian", header_type="UInt64"
    )
    image = SubElement(
        root, "ImageData", WholeExtent=extent, Origin=_numbers(origin), Spacing=_numbers([spacing] * 3)
    )
    _add(SubElement(image, "FieldData"), fields)
    _add(SubElement(SubElement(image, "Piece", Extent=extent), "PointData", Scalars=first), arrays)
    ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _numbers(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def _add(parent: Element, arrays: Mapping[str, np.ndarray]) -> None:
    for name, values in arrays.items():
        kind = values.dtype.str[1:]
        data = values.astype(f"<{kind}").tobytes()
        array = SubElement(
            parent,
            "DataArray",
            type=_TYPES[kind],
            Name=name,
            NumberOfTuples=str(values.size),
            format="binary",
        )
        array.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
