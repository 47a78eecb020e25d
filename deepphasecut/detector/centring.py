"""The centre of a pattern, from what is stated and what the data show."""

import numpy as np
from numpy.typing import ArrayLike

from deepphasecut.formats.recordings import SMALL_VOLUME, Box
from deepphasecut.physics import centres

ON_A_PIXEL = 0.05
"""A centre that is found this near to a pixel's middle is taken to be on it."""
NEAR, CORE = 64, 96
"""The sides of the parts of a large volume that show its centre, and its fringes."""


def centre_of(
    intensity: np.ndarray,
    valid: np.ndarray,
    stated: tuple[float, ...] | None,
    cornered: bool,
    cropped: bool = True,
) -> tuple[np.ndarray, float, str]:
    """Return the centre, the symmetry about it, and how it was found. A raw scan isn't `cropped` to it."""
    shape = np.array(valid.shape)
    if stated is not None and (len(stated) != len(shape) or (abs(stated - shape / 2) >= shape / 2).any()):
        stated = None
    if valid.ndim == 3 and valid.size > SMALL_VOLUME:
        box = about(stated or shape // 2, NEAR, valid.shape)
        first = [span.start for span in box]
        within = stated and tuple(np.subtract(stated, first))
        centre, share, reason = centre_of(intensity[box], valid[box], within, cornered)
        return centre + first, share, reason
    symmetry = centres.friedel_symmetry(intensity, valid)
    # Patterns are mostly cropped about the beam, so the middle counts as stated until the data contradict it.
    expected, source = (
        (tuple(shape // 2 * 1.0), "the array's own") if stated is None else (stated, "as the file says")
    )
    if symmetry.share >= centres.SYMMETRIC:
        if cropped and not centres.contradicts(intensity, valid, symmetry.centre, expected):
            return np.array(expected), centres.symmetry_about(intensity, valid, expected), source
        centre = np.array(symmetry.centre)
        centre = np.where(abs(centre - centre.round()) < ON_A_PIXEL, centre.round(), centre)
        note = "" if stated is None else f", not the file's {point(stated)}"
        return centre, symmetry.share, f"from Friedel symmetry ({symmetry.share:.0%}){note}"

    centre, widths = centres.centroid(intensity, valid)
    if stated is not None or cornered or (cropped and (abs(centre - expected) < np.maximum(widths, 1)).all()):
        centre = np.array(expected)
    else:
        source = "from the centroid"
    note = f"Friedel symmetry is only {symmetry.share:.0%}, and an error here tilts the object's phase"
    return centre, symmetry.share, f"{source}. {note}"


def about(centre: ArrayLike, lengths: ArrayLike, shape: tuple[int, ...]) -> Box:
    """Return a box about a point, without what lies outside of the array."""
    half = np.divide(lengths, 2)
    first, stop = (np.floor(np.add(centre, 0.5) + by).clip(0, shape).astype(int) for by in (-half, half))
    return tuple(map(slice, first.tolist(), stop.tolist()))


def point(indices: object) -> str:
    return "(" + ", ".join(f"{index:.2f}" for index in np.asarray(indices)) + ")"
