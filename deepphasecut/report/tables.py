"""The table that sets methods side by side."""

from collections.abc import Mapping

from rich import box
from rich.table import Table

from deepphasecut.metrics import PSNR_CAP

_COLUMNS = {
    "psnr_raw": ("PSNR\nraw", ".2f"),
    "psnr_aligned": ("PSNR\naligned", ".2f"),
    "ssim_raw": ("SSIM\nraw", ".3f"),
    "ssim_aligned": ("SSIM\naligned", ".3f"),
    "capped": (f"at\n{PSNR_CAP:.0f} dB", ".0%"),
}


def comparison_table(title: str, rows: Mapping[str, tuple[Mapping[str, float], float | None]]) -> Table:
    """Tabulate each method's `Quality` scores, and its seconds for an image where they are known."""
    columns, caption = _COLUMNS, f"PSNR in dB. A mean counts an image as at most {PSNR_CAP:.0f} dB."
    if not all("psnr_raw" in scores for scores, _ in rows.values()):
        columns, caption = {"residual": ("residual", ".4f")}, "With no truth, only the fit can be scored."
    table = Table("method", title=title, caption=caption, box=box.SIMPLE_HEAD, pad_edge=False, padding=0)
    for heading in (*(heading for heading, _ in columns.values()), "ms an\nimage"):
        table.add_column(heading, justify="right", min_width=7)
    for method, (scores, seconds) in rows.items():
        cells = [format(scores[name], style) for name, (_, style) in columns.items()]
        table.add_row(method, *cells, "" if seconds is None else f"{1000 * seconds:.0f}")
    return table
