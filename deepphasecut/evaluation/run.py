"""One evaluation: measure the test split at each noise level, run every method, and write the results."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from deepphasecut.api.trials import Trial, run_trial
from deepphasecut.config import Config
from deepphasecut.datamodules import DATA_MODULES
from deepphasecut.evaluation import tables
from deepphasecut.evaluation.published import MODEL, TABLES
from deepphasecut.formats.frames import sides
from deepphasecut.networks import Generators
from deepphasecut.physics.detection import Detector
from deepphasecut.report.figures import reconstruction_sheet, save_png
from deepphasecut.report.tables import noise_label
from deepphasecut.runtime.files import replacing
from deepphasecut.search.plan import Method


def evaluate(
    config: Config,
    models: Mapping[str, Generators],
    solvers: Sequence[str],
    alphas: Sequence[float] | None,
    out: Path,
) -> None:
    """`models` holds the model under test as `MODEL`, and any ablations of it. Without `alphas` the
    noise is the instrument's.
    """
    data = DATA_MODULES[config.data](config)
    data.setup()
    recorded, x, detector, free = data.held_out("test")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    methods: dict[str, Method] = {**models, **{name: name for name in solvers}}
    for method in methods.values():  # Warms up, and refuses a model that doesn't suit before any long work.
        effort = {} if isinstance(method, Generators) else {"iterations": 1}
        run_trial(
            method, recorded[:1].to(device), None, detector, free=None, constraint=data.constraint, **effort
        )

    out.mkdir(parents=True, exist_ok=True)
    label = "simulated " * config.simulated + config.data
    tested = f"{len(recorded)} held-out " + ("recorded measurements" if x is None else f"images of {label}")
    where = (
        torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    )
    parts = [f"# {tested}\n", f"At {sides(data.shape)}, on {where}. {tables.LEGEND}\n"]
    if x is not None and (config.instrument.mask or detector != Detector.plain(recorded)):
        blur = "" if detector.blur is None else ", with a blur"
        masked = recorded.isnan().double().mean()
        parts.append(f"The patterns are {sides(detector.pattern)}{blur}, and {masked:.1%} masked.\n")
    if models[MODEL].simulated:
        parts.append("The model was trained on simulated data.\n")
    print(*parts, sep="\n")

    trials: dict[float | None, dict[str, Trial]] = {}
    for alpha in [None] if x is None or alphas is None else alphas:
        noise = config.held_out_noise if alpha is None else {"alpha": alpha}
        b = data.held_out("test", noise).b
        trials[alpha] = {
            name: run_trial(method, b.to(device), x, detector, free, constraint=data.constraint)
            for name, method in methods.items()
        }
        title, picture = noise_label(noise), "photons.png" if alpha is None else f"alpha-{alpha:g}.png"
        title, picture = ("Recorded", "recorded.png") if x is None else (title, picture)
        images = {name: trials[alpha][name].images for name in reversed(methods)}
        save_png(reconstruction_sheet(b, x, images, config.simulated), out / picture)
        section = f"## {title}\n\n{tables.measured_table(trials[alpha])}"
        print(section, flush=True)
        parts.append(f"{section}\n![Each method's images]({picture})\n")

    if config.data in TABLES and x is not None:
        published = TABLES[config.data]
        parts.append(
            f"## Beside the paper's Table {published.table}{' and Table 4' * (config.data == 'beads')}\n\n"
            f"Both are noiseless and raw, but the data and the machines differ. Here: {tested}. The paper: "
            f"{published.data}. Its `{MODEL}` is its own pair of U-Nets.\n\n"
            + tables.published_table(published, trials.get(0, {}))
        )
        print(parts[-1])
    for name, text in (
        ("tables.md", "\n".join(parts)),
        ("summary.csv", tables.summary_csv(trials, config.simulated)),
        ("images.csv", tables.images_csv(trials, config.simulated)),
    ):
        with replacing(out / name) as partial:
            partial.write_text(text, "utf-8")
    print(f"Tables and pictures: {out}")
