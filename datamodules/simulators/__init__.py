"""Simulated stand-ins for the data sets, written in the real layouts and read by the same code."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from rich.progress import track

from deepphasecut.datamodules.simulators import crystals, drawings, knees, microscope
from deepphasecut.runtime.files import replacing
from deepphasecut.runtime.layouts import MARK

VERSION = 1
"""Raise this when a simulator changes."""


class Simulator(NamedTuple):
    files: int
    name: Callable[[int], str]
    write: Callable[[Path, np.random.Generator], None]


SIMULATORS = {
    "celeba": Simulator(2000, "img_align_celeba/{:06}.jpg".format, drawings.write_face),
    "natural": Simulator(100, "DIV2K_train_HR/{:04}.png".format, drawings.write_leaves),
    "fastmri": Simulator(72, knees.name, knees.write),
    "beads": Simulator(20, "frame{:02}.png".format, microscope.write),
    "crystals": Simulator(1200, "crystal{:04}.npy".format, crystals.write),
    "phantoms": Simulator(216, knees.name, knees.write),
    "specimens": Simulator(20, "frame{:02}.png".format, microscope.write),
    "folder": Simulator(100, "leaves{:03}.png".format, drawings.write_leaves),
}


def write(data: str, root: Path, files: int | None = None, seed: int = 0) -> None:
    """Write the files of a simulated data set that `root` lacks."""
    simulator = SIMULATORS[data]
    paths = {number: root / simulator.name(number) for number in range(1, 1 + (files or simulator.files))}
    missing = [(number, path) for number, path in paths.items() if not path.exists()]
    for number, path in track(missing, "Simulating", transient=True) if missing else ():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            simulator.write(partial, np.random.default_rng([seed, number]))
    (root / MARK).write_text(f"These files are simulated: DeepPhaseCut's stand-in for {data}.\n")


def cached(data: str, parent: Path) -> Path:
    """Return the root of a whole simulated data set under `parent`."""
    root = parent / f"{data}-simulated-{VERSION}"
    with FileLock(root.with_suffix(".lock")):
        write(data, root)
    return root
