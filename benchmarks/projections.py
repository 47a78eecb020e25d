"""HIO's iterations a second beside cohere-core's, for one pattern and for a batch."""

import numpy as np
import peers
from common import fastest, show

import deepphasecut as dpc

CASES = (((128, 128), 2000, 16), ((512, 512), 150, 4), ((64, 64, 64), 150, 4))
"""The pattern, the iterations to time and the batch."""

if __name__ == "__main__":
    rng, rows, with_peer = np.random.default_rng(0), [], peers.installed("cohere")
    for pattern, iterations, batch in CASES:
        shape = [side // 2 for side in pattern]
        x = rng.random((batch, *shape), np.float32)
        patterns = {
            "complex": dpc.measure(x * np.exp(2j * x[::-1]), shape=shape),
            "nonnegative": dpc.measure(x, shape=shape),
        }
        theirs = [np.nan]
        if with_peer:  # It has one code path for real and complex objects, and phases one pattern at a time.
            settings = {"algorithm_sequence": f"{iterations}*HIO"}
            runs = [
                peers.cohere(patterns["complex"][0], settings, backend) for backend in peers.COHERE_BACKENDS
            ]
            theirs = [iterations / run["seconds"] for run in runs]
        for constraint, b in patterns.items():
            options = {
                "shape": shape,
                "constraint": constraint,
                "starts": 1,
                "schedule": [("hio", iterations)],
            }
            ours = [
                len(some) * iterations / fastest(dpc.reconstruct, some, **options)[0] for some in (b[:1], b)
            ]
            rows.append(
                [
                    "×".join(map(str, pattern)),
                    constraint,
                    ", ".join(f"{rate:,.0f}" for rate in theirs),
                    *(f"{rate:,.0f} ({rate / max(theirs):.1f}×)" for rate in ours),
                ]
            )
    header = ["Pattern", "Object", "cohere-core: NumPy, PyTorch", "One pattern", "In a batch"]
    show("HIO iterations a second, against the faster backend", header, rows)
