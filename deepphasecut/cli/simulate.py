"""`deepphasecut simulate`: a simulated data set, or noisy measurements of given pictures."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from deepphasecut.config import parse_size
from deepphasecut.runtime.errors import InputError, check_choice
from deepphasecut.runtime.files import LOCK, claimed, replacing
from deepphasecut.runtime.layouts import MARK


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("deepphasecut simulate", description=__doc__, allow_abbrev=False)
    parser.add_argument("pictures", nargs="*", type=Path, help="files or folders to measure")
    parser.add_argument(
        "--data", help="the data set to simulate: celeba, natural, fastmri, beads, crystals or folder"
    )
    parser.add_argument(
        "--out", type=Path, required=True, help="a new folder for a data set, or a new .npy file"
    )
    parser.add_argument("--files", type=int, help="how many files of the data set to write")
    parser.add_argument("--size", default="64", help="to which pictures are cropped and shrunk (default: 64)")
    parser.add_argument("--alpha", type=float, help="shot noise, for pictures with a peak of 1")
    parser.add_argument("--photons", type=float, help="the expected Poisson count of a pattern")
    parser.add_argument("--sigma", type=float, help="Gaussian noise on the intensities")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if bool(options.pictures) == bool(options.data):
        raise InputError("Name either pictures to measure, or a data set with --data.")
    _check_free(options.out)
    (_write_data_set if options.data else _write_measurements)(options)
    return 0


def _check_free(out: Path) -> None:
    if out.exists() and not (out.is_dir() and all(path.suffix == LOCK for path in out.iterdir())):
        raise InputError(f"{out} exists, and is not written over. Choose another --out.")


@contextmanager
def _holding(out: Path, file: Path) -> Iterator[None]:
    """Keep other jobs from `out`, by a claim on one of its files. One may have finished since the start."""
    with claimed(file):
        _check_free(out)
        yield


def _write_data_set(options: argparse.Namespace) -> None:
    from deepphasecut.api.arrays import check_count
    from deepphasecut.datamodules import simulators

    check_choice("simulated data set", options.data, simulators.SIMULATORS)
    check_count("--files", options.files)
    check_count("--seed", options.seed, least=0)
    if any(level is not None for level in (options.alpha, options.photons, options.sigma)):
        raise InputError(
            "Noise options are for measuring pictures. A data set holds objects, not measurements."
        )
    with _holding(options.out, options.out / MARK):
        simulators.write(options.data, options.out, options.files, options.seed)
    print(f"Wrote simulated {options.data} data to {options.out}.")


def _write_measurements(options: argparse.Namespace) -> None:
    import numpy as np

    from deepphasecut.api.measuring import measure
    from deepphasecut.datamodules.cropping import at_unit_peak, centred_views
    from deepphasecut.datamodules.sources import find
    from deepphasecut.formats import READERS

    if options.out.suffix != ".npy" or options.out.is_dir():
        raise InputError(f"Measurements are written as a .npy file, which {options.out} is not.")
    shape = parse_size(options.size)
    if len(shape) > 2:
        raise InputError(f"--size is {options.size}, but pictures have two sides.")
    views: list[np.ndarray] = []
    for given in options.pictures:
        for path in find(given, READERS) if given.is_dir() else [given]:
            views += centred_views(path, shape)
    if not views:
        raise InputError(f"Found no file of a known format: {', '.join(READERS)}.")
    x = at_unit_peak(np.stack(views))
    if len(x) < len(views):
        print(f"{len(views) - len(x)} blank picture(s) are left out.")
    b = measure(x, alpha=options.alpha, photons=options.photons, sigma=options.sigma, seed=options.seed)
    with _holding(options.out, options.out), replacing(options.out) as partial, partial.open("wb") as file:
        np.save(file, b)
    print(f"Wrote {len(b)} simulated measurement(s) of {b.shape[1]}×{b.shape[2]} to {options.out}.")
