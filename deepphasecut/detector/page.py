"""The page of a job on measured patterns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from deepphasecut.detector.phasing import Phased
from deepphasecut.detector.volume_figures import volume_figures
from deepphasecut.report.html import data_uri, render
from deepphasecut.search.shells import CUTOFF

FAINT = 0.05
"""Of the object's peak. Below it the phase is noise, and isn't drawn."""


def page(name: str, record: dict[str, Any], figures: list[dict[str, str]]) -> str:
    return render("job.html", name=name, record=record, figures=figures)


def figures(phased: Phased) -> dict[str, str]:
    """Return each picture by its caption."""
    return (_plane(phased) if phased.crystal is None else volume_figures(phased, phased.crystal)) | {
        "Convergence of the searches": _convergence(phased),
        "The PRTF, and the shell correlation of two halves of the data": _transfer(phased),
        "Misfit by shell: deviance over degrees of freedom, 1 for noise": _misfit(phased),
    }


def _plane(phased: Phased) -> dict[str, str]:
    prepared = phased.prepared
    b, valid = (np.fft.fftshift(values) for values in (prepared.b, prepared.valid))
    box = tuple(slice(max(0, at.min() - 3), at.max() + 4) for at in phased.support.nonzero())
    x, support, uncertainty = (v[box] for v in (phased.image, phased.support, phased.uncertainty))
    # Square detector pixels give a square field of view, whatever their number along each axis.
    height, width = prepared.metres or (1, 1)
    aspect = (height / b.shape[0]) / (width / b.shape[1])
    angle = np.where(np.abs(x) > FAINT * np.abs(x).max(), np.angle(x), np.nan)
    intensity = np.where(valid, (b / (b.max() or 1)) ** 2, np.nan)
    least = intensity.min(where=intensity > 0, initial=0.1).clip(1e-10)
    return {
        "Pattern: intensity over its peak": _image(intensity.clip(least), "magma", norm=LogNorm(least, 1)),
        "Mask: black pixels are left out, and float": _image(valid, "gray", vmin=0, vmax=1),
        "Object: magnitude": _image(np.abs(x), "viridis", aspect=aspect, vmin=0),
        "Phase in radians": _image(angle, "twilight_shifted", aspect=aspect, vmin=-np.pi, vmax=np.pi),
        "Uncertainty: standard deviation": _image(uncertainty, "cividis", aspect=aspect, vmin=0),
        "Support": _image(support, "gray", aspect=aspect, vmin=0, vmax=1),
    }


def _axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 3.7), dpi=100, layout="constrained")
    return figure, figure.subplots()


def _image(values: np.ndarray, colours: str, **options: Any) -> str:
    figure, axes = _axes()
    axes.set_facecolor("0.7")
    drawn = axes.imshow(values, colours, **options)
    if values.dtype != bool:
        figure.colorbar(drawn)
    return data_uri(figure)


def _convergence(phased: Phased) -> str:
    figure, axes = _axes()
    axes.plot(phased.history.T, color="C0", linewidth=0.8)[0].set_label("searches")
    axes.axhline(phased.residual, color="k", linestyle=":", label="result")
    axes.set(xlabel="rounds", ylabel="residual", yscale="log")
    axes.legend()
    return data_uri(figure)


def _transfer(phased: Phased) -> str:
    figure, axes = _axes()
    transfer = phased.transfer
    assert transfer is not None
    axes.plot(transfer.frequency, transfer.prtf, label="PRTF")
    axes.plot(transfer.frequency, transfer.correlation, label="halves")
    axes.plot(transfer.frequency, transfer.reliability, label="reliability")
    axes.axhline(CUTOFF, color="k", linestyle=":", label="1/7")
    axes.set(
        xlabel="cycles a pixel",
        xlim=(0, 0.5),
        ylim=(0, 1.03),
        title=f"resolution {phased.resolution:.1f} px",
    )
    axes.legend(loc="lower left")
    return data_uri(figure)


def _misfit(phased: Phased) -> str:
    figure, axes = _axes()
    assert phased.transfer is not None
    axes.plot(phased.transfer.frequency, phased.transfer.misfit.clip(1e-3))
    axes.axhline(1, color="k", linestyle=":")
    axes.set(xlabel="cycles a pixel", xlim=(0, 0.5), yscale="log")
    return data_uri(figure)
