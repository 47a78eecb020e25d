"""From a stored pattern to the counts that the likelihood takes, with a line of report for each step."""

from dataclasses import dataclass

import numpy as np

from deepphasecut.detector import defects
from deepphasecut.detector.masks import masked
from deepphasecut.detector.overflow import wrapped
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.axes import SHORTEST_SIDE
from deepphasecut.formats.frames import sides
from deepphasecut.formats.recordings import Exposure
from deepphasecut.physics import centres
from deepphasecut.runtime.errors import InputError

ON_A_PIXEL = 0.05
"""A centre that is found this near to a pixel's middle is taken to be on it."""
FULL_BIN = 0.25
"""The share of its pixels that a bin needs."""


@dataclass(frozen=True)
class Prepared:
    intensity: np.ndarray
    """Over the dark frame and the weight, with zero frequency at index 0. 0 where not valid."""
    weight: np.ndarray
    """Each pixel's sensitivity: the flat field, times the share of a bin that is valid."""
    background: float
    """The even part of `intensity`, which is not the object's."""
    offset: tuple[float, ...]
    """Where zero frequency truly is, within half a pixel of index 0."""
    centre: tuple[float, ...]
    """The same point in the stored pattern, as array indices."""
    symmetry: float
    """The share of the speckle contrast that Friedel mates have in common."""
    metres: tuple[float, ...] | None
    """The field of view along each axis, where the file gives the geometry."""
    steps: dict[str, str]
    """What each step found and did."""

    @property
    def valid(self) -> np.ndarray:
        return self.weight > 0

    @property
    def b(self) -> np.ndarray:
        """The magnitudes over the background."""
        return np.sqrt((self.intensity - self.background).clip(0)) * self.valid


def prepare(exposure: Exposure, settings: Settings) -> Prepared:
    steps = dict(exposure.steps)
    intensity, valid, flat = _intensities(exposure, settings, steps)

    cornered, reason = _first(
        (settings.origin and settings.origin == "corner", "as given"),
        (exposure.stated.in_corner, "as the file says"),
    )
    given = settings.centre
    if cornered is None:
        # Hot pixels have no say, and a flat background cancels.
        cornered, reason = (
            centres.in_corner(np.sqrt(np.where(valid, intensity, 0).clip(0))),
            "from the brightness",
        )
    steps["zero frequency"] = f"{'in the corner' if cornered else 'near the middle'}, {reason}"
    shape = np.array(intensity.shape)
    moved = shape // 2 * cornered
    if cornered:
        intensity, valid, flat = map(np.fft.fftshift, (intensity, valid, flat))
    if not settings.keep_dead:
        valid = _without("dead", defects.dead(intensity, valid), valid, steps)

    if given is not None and (given > shape - 1).any():
        raise InputError(f"--centre {given} lies outside of its {sides(valid.shape)} pixels.")
    stated = None if cornered else exposure.stated.centre
    found, symmetry, reason = _centre(intensity, valid, stated, cornered)
    centre, reason = (
        (found, reason) if given is None else ((np.add(given, moved) + 0.5) % shape - 0.5, "as given")
    )
    steps["centre"] = f"{point(centre - moved)}, {reason}"
    if not settings.keep_dead:
        valid = _without("beamstop", defects.shadowed(intensity, valid, tuple(centre)), valid, steps)

    level = settings.background
    level = defects.background(intensity, valid, tuple(centre)) if level is None else level
    steps["background"] = f"{level:.4g}" if level else "none"
    intensity, weight, offset = _window(intensity, valid, flat, centre, settings)
    valid, level = weight > 0, level * settings.bin**intensity.ndim
    steps["grid"] = f"{sides(valid.shape)}, binned by {settings.bin}, {valid.mean():.1%} measured"
    if not (intensity > level).any():
        raise InputError("no signal is left on its valid pixels, after the background and the cropping.")
    metres = exposure.stated.metres if intensity.ndim == 2 else None
    return Prepared(
        intensity=np.fft.ifftshift(intensity),
        weight=np.fft.ifftshift(weight),
        background=level,
        offset=tuple(offset.tolist()),
        centre=tuple((centre - moved).tolist()),
        symmetry=symmetry,
        metres=metres and tuple(length / settings.bin for length in metres),
        steps=steps,
    )


