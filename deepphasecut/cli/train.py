"""`deepphasecut train`: the defaults, then the recipes or a run's own settings, then the user's."""

import gc
import os
from argparse import ArgumentError
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from jsonargparse import ArgumentParser, Namespace

from deepphasecut.config import DATA_SETS, MODELS, RECIPES, Config, flattened
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.layouts import data_root, unusable
from deepphasecut.training.experiment import file_options, given_options
from deepphasecut.training.folder import CONFIG, kept_on_resuming, run_folder, stored_settings
from deepphasecut.training.signals import REQUEUING, Signals

_HELP = ("-h", "--help")
_CHOOSE_THE_RECIPE = ("data", "data_dir", "simulated", "model", "size", "init", "measurements")


def main(arguments: Sequence[str]) -> int:
    signals = Signals()
    signals.catch(*REQUEUING)  # Uncaught, a scheduler's warning would kill the job.
    config = parse(arguments, resuming=True)
    root = data_root(config.data, config.data_dir)
    if config.data not in ("photos", "patterns") and not config.simulated and not root.exists():
        raise unusable(config.data, root, "there is no such folder")

    # Seconds of imports, which bad input shouldn't wait for.
    # Their objects last to the end, and searching them for garbage would take over a second more.
    if os.environ.get("SLURM_PROCID", "0") == os.environ.get("LOCAL_RANK", "0") == "0":
        print("Loading PyTorch and Lightning.", flush=True)
    gc.disable()
    from deepphasecut.training.run import train

    gc.freeze()
    gc.enable()
    return train(config, signals)


def parse(arguments: Sequence[str], resuming: bool = False) -> Config:
    """When `resuming`, a run that the folder holds keeps each setting that the user leaves open."""
    parser = ArgumentParser(
        prog="deepphasecut train",
        usage="%(prog)s [--data=NAME] [--model=NAME] [--any.dotted=value ...]",
        epilog="The defaults shown are those of the recipes for the data set and model that you name.",
        exit_on_error=False,
        allow_abbrev=False,
    )
    parser.add_class_arguments(Config)
    given = given_options([argument for argument in arguments if argument not in _HELP])
    named = _read(parser, given).experiment
    experiment = file_options(_experiment_file(named)) if named else {}
    for option, place in experiment.items():
        _read(parser, [option], place=f"{place}: ")

    chosen = _read(parser, experiment, given)
    check_choice("data set", chosen.data, DATA_SETS)  # Before they name files.
    check_choice("model", chosen.model, MODELS)
    stated = {option[2:].partition("=")[0] for option in [*experiment, *given]}
    choices = {name: chosen[name] for name in _CHOOSE_THE_RECIPE if name in stated}
    parser.set_defaults(flattened(asdict(Config(**choices))))
    if any(argument in _HELP for argument in arguments):
        parser.set_defaults(dict(_read(parser, experiment).items()))
        parser.parse_args(["--help"])

    def configured() -> Config:
        config = Config(**parser.instantiate(_read(parser, experiment, given)))
        config.check()
        config.label_simulated()
        return config

    folder = run_folder(config := configured())
    if not (resuming and (folder / CONFIG).is_file()):
        return config
    stored = stored_settings(folder)
    if named == stored["experiment"] and named in _recipes():  # Ours may have changed since the run began.
        experiment, stated = {}, {option[2:].partition("=")[0] for option in given}
    if any(getattr(config, name) != stored[name] for name in stated & {"data", "model"}):
        return config  # Another run's, which the folder will refuse.
    parser.set_defaults(kept_on_resuming(stored, stated) | {"run": config.run})
    return configured()


def _read(parser: ArgumentParser, *layers: Iterable[str], place: str = "") -> Namespace:
    """Later layers win. One that sets `steps` overrides the `epochs` of those before it."""
    options: list[str] = []
    for layer in map(list, layers):
        sets_steps = any(option.partition("=")[0] == "--steps" for option in layer)
        options += ["--epochs=null"] * sets_steps + layer
    try:
        return parser.parse_args(options)
    except ArgumentError as error:
        cause = " ".join(str(error).partition("Source:")[0].split())
        raise InputError(place + cause.replace("Parser key", "The setting")) from error


def _recipes() -> dict[str, Path]:
    known = {path.stem: path for path in [RECIPES / "small.yaml", *sorted(RECIPES.glob("ablations/*.yaml"))]}
    return known | {f"shipped/{path.stem}": path for path in sorted(RECIPES.glob("shipped/*.yaml"))}


def _experiment_file(name: str) -> Path:
    path = _recipes().get(name, Path(name).expanduser())
    if not path.is_file():
        check_choice("experiment file or name", name, _recipes())
    return path
