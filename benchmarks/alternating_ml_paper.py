"""The experiments of the alternating-ML paper, on its own simulated set-up, beside its figures.

Signals and masks are real and Gaussian. The intensities get Gaussian noise, and negative ones are kept.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
import skimage
import torch
from common import relative_error, show
from matplotlib.figure import Figure

from deepphasecut.api.patterns import Patterns
from deepphasecut.physics.starts import random_objects, spectral_start
from deepphasecut.solvers import alternating_ml, phasemax, wirtinger_flow

# The paper's error, seconds and iterations, by the size and the number of masks.
TABLE_1 = {
    (64, 8): (9.23e-16, 0.07, 5),
    (128, 8): (1.77e-15, 0.12, 5),
    (256, 8): (3.62e-15, 0.43, 5),
    (512, 8): (9.41e-15, 2.64, 5),
    (1024, 8): (6.23e-13, 17.82, 5),
    (2048, 8): (3.44e-14, 110.09, 5),
    (64, 4): (6.93e-11, 0.038, 5),
    (128, 4): (6.67e-11, 0.09, 6),
    (256, 4): (5.32e-12, 0.27, 6),
    (512, 4): (2.38e-12, 1.92, 7),
    (1024, 4): (4.03e-10, 13.56, 7),
    (2048, 4): None,
}
TABLE_2 = {
    (32, 4): (4.76e-13, 20, 5),
    (32, 8): (3.94e-13, 20, 5),
    (32, 16): (1.02e-13, 20, 5),
    (64, 4): (2.90e-10, 900, 10),
    (64, 8): (2.15e-11, 900, 6),
    (64, 16): (4.82e-12, 900, 5),
}
RATIOS = {4: (np.inf, 76, 63, 35, 21), 8: (np.inf, 75, 65, 34, 23)}
"""Of signal to noise in its Figures 1 and 2, in dB."""
FIGURE_3 = {
    "alternating-ml": (alternating_ml.iterates, 30, 0.0098, 0.03),
    "wirtinger-flow": (wirtinger_flow.iterates, 1000, 0.0098, 0.4),
    "phasemax": (phasemax.iterates, 1000, 0.04, 0.24),
}
"""The solver, our most iterations, and the paper's error and seconds."""
SEEDS = range(9)


def signal(size, seed):
    return np.random.default_rng([size, seed]).normal(size=size)


def photograph(side, _=None):
    return skimage.transform.resize(skimage.color.rgb2gray(skimage.data.astronaut()), (side, side))


def trace(x, count, seed, snr=np.inf, iterates=alternating_ml.iterates, most=30, truncated=False, **options):
    """Return the error and the seconds at the start and after each iteration, and the last estimate."""
    rng = np.random.default_rng(seed)
    masks = rng.normal(size=(count, *x.shape))
    y = abs(np.fft.fftn(masks * x, axes=range(1, masks.ndim), norm="ortho")) ** 2
    y += np.sqrt(np.mean(y**2)) * 10 ** (-snr / 20) * rng.normal(size=y.shape)
    began = time.perf_counter()
    patterns = Patterns.checked(y, masks=masks, kind="intensity")
    problem = patterns.problem.under("real")
    with torch.inference_mode():
        start = spectral_start(problem, random_objects(problem, 1, 0), truncated)
        steps = [(start, time.perf_counter())]
        steps += [(z, time.perf_counter()) for z in islice(iterates(problem, start, **options), most)]
    found = [(z[0] * patterns.scale / patterns.strength).numpy() for z, _ in steps]
    return [relative_error(z, x) for z in found], [moment - began for _, moment in steps], found[-1]


def table(title, published, make):
    rows = []
    for (size, count), figures in published.items():
        cells = []
        for truncated in (False, True):
            runs = [trace(make(size, seed), count, seed, truncated=truncated) for seed in SEEDS]
            error, seconds, steps = np.median([(e[-1], s[-1], len(e) - 1) for e, s, _ in runs], 0)
            solved = sum(errors[-1] < 1e-6 for errors, *_ in runs)
            cells.append(f"{error:.0e}, {seconds:.3f} s, {steps:.0f}; {solved} solved")
        paper = "{:.0e}, {:g} s, {}".format(*figures) if figures else "not given"
        rows.append([str(size), str(count), *cells, paper])
    title += f": median relative error, time and iterations of {len(SEEDS)} seeds, without restarts"
    show(title, ["Size", "Masks", "Here", "Here, from the paper's start", "The paper's figures"], rows)


