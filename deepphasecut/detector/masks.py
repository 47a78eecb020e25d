"""Which pixels a mask marks as bad, whichever way round it was written."""

from dataclasses import replace

import numpy as np

from deepphasecut.formats.frames import Stated
from deepphasecut.formats.recordings import Exposure
from deepphasecut.runtime.errors import InputError

FEW = 1 / 3
"""Where nothing else tells, the bad pixels are the side of a mask that covers no more than this."""


def with_bad_pixels(exposure: Exposure, values: np.ndarray, marks: str | None) -> Exposure:
    """Make the mask true where a pixel is bad. `marks` is what non-zero stands for.

    `values` are the pattern's, or for a scan each pixel's highest.
    """
    if exposure.mask is None:
        return exposure
    bad, reason = _bad(exposure.mask, exposure.stated, values, marks)
    return replace(exposure, mask=bad, steps=exposure.steps | {"mask": reason})


def _bad(mask: np.ndarray, stated: Stated, values: np.ndarray, marks: str | None) -> tuple[np.ndarray, str]:
    marked = mask != 0
    if marks is not None:
        return marked == (marks == "bad"), f"non-zero is {marks}, as given"
    if stated.marks_bad is not None:
        return stated.marks_bad(mask), "by the file's convention"
    if marked.all() or not marked.any():
        return np.zeros_like(marked), "it is the same everywhere"
    for bad, meaning in ((marked, "bad"), (~marked, "good")):
        shown, hidden = np.broadcast_arrays(values, bad)
        if _blank(shown[hidden]) and not _blank(shown[~hidden]):
            return bad, f"non-zero is {meaning}, as the bad side holds no signal"
    for bad, meaning in ((marked, "bad"), (~marked, "good")):
        if bad.mean() <= FEW:
            return bad, f"non-zero is {meaning}, as the bad side is the smaller"
    raise InputError(
        f"its mask is non-zero on {marked.mean():.0%} of the pixels, which may be the bad ones or the good. "
        "Give --mask-marks bad or --mask-marks good, for what non-zero means."
    )


def _blank(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool((finite == finite[:1]).all())
