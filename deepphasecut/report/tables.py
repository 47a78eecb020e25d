"""The table that sets methods side by side."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rich import box
from rich.table import Table

from deepphasecut.metrics import PSNR_CAP

_COLUMNS = {
    "psnr_raw": ("PSNR\nraw", ".2f"),
    "psnr_aligned": ("PSNR\naligned", ".2f"),
    "ssim_raw": ("SSIM\nraw", ".3f"),
    "ssim_aligned": ("SSIM\naligned", ".3f"),
    "error": ("error", ".3f"),
    "phase_error": ("phase\nerror", ".3f"),
    "capped": (f"at\n{PSNR_CAP:.0f} dB", ".0%"),
}
_FITS = {"free_residual": ("residual of\nfree pixels", ".4f"), "residual": ("residual", ".4f")}
_CAPTION = (
    f"PSNR in dB. A mean counts an image as at most {PSNR_CAP:.0f} dB. "
    "The error is relative, and the phase error in radians: lower is better."
)

Results = Mapping[str, tuple[Mapping[str, float], float | None]]
"""Each method's `Quality` scores, and its seconds for an image where they are known."""


class Comparison(NamedTuple):
    """The table's text, for a terminal or a page."""

    title: str
    caption: str
    headings: list[str]
    rows: list[list[str]]


def noise_label(noise: Mapping[str, Any]) -> str:
    """Name the noise that `measure` is given."""
    if "alpha" in noise:
        return f"α = {noise['alpha']:g}"
    return " to ".join(f"{count:g}" for count in noise["photons"]) + " photons"


def comparison(title: str, results: Results) -> Comparison:
    columns, caption = _COLUMNS, _CAPTION
    if not all("psnr_raw" in scores for scores, _ in results.values()):
        columns, caption = (
            _FITS,
            "With no truth, only the fit can be scored. Free pixels were kept from each method.",
        )
    columns = {
        name: style for name, style in columns.items() if all(name in one for one, _ in results.values())
    }
    rows = []
    for method, (scores, seconds) in results.items():
        cells = [format(scores[name], style) for name, (_, style) in columns.items()]
        rows.append([method, *cells, "" if seconds is None else f"{1000 * seconds:.0f}"])
    return Comparison(
        title, caption, ["method", *(name for name, _ in columns.values()), "ms an\nimage"], rows
    )


def comparison_table(title: str, rows: Results) -> Table:
    """Return the comparison for a terminal."""
    text = comparison(title, rows)
    table = Table(
        text.headings[0], title=title, caption=text.caption, box=box.SIMPLE_HEAD, show_edge=False, padding=0
    )
    for heading in text.headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in text.rows:
        table.add_row(*row)
    return table
