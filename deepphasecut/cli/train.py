"""`deepphasecut train`: the defaults, then the recipes, then the experiment, then the user's options."""

import json
import signal
from argparse import ArgumentError
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml
from jsonargparse import ArgumentParser

from deepphasecut import experiments
from deepphasecut.config import DATA_SETS, MODELS, Config, flattened
from deepphasecut.errors import InputError, check_choice, suggestion
from deepphasecut.training.signals import Signals

RECIPES = Path(experiments.__file__).parent


def main(arguments: Sequence[str]) -> int:
    signals = Signals()
    signals.catch(signal.SIGUSR1)  # Uncaught, a scheduler's warning would kill the job.
    config = parse(arguments)
    from deepphasecut.training.run import train  # Seconds of imports, which a misspelling shouldn't wait for.

    return train(config, signals)


def parse(arguments: Sequence[str]) -> Config:
    parser = ArgumentParser(
        prog="deepphasecut train",
        usage="%(prog)s [--data=NAME] [--model=NAME] [--any.dotted=value ...]",
        epilog="The defaults shown are those of the recipes for the data set and model that you name.",
        exit_on_error=False,
        allow_abbrev=False,
    )
    parser.add_class_arguments(Config)
    known = [*parser.get_defaults().keys(), "help"]
    given = [argument for argument in arguments if argument not in ("-h", "--help")]
    given = _layer(given, known, "the options")
    try:
        named = parser.parse_args(given).experiment
        experiment = _layer_from(_experiment_file(named), known) if named else []
        chosen = parser.parse_args([*experiment, *given])
        check_choice("data set", chosen.data, DATA_SETS)
        check_choice("model", chosen.model, MODELS)
        paths = [RECIPES / f"{name}.yaml" for name in (chosen.model, f"{chosen.data}-{chosen.model}")]
        recipes = [option for path in paths if path.exists() for option in _layer_from(path, known)]
        parser.set_defaults(dict(parser.parse_args([*recipes, *experiment]).items()))
        config = Config(**parser.instantiate(parser.parse_args(_layer(arguments, known, "the options"))))
    except ArgumentError as error:
        raise InputError(str(error)) from error
    config.check()
    return config


def _layer(options: Sequence[str], known: Collection[str], where: str) -> list[str]:
    """Check the options' names. A layer that sets `steps` overrides the `epochs` of those below it."""
    names = [option[2:].partition("=")[0] for option in options if option.startswith("--")]
    for name in names:
        if name not in known:
            raise InputError(f"Unknown {name!r} in {where}.{suggestion(name, known)} --help lists them all.")
    return [*(["--epochs=null"] if "steps" in names else []), *options]


def _experiment_file(name: str) -> Path:
    ablations = {path.stem: path for path in sorted((RECIPES / "ablations").glob("*.yaml"))}
    path = ablations.get(name, Path(name).expanduser())
    if not path.is_file():
        check_choice("experiment file or ablation", name, ablations)
    return path


def _layer_from(path: Path, known: Collection[str]) -> list[str]:
    """Return a file's settings as options, so that both are read and checked alike."""
    try:
        settings = yaml.safe_load(path.read_bytes())
        if not isinstance(settings, dict):
            raise InputError(f"{path} must hold settings, such as `loss: {{kappa: 20}}`.")
        texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in flattened(settings).items()}
    except (yaml.YAMLError, TypeError, RecursionError) as error:
        raise InputError(f"{path} can't be read as settings: {error}") from error
    return _layer([f"--{name}={text}" for name, text in texts.items()], known, str(path))
