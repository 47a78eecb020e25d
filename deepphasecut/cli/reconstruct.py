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
    if "angles" in options:
        options["angles"] = dict(options["angles"])
    Settings(**options)  # A bad option shouldn't wait for torch to load.
    from deepphasecut.detector.job import reconstruct_files
    from deepphasecut.detector.outcomes import Outcome
    from deepphasecut.runtime.progress import logged

    def show(outcome: Outcome) -> None:
        print(outcome, file=sys.stderr if outcome.error else sys.stdout, flush=True)

    with logged():
        outcomes = reconstruct_files(**job, notify=show, **options)
    bad, converged = sum(bool(o.error) for o in outcomes), sum(o.converged for o in outcomes)
    if len(outcomes) > 1:
        print(f"{converged} converged, {len(outcomes) - bad - converged} not converged, {bad} refused.")
    return 2 if bad else NOT_CONVERGED if converged < len(outcomes) else 0


def _angle(text: str) -> tuple[str, float]:
    name, _, degrees = text.partition("=")
    try:
        return name, float(degrees)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a circle and its angle, such as del=32.2"
        ) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("deepphasecut reconstruct", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="CXI, HDF5, NeXus, TIFF, CBF, EDF, MRC, PNG, JPEG, CSV, .npy, .npz, .mat, or a folder of frames",
    )
    add(
        "--out",
        required=True,
        help="a .cxi, .h5, .vti, .npy, .tif or .png file, or a folder for one file an input",
    )
    add("--format", help="of the files in a folder (default: cxi)")
    add("--overwrite", action="store_true", help="replace outputs that exist, unless the job is stopped")

    add = parser.add_argument_group(
        "preparation (by default from the file, or else from the data)"
    ).add_argument
    add("--dataset", help="the array's name within an HDF5, .npz or .mat file")
    add(
        "--volume",
        action=argparse.BooleanOptionalAction,
        help="the last three axes, or numbered files of single frames, are one 3-D pattern",
    )
    add("--last-axis", choices=CHOICES["last_axis"], help="of an array whose shape leaves it open")
    add("--gamma", help="the coding of a camera's picture: srgb, a number such as 2.2, or 1 if it is linear")
    add("--kind", choices=CHOICES["kind"], help="needed where the file doesn't say")
    add("--origin", choices=CHOICES["origin"], help="where zero frequency is stored")
    add("--centre", "--center", nargs="+", type=float, metavar="INDEX", help="of zero frequency: row, column")
    add("--mask", metavar="FILE", help="in place of the file's own")
    add("--mask-marks", choices=CHOICES["mask_marks"], help="which pixels are non-zero in the mask")
    add("--dark", metavar="FILE", help="a dark frame, or a stack to average")
    add("--flat", metavar="FILE", help="each pixel's response to even light, or a stack to average")
    add(
        "--roi",
        nargs=2,
        type=int,
        metavar="INDEX",
        help="where the frames begin in a larger mask, dark or flat",
    )
    add("--background", type=float, help="an even intensity under the pattern; 0 for none")
    add("--saturation", type=float, help="the stored value from which pixels are left out; inf for none")
    add("--keep-hot", action="store_true", help="trust pixels far above their neighbours")
    add("--keep-dead", action="store_true", help="trust zeros among bright pixels, and a dark centre")
    add("--keep-strays", action="store_true", help="trust the peaks in a volume that seem another crystal's")
    add(
        "--crop",
        nargs="+",
        type=int,
        metavar="SIDE",
        help="the pixels to keep about the centre, on all axes or each",
    )
    add(
        "--bin",
        nargs="+",
        type=int,
        metavar="N",
        help="the pixels to sum after cropping, on all axes or each",
    )

    add = parser.add_argument_group(
        "geometry of a rocking scan (z along the beam, y up; an option comes before a file)"
    ).add_argument
    add("--spec", metavar="FILE", help="the SPEC file of the scan")
    add("--scan", metavar="NUMBER", help="in that file; 54.2 is the second scan numbered 54")
    add(
        "--diffractometer",
        help="34idc, id01, p10, psic, fourc, or circles as in 'th:x- chi:z+ phi:x- / tth:x-'",
    )
    add("--angles", nargs="+", type=_angle, metavar="CIRCLE=DEGREES", help="such as del=32.2 gam=12.6")
    add("--rocking", metavar="CIRCLE", help="the circle that turns the sample, or an axis such as y+")
    add("--step", type=float, metavar="DEGREES", help="from one frame to the next, with its sign")
    add("--energy", type=float, metavar="KEV")
    add("--distance", type=float, metavar="METRES", help="from the sample to the detector")
    add(
        "--pixel-size",
        nargs="+",
        type=float,
        metavar="METRES",
        help="one number, or the height and the width",
    )
    add(
        "--detector-axes",
        nargs=2,
        metavar="AXIS",
        help="where rows and columns count up at zero angles: y- x+",
    )
    add(
        "--direct-beam", nargs=2, type=float, metavar="INDEX", help="its row and column (default: the peak's)"
    )

    add = parser.add_argument_group("phasing").add_argument
    add("--shape", nargs="+", type=int, metavar="SIDE", help="of a box that is the known support")
    add("--support", metavar="FILE", help="a known support: non-zero where the object may be")
    add("--init", metavar="FILE", help="an earlier result on the same grid, from which one search starts")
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
