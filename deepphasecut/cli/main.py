"""The entry point, which picks a subcommand and turns bad input into one message."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from deepphasecut.runtime.errors import DivergedError, InputError, check_choice

COMMANDS = {
    "reconstruct": "turn measured diffraction patterns into objects",
    "train": "train a model, or resume its run",
    "submit": "the same, as a SLURM job",
    "evaluate": "tables and pictures for a model, beside every baseline",
    "simulate": "write a simulated data set, or noisy measurements of pictures",
    "dashboard": "create the W&B workspace",
    "sync": "send offline runs to W&B",
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, output to a file is in a code page, which lacks α and the letters of many file names.
        sys.stdout.reconfigure(errors="backslashreplace")
    if command in ("-h", "--help"):
        print("usage: deepphasecut COMMAND [--help] [options]\n")
        print("\n".join(f"  {name:12} {purpose}" for name, purpose in COMMANDS.items()))
        return 0
    try:
        check_choice("command", command, COMMANDS)
        return import_module(f"deepphasecut.cli.{command}").main(rest)
    except (InputError, DivergedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
