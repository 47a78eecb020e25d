"""Which pixels a mask marks as bad, whichever way round it was written."""

import numpy as np

from deepphasecut.formats.recordings import Exposure
from deepphasecut.runtime.errors import InputError

FEW = 1 / 3
"""Where nothing else tells, the bad pixels are the side of a mask that covers no more than this."""


def masked(exposure: Exposure, marks: str | None) -> tuple[np.ndarray, str]:
    """Return true where a pixel is bad, and how that was decided. `marks` is what non-zero stands for."""
    if exposure.mask is None:
        return np.zeros(exposure.values.shape, bool), "none"
    marked = exposure.mask != 0
    if marks is not None:
        return marked == (marks == "bad"), f"non-zero is {marks}, as given"
    if exposure.stated.marks_bad is not None:
        return exposure.stated.marks_bad(exposure.mask), "by the file's convention"
    if marked.all() or not marked.any():
        return np.zeros_like(marked), "it is the same everywhere"
    for bad, meaning in ((marked, "bad"), (~marked, "good")):
        if _blank(exposure.values[bad]) and not _blank(exposure.values[~bad]):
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
