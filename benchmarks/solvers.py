"""Every solver on noiseless, noisy, complex and coded patterns: quality, time and peak memory."""

import argparse

import torch
from common import held_out, in_a_new_process, pictures_in, show

import deepphasecut as dpc
from deepphasecut.api.trials import run_trial
from deepphasecut.solvers import SOLVERS


def cases(x):
    masks = torch.exp(2j * torch.pi * torch.rand(4, *x.shape[1:], generator=torch.Generator().manual_seed(0)))
    return {
        "Noiseless": (x, 0, None),
        "α = 3": (x, 3, None),
        "Complex, noiseless": (x * torch.exp(2j * x.roll(1, 0)), 0, None),
        "4 masks, α = 9": (x, 9, masks),
    }


def row(solver, x):
    cells = []
    for truth, alpha, masks in cases(torch.from_numpy(x)).values():
        b = dpc.measure(truth, alpha=alpha, masks=masks, seed=0)
        options = {"masks": masks, "constraint": "complex" if truth.is_complex() else "nonnegative"}
        try:
            run_trial(solver, b[:1], None, iterations=1, **options)  # warms up
            summary = run_trial(solver, b, truth, **options).summary()
            cells.append(f"{summary['psnr_aligned']:.1f} dB, {1000 * summary['seconds']:.0f} ms")
        except dpc.InputError:
            cells.append("refuses")
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", help="a folder of 8-bit PNG files, in place of the test photographs")
    pictures = parser.parse_args().pictures
    x = pictures_in(pictures)[:12] if pictures else held_out(12)
    rows = []
    for solver in [name for name in SOLVERS if name != "gs"]:
        cells, peak = in_a_new_process(row, solver, x.numpy())
        rows.append([f"`{solver}`", *cells, f"{peak:.0f}"])
    show(f"{len(x)} images of 64×64: aligned PSNR, and time for each", ["Solver", *cases(x), "Peak MB"], rows)
