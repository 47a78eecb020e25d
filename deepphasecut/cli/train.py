"""`deepphasecut train`: the defaults, then the recipes, then the user's options."""

from argparse import ArgumentError
from collections.abc import Sequence
from importlib.resources import files

import yaml
from jsonargparse import ArgumentParser

from deepphasecut.config import DATA_SETS, MODELS, Config, flattened
from deepphasecut.errors import InputError, check_choice, suggestion


def main(arguments: Sequence[str]) -> int:
    config = parse(arguments)
    from deepphasecut.training.run import train  # Seconds of imports, which a misspelling shouldn't wait for.

    return train(config)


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
    for argument in arguments:
        name = argument.removeprefix("--").partition("=")[0]
        if argument.startswith("--") and name not in known:
            raise InputError(f"Unknown option --{name}.{suggestion(name, known)} --help lists them.")

    try:
        chosen = parser.parse_args([argument for argument in arguments if argument not in ("-h", "--help")])
        check_choice("data set", chosen.data, DATA_SETS)
        check_choice("model", chosen.model, MODELS)
        for name in (chosen.model, f"{chosen.data}-{chosen.model}"):
            recipe = files("deepphasecut.experiments") / f"{name}.yaml"
            if recipe.is_file():
                parser.set_defaults(flattened(yaml.safe_load(recipe.read_bytes())))
        config = Config(**parser.instantiate(parser.parse_args(arguments)))
    except ArgumentError as error:
        raise InputError(str(error)) from error
    config.check()
    return config
