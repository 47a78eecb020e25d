"""`report.html`: a run's charts, pictures and tables in one self-contained file."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from deepphasecut.config import Config, flattened
from deepphasecut.report import charts, curves
from deepphasecut.report.html import data_uri, render
from deepphasecut.report.tables import Comparison
from deepphasecut.report.worst import WorstFirst
from deepphasecut.runtime.files import replacing

FILE_NAME = "report.html"
PICTURES = "pictures"
COMPARISON = "comparison.png"
MOST_SHEETS = 8
_PATHS = ("data_dir", "measurements", "experiment", "run", "init", "mask", "dark", "flat", "dataset")


def sheet_path(folder: Path, batch: int) -> Path:
    return folder / PICTURES / f"batch-{batch:07}.png"


def shareable_settings(config: Config) -> dict[str, Any]:
    """Return all but the paths, which can name patients."""
    return asdict(config, dict_factory=lambda pairs: {k: v for k, v in pairs if k not in _PATHS})


def write_report(
    folder: Path,
    config: Config,
    batches: int,
    history: Mapping[str, curves.Curve],
    comparison: Comparison | None = None,
) -> None:
    """Show the run as it stands after `batches`. A finished one has its `comparison` on the test split."""
    page = render(
        "run.html",
        config=config,
        batches=batches,
        comparison=comparison,
        compared=data_uri((folder / COMPARISON).read_bytes()) if comparison else None,
        sections=[
            (section, curves.plots(section.charts, history, batches)) for section in charts.sections(config)
        ],
        axes=curves,
        sheets=_sheets(folder, batches),
        worst=WorstFirst.load(folder / PICTURES),
        data_uri=data_uri,
        settings=flattened(shareable_settings(config)),
    )
    with replacing(folder / FILE_NAME) as partial:
        partial.write_text(page, "utf-8")


def _sheets(folder: Path, batches: int) -> dict[int, str]:
    """Return a few validations' pictures, from the first to the last. Later ones are a dead job's."""
    names = (path.stem.removeprefix("batch-") for path in (folder / PICTURES).glob("batch-*.png"))
    found = sorted(int(name) for name in names if name.isdecimal() and int(name) <= batches)
    places = np.linspace(0, len(found) - 1, min(MOST_SHEETS, len(found))).round().astype(int)
    return {found[place]: data_uri(sheet_path(folder, found[place]).read_bytes()) for place in places}
