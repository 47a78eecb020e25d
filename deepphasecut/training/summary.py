"""The end of a run: the model beside the baselines on the test split, as a table and a picture."""

import rich

from deepphasecut.callbacks.baselines import CODED, MASKS, Baselines
from deepphasecut.callbacks.final_images import FinalImages
from deepphasecut.callbacks.report import Report
from deepphasecut.metrics import Quality
from deepphasecut.networks import weights
from deepphasecut.report import page
from deepphasecut.report.charts import INIT
from deepphasecut.report.figures import reconstruction_sheet, save_png
from deepphasecut.report.tables import comparison, comparison_table, noise_label


def summarize(report: Report, baselines: Baselines, model: FinalImages) -> None:
    folder, module, config = report.folder, report.module, report.module.config
    b, x, *_ = baselines.data.held_out("test")
    outcomes = {_label(name): outcome for name, outcome in baselines.outcomes("test", module.device).items()}
    after, before = (
        {
            score: module.latest[key]
            for score in Quality.NAMES
            if (key := f"test/{score}/{side}") in module.latest
        }
        for side in "HG"
    )
    rows = {config.model: (after, model.seconds), f"{config.model}, before H": (before, None)}
    rows |= {name: (outcome.scores, outcome.seconds) for name, outcome in outcomes.items()}
    data = ("simulated " if config.simulated else "") + config.data
    tested = (
        "recorded measurements" if x is None else f"images of {data}, {noise_label(config.held_out_noise)}"
    )
    title = f"{len(b)} held-out {tested}"
    rich.print(comparison_table(title, rows))

    images = {name.replace(", ", ",\n"): outcome.images for name, outcome in outcomes.items()}
    sheet = reconstruction_sheet(b, x, images | {config.model: model.images}, config.simulated)
    save_png(sheet, folder / page.COMPARISON)
    report.write(comparison(title, rows))
    print(f"Picture: {folder / page.COMPARISON}")
    print(f"Report:  {folder / page.FILE_NAME}")
    print(f"Model:   {folder / weights.FILE_NAME}")


def _label(baseline: str) -> str:
    if baseline == INIT:
        return "before tuning"
    if baseline.endswith(CODED):
        return f"{baseline.removesuffix(CODED)}, {MASKS} masks"
    return f"{baseline}, same pattern"
