"""The choices of a job. None leaves a choice to the file, or to the data."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from deepphasecut.runtime.errors import InputError, check_choice

CHOICES = {
    "kind": ("intensity", "amplitude"),
    "last_axis": ("columns", "frames", "colour"),
    "origin": ("corner", "middle"),
    "mask_marks": ("bad", "good"),
    "constraint": ("nonnegative", "real", "complex"),
}
AXES = ("centre", "crop", "bin", "shape")
"""The settings that have one number for each axis. For `crop` and `bin`, one may stand for all."""
GEOMETRY = (
    *("spec", "diffractometer", "angles", "rocking", "step"),
    *("energy", "distance", "pixel_size", "detector_axes", "direct_beam"),
)
"""Any of these asks for a volume with a whole geometry."""
_RANGES = {
    "energy": (0.01, 1000, "keV"),
    "distance": (1e-3, 50, "metres"),
    "pixel_size": (1e-7, 0.01, "metres"),
}
"""Wide enough for any beamline, and narrow enough to catch another unit."""


@dataclass(frozen=True)
class Settings:
    """Each field is the option of `deepphasecut reconstruct` of the same name.

    `mask`, `dark`, `flat`, `support` and `init` are files or arrays.
    `model` is a run, a shipped name or a model.
    """

    dataset: str | None = None
    volume: bool | None = None
    last_axis: str | None = None
    gamma: float | str | None = None
    kind: str | None = None
    origin: str | None = None
    centre: tuple[float, ...] | None = None
    mask: Any = None
    mask_marks: str | None = None
    dark: Any = None
    flat: Any = None
    roi: tuple[int, ...] | None = None
    background: float | None = None
    saturation: float | None = None
    keep_hot: bool = False
    keep_dead: bool = False
    keep_strays: bool = False
    crop: int | tuple[int, ...] | None = None
    bin: int | tuple[int, ...] | None = None
    spec: str | os.PathLike[str] | None = None
    scan: int | str | None = None
    diffractometer: str | None = None
    angles: Mapping[str, float] | None = None
    rocking: str | None = None
    step: float | None = None
    energy: float | None = None
    distance: float | None = None
    pixel_size: float | tuple[float, ...] | None = None
    detector_axes: tuple[str, ...] | None = None
    direct_beam: tuple[float, ...] | None = None
    shape: tuple[int, ...] | None = None
    support: Any = None
    init: Any = None
    threshold: float | None = None
    constraint: str | None = None
    method: str | None = None
    model: Any = None
    schedule: str | None = None
    blur: bool = True
    starts: int | None = None
    keep_starts: bool = False
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) is not None:
                check_choice(option(name), getattr(self, name), choices)
        for name, least in (("starts", 2), ("seed", 0)):
            _check(
                name,
                [] if name == "starts" and self.starts is None else [getattr(self, name)],
                Integral,
                least,
                2**31,
            )
        for name, most in (("background", math.inf), ("saturation", math.inf), ("threshold", 0.9)):
            _check(name, [] if getattr(self, name) is None else [getattr(self, name)], Real, 0, most)
        if self.gamma not in (None, "srgb"):
            try:
                object.__setattr__(self, "gamma", float(self.gamma or 0))
            except (TypeError, ValueError):
                raise InputError(f"--gamma takes srgb or a number such as 2.2, not {self.gamma!r}.") from None
            _check("gamma", [self.gamma], Real, 1, 4)
        for name in AXES:
            if (values := getattr(self, name)) is not None:
                values = _several(values)
                least = {"centre": 0, "bin": 1}.get(name, 2)
                _check(name, values, Real if name == "centre" else Integral, least, 2**31)
                for_all = len(values) == 1 and name in ("crop", "bin")
                if not for_all and len(values) not in (2, 3):
                    raise InputError(f"{option(name)} takes 2 numbers, or 3 for a volume, not {len(values)}.")
                object.__setattr__(self, name, values[0] if for_all else values)
        self._check_geometry()
        if len(self._stated_axes()) > 1:
            raise InputError(
                "--centre, --crop, --bin, --shape, --volume and the geometry disagree on the number of axes."
            )
        for first, second in (
            ("method", "model"),
            ("method", "schedule"),
            ("method", "init"),
            ("shape", "support"),
        ):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise InputError(f"Give {option(first)} or {option(second)}, not both.")

    def _check_geometry(self) -> None:
        for name in ("roi", "pixel_size", "detector_axes", "direct_beam"):
            if (values := getattr(self, name)) is not None:
                values = _several(values)
                values *= 2 if name == "pixel_size" and len(values) == 1 else 1
                if len(values) != 2:
                    raise InputError(f"{option(name)} takes 2 values, for the rows and the columns.")
                object.__setattr__(self, name, values)
        _check("roi", self.roi or (), Integral, 0, 2**31)
        _check("direct_beam", self.direct_beam or (), Real, -(10**6), 10**6)
        _check("angles", (self.angles or {}).values(), Real, -720, 720)
        _check("step", [] if self.step is None else [self.step], Real, -10, 10)
        for name in _RANGES:
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        if self.step == 0:
            raise InputError("--step is 0, but the sample must turn from frame to frame.")
        axes = " ".join(map(str, self.detector_axes or ()))
        if axes and not re.fullmatch(r"x[+-] y[+-]|y[+-] x[+-]", axes):
            raise InputError(f"--detector-axes takes one of x+ and x-, and one of y+ and y-, not {axes!r}.")
        if (self.spec is None) != (self.scan is None):
            raise InputError("Give --spec and --scan together: the SPEC file, and the scan's number in it.")
        if self.scan is not None and not re.fullmatch(r"\d+(\.[1-9]\d*)?", str(self.scan)):
            raise InputError(
                f"--scan takes a number such as 54, or 54.2 for its second use, not {self.scan!r}."
            )

    def _stated_axes(self) -> set[int]:
        counts = {len(values) for name in AXES if isinstance(values := getattr(self, name), tuple)}
        counts |= {3 for name in GEOMETRY if getattr(self, name) is not None}
        return counts | (set() if self.volume is None else {2 + self.volume})

    @property
    def dimensions(self) -> int | None:
        """2 or 3, where a setting says which."""
        return min(self._stated_axes(), default=None)

    def along_axes(self, name: str, axes: int) -> tuple[int, ...] | None:
        """Return `crop` or `bin` with a number for each axis."""
        values = getattr(self, name)
        return (int(values),) * axes if isinstance(values, Integral) else values

    def recorded(self) -> dict[str, Any]:
        """Return the settings as JSON can hold them."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_number(name: str, values: Any) -> None:
    """Refuse an energy or a length that must be in another unit."""
    least, most, unit = _RANGES[name]
    for value in _several(values):
        if not (isinstance(value, Real) and least <= float(value) <= most):
            raise InputError(
                f"{option(name)} is in {unit}, from {least:g} to {most:g}, and can't be {value!r}."
            )


def _several(values: Any) -> tuple:
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def _check(name: str, values: Any, kind: type, least: float, most: float) -> None:
    for value in values:
        if not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
            number = "a whole number" if kind is Integral else "a number"
            raise InputError(f"{option(name)} takes {number} from {least} to {most}, not {value!r}.")


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value) if value < math.inf else "inf"
    return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"
