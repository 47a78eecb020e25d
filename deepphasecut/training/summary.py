"""The end of a run: the model beside the baselines on the test split, as a table and a picture."""

from pathlib import Path

import rich
import torch
from PIL import Image

from deepphasecut import weights
from deepphasecut.callbacks.baselines import CODED, MASKS, Baselines, compare
from deepphasecut.files import replacing
from deepphasecut.module import DeepPhaseCut
from deepphasecut.report.figures import reconstruction_sheet
from deepphasecut.report.page import page
from deepphasecut.report.tables import comparison_table

PICTURE = "comparison.png"


def summarize(folder: Path, module: DeepPhaseCut, baselines: Baselines, device: torch.device) -> None:
    """Score the weights file as a user would load it."""
    config = module.config
    b, x = baselines.data.held_out("test")
    outcomes = {_label(name): outcome for name, outcome in baselines.outcomes("test", device).items()}
    model = compare(weights.load(folder).to(device), b.to(device), x)

    before = {score: module.latest[f"test/{score}/G"] for score in model.scores}
    rows = {config.model: (model.scores, model.seconds), f"{config.model}, before H": (before, None)}
    rows |= {name: (outcome.scores, outcome.seconds) for name, outcome in outcomes.items()}
    data = ("simulated " if config.simulated else "") + config.data
    tested = "recorded measurements" if x is None else f"images of {data}, α = {config.validation.alpha:g}"
    table = comparison_table(f"{len(b)} held-out {tested}", rows)
    rich.print(table)

    images = {name.replace(", ", ",\n"): outcome.images for name, outcome in outcomes.items()}
    sheet = reconstruction_sheet(b, x, images | {config.model: model.images}, config.simulated)
    with replacing(folder / PICTURE) as partial:
        Image.fromarray(sheet).save(partial, "PNG")
    with replacing(folder / "report.html") as partial:
        partial.write_text(page(table, (folder / PICTURE).read_bytes()), "utf-8")
    print(f"Picture: {folder / PICTURE}\nModel:   {folder / weights.FILE_NAME}")


def _label(baseline: str) -> str:
    if baseline.endswith(CODED):
        return f"{baseline.removesuffix(CODED)}, {MASKS} masks"
    return f"{baseline}, same pattern"
