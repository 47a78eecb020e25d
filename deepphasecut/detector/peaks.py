"""What may be wrong with a prepared Bragg peak: stray peaks, an early end, or fringes that are too fine."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from deepphasecut.detector.centring import CORE, about
from deepphasecut.formats.frames import sides
from deepphasecut.physics import fringes

CUT_OFF = 0.05
"""Of the peak's height. The first fringe of a cube stays just under it."""
_AXES = ("the rocking axis", "the detector's rows", "the detector's columns")
_WIDER = ("Scan a wider range", "Move the detector", "Move the detector")
_FINER = ("Scan in finer steps", "Move the detector farther away", "Move the detector farther away")


@dataclass(frozen=True)
class Peak:
    oversampling: tuple[float, ...]
    strays: np.ndarray
    """Other crystals' peaks, numbered from 1, with the centre in the middle of the array."""
    projections: tuple[np.ndarray, ...]
    """The sums along each axis, with the strays still in them."""
    warnings: tuple[str, ...]

    def findings(self, centre: np.ndarray, bins: tuple[int, ...]) -> dict[str, str]:
        """Return the lines of the report. Places are indices of the stored volume."""
        middle = np.array(self.strays.shape) // 2
        places = [
            str(
                tuple(
                    round(index)
                    for index in centre + ([(s.start + s.stop - 1) / 2 for s in box] - middle) * bins
                )
            )
            for box in filter(None, ndimage.find_objects(self.strays))
        ]
        left_out = f"{np.count_nonzero(self.strays):,} voxel(s) left out, about {', '.join(places)}"
        return {
            "oversampling": f"about {sides(self.oversampling)}",
            "stray peaks": left_out if places else "none",
        }


def examined(intensity: np.ndarray, valid: np.ndarray, background: float, keep_strays: bool) -> Peak:
    """The centre is in the middle of the arrays."""
    signal = (intensity - background) * valid
    core = about(np.array(valid.shape) // 2, CORE, valid.shape)
    fringe, aliased = (test(signal[core], valid[core]) for test in (fringes.oversampling, fringes.aliased))
    strays = np.zeros(valid.shape, np.uint8) if keep_strays else fringes.strays(intensity, valid, fringe)
    own, warnings = signal * (strays == 0), []
    for axis, name in enumerate(_AXES):
        heights = fringes.profile(own, axis)[fringes.profile(valid, axis)]
        if (share := max(heights[0], heights[-1]) / heights.max()) > CUT_OFF:
            warnings.append(
                f"The peak is cut off along {name}, at {share:.0%} of its height. "
                f"{_WIDER[axis]}, or crop less."
            )
        if aliased[axis]:
            warnings.append(
                f"The fringes are oversampled less than twice along {name}. {_FINER[axis]}, or bin less."
            )
    projections = tuple(intensity.sum(axis) for axis in range(3))
    return Peak(tuple(fringe.round(1).tolist()), strays, projections, tuple(warnings))
