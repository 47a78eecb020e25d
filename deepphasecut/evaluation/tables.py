"""The trials of an evaluation, as Markdown and CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from deepphasecut.api.trials import FAILURE, Trial
from deepphasecut.evaluation.published import Published
from deepphasecut.metrics import PSNR_CAP

Trials = Mapping[float | None, Mapping[str, Trial]]
"""By α and by method. Recorded measurements and counts of photons have no α."""

_COLUMNS = {
    "psnr_raw": ("PSNR raw", ".2f"),
    "psnr_aligned": ("PSNR aligned", ".2f"),
    "ssim_raw": ("SSIM raw", ".3f"),
    "ssim_aligned": ("SSIM aligned", ".3f"),
    "error": ("Error", ".3f"),
    "estimated_error": ("Estimated error", ".3f"),
    "phase_error": ("Phase error", ".3f"),
    "worst": ("Worst", ".1f"),
    "failures": ("Failed", ".0%"),
    "capped": (f"At {PSNR_CAP:.0f} dB", ".0%"),
    "free_residual": ("Free residual", ".4f"),
    "residual": ("Residual", ".4f"),
    "converged": ("Converged", ".0%"),
}
LEGEND = (
    f"PSNR is in dB, and a mean counts an image as at most {PSNR_CAP:.0f}. *Raw* scores an image as it is "
    "returned, and *aligned* after its best twin, shift and global phase. ± is the 95% interval of the mean "
    f"over images. *Worst* is the lowest aligned PSNR, and an image under {FAILURE:.0f} dB has *failed*. "
    "*Error* is ‖image − truth‖ / ‖truth‖ on complex values, and *estimated error* the method's own estimate "
    "of it, made without the truth. *Phase error* is the RMS difference of the phases in radians, weighted "
    "by the truth's magnitude. For these three, lower is better. Times are for an image in a batch."
)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)) + "\n"


def measured_table(trials: Mapping[str, Trial]) -> str:
    summaries = {method: trial.summary() for method, trial in trials.items()}
    names = [name for name in _COLUMNS if all(name in summary for summary in summaries.values())]

    def cell(summary: Mapping[str, float], name: str) -> str:
        return " ± ".join(
            format(summary[key], _COLUMNS[name][1]) for key in (name, f"{name}_interval") if key in summary
        )

    return markdown_table(
        ["Method", *(_COLUMNS[name][0] for name in names), "ms"],
        (
            [method, *(cell(summary, name) for name in names), f"{1000 * summary['seconds']:.0f}"]
            for method, summary in summaries.items()
        ),
    )


def published_table(published: Published, noiseless: Mapping[str, Trial]) -> str:
    """Set the paper's figures beside the raw scores of the same methods."""
    rows = []
    for method, (psnr, ssim, seconds) in published.rows.items():
        ours = ["not run"] * 3
        if method in noiseless:
            summary = noiseless[method].summary()
            ours = [f"{summary['psnr_raw']:.2f}", f"{summary['ssim_raw']:.3f}", f"{summary['seconds']:.3f}"]
        rows.append([method, *ours, f"{psnr:.2f}", f"{ssim:.3f}", f"{seconds:.3f}" if seconds else ""])
    columns = ("PSNR", "SSIM", "seconds")
    return markdown_table(
        ["Method", *(f"{who}: {what}" for who in ("Here", "Paper") for what in columns)], rows
    )


def summary_csv(trials: Trials, simulated: bool) -> str:
    return _csv(
        {"alpha": alpha, "method": method, "simulated": simulated, "images": len(trial.images)}
        | trial.summary()
        for alpha, by_method in trials.items()
        for method, trial in by_method.items()
    )


def images_csv(trials: Trials, simulated: bool) -> str:
    return _csv(
        {"alpha": alpha, "method": method, "simulated": simulated, "image": image}
        | {name: values[image].item() for name, values in trial.scores.items()}
        for alpha, by_method in trials.items()
        for method, trial in by_method.items()
        for image in range(len(trial.images))
    )


def _csv(records: Iterable[dict[str, Any]]) -> str:
    rows, text = list(records), io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
