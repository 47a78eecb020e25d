"""How far the verdict, the estimated error and the resolution can be trusted, on the simulated suite."""

import argparse
import importlib
import itertools
import multiprocessing
import time
from ast import literal_eval

import numpy as np
import suite
import torch
from common import show

from deepphasecut.search import uncertainty, verdict

RIGHT, WRONG = 0.1, 0.3


def prepare(changes):
    torch.set_num_threads(1)
    for name, value in (change.split("=") for change in changes):
        module, constant = name.rsplit(".", 1)
        module = importlib.import_module(f"deepphasecut.{module}")
        getattr(module, constant)  # refuses a misspelt name
        setattr(module, constant, literal_eval(value))


def outcome(number):
    case, start = suite.case(number), time.process_time()
    result = suite.solved(case)
    seconds, grid = time.process_time() - start, case.valid.shape
    return case.traits | {
        "number": number,
        "seconds": seconds,
        "error": suite.error(result.image, case.truth, grid),
        "estimate": float(result.error),
        "terms": result.error_terms,
        "converged": bool(result.converged),
        "resolution": float(result.resolution),
        "true resolution": suite.resolution(suite.shell_correlation(result.image, case.truth, grid)),
        "blur": bool(result.blur[0]),
    }


def report(title, outcomes):
    column = {name: np.array([one[name] for one in outcomes]) for name in outcomes[0]}
    error, converged, true = column["error"], column["converged"], column["true resolution"]
    ratio, resolved = column["estimate"] / error, abs(column["resolution"] / true - 1) <= 0.25
    sharp, everything = column["flaw"] != "blur", np.ones_like(converged)
    counts = {
        f"Converged, with an error over {WRONG}": (error > WRONG, converged),
        f"Not converged, with an error under {RIGHT}": (~converged, error < RIGHT),
        "`error` within a factor of 2": ((ratio > 0.5) & (ratio < 2), everything),
        "Resolution within 25%": (resolved, everything),
        "The same, among those converged": (resolved, converged),
        "The same, where the true one is over 1.25 px": (resolved, true > 1.25),
        "A blur chosen where there is none": (column["blur"], sharp),
        "A blur chosen where there is one": (column["blur"], ~sharp),
    }
    rows = [[name, f"{hits[among].sum()} of {among.sum()}"] for name, (hits, among) in counts.items()]
    rows.append(["Geometric mean of the error", f"{np.exp(np.log(error).mean()):.3f}"])
    rows.append(
        [
            "Seconds a case on one core: median, most",
            "{:.1f}, {:.1f}".format(*np.quantile(column["seconds"], [0.5, 1])),
        ]
    )
    show(title, ["Test", "Result"], rows)


def tune(outcomes):
    """Print the weights under which the estimate is nearest to the error, and their wrong verdicts."""
    terms, errors = np.array([one["terms"] for one in outcomes]), np.array([one["error"] for one in outcomes])
    rows = []
    for weights in itertools.product((0.15, 0.3, 0.6, 1.2, 1.5, 2), repeat=terms.shape[1]):
        estimates = np.linalg.norm(terms * weights, axis=1).clip(0, 1)
        miss, trusted = (
            np.sqrt(np.mean(np.log(estimates / errors.clip(0, 1)) ** 2)),
            estimates < verdict.TRUSTED,
        )
        rows.append([miss, *weights, (trusted & (errors > WRONG)).sum(), (~trusted & (errors < RIGHT)).sum()])
    header = ["RMS of the log ratio", *uncertainty.WEIGHTS, "Wrongly trusted", "Wrongly doubted"]
    show("The best weights", header, [[f"{value:.3g}" for value in row] for row in sorted(rows)[:10]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tune", action="store_true", help="take the tuning half, and fit the error's weights"
    )
    parser.add_argument("--first", type=int, default=0, help="an even seed, for cases that are new to you")
    parser.add_argument("--cases", type=int, default=suite.CASES // 2)
    parser.add_argument(
        "--set", nargs="+", default=[], metavar="NAME=VALUE", help="such as search.engine.AGREED=9"
    )
    parser.add_argument("--processes", type=int, default=2)
    given = parser.parse_args()
    if given.set and not given.tune:
        parser.error("--set is for the tuning half. Add --tune.")
    prepare(given.set)
    with multiprocessing.get_context("spawn").Pool(given.processes, prepare, [given.set]) as pool:
        outcomes = pool.map(
            outcome, range(given.first + (not given.tune), given.first + 2 * given.cases, 2), chunksize=1
        )
    report(f"{len(outcomes)} simulated cases for {'tuning' if given.tune else 'reporting'}", outcomes)
    if given.tune:
        tune(outcomes)
