"""The motors of a NeXus file, and where its chains of `depends_on` put the sample and the detector.

A chain that is broken, or lacks a unit, states nothing.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import h5py
import numpy as np
from scipy.spatial.transform import Rotation

from deepphasecut.formats.beamline import Beamline
from deepphasecut.formats.metadata import SI, few_of, text_of, unit_of

MOST_POSITIONS = 2**20
AT_REST = 1e-4
"""In metres or radians: the jitter of a motor that stands still."""


class _Link(NamedTuple):
    name: str
    turns: bool
    vector: np.ndarray
    values: np.ndarray
    """In metres or radians."""
    offset: np.ndarray


def with_motors(beamline: Beamline, items: Mapping[str, Any], frames: str) -> Beamline:
    """Add what the entry of the data set `frames` says."""
    entry = {name: item for name, item in items.items() if name.split("/")[1:2] == frames.split("/")[1:2]}
    motors = {}
    for path, item in entry.items():
        parent, name = posixpath.split(path)
        if _is_motor(item) and parent.endswith("/positioners"):
            motors[name] = _degrees(item)
        elif _is_motor(item) and name == "value" and _class_of(entry[parent]) == "NXpositioner":
            motors[posixpath.basename(parent)] = _degrees(item)
    sample, module = (_only(entry, kind) for kind in ("NXsample", "NXdetector_module"))
    stage = _chain(items, sample, text_of(items.get(f"{sample}/depends_on")))
    circles = [link for link in reversed(stage) if link.turns]
    placement = _placement(items, module) if module else None
    return replace(
        beamline,
        motors=motors | {link.name: np.degrees(link.values) for link in circles},
        circles={link.name: link.vector for link in circles},
        placement=beamline.placement if placement is None else placement,
    )


def _class_of(item: Any) -> str:
    return text_of(item.attrs.get("NX_class")) if isinstance(item, h5py.Group) else ""


def _only(entry: Mapping[str, Any], kind: str) -> str:
    groups = {item: name for name, item in entry.items() if _class_of(item) == kind}
    return next(iter(groups.values())) if len(groups) == 1 else ""


def _is_motor(item: Any) -> bool:
    return (
        isinstance(item, h5py.Dataset) and item.dtype.kind in "uif" and 0 < (item.size or 0) <= MOST_POSITIONS
    )


def _degrees(item: h5py.Dataset) -> np.ndarray:
    values = np.ravel(item[()]).astype(float)
    return np.degrees(values) if unit_of(item).startswith("rad") else values


def _chain(items: Mapping[str, Any], group: str, target: str) -> list[_Link]:
    """Return the transformations from a component out to the floor."""
    links: dict[str, _Link] = {}
    while target not in (".", ""):
        path = posixpath.normpath(posixpath.join(group, target))
        item = items.get(path)
        if item is None or path in links or not _is_motor(item) or unit_of(item) not in SI:
            return []
        turns = text_of(item.attrs.get("transformation_type")) == "rotation"
        vector, offset = few_of(item.attrs.get("vector")), few_of(item.attrs.get("offset", np.zeros(3)))
        unit = text_of(item.attrs.get("offset_units")).lower() or ("" if turns else unit_of(item))
        if any(len(v) != 3 or v.dtype.kind not in "uif" for v in (vector, offset)) or not vector.any():
            return []
        if offset.any() and unit not in SI:
            return []
        group, name = posixpath.split(path)
        values = np.ravel(item[()]).astype(float) * SI[unit_of(item)]
        vector = vector / np.linalg.norm(vector) if turns else vector
        links[path] = _Link(name, turns, vector, values, offset * SI.get(unit, 0))
        target = text_of(item.attrs.get("depends_on"))
    return list(links.values())


def _placement(items: Mapping[str, Any], module: str) -> np.ndarray | None:
    steps, corner = [], np.zeros(3)
    for name in ("slow_pixel_direction", "fast_pixel_direction"):
        chain = _chain(items, module, name)
        if not chain or any(np.ptp(link.values) > AT_REST for link in chain):
            return None
        step, corner = chain[0].vector * chain[0].values.mean(), chain[0].offset
        for link in chain[1:]:
            motion = link.vector * link.values.mean()
            if link.turns:
                step, corner = Rotation.from_rotvec(motion).apply([step, corner])
            corner = corner + link.offset + (0 if link.turns else motion)
        steps.append(step)
    return np.array([corner + sum(steps) / 2, *steps])
