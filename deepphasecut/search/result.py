"""An answer, with its error and the evidence for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from deepphasecut.search.shells import Transfer


@dataclass(frozen=True)
class Result:
    """Each array has the batch's axes first."""

    image: Any
    """The objects, in the units of b."""
    uncertainty: Any
    """A standard deviation for each pixel."""
    support: Any
    error: Any
    """The estimate of ‖image − truth‖ / ‖truth‖, after the best twin, shift and global phase."""
    residual: Any
    """‖|Ax| − b‖ / ‖b‖ over the valid pixels."""
    converged: Any
    """Whether the object fits the data, the measurement determines it, and independent searches agree."""
    causes: tuple[str, ...]
    """Why each image has not converged, in the order of the flattened batch. Empty where it has."""
    methods: tuple[str, ...]
    constraints: tuple[str, ...]
    error_terms: Any
    """What the error is made of: the spread, noise, model error, the residual and unmeasured pixels."""
    resolution: Any
    """Half the period down to which the object is expected to resemble the truth, in pixels."""
    agreement: Any
    """The normalised inner product of two sets of searches that share none."""
    averaged: Any
    """How many searches the object is the mean of."""
    dispersion: Any
    """The deviance over its degrees of freedom. 1 where only noise is left."""
    free_deviance: Any
    """The same on the pixels that were held out: −2 times the free log-likelihood, against a perfect fit."""
    gain: Any
    """The intensity of one photon, as the noise shows it."""
    read_noise: Any
    """The standard deviation of Gaussian noise on the intensities. 0 where they are Poisson."""
    background: Any
    blur: Any
    """The share of the intensity that is blurred, and then the width on each axis, in pixels."""
    offset: Any
    """Where zero frequency lies, from index 0, in pixels."""
    valid: Any
    """The pixels of the pattern that were used, with zero frequency at index 0."""
    history: Any
    """Each search's residual after each round. NaN fills up the shorter ones."""
    transfer: Transfer | None = None
    """None without independent searches on plain Fourier magnitudes."""
    starts: Any = None
    """On request: each search's own object, registered on `image`."""

    @property
    def cause(self) -> str:
        return " ".join(dict.fromkeys(filter(None, self.causes)))

    @property
    def method(self) -> str:
        return _common(self.methods)

    @property
    def constraint(self) -> str:
        return _common(self.constraints)


def _common(names: Sequence[str]) -> str:
    return names[0] if len(set(names)) == 1 else "mixed"


def mapped(record: Any, change: Callable[[Tensor], Any]) -> Any:
    """Return a result with each of its tensors changed."""
    if not is_dataclass(record):
        return change(record) if isinstance(record, Tensor) else record
    return replace(
        record, **{field.name: mapped(getattr(record, field.name), change) for field in fields(record)}
    )  # type: ignore[type-var]


def joined(parts: Sequence[Any], order: Tensor) -> Any:
    """Return the results of several groups of images as one, with its rows in `order`."""
    if any(part is None for part in parts):  # A group with a single search has no transfer.
        return None
    first = parts[0]
    if is_dataclass(first):
        names = [field.name for field in fields(first)]
        return replace(
            first, **{name: joined([getattr(one, name) for one in parts], order) for name in names}
        )  # type: ignore[type-var]
    if isinstance(first, tuple):
        texts = [text for part in parts for text in part]
        return tuple(texts[row] for row in order.tolist())
    shape = [max(sides) for sides in zip(*(part.shape for part in parts), strict=True)]
    padded = []
    for part in parts:
        margins = [
            side for axis in range(part.ndim - 1, 0, -1) for side in (0, shape[axis] - part.shape[axis])
        ]
        padded.append(torch.nn.functional.pad(part, margins, value=math.nan) if any(margins) else part)
    return torch.cat(padded)[order]
