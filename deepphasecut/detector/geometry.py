"""The geometry of a scan, from the options and its files. What they leave out is listed, not assumed."""

from typing import Any

import numpy as np

from deepphasecut.detector.settings import GEOMETRY, Settings, check_number
from deepphasecut.formats.beamline import Beamline
from deepphasecut.physics.diffractometers import AXES, Circles, Diffractometer, Geometry, mnemonic, turned
from deepphasecut.runtime.errors import InputError, check_choice

AT_REST = 0.01
"""In degrees: the jitter of a circle that stands still."""
_OF_THE_DETECTOR = ("distance", "pixel_size", "detector_axes", "direct_beam")


def geometry_of(beamline: Beamline, settings: Settings, frames: int) -> tuple[Geometry | None, str]:
    """Return the geometry and a line about it. It may be incomplete only if no option asks for one."""
    try:
        return _Sources(beamline, settings, frames).geometry()
    except InputError as error:
        if any(getattr(settings, name) is not None for name in GEOMETRY):
            raise
        stated = beamline.energy or beamline.distance or beamline.motors
        return None, "none, so lengths are in voxels" + f". In the file, {error}".rstrip(".") * bool(stated)


class _Sources:
    """An option comes before what a file states."""

    def __init__(self, beamline: Beamline, settings: Settings, frames: int) -> None:
        self._beamline, self._settings, self._frames = beamline, settings, frames
        self._missing: list[str] = []
        named = settings.diffractometer or beamline.diffractometer
        sample = {mnemonic(name): axis for name, axis in beamline.circles.items()}
        self._circles = Diffractometer.of(named) if named else Diffractometer(sample, {})
        self._given = {mnemonic(name): np.array([angle]) for name, angle in (settings.angles or {}).items()}
        if named or sample:
            for name in self._given:
                check_choice("circle in --angles", name, [*self._circles.sample, *self._circles.detector])
        motors = {mnemonic(name): at for name, at in beamline.motors.items() if np.isfinite(at).all()}
        self._motors = motors | self._given

    def geometry(self) -> tuple[Geometry, str]:
        energy = self._needed("energy", "the energy (--energy)")
        (placement, pixel), (name, step, axis) = self._detector(), self._rocking()
        if self._missing:
            listed = "; ".join(dict.fromkeys(self._missing))
            raise InputError(f"the geometry is incomplete. It lacks {listed}.")
        geometry = Geometry(energy, placement, pixel, np.radians(step) * axis)
        geometry.reciprocal(pixel or (0, 0))
        distance, height, width = np.linalg.norm(placement, axis=1)
        return geometry, (
            f"{energy:.5g} keV, pixels of {1e6 * height:.4g}×{1e6 * width:.4g} µm at {distance:.4g} m, "
            f"rocking {name} by {step:.4g}°"
        )

    def _needed(self, name: str, what: str) -> Any:
        value = getattr(self._settings, name) or getattr(self._beamline, name)
        if value is None:
            self._missing.append(what)
        elif name != "detector_axes":
            check_number(name, value)
        return value

    def _turned(self, circles: Circles, vectors: np.ndarray) -> np.ndarray:
        if unknown := [name for name in circles if name not in self._motors]:
            self._missing.append(f"the angle of {' and '.join(unknown)} (--angles)")
            return vectors
        return turned(circles, {name: self._motors[name].mean() for name in circles}, vectors)

    def _detector(self) -> tuple[np.ndarray, tuple[float, ...] | None]:
        """Return `Geometry.placement` and `Geometry.pixel`."""
        settings, arm = self._settings, self._circles.detector
        overridden = self._given.keys() & arm or any(getattr(settings, name) for name in _OF_THE_DETECTOR)
        if self._beamline.placement is not None and not overridden:
            if not (np.isfinite(self._beamline.placement).all() and np.linalg.det(self._beamline.placement)):
                raise InputError("the detector's position and its pixels' directions span no volume.")
            return self._beamline.placement, (0, 0)
        distance = self._needed("distance", "the detector's distance (--distance)")
        size = self._needed("pixel_size", "the pixels' size (--pixel-size)")
        axes = self._needed("detector_axes", "the directions of the rows and the columns (--detector-axes)")
        if not arm:
            self._missing.append("the detector's circles and their angles (--diffractometer, --angles)")
        directions = np.array([AXES[name] for name in ("z+", *(axes or ("y+", "x+")))])
        placement = self._turned(arm, directions * np.array([distance or 1, *(size or (1, 1))])[:, None])
        return placement, settings.direct_beam

    def _rocking(self) -> tuple[str, float, np.ndarray]:
        """Return the circle, its step in degrees, and its axis as the circles around it have turned it."""
        sample, step = self._circles.sample, self._settings.step
        ranges = {
            name: np.ptp(self._motors[name])
            for name in (*sample, *self._circles.detector)
            if name in self._motors
        }
        moving = [name for name, swept in ranges.items() if swept > AT_REST]
        if len(moving) > 1 or set(moving) - set(sample):
            raise InputError(
                f"the scan moves {' and '.join(moving)}. Only one circle may move, and it must be "
                "the sample's."
            )
        name = mnemonic(self._settings.rocking or next(iter(moving), ""))
        if step is None and name in moving:
            step = self._step(name)
        if not name:
            self._missing.append("the rocking axis (--rocking)")
        elif sample or name in AXES:
            check_choice("--rocking", name, [*sample, *AXES])
        else:
            self._missing.append(f"the axis of {name} (--diffractometer)")
        if step is None:
            self._missing.append("the rocking step (--step)")
        if name not in sample:
            return name, step or 0, AXES.get(name, np.zeros(3))
        outer = dict(list(sample.items())[: list(sample).index(name)])
        return name, step or 0, self._turned(outer, sample[name])

    def _step(self, name: str) -> float:
        angles = self._motors[name]
        if len(angles) != self._frames:
            raise InputError(
                f"the scan of {name} has {len(angles)} points, but there are {self._frames} frames. Check "
                "the scan's number, and that no frame is missing. For a part of a scan, give --step."
            )
        numbers = np.arange(len(angles))
        step, first = np.polyfit(numbers, angles, 1)
        strays = abs(angles - first - step * numbers)
        if strays.max() > abs(step) / 2:
            raise InputError(
                f"the steps of {name} are uneven: frame {strays.argmax()} is {strays.max():.3g}° off an even "
                f"scan by {step:.3g}°. To take it as even, give --step."
            )
        return float(step)
