"""Alternating ML on simulated coded patterns in float64: beside deepinv, over seeds and over sizes."""

import math

import numpy as np
import peers
from common import fastest, in_a_new_process, relative_error, show

import deepphasecut as dpc

GOAL = 1e-10


def draw(side, count, seed, real):
    """Real: Gaussian signals and masks, as in the paper. Complex: Gaussian signals and pure phase masks."""
    rng = np.random.default_rng(seed)
    if real:
        return rng.normal(size=(side, side)), rng.normal(size=(count, side, side))
    return rng.normal(size=(side, side, 2)) @ [1, 1j], np.exp(2j * np.pi * rng.random((count, side, side)))


def solve(x, masks, repeats=1, **options):
    b, constraint = dpc.measure(x, masks=masks), "complex" if np.iscomplexobj(x) else "real"
    seconds, result = fastest(
        dpc.reconstruct, b, "alternating-ml", masks=masks, constraint=constraint, repeats=repeats, **options
    )
    return seconds, relative_error(result.image, x)


def at_size(side):
    return solve(*draw(side, 8, 1, real=True), repeats=3 if side < 256 else 1)


if __name__ == "__main__":
    rows, with_peer = [], peers.installed("deepinv")
    for kind, real in (("real", True), ("complex", False)):
        x, masks = draw(64, 8, 1, real)
        seconds, error = solve(x, masks, repeats=5, iterations=6)
        rows.append([kind, "alternating-ml, 6 iterations", f"{seconds:.3f}", f"{error:.0e}", ""])
        for name, theirs, reached in (
            zip(*peers.deepinv(x, masks, GOAL).values(), strict=True) if with_peer else ()
        ):
            rows.append(
                [kind, f"deepinv, {name} loss", f"{theirs:.3f}", f"{reached:.0e}", f"{theirs / seconds:.1f}×"]
            )
    show("64×64 with 8 masks", ["Signal", "Solver", "Seconds", "Relative error", "Against ours"], rows)

    errors = [solve(*draw(64, 4, seed, real=True))[1] for seed in range(1000, 1100)]
    print(f"With 4 masks, {sum(error < 1e-6 for error in errors)} of 100 seeds come within 1e-6.\n")

    rows = []
    for side in (64, 128, 256, 512):
        (seconds, error), peak = in_a_new_process(at_size, side)
        unit = 1e9 * seconds / (side**2 * math.log2(side**2))
        rows.append([f"{side}×{side}", f"{seconds:.2f}", f"{unit:.0f}", f"{error:.0e}", f"{peak:.0f}"])
    show("Growth, with 8 masks", ["Size", "Seconds", "ns / (n log₂ n)", "Relative error", "Peak MB"], rows)
