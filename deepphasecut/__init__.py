"""Fourier phase retrieval: `measure` an object, `reconstruct` it from the magnitudes, `score` the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deepphasecut.runtime.errors import InputError

if TYPE_CHECKING:
    from deepphasecut.api.measuring import measure
    from deepphasecut.api.reconstruction import reconstruct
    from deepphasecut.api.scoring import score
    from deepphasecut.detector.job import reconstruct_files, reconstruct_patterns
    from deepphasecut.networks.weights import load, save
    from deepphasecut.search.result import Result

__all__ = [
    "InputError",
    "Result",
    "load",
    "measure",
    "reconstruct",
    "reconstruct_files",
    "reconstruct_patterns",
    "save",
    "score",
]

# Imported on first use, so that the command line can answer or refuse before torch has loaded.
_HOMES = {
    "Result": "search.result",
    "load": "networks.weights",
    "measure": "api.measuring",
    "reconstruct": "api.reconstruction",
    "reconstruct_files": "detector.job",
    "reconstruct_patterns": "detector.job",
    "save": "networks.weights",
    "score": "api.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
