"""Time one schedule with shrinkwrap beside cohere-core's, and watch a job's memory as its frames grow.

The patterns are simulated, and the residuals of both tools are computed here, with NumPy.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import torch

from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.pyramid import grids
from deepphasecut.search import support
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.strategies import Shrinkwrap

CASES = {(512, 512): (300, 40, 3), (128, 128, 128): (100, 20, 1)}
"""Iterations of HIO and of ER, and the runs to take the median of."""


def pattern(grid):
    """Return the noisy magnitudes of overlapping balls, which span a third of the field of view."""
    rng = np.random.default_rng(0)
    places = np.ix_(*(np.linspace(-3, 3, side) for side in grid))
    x = np.zeros(grid)
    for _ in range(8):
        squares = sum((place - rng.uniform(-0.7, 0.7)) ** 2 for place in places)
        x += rng.uniform(0.5, 1) * (squares < rng.uniform(0.2, 0.35) ** 2)
    intensity = np.abs(np.fft.fftn(x)) ** 2
    return np.sqrt(rng.poisson(intensity / intensity.mean() * 1e4)).astype(np.float32)


def residual(x, b):
    """The scale is fitted, since the tools' transforms differ by one."""
    magnitude = np.abs(np.fft.fftn(x.astype(complex), b.shape, range(b.ndim)))
    return np.linalg.norm(magnitude * (magnitude * b).sum() / (magnitude**2).sum() - b) / np.linalg.norm(b)


def ours(b, constraint, hio, er, seed, coarse_first):
    """Run one start. A job runs the schedule on the low frequencies, and then refines on the whole grid."""
    start = time.perf_counter()
    schedule, magnitudes = [("hio", hio), ("er", er)], torch.from_numpy(b / b.max())[None]
    problem = Problem.of(Fourier(b.shape, b.shape), "complex", magnitudes).under(constraint)
    coarse, *finer = grids(problem) if coarse_first else [problem]
    found = Candidates.begin(torch.arange(1), coarse, Shrinkwrap(schedule=schedule), [3 * seed])
    for grid in finer:
        found = support.refined(found, grid)
    return time.perf_counter() - start, residual(found.x[0, 0].numpy(), b)


def cohere(b, backend, hio, er):
    parameters = {
        "algorithm_sequence": f"{hio}*HIO+{er}*ER",
        "shrink_wrap_trigger": [19, 20, hio + er - 2],
        "shrink_wrap_type": "GAUSS",
        "shrink_wrap_threshold": 0.1,
        "shrink_wrap_gauss_sigma": 1.0,
    }
    found = peers.cohere(b, parameters, backend)
    return found["seconds"], residual(found["image"] * found["support"], b)


def compare():
    backends = peers.COHERE_BACKENDS if peers.installed("cohere") else ()
    for grid, (hio, er, runs) in CASES.items():
        b = pattern(grid)
        ours(b, "complex", 1, 1, 0, False)  # warms up
        theirs = {
            f"cohere-core, {name}": np.median([cohere(b, name, hio, er) for _ in range(runs)], 0)
            for name in backends
        }
        rows = theirs | {
            f"{name}, {'coarse to fine' if coarse else 'whole grid'}": np.median(
                [ours(b, name, hio, er, seed, coarse) for seed in range(runs)], 0
            )
            for coarse in (False, True)
            for name in ("complex", "nonnegative")
        }
        print(f"Simulated {'×'.join(map(str, grid))}, {hio} HIO + {er} ER, {torch.get_num_threads()} threads")
        fastest = min((seconds for seconds, _ in theirs.values()), default=None)
        for name, (seconds, misfit) in rows.items():
            speed = (
                f", {fastest / seconds:.1f}× cohere-core's best speed"
                if fastest and name not in theirs
                else ""
            )
            print(f"  {name:28} {seconds:6.2f} s, residual {misfit:.4f}{speed}")


def memory():
    frame = pattern((512, 512))
    for count in (16, 256):
        with tempfile.TemporaryDirectory() as folder:
            frames, out = Path(folder, "frames.npy"), Path(folder, "objects.cxi")
            np.save(frames, np.broadcast_to(frame, (count, *frame.shape)))
            quick = "--kind=amplitude --crop 128 128 --starts=2 --constraint=real --schedule=5er"
            command = [
                sys.executable,
                "-m",
                "deepphasecut",
                "reconstruct",
                frames,
                "--out",
                out,
                *quick.split(),
            ]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
                peak = os.wait4(job.pid, 0)[2].ru_maxrss / 1024
            if not out.exists():
                sys.exit("error: the job wrote nothing.")
            print(f"{count} frames ({frames.stat().st_size / 2**20:.0f} MB): peak memory {peak:.0f} MB")


def help_imports():
    command = [sys.executable, "-X", "importtime", "-m", "deepphasecut", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    print("deepphasecut --help", "imports torch." if "torch" in imports else "imports no torch.")


if __name__ == "__main__":
    memory()  # first, since a child's peak starts at its parent's size
    help_imports()
    compare()
