"""What became of each pattern of a job."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deepphasecut.detector.phasing import Phased


@dataclass(frozen=True)
class Outcome:
    file: str
    frame: int | None = None
    """Its place in a file of several patterns."""
    error: str = ""
    """Why there is no object, with the name of the file."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """The pattern's entry in the output's record."""

    @property
    def converged(self) -> bool:
        return bool(self.evidence.get("converged"))

    def __str__(self) -> str:
        if self.error:
            return f"error: {self.error}"
        found = self.evidence
        verdict = "converged" if self.converged else f"NOT CONVERGED ({found['cause']})"
        length = f" ({1e9 * found['resolution_metres']:.3g} nm)" if found["resolution_metres"] else ""
        return (
            f"{label(self.file, self.frame)}: {verdict}, residual {found['residual']:.3f}, halves agree "
            f"{found['agreement']:.3f}, resolution {found['resolution']:.1f} px{length}, support "
            f"{found['support']:.1%}, {found['constraint']}, {found['method']}"
        )


def label(file: str, frame: int | None) -> str:
    return file if frame is None else f"{file}, frame {frame}"


def evidence_of(phased: Phased) -> dict[str, Any]:
    prepared, transfer = phased.prepared, phased.transfer
    pixel = prepared.metres and np.divide(prepared.metres, prepared.b.shape).tolist()
    return {
        "converged": phased.converged,
        "cause": phased.cause,
        "residual": phased.residual,
        "agreement": phased.agreement,
        "resolution": transfer.resolution,
        "resolution_metres": pixel and transfer.resolution * max(pixel),
        "pixel_metres": pixel,
        "support": float(phased.support.sum() / prepared.b.size),
        "constraint": phased.constraint,
        "method": phased.method,
        "averaged": phased.averaged,
        "centre": prepared.centre,
        "preparation": prepared.steps,
        "shells": {name: values.round(4).tolist() for name, values in vars(transfer).items()},
    }
