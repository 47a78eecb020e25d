"""What a file states about the measurement of a scan.

Vectors are in the laboratory's frame of CXI and NeXus: z along the beam, y up, and x = y × z.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Beamline:
    """None is what the file leaves unsaid. The first fields are the options of the same names."""

    energy: float | None = None
    distance: float | None = None
    pixel_size: tuple[float, ...] | None = None
    diffractometer: str | None = None
    detector_axes: tuple[str, ...] | None = None
    motors: dict[str, np.ndarray] = field(default_factory=dict)
    """Each has one position, or one for each frame. Angles are in degrees."""
    circles: dict[str, np.ndarray] = field(default_factory=dict)
    """The axes of the motors that turn the sample, outermost first."""
    placement: np.ndarray | None = None
    """In metres: from the sample to the first pixel's middle, to the next row, and to the next column."""
    regions: dict[tuple[int, ...], tuple[int, ...]] = field(default_factory=dict)
    """The detector's row and column at which frames of each shape begin."""

    def updated(self, other: "Beamline") -> Self:
        """Return this, with whatever the other states in its place."""
        stated = {name: value for name, value in vars(other).items() if value is not None}
        tables = {name: getattr(self, name) | stated[name] for name in ("motors", "circles", "regions")}
        return replace(self, **stated | tables)
