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
        verdict = "converged" if self.converged else "NOT CONVERGED"
        length = f" ({1e9 * found['resolution_metres']:.3g} nm)" if found["resolution_metres"] else ""
        blur = f", blur {found['blur']['share']:.0%}" if found["blur"] else ""
        return (
            f"{label(self.file, self.frame)}: {verdict}, estimated error {found['estimated_error']:.3f}, "
            f"resolution {found['resolution']:.1f} px{length}, residual {found['residual']:.3f}, support "
            f"{found['support']:.1%}, {found['constraint']}, {found['method']}{blur}. "
            + " ".join(
                filter(None, [_size(found.get("crystal")), found["cause"], *found.get("warnings", ())])
            )
        ).rstrip()


def _size(crystal: dict[str, Any] | None) -> str:
    if crystal is None:
        return ""
    size = "×".join(f"{length:.0f}" for length in crystal["size"])
    if crystal["unit"] == "voxels":
        return f"It spans {size} voxels, as there is no geometry."
    return f"It spans {size} nm, with an RMS strain of {crystal['strain_rms']:.2g}."


def label(file: str, frame: int | None) -> str:
    return file if frame is None else f"{file}, frame {frame}"


def evidence_of(phased: Phased) -> dict[str, Any]:
    prepared, transfer = phased.prepared, phased.transfer
    assert transfer is not None  # A job always makes several searches.
    pixel = prepared.metres and np.divide(prepared.metres, prepared.intensity.shape).tolist()
    share, *widths = phased.blur.tolist()
    lit = np.isfinite(transfer.prtf + transfer.correlation + transfer.misfit)
    curves = {name: values for name, values in vars(transfer).items() if name != "resolution"}
    return {
        "converged": phased.converged,
        "cause": phased.cause,
        "estimated_error": phased.error,
        "residual": phased.residual,
        "dispersion": phased.dispersion,
        "free_deviance": None if np.isnan(phased.free_deviance) else phased.free_deviance,
        "agreement": phased.agreement,
        "resolution": phased.resolution,
        "resolution_metres": pixel and phased.resolution * max(pixel),
        "prtf_resolution": transfer.resolution,
        "pixel_metres": pixel,
        "support": float(phased.support.sum() / prepared.intensity.size),
        "constraint": phased.constraint,
        "method": phased.method,
        "averaged": phased.averaged,
        "gain": phased.gain,
        "read_noise": phased.read_noise,
        "background": phased.background,
        "blur": {"share": share, "widths": widths} if share else None,
        "centre": prepared.centre,
        "preparation": prepared.steps,
        "warnings": list(prepared.peak.warnings) if prepared.peak else [],
        "crystal": _crystal(phased),
        "shells": {name: values[lit].astype(float).round(4).tolist() for name, values in curves.items()},
    }


def _crystal(phased: Phased) -> dict[str, Any] | None:
    crystal, sampling = phased.crystal, phased.prepared.sampling
    if crystal is None:
        return None
    found = {
        "unit": "voxels" if sampling is None else "nm",
        "size": crystal.size.tolist(),
        "volume": float(crystal.inside.sum() * crystal.spacing**3),
        "spacing": crystal.spacing,
        "level": crystal.level,
    }
    if sampling is None or crystal.strain is None:
        return found
    return found | {
        "strain_rms": float(np.sqrt(np.mean(crystal.strain[crystal.inside] ** 2))),
        "lattice_spacing": float(2 * np.pi / np.linalg.norm(sampling.scattering_vector)),
        "scattering_vector": sampling.scattering_vector.tolist(),
        "voxel": sampling.voxel.tolist(),
    }
