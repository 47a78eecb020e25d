"""The choices of a job. None leaves a choice to the file, or to the data."""

import math
import os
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
AXES = ("centre", "crop", "shape")
"""The settings that have one number for each axis."""


@dataclass(frozen=True)
class Settings:
    """Each field is the option of `deepphasecut reconstruct` of the same name.

    `mask`, `dark`, `flat` and `support` are files or arrays. `model` is a run, a shipped name or a model.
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
    background: float | None = None
    saturation: float | None = None
    keep_hot: bool = False
    keep_dead: bool = False
    crop: tuple[int, ...] | None = None
    bin: int = 1
    shape: tuple[int, ...] | None = None
    support: Any = None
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
        for name, least in (("bin", 1), ("starts", 2), ("seed", 0)):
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
                object.__setattr__(self, name, tuple(values))
                _check(name, values, *((Real, 0) if name == "centre" else (Integral, 2)), 2**31)
                if len(values) not in (2, 3):
                    raise InputError(f"{option(name)} takes 2 numbers, or 3 for a volume, not {len(values)}.")
        if len({len(getattr(self, name)) for name in AXES if getattr(self, name)} | self._stated_axes()) > 1:
            raise InputError("--centre, --crop, --shape and --volume disagree on the number of axes.")
        for first, second in (("method", "model"), ("method", "schedule"), ("shape", "support")):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise InputError(f"Give {option(first)} or {option(second)}, not both.")

    def _stated_axes(self) -> set[int]:
        return set() if self.volume is None else {2 + self.volume}

    @property
    def dimensions(self) -> int | None:
        """2 or 3, where a setting says which."""
        counts = [len(getattr(self, name)) for name in AXES if getattr(self, name)]
        return min([*counts, *self._stated_axes()], default=None)

    def recorded(self) -> dict[str, Any]:
        """Return the settings as JSON can hold them."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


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
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value) if value < math.inf else "inf"
    return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"