def convergence(noise, averaging):
    for axes, (count, ratios) in zip(noise, RATIOS.items(), strict=True):
        for snr in ratios:
            axes.semilogy(trace(signal(64, 0), count, 0, snr)[0], ".-", label=f"SNR {snr:g} dB")
        axes.set(title=f"{count} masks, n = 64", xlabel="iteration")
    rows = []
    for label, on, paper in (("with averaging", True, "exact"), ("without", False, "about 1e-02")):
        runs = [trace(signal(64, seed), 8, seed, averaging=on)[0] for seed in SEEDS]
        averaging.semilogy(runs[0], ".-", label=label)
        error, steps = np.median([(errors[-1], len(errors) - 1) for errors in runs], 0)
        rows.append([label, f"{error:.0e}", f"{steps:.0f}", paper])
    averaging.set(title="Averaging, 8 masks, n = 64", xlabel="iteration")
    show("Averaging", ["", "Relative error", "Iterations", "The paper's error"], rows)


def race(curves, growth):
    """Time each solver until it comes within 2% of its own last error."""

    def arrival(size, seed, iterates, most):
        errors, seconds, _ = trace(signal(size, seed), 8, seed, 31, iterates, most)
        return errors[-1], next(s for e, s in zip(errors, seconds, strict=True) if e <= 1.02 * errors[-1])

    rows, sizes = [], [64, 128, 256, 512, 1024, 2048]
    for name, (iterates, most, *paper) in FIGURE_3.items():
        errors, seconds, _ = trace(signal(64, 0), 8, 0, 31, iterates, most)
        curves.loglog(seconds, errors, label=name)
        error, seconds = np.median([arrival(64, seed, iterates, most) for seed in SEEDS], 0)
        rows.append([name, f"{error:.4f}", f"{seconds:.3f}", *map(str, paper)])
        growth.loglog(sizes, [arrival(size, 0, iterates, most)[1] for size in sizes], ".-", label=name)
    curves.set(title="8 masks, n = 64, SNR 31 dB", xlabel="seconds")
    growth.set(title="Time to the final error, SNR 31 dB", xlabel="n", ylabel="seconds")
    show("Under noise of SNR 31 dB", ["Solver", "Error", "Seconds", "The paper's error", "Its seconds"], rows)


def images(panels):
    x = photograph(64)
    panels[0].set_title("original")
    shown = [x]
    for axes, snr in zip(panels[1:], (np.inf, 42), strict=True):
        errors, _, found = trace(x, 8, 0, snr)
        axes.set_title(f"8 masks, SNR {snr:g} dB: error {errors[-1]:.1e}")
        shown.append(found * np.sign(found.sum()))
    print(f"The image at SNR 42 dB has an error of {errors[-1]:.4f}. The paper's has 0.024.\n")
    for axes, image in zip(panels, shown, strict=True):
        axes.imshow(image, "gray", vmin=0, vmax=1)
        axes.set_axis_off()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/alternating-ml-paper.png"))
    out = parser.parse_args().out
    print(
        'The paper\'s "mean squared error" is read as ‖x̂ − x‖/‖x‖. Its photograph and its machine differ.\n'
    )
    table("Table 1, signals", TABLE_1, signal)
    table("Table 2, a square photograph", TABLE_2, photograph)
    figure = Figure((13, 11), layout="constrained")
    figure.suptitle("Alternating ML on simulated coded patterns")
    grid = figure.subplots(3, 3)
    for axes in grid.flat[:5]:
        axes.set_ylabel("relative error")
    convergence(grid[0, :2], grid[0, 2])
    race(grid[1, 0], grid[1, 1])
    grid[1, 2].set_axis_off()
    images(grid[2])
    for axes in grid.flat[:5]:
        axes.legend()
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out)
    print(f"Curves and images: {out}")
