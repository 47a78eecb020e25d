"""Files of several named arrays: which holds the frames, and what the others say about them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from deepphasecut.formats.frames import Kind, Stack, Stated, holds_images, stack_of
from deepphasecut.runtime.errors import suggestion

SMALLEST_SIDE = 5
"""Smaller arrays are metadata, such as an affine matrix."""
PIXEL_MASK = re.compile(r"pixel_mask(_\d+)?")
_MASK = re.compile(rf"{PIXEL_MASK.pattern}|mask|valid")
_DARK = re.compile(r"(data_)?dark")
_OTHER = re.compile(r"support|flat_?field|data_white|data_error|errors|uncertainty|.*pixel_offset")


def candidates(arrays: Mapping[str, Any]) -> list[str]:
    """Return the names of the arrays of images. Masks and the like count only where there is no other."""
    images = [
        name
        for name, array in arrays.items()
        if holds_images(array) and sorted(array.shape)[-2] >= SMALLEST_SIDE
    ]
    return [name for name in images if not is_companion(name)] or images


def is_companion(name: str) -> bool:
    return any(kind.fullmatch(_last(name)) for kind in (_MASK, _DARK, _OTHER))


def choose(names: list[str], arrays: Mapping[str, Any], dataset: str | None) -> str:
    """Return the name that the user asked for, or else the only one of `names`."""
    listed = ", ".join(names) or "none"
    if dataset is None:
        if len(names) != 1:
            advice = ". Name one with --dataset" if names else ""
            raise ValueError(f"it must hold exactly one data set of images, but has {listed}{advice}")
        return names[0]
    for name in arrays:
        if name.strip("/") == dataset.strip("/"):
            return name
    raise ValueError(f"it has no data set {dataset!r}.{suggestion(dataset, names)} Its images are: {listed}")


def stated_by_names(name: str, beside: Mapping[str, Any]) -> Stated:
    """Return what an array's own name says, and the names of its neighbours."""

    def find(pattern: re.Pattern[str]) -> Stack | None:
        for other, array in beside.items():
            if pattern.fullmatch(_last(other)) and _last(other) != _last(name) and holds_images(array):
                return stack_of(array, other)
        return None

    mask = find(_MASK)
    says_valid = mask is not None and _last(mask.name) == "valid"
    marks_bad = (lambda flags: flags == 0) if says_valid else None
    return Stated(kind=kind_named(_last(name)), mask=mask, marks_bad=marks_bad, dark=find(_DARK))


def named_stack(arrays: Mapping[str, Any], dataset: str | None) -> Stack:
    name = choose(candidates(arrays), arrays, dataset)
    # In a struct, its own fields come first, and then those of the structs around it.
    near = sorted((other for other in arrays if name.startswith(_parent(other))), key=_parent, reverse=True)
    stated = stated_by_names(name, {other: arrays[other] for other in near})
    return replace(stack_of(arrays[name], name), stated=stated)


def kind_named(text: str) -> Kind | None:
    if re.fullmatch(r"intensit(y|ies)|counts?|photons?|adu", text.lower()):
        return "intensity"
    return "amplitude" if re.fullmatch(r"(unphased )?(amplitude|magnitude)s?", text.lower()) else None


def _last(name: str) -> str:
    return name.removeprefix(_parent(name)).rpartition("/")[2].lower()


def _parent(name: str) -> str:
    return name[: name.rfind(".") + 1]
