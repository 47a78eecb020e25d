"""Models and other solvers on a found support, and the test of whether a model does better there."""

from dataclasses import replace

import torch
from torch import Tensor

from deepphasecut import methods
from deepphasecut.detector.measurement import Measurement
from deepphasecut.detector.search import Search, Starts
from deepphasecut.methods import Method
from deepphasecut.physics.problem import Constraint
from deepphasecut.physics.supports import bounding_box
from deepphasecut.reconstruction import reconstruct

HELD_OUT = 0.06
LARGEST_PATTERN = 384**2
"""Above this, trying a model would take longer than the whole search."""
RUNS = 4


def roomier(support: Tensor) -> Tensor:
    """Return the box that a found support nearly fills. What it leaves out is then a picture's dark part."""
    box = bounding_box(support)
    return box if support.sum() > 0.85 * box.sum() else support


def solve(
    method: Method, measurement: Measurement, constraint: Constraint, support: Tensor, seed: int
) -> Tensor:
    """Return one object on the support, for a pattern that has zero frequency on index 0."""
    valid = None if measurement.valid.all() else measurement.valid
    options = {"shape": measurement.grid, "constraint": constraint, "valid": valid, "support": support}
    return reconstruct(measurement.b, method, seed=seed, **options).image  # type: ignore[arg-type]


def repeated(
    method: Method, measurement: Measurement, constraint: Constraint, support: Tensor, seed: int
) -> Starts:
    """Return independent runs of a method, each with its own competing starts."""
    x = torch.cat([solve(method, measurement, constraint, support, RUNS * seed + run) for run in range(RUNS)])
    residual = measurement.residual(x)
    return Starts(x, support.expand_as(x), residual, residual[:, None])


def better_model(
    measurement: Measurement, constraint: Constraint, fit: Starts, support: Tensor, seed: int
) -> Method | None:
    """Return the shipped model if it predicts held-out pixels significantly better than projections do.

    The residual can't tell: it is lowest for the object that has fitted the most noise.
    """
    box = [int(places.max() - places.min()) + 1 for places in fit.support[0].nonzero(as_tuple=True)]
    if (
        len(box) != 2
        or constraint == "real"
        or min(box) < methods.SMALLEST_SIDE
        or measurement.b.numel() > LARGEST_PATTERN
    ):
        return None
    model = methods.shipped(constraint, measurement.b.device)
    draws = torch.rand(measurement.b.shape, generator=torch.Generator().manual_seed(seed)).to(measurement.b)
    # Friedel mates leave together, and the brightest pixels stay: their misfit would decide alone.
    held = torch.minimum(draws, measurement.operator().mirror(draws)) < HELD_OUT / 2
    held &= measurement.valid & (measurement.b < 3 * measurement.b.square().mean().sqrt())
    rest = replace(measurement, valid=measurement.valid & ~held)
    projected = Search(constraint, fit.support).follow(
        rest, fit.x, fit.support, [("raar", 60), ("er", 20)], None
    )
    learned = solve(model, rest, constraint, support, seed)
    theirs, ours = (
        (measurement.magnitudes(x) - measurement.b)[held].square() for x in (projected.x, learned)
    )
    gain = theirs - ours
    return model if len(gain) > 1 and gain.mean() > 2 * gain.std() / len(gain) ** 0.5 else None
