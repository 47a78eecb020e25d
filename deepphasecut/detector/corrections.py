"""From stored values to intensities, without the pixels that their own values rule out."""

import numpy as np

from deepphasecut.detector import defects
from deepphasecut.detector.overflow import wrapped
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.recordings import Exposure
from deepphasecut.runtime.errors import InputError

FEW_HOT = 0.01
"""A counting detector's dark frame is 0, except on under this share of its pixels."""


def corrected(
    exposure: Exposure, settings: Settings, steps: dict[str, str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the intensities, the valid pixels and the flat field. The mask is true on bad pixels."""
    kind, reason = first_of((settings.kind, "as given"), (exposure.stated.kind, "as the file says"))
    values = exposure.values
    if np.iscomplexobj(values):
        if kind == "intensity":
            raise InputError(
                "it is complex, so it doesn't hold intensities. --kind amplitude takes its modulus."
            )
        values, reason = np.abs(values), f"{reason} (the modulus of complex values)"
    steps["kind"] = f"{kind}, {reason}"

    def squared(stored: np.ndarray) -> np.ndarray:
        stored = np.nan_to_num(stored.astype(float), posinf=0, neginf=0)
        return stored * np.abs(stored) if kind == "amplitude" else stored

    bad = np.broadcast_to(False if exposure.mask is None else exposure.mask, values.shape)
    reason = steps.pop("mask", "")
    valid = without("mask", bad, np.ones(values.shape, bool), steps)
    steps["mask"] += f" ({reason})" * (exposure.mask is not None)
    dark = np.zeros(()) if exposure.dark is None else exposure.dark
    valid = without("not finite", ~(np.isfinite(values) & np.isfinite(dark)), valid, steps)
    raw = squared(values)
    valid = without("negative", defects.flagged(raw, valid), valid, steps)
    intensity = raw - squared(dark)
    steps["dark frame"] = "none" if exposure.dark is None else "subtracted"
    if 0 < np.count_nonzero(dark) < FEW_HOT * dark.size:
        valid = without("dark frame", np.broadcast_to(dark != 0, raw.shape), valid, steps)
        steps["dark frame"] += ": it is 0 on all others, so it marks bad pixels"
    flat, steps["flat field"] = np.broadcast_to(1.0, raw.shape), "none"
    if exposure.flat is not None:
        response = squared(exposure.flat)
        if not (response > 0).any():
            raise InputError("the flat field is 0 on all of its pixels that are used.")
        valid = without("flat field", np.broadcast_to(response <= 0, raw.shape), valid, steps)
        steps["flat field"] = f"in the model, with {steps['flat field'].replace('none', 'no pixel left out')}"
        flat = np.where(valid, response / np.median(response[response > 0]), 1)
        intensity = intensity / flat

    limit, _ = first_of((settings.saturation, ""), (exposure.stated.saturation, ""))
    full = defects.saturated(raw, valid) if limit is None else values >= limit
    spikes = np.zeros_like(valid) if settings.keep_hot else defects.hot(intensity, valid & ~full)
    if values.ndim == 3 and not settings.keep_hot:
        spikes |= defects.hot_throughout(intensity, valid)
    if limit is None:  # again, as the top of the range may have been that of flags or hot pixels
        full |= defects.saturated(raw, valid & ~full & ~spikes)
    valid = without("hot", spikes, without("saturated", full, valid, steps), steps)
    valid = without("integer overflow", wrapped(values, valid), valid, steps)
    if not (intensity[valid] > 0).any():
        raise InputError("it is blank: none of its valid pixels is above zero.")
    return intensity, valid, flat


def without(step: str, bad: np.ndarray, valid: np.ndarray, steps: dict[str, str]) -> np.ndarray:
    count = (bad & valid).sum()
    steps[step] = f"{count:,} pixel(s) left out" if count else "none"
    if count == valid.sum():
        raise InputError(f"it is fully masked: no pixel is left after the step {step!r}.")
    return valid & ~bad


def first_of(*choices: tuple[object, str]) -> tuple:
    """Return the first value that is not None, with its reason."""
    return next((choice for choice in choices if choice[0] is not None), (None, ""))
