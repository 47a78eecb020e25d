"""Which method takes a measurement: the choice when the user makes none, and the checks of theirs."""

import copy
import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch

from deepphasecut import weights
from deepphasecut.errors import InputError
from deepphasecut.networks import UnrolledGenerators
from deepphasecut.networks.generators import Effort, Generators
from deepphasecut.patterns import Patterns
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Constraint
from deepphasecut.solvers import SOLVERS

Method = str | Generators
NEED_MASKS = ("wirtinger-flow", "phasemax")
SMALLEST_SIDE = 16
"""On smaller objects a picture's prior has nothing to go by."""


def choose(patterns: Patterns, constraint: Constraint, options: Mapping[str, Any]) -> Method:
    """Return the best method for a measurement that takes the user's options."""
    operator = patterns.operator(constraint)
    if patterns.object_magnitude is not None:
        return "gs"
    if patterns.unknown_support or "schedule" in options or "beta" in options:
        return "hio"
    if not isinstance(operator, Fourier):
        return "alternating-ml"
    pictured = len(operator.shape) == 2 and min(operator.shape) >= SMALLEST_SIDE
    return shipped(constraint, patterns.signed.device) if pictured and constraint != "real" else "hio-raar"


@cache
def shipped(constraint: Constraint, device: torch.device) -> UnrolledGenerators:
    model = weights.load_shipped("mri" if constraint == "complex" else "photos").to(device)
    assert isinstance(model, UnrolledGenerators)
    return model


def name_of(method: Method) -> str:
    return method if isinstance(method, str) else method.shipped_as or method.name


def takes(method: Method) -> set[str]:
    """Return the names of a method's options."""
    return set(inspect.signature(SOLVERS[method]).parameters if isinstance(method, str) else Effort._fields)


def check_suits(
    method: Method, patterns: Patterns, constraint: Constraint, options: Mapping[str, Any]
) -> None:
    operator, name = patterns.operator(constraint), name_of(method)
    for option in options.keys() - takes(method):
        takers = ", ".join(solver for solver in SOLVERS if option in takes(solver))
        raise InputError(f"{name} takes no {option}=. That is an option of {takers}.")
    if patterns.unknown_support and method == "hio" and "beta" in options:
        raise InputError("With support='auto', hio runs at beta=0.9 and takes no other.")
    plain = isinstance(operator, Fourier)
    instead = "hio" if plain else "alternating-ml"
    if method == "gs" and patterns.object_magnitude is None:
        raise InputError("gs needs a second measurement, object_magnitude=. Without one, use method='er'.")
    if method != "gs" and patterns.object_magnitude is not None:
        raise InputError(f"{name} has no use for object_magnitude=. Use method='gs'.")
    if method in NEED_MASKS and plain:
        raise InputError(
            f"{name} rests on a spectral start, which plain Fourier magnitudes don't give. "
            "It takes masks= or matrix=. Without them, use method='hio'."
        )
    if isinstance(method, Generators) and not plain:
        raise InputError("A model takes plain Fourier magnitudes. For these, use method='alternating-ml'.")
    if (isinstance(method, Generators) or "denoiser" in takes(method)) and len(operator.shape) != 2:
        raise InputError(f"{name} takes 2-D objects. For shape {patterns.frame}, use method={instead!r}.")
    if isinstance(method, Generators) and constraint != method.constraint:
        raise InputError(
            f"This model was trained on {method.constraint} objects. For {constraint} ones, use a model "
            "trained on them, or method='hio'."
        )


def ready(model: Generators, device: torch.device) -> Generators:
    """Return the model on `device` and out of training mode, and leave the user's own as it is."""
    if model.training or next(model.parameters()).device != device:
        return copy.deepcopy(model).to(device).eval()
    return model
