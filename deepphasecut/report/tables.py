"""The table that sets methods side by side."""

from collections.abc import Mapping

from rich import box
from rich.table import Table

from deepphasecut.metrics import PSNR_CAP


def comparison_table(title: str, rows: Mapping[str, tuple[Mapping[str, float], float | None]]) -> Table:
    """Tabulate each method's `Quality` scores, and its seconds for an image where they are known."""
    caption = f"PSNR in dB. A mean counts an image as at most {PSNR_CAP:.0f} dB."
    table = Table("method", title=title, caption=caption, box=box.SIMPLE_HEAD, pad_edge=False, padding=0)
    for heading in (
        "PSNR\nraw",
        "PSNR\naligned",
        "SSIM\nraw",
        "SSIM\naligned",
        f"at\n{PSNR_CAP:.0f} dB",
        "ms an\nimage",
    ):
        table.add_column(heading, justify="right", min_width=7)
    for method, (scores, seconds) in rows.items():
        table.add_row(
            method,
            f"{scores['psnr_raw']:.2f}",
            f"{scores['psnr_aligned']:.2f}",
            f"{scores['ssim_raw']:.3f}",
            f"{scores['ssim_aligned']:.3f}",
            f"{scores['capped']:.0%}",
            "" if seconds is None else f"{1000 * seconds:.0f}",
        )
    return table
