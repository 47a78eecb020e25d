"""Isolated objects behind a beamstop, with an unknown support: the command beside shrinkwrap with averaging.

The objects are simulated, by other code than the training's.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import suite
from common import show
from scipy import ndimage

from deepphasecut.cli.main import main

PHOTONS = (1e5, 1e6, 1e7)


def cell(rng, side, half):
    return (suite.particle(rng, side, half) > 0) * (0.2 + suite.photograph(rng, side, half))


def spheres(rng, side, _):
    rows, columns = np.indices((side, side))
    radius = side * rng.uniform(0.1, 0.17)
    centres = rng.uniform(radius, side - 1 - radius, (rng.integers(4, 9), 2))
    return sum((radius**2 - (rows - y) ** 2 - (columns - x) ** 2).clip(0) ** 0.5 for y, x in centres)


def bars(rng, side, _):
    x = np.zeros((side, side))
    for _ in range(4):
        width, (top, left) = rng.integers(1, 4), rng.integers(0, side - 12, 2)
        x[top : top + 12, left : left + 12] = np.arange(12) // width % 2 == 0
        x = x.T
    return ndimage.gaussian_filter(x, 0.5)


def case(number):
    """Return an object, its counts (NaN behind the beamstop) and the photons. Even cases are for tuning."""
    rng, turn = np.random.default_rng([7, number]), number // 2
    side, photons = int(rng.choice([28, 36, 44])), PHOTONS[turn % 3]
    x = (suite.particle, cell, spheres, bars)[turn % 4](rng, side, number % 2)
    if turn // 4 % 2:
        x = x * np.exp(1j * rng.uniform(0.3, 1) * suite.smooth(rng, side, side / 5))
    grid = (int(rng.choice([96, 112, 128])),) * 2
    x = x * (photons / np.square(abs(x)).sum()) ** 0.5
    counts = rng.poisson(suite.pattern(x, grid)).astype(float)
    # The beamstop hides from a quarter to all of the central speckle's width.
    counts[np.hypot(*(np.indices(grid) - grid[0] // 2)) <= rng.uniform(0.4, 1) * grid[0] / side] = np.nan
    return x, counts, photons


def through_the_command(counts, *options):
    """Return the object, its record and the seconds."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        pattern, out = Path(scratch, "counts.npy"), Path(scratch, "object.npy")
        np.save(pattern, counts)
        centre = [str(side // 2) for side in counts.shape]
        start = time.perf_counter()
        main(["reconstruct", str(pattern), f"--out={out}", "--kind=intensity", "--centre", *centre, *options])
        seconds = time.perf_counter() - start
        return np.load(out), json.loads(Path(f"{out}.json").read_text())["patterns"][0], seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=24)
    parser.add_argument("--first", type=int, default=1, help="an odd seed")
    given = parser.parse_args()
    outcomes = []
    for number in range(given.first, given.first + 2 * given.cases, 2):
        x, counts, photons = case(number)
        (ours, record, seconds), (theirs, _, their_seconds) = (
            through_the_command(counts, *options) for options in ([], ["--method=hio"])
        )
        errors = [suite.error(image, x, counts.shape) for image in (ours, theirs)]
        outcomes.append([photons, *errors, seconds, their_seconds, record["method"] in ("particles", "mri")])
    outcomes, rows = np.array(outcomes), []
    for name, chosen in [(f"{n:.0e}", outcomes[outcomes[:, 0] == n]) for n in PHOTONS] + [("All", outcomes)]:
        errors, seconds = np.exp(np.log(chosen[:, 1:3]).mean(0)), chosen[:, 3:5].mean(0)
        by_a_model = f"{chosen[:, 5].sum():.0f} of {len(chosen)}"
        rows.append([name, *(f"{v:.3f}" for v in errors), *(f"{v:.1f}" for v in seconds), by_a_model])
    header = ["Photons", "Error", "Shrinkwrap's", "Seconds", "Shrinkwrap's", "Answers by a model"]
    show("Geometric mean of the error, and mean time", header, rows)