def _intensities(
    exposure: Exposure, settings: Settings, steps: dict[str, str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the corrected intensities, the pixels that their own values don't rule out, and the flat."""
    kind, reason = _first((settings.kind, "as given"), (exposure.stated.kind, "as the file says"))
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

    bad, reason = masked(exposure, settings.mask_marks)
    valid = _without("mask", bad, np.ones_like(bad), steps)
    steps["mask"] += f" ({reason})" * (exposure.mask is not None)
    dark = np.zeros(()) if exposure.dark is None else exposure.dark
    valid = _without("not finite", ~(np.isfinite(values) & np.isfinite(dark)), valid, steps)
    raw = squared(values)
    valid = _without("negative", defects.flagged(raw, valid), valid, steps)
    intensity = raw - squared(dark)
    steps["dark frame"] = "none" if exposure.dark is None else "subtracted"
    flat, steps["flat field"] = np.ones(raw.shape), "none"
    if exposure.flat is not None:
        response = squared(exposure.flat)
        valid = _without("flat field", np.broadcast_to(response <= 0, raw.shape), valid, steps)
        steps["flat field"] = f"in the model, with {steps['flat field'].replace('none', 'no pixel left out')}"
        flat = np.where(valid, response / np.median(response[response > 0]), 1)
        intensity = intensity / flat

    limit, _ = _first((settings.saturation, ""), (exposure.stated.saturation, ""))
    full = defects.saturated(raw, valid) if limit is None else values >= limit
    spikes = np.zeros_like(valid) if settings.keep_hot else defects.hot(intensity, valid & ~full)
    if limit is None:  # again, as the top of the range may have been that of flags or hot pixels
        full |= defects.saturated(raw, valid & ~full & ~spikes)
    valid = _without("hot", spikes, _without("saturated", full, valid, steps), steps)
    valid = _without("integer overflow", wrapped(values, valid), valid, steps)
    if not (intensity[valid] > 0).any():
        raise InputError("it is blank: none of its valid pixels is above zero.")
    return intensity, valid, flat


def _without(step: str, bad: np.ndarray, valid: np.ndarray, steps: dict[str, str]) -> np.ndarray:
    count = (bad & valid).sum()
    steps[step] = f"{count:,} pixel(s) left out" if count else "none"
    if count == valid.sum():
        raise InputError(f"it is fully masked: no pixel is left after the step {step!r}.")
    return valid & ~bad


def _centre(
    intensity: np.ndarray, valid: np.ndarray, stated: tuple[float, ...] | None, cornered: bool
) -> tuple[np.ndarray, float, str]:
    """Return the centre, the symmetry about it, and how it was found."""
    symmetry = centres.friedel_symmetry(intensity, valid)
    shape = np.array(valid.shape)
    if stated is not None and (len(stated) != len(shape) or (abs(stated - shape / 2) >= shape / 2).any()):
        stated = None
    # Patterns are mostly cropped about the beam, so the middle counts as stated until the data contradict it.
    expected, source = (
        (tuple(shape // 2 * 1.0), "the array's own") if stated is None else (stated, "as the file says")
    )
    if symmetry.share >= centres.SYMMETRIC:
        if not centres.contradicts(intensity, valid, symmetry.centre, expected):
            return np.array(expected), centres.symmetry_about(intensity, valid, expected), source
        centre = np.array(symmetry.centre)
        centre = np.where(abs(centre - centre.round()) < ON_A_PIXEL, centre.round(), centre)
        note = "" if stated is None else f", not the file's {point(stated)}"
        return centre, symmetry.share, f"from Friedel symmetry ({symmetry.share:.0%}){note}"

    centre, widths = centres.centroid(intensity, valid)
    if stated is not None or cornered or (abs(centre - expected) < np.maximum(widths, 1)).all():
        centre = np.array(expected)
    else:
        source = "from the centroid"
    note = f"Friedel symmetry is only {symmetry.share:.0%}, and an error here tilts the object's phase"
    return centre, symmetry.share, f"{source}. {note}"


def _window(
    intensity: np.ndarray, valid: np.ndarray, flat: np.ndarray, centre: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Crop about the centre and sum bins. Return those, their weights, and the centre's offset."""
    factor, stored = settings.bin, np.array(valid.shape)
    if settings.crop is not None and (settings.crop > 2 * stored).any():
        raise InputError(f"--crop {sides(settings.crop)} is over twice its {sides(valid.shape)} pixels.")
    bins = np.array(settings.crop or stored) // factor
    if bins.min() < SHORTEST_SIDE:
        raise InputError(f"--crop and --bin leave {sides(tuple(bins))} pixels, under {SHORTEST_SIDE} a side.")
    exact = centre - (factor - 1) / 2 - bins // 2 * factor
    first = np.floor(exact + 0.5).astype(int)
    spans = [start + np.arange(count * factor) for start, count in zip(first, bins, strict=True)]
    window = np.ix_(*(span.clip(0, side - 1) for span, side in zip(spans, stored, strict=True)))
    inside = valid[window]
    for clipped, span in zip(window, np.ix_(*spans), strict=True):
        inside = inside & (clipped == span)

    blocks, within = (
        [length for count in bins for length in (count, factor)],
        tuple(range(1, 2 * len(bins), 2)),
    )
    # Pixels count in pairs about a bin's middle. A bin with one side missing would lean to the other.
    inside = inside.reshape(blocks) & np.flip(inside.reshape(blocks), within)
    weight = (flat[window].reshape(blocks) * inside).mean(within) * (inside.mean(within) >= FULL_BIN)
    counts = (intensity * flat)[window].reshape(blocks).sum(within, where=inside)
    return (
        np.divide(counts, weight, out=np.zeros(weight.shape), where=weight > 0),
        weight,
        (exact - first) / factor,
    )


def _first(*choices: tuple[object, str]) -> tuple:
    """Return the first value that is not None, with its reason."""
    return next((choice for choice in choices if choice[0] is not None), (None, ""))


def point(indices: object) -> str:
    return "(" + ", ".join(f"{index:.2f}" for index in np.asarray(indices)) + ")"
