"""Which method takes a measurement: the choice when the user makes none, and the checks of theirs."""

import copy
from collections.abc import Mapping
from typing import Any

import torch

from deepphasecut.networks import Generators, UnrolledGenerators
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.prior import Denoise
from deepphasecut.physics.problem import Problem
from deepphasecut.runtime.errors import InputError
from deepphasecut.search.plan import Method
from deepphasecut.solvers import SOLVERS, solver


def choose(problem: Problem, options: Mapping[str, Any], denoiser: Denoise | None) -> str | None:
    """Return the solver that a measurement or an option calls for. None leaves the choice to the engine."""
    if problem.object_magnitude is not None:
        return "gs"
    if "schedule" in options or "beta" in options:
        return "hio"
    return None if isinstance(problem.operator, Fourier) else "prdeep" if denoiser else "alternating-ml"


def name_of(method: Method | None) -> str:
    return (
        method
        if isinstance(method, str)
        else "The default method"
        if method is None
        else method.shipped_as or method.name
    )


def axes_of(method: Method | None) -> int | None:
    """Return the number of axes that a method's objects must have, if it has a network."""
    if isinstance(method, Generators):
        return len(method.shape)
    return 2 if method and solver(method).needs == "denoiser" else None


def check_suits(
    method: Method | None, problem: Problem, options: Mapping[str, Any], denoiser: Denoise | None
) -> None:
    operator, name = problem.operator, name_of(method)
    needs = solver(method).needs if isinstance(method, str) else None
    takes = solver(method).options if isinstance(method, str) else {"iterations", "starts"}
    for option in options.keys() - takes:
        takers = ", ".join(other for other in SOLVERS if option in solver(other).options)
        raise InputError(f"{name} takes no {option}=. That is an option of {takers}.")
    plain = isinstance(operator, Fourier)
    if denoiser and method is not None and needs != "denoiser":
        raise InputError(f"{name} takes no denoiser=. Leave the method out, or use 'prdeep' or 'on-red'.")
    if denoiser and method is None and len(operator.shape) == 1:
        raise InputError("With a 1-D object, denoiser= takes method='prdeep' or 'on-red'.")
    if needs == "object_magnitude" and problem.object_magnitude is None:
        raise InputError(
            f"{name} needs a second measurement, object_magnitude=. Without one, use method='er'."
        )
    if needs != "object_magnitude" and problem.object_magnitude is not None:
        raise InputError(f"{name} has no use for object_magnitude=. Use method='gs'.")
    if needs == "masks" and plain:
        raise InputError(
            f"{name} rests on a spectral start, which plain Fourier magnitudes don't give. "
            "It takes masks= or matrix=. Without them, use method='hio'."
        )
    if isinstance(method, Generators) and not plain:
        raise InputError("A model takes plain Fourier magnitudes. For these, use method='alternating-ml'.")
    if not denoiser and (axes := axes_of(method)) not in (None, len(operator.shape)):
        instead = "hio" if plain else "alternating-ml"
        raise InputError(
            f"{name} takes {axes}-D objects. For shape {operator.shape}, use method={instead!r}."
        )
    if isinstance(method, Generators):
        _check_model(method, problem, options)


def _check_model(model: Generators, problem: Problem, options: Mapping[str, Any]) -> None:
    if problem.constraint != model.constraint:
        raise InputError(
            f"This model was trained on {model.constraint} objects. For {problem.constraint} ones, use a "
            "model trained on them, or method='hio'."
        )
    if (options or problem.guess is not None) and not isinstance(model, UnrolledGenerators):
        raise InputError("The paper model is a single pass: it takes neither iterations nor starts nor init.")


def ready(model: Generators, device: torch.device) -> Generators:
    """Return the model on `device` and out of training mode, and leave the user's own as it is."""
    if model.training or next(model.parameters()).device != device:
        return copy.deepcopy(model).to(device).eval()
    return model
