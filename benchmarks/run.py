"""Run the named benchmarks one after another, or else the usual ones."""

import argparse
import subprocess
import sys
from pathlib import Path

USUAL = (
    "reconstruction",
    "models",
    "solvers",
    "projections",
    "coded",
    "shrinkwrap",
    "training_step",
    "loading",
)
OTHERS = (
    "verdict",
    "flaws",
    "isolated",
    "features",
    "crystals",
    "adaptation",
    "colour",
    "alternating_ml_paper",
    "precision",
    "paper_model",
    "picture",
)
OPTIONS = {"reconstruction": ("run", "pictures"), "solvers": ("pictures",)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(USUAL + OTHERS))
    parser.add_argument("--run", help="the model to set beside the solvers (default: the shipped photos)")
    parser.add_argument("--pictures", help="a folder of 8-bit PNG files, in place of the test photographs")
    given = vars(parser.parse_args())
    for name in set(given["names"]) - {*USUAL, *OTHERS}:
        parser.error(f"unknown benchmark {name!r}. The choices are: {', '.join(USUAL + OTHERS)}.")
    for name in given["names"] or USUAL:
        options = [f"--{option}={given[option]}" for option in OPTIONS.get(name, ()) if given[option]]
        if status := subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py"), *options]):
            sys.exit(status)
