"""Fourier phase retrieval: `measure` an object, `reconstruct` it from the magnitudes, `score` the result."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deepphasecut.errors import InputError

if TYPE_CHECKING:
    from deepphasecut.detector.job import reconstruct_files, reconstruct_patterns
    from deepphasecut.measuring import measure
    from deepphasecut.metrics import score
    from deepphasecut.reconstruction import Result, reconstruct
    from deepphasecut.weights import load

__all__ = [
    "InputError",
    "Result",
    "load",
    "measure",
    "reconstruct",
    "reconstruct_files",
    "reconstruct_patterns",
    "score",
]

# Imported on first use, so that the command line can answer or refuse before torch has loaded.
_HOMES = {
    "Result": "reconstruction",
    "load": "weights",
    "measure": "measuring",
    "reconstruct": "reconstruction",
    "reconstruct_files": "detector.job",
    "reconstruct_patterns": "detector.job",
    "score": "metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
