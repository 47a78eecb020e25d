"""Where a rocking scan samples reciprocal space, and so where the object's voxels lie.

The laboratory's frame is that of CXI and NeXus: z along the beam, y up, and x = y × z. A circle `y+` turns
right-handedly about y as its angle grows, and `y-` the other way. The scattering vector is q = k′ − k, with
|k| = 2π/λ. Like `centres`, this works on NumPy.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from deepphasecut.runtime.errors import InputError

KEV_NANOMETRES = 1.23984198
"""A photon's energy times its wavelength."""
AXES = {
    f"{name}{sign}": int(f"{sign}1") * axis
    for name, axis in zip("xyz", np.eye(3), strict=True)
    for sign in "+-"
}
NAMED = {
    "34idc": "th:y+ chi:z- phi:y+ / del:y+ gam:x-",
    "id01": "mu:y- eta:x- phi:y- / nu:y- del:x-",
    "p10": "mu:y+ om:x- chi:z+ phi:y- / gam:y+ del:x-",
    "psic": "mu:y+ eta:x- chi:z+ phi:x- / nu:y+ del:x-",
    "fourc": "th:x- chi:z+ phi:x- / tth:x-",
}
_SHORT = {"theta": "th", "two theta": "tth", "omega": "om", "delta": "del", "gamma": "gam"}
_CIRCLES = r"(\s*\w+:[xyz][+-])*\s*"
GRAZING = 0.01
"""The least share of its greatest speed at which the peak must cross the Ewald sphere."""
Circles = Mapping[str, np.ndarray]
"""The axis of each motor while all angles are 0, outermost first."""


def mnemonic(motor: str) -> str:
    return _SHORT.get(motor.lower(), motor.lower())


@dataclass(frozen=True)
class Diffractometer:
    sample: Circles
    detector: Circles

    @classmethod
    def of(cls, description: str) -> Self:
        text = NAMED.get(description.lower(), description).replace(",", " ")
        if not re.fullmatch(f"{_CIRCLES}/{_CIRCLES}", text):
            raise InputError(
                f"--diffractometer takes {', '.join(NAMED)}, or the sample's and the detector's circles, "
                f"as in {NAMED['fourc']!r}. It is {description!r}."
            )
        sample, detector = (
            {mnemonic(name): AXES[axis] for name, axis in re.findall(r"(\w+):(..)", part)}
            for part in text.split("/")
        )
        if len(sample | detector) < text.count(":"):
            raise InputError(f"--diffractometer {description!r} names a circle twice.")
        return cls(sample, detector)


def turned(circles: Circles, degrees: Mapping[str, float], vectors: np.ndarray) -> np.ndarray:
    """Return vectors that are fixed to the innermost circle, in the laboratory's frame."""
    for name, axis in reversed(list(circles.items())):
        vectors = Rotation.from_rotvec(axis * degrees[name], degrees=True).apply(vectors)
    return vectors


@dataclass(frozen=True)
class Sampling:
    """Of an object, in the laboratory's frame while the sample is at the peak."""

    voxel: np.ndarray
    """In nanometres. Row i is the step to the next voxel along the array's axis i."""
    scattering_vector: np.ndarray
    """In radians a nanometre."""


@dataclass(frozen=True)
class Geometry:
    energy: float
    """In keV."""
    placement: np.ndarray
    """In metres: from the sample to one pixel, then to the next row and to the next column."""
    pixel: tuple[float, ...] | None
    """Which pixel that is. None stands for the peak's."""
    rocking: np.ndarray
    """The sample's turn from one frame to the next: its axis, times radians."""

    def reciprocal(self, peak: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return q at a row and a column, and as rows its steps for a frame, a row and a column."""
        arm, steps = self.placement[0], self.placement[1:]
        if self.pixel is not None:
            arm = arm + np.subtract(peak, self.pixel) @ steps
        wavenumber, distance = 2 * np.pi * self.energy / KEV_NANOMETRES, np.linalg.norm(arm)
        ray = arm / distance
        q = wavenumber * (ray - AXES["z+"])
        across = wavenumber * (steps - np.outer(steps @ ray, ray)) / distance
        # As the crystal turns one way, the detector's q moves the other way through its reciprocal space.
        rocked = -np.cross(self.rocking, q)
        if not abs(rocked @ ray) > GRAZING * np.linalg.norm(self.rocking) * np.linalg.norm(q):
            raise InputError(
                "the rocking doesn't move the peak through the detector's plane, so the frames aren't a "
                "volume. Check the rocking axis and the detector's angles."
            )
        return q, np.array([rocked, *across])

    def sampling(self, peak: Sequence[float], bins: Sequence[int], grid: Sequence[int]) -> Sampling:
        """The transform's exponent is −i Δq·r, so the grid's edges in q are dual to the voxel's."""
        q, steps = self.reciprocal(peak)
        return Sampling(2 * np.pi * np.linalg.inv(steps * np.multiply(bins, grid)[:, None]).T, q)
