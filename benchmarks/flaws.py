"""What a detector's flaws and a blur cost, on simulated patterns with an unknown support."""

import time

import numpy as np
import suite
from common import show

import deepphasecut as dpc

SIDE, GRID = 32, (81, 87)


def objects():
    rng = np.random.default_rng(1)
    particles = [suite.particle(rng, SIDE, 1) for _ in range(2)]
    phase = np.exp(0.5j * suite.smooth(rng, SIDE, SIDE / 6))
    return {
        "Particle": particles[0],
        "Complex particle": particles[1] * phase,
        "Photograph": suite.photograph(rng, SIDE, 1),
    }


def frames(x, photons, rng):
    """Yield each flaw's name, its counts, and the options that its user would give."""
    sharp = suite.pattern(x, GRID)
    exposure = photons / sharp.sum()

    def counted(pattern=sharp, background=0):
        return rng.poisson(pattern * exposure + background).astype(float)

    yield "Flawless", counted(), {}
    gap, hot, flat = counted(), counted(), rng.uniform(0.8, 1.2, GRID)
    gap[:, 55:58] = 0
    hot[tuple(rng.integers(0, min(GRID), (2, 6)))] += hot.max() * rng.uniform(0.01, 1, 6)
    yield "Gap", gap, {}
    yield "Off-centre beam", counted(suite.pattern(x, GRID, (43.3, 39.6))), {}
    yield "Hot pixels", hot, {}
    yield "Background of 100", counted(background=100), {}
    yield "Half blurred", counted(suite.blurred(sharp)), {}
    yield "Flat field", counted(flat * sharp), {"flat": flat}


if __name__ == "__main__":
    photons, rows = 2e8, {}
    for x in objects().values():
        truth = x * (photons / np.square(abs(x)).sum()) ** 0.5
        for flaw, counts, options in frames(x, photons, np.random.default_rng(0)):
            start = time.perf_counter()
            (found,) = dpc.reconstruct_patterns(counts, kind="intensity", **options)
            seconds, error = time.perf_counter() - start, suite.error(found.image, truth, GRID)
            rows.setdefault(flaw, []).extend([f"{error:.4f}" + "*" * (not found.converged), f"{seconds:.0f}"])
    header = ["Flaw", *(f"{name}: {what}" for name in objects() for what in ("error", "s"))]
    show(f"{photons:g} photons; * is not converged", header, [[flaw, *cells] for flaw, cells in rows.items()])
