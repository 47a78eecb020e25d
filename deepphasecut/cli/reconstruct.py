"""`deepphasecut reconstruct`: measured diffraction patterns to objects, each output with a page of evidence.

Exit status: 0 if every pattern converged, 3 if one did not, 2 if any input was bad, and 1 if an output
could not be written. Ctrl-C, SIGTERM and SIGHUP write the patterns that are finished, and exit with 128 plus
the signal's number.
"""

import argparse
import sys
from collections.abc import Sequence

from deepphasecut.detector.settings import CHOICES, Settings

NOT_CONVERGED = 3


def main(arguments: Sequence[str]) -> int:
    options = {
        name: value for name, value in vars(_parser().parse_args(arguments)).items() if value is not None
    }
    job = {name: options.pop(name, None) for name in ("files", "out", "format", "overwrite")}
    Settings(**options)  # A bad option shouldn't wait for torch to load.
    from deepphasecut.detector.job import reconstruct_files
    from deepphasecut.detector.outcomes import Outcome

    def show(outcome: Outcome) -> None:
        print(outcome, file=sys.stderr if outcome.error else sys.stdout, flush=True)

    outcomes = reconstruct_files(**job, notify=show, **options)
    bad, converged = sum(bool(o.error) for o in outcomes), sum(o.converged for o in outcomes)
    if len(outcomes) > 1:
        print(f"{converged} converged, {len(outcomes) - bad - converged} not converged, {bad} refused.")
    return 2 if bad else NOT_CONVERGED if converged < len(outcomes) else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("deepphasecut reconstruct", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="CXI, HDF5, NeXus, TIFF, PNG, JPEG, CSV, .npy, .npz or .mat")
    add(
        "--out", required=True, help="a .cxi, .h5, .npy, .tif or .png file, or a folder for one file an input"
    )
    add("--format", help="of the files in a folder (default: cxi)")
    add("--overwrite", action="store_true", help="replace outputs that exist, unless the job is stopped")

    add = parser.add_argument_group(
        "preparation (by default from the file, or else from the data)"
    ).add_argument
    add("--dataset", help="the array's name within an HDF5, .npz or .mat file")
    add("--volume", action=argparse.BooleanOptionalAction, help="the last three axes are one 3-D pattern")
    add("--last-axis", choices=CHOICES["last_axis"], help="of an array whose shape leaves it open")
    add("--gamma", help="the coding of a camera's picture: srgb, a number such as 2.2, or 1 if it is linear")
    add("--kind", choices=CHOICES["kind"], help="needed where the file doesn't say")
    add("--origin", choices=CHOICES["origin"], help="where zero frequency is stored")
    add("--centre", "--center", nargs="+", type=float, metavar="INDEX", help="of zero frequency: row, column")
    add("--mask", metavar="FILE", help="in place of the file's own")
    add("--mask-marks", choices=CHOICES["mask_marks"], help="which pixels are non-zero in the mask")
    add("--dark", metavar="FILE", help="a dark frame, or a stack to average")
    add("--flat", metavar="FILE", help="each pixel's response to even light, or a stack to average")
    add("--background", type=float, help="an even intensity under the pattern; 0 for none")
    add("--saturation", type=float, help="the stored value from which pixels are left out; inf for none")
    add("--keep-hot", action="store_true", help="trust pixels far above their neighbours")
    add("--keep-dead", action="store_true", help="trust zeros among bright pixels, and a dark centre")
    add("--crop", nargs="+", type=int, metavar="SIDE", help="the pixels to keep about the centre")
    add("--bin", type=int, help="sum this many pixels along each axis, after cropping")

    add = parser.add_argument_group("phasing").add_argument
    add("--shape", nargs="+", type=int, metavar="SIDE", help="of a box that is the known support")
    add("--support", metavar="FILE", help="a known support: non-zero where the object may be")
    add("--threshold", type=float, help="of shrinkwrap, as a share of the peak (default: follows the fit)")
    add("--constraint", choices=CHOICES["constraint"], help="default: the strictest that the data fit")
    add("--method", metavar="NAME", help="a solver (default: projections, then a model where it does better)")
    add("--model", metavar="RUN", help="a run folder, a weights file or a shipped model's name")
    add("--schedule", help="the projections of each start, such as '250 hio, 150 er'")
    add(
        "--blur",
        action=argparse.BooleanOptionalAction,
        help="model partial coherence where that fits (default)",
    )
    add("--starts", type=int, help="independent searches (default: more where they disagree)")
    add("--seed", type=int, help=f"default: {Settings.seed}")
    add("--device", help="cpu or cuda (default: cuda if there is one)")
    return parser
