"""`deepphasecut evaluate`: a run's model beside the baselines, on its test split at several noise levels."""

import argparse
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from deepphasecut.cli.train import RECIPES, parse
from deepphasecut.config import DEFAULTS, READING, Config
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.files import LOCK, claimed
from deepphasecut.training.folder import CONFIG, run_folder, stored_settings

PLAIN_SOLVERS = (
    "hio",
    "hio-raar",
    "er",
    "raar",
    "phasecut",
    "phaselift",
    "prdeep",
    "on-red",
    "alternating-ml",
)
"""Those that take plain Fourier magnitudes."""


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "deepphasecut evaluate",
        description=__doc__,
        epilog="All other options are those of `deepphasecut train`, and name the run and its data.",
        allow_abbrev=False,
    )
    parser.add_argument("--weights", help="a shipped model or a weights file, in place of the run's")
    parser.add_argument(
        "--alphas", type=float, nargs="+", help="default: the instrument's photons, or 0 1.5 3"
    )
    parser.add_argument("--solvers", nargs="*", default=PLAIN_SOLVERS, help="default: all that suit")
    parser.add_argument("--images", type=int, default=32, help="the most test images (default: 32)")
    parser.add_argument("--out", type=Path, help="a new folder (default: the next free RUN/evaluation-N)")
    options, rest = parser.parse_known_args(arguments)
    for solver in options.solvers:
        check_choice("solver", solver, PLAIN_SOLVERS)
    if not all(0 <= alpha < math.inf for alpha in options.alphas or ()):
        raise InputError(f"--alphas must be finite and at least 0, not {options.alphas}.")
    rest = [*rest, f"--validation.images={options.images}"]
    config = parse(rest)
    folder = run_folder(config)
    if not options.weights:
        if not (folder / CONFIG).is_file():
            raise InputError(f"There is no run in {folder}. Train it first, or name a model with --weights.")
        config = _with_the_runs_data(folder, config, rest)
    if options.out:
        _check_empty(options.out)  # A bad option shouldn't wait for torch to load.

    from deepphasecut.evaluation.published import MODEL
    from deepphasecut.evaluation.run import evaluate
    from deepphasecut.networks import weights

    models = {MODEL: weights.load(options.weights or folder)}
    for path in (
        () if options.weights or config.experiment else sorted((RECIPES / "ablations").glob("*.yaml"))
    ):
        sibling = folder.absolute().with_name(replace(config, experiment=path.stem).name)
        if folder.name == config.name and (sibling / weights.FILE_NAME).is_file():
            models[path.stem] = weights.load(sibling)
    out = options.out or _free_folder(Path("runs") if options.weights else folder)
    alphas = list(dict.fromkeys(options.alphas or ())) or (None if config.photons else [0, 1.5, 3])
    with _holding(out):
        evaluate(config, models, options.solvers, alphas, out)
    return 0


def _with_the_runs_data(folder: Path, given: Config, options: Sequence[str]) -> Config:
    """Take the model's kind and the data from the run, unless the options name other data."""
    stored = stored_settings(folder)
    names = {option.partition("=")[0] for option in options}
    kept = ["model", "size"]
    if "--data" not in names or given.data == stored["data"]:
        kept += ["data", "measurements"]
        if not names & {"--data_dir", "--simulated"}:
            kept.append("data_dir" if stored["data_dir"] else "simulated")
    kept += [name for name in stored if name.startswith("instrument.")]
    if "measurements" not in kept:
        kept = [name for name in kept if name.removeprefix("instrument.") not in READING[3:]]
    given_back = [f"--{name}={stored[name]}" for name in kept if stored[name] != DEFAULTS[name]]
    return parse(
        [*given_back, *[f"--init={folder}"] * (stored["data"] == "patterns" and "data" in kept), *options]
    )


def _free_folder(parent: Path) -> Path:
    number = 1
    while (parent / f"evaluation-{number}").exists():
        number += 1
    return parent / f"evaluation-{number}"


@contextmanager
def _holding(out: Path) -> Iterator[None]:
    """Keep other jobs from the folder. A job that writes nothing leaves no folder behind."""
    new = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        with claimed(out / "tables.md"):
            _check_empty(out)
            yield
    finally:
        with suppress(OSError):
            for folder in new:
                folder.rmdir()


def _check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and all(path.suffix == LOCK for path in out.iterdir())):
        raise InputError(f"{out} exists, and is not written over. Choose another --out.")
