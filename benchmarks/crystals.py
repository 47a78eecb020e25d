"""Simulated Bragg patterns of crystals, beside shrinkwrap and PyNX.

The crystals are drawn by other code than the training's, on a grid three times as fine. Even cases are for
tuning, and odd ones for reporting.
"""

import argparse
import time

import numpy as np
import peers
import suite
from common import show
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import deepphasecut as dpc

FINER = 3
PHOTONS = (1e5, 1e6, 1e7)
KINDS = ("strained", "dislocated", "blurred", "gap, off centre")


def drawn(rng, radius):
    """Return the fine voxels' places, in radii, and a strained convex crystal on them."""
    half = int(1.25 * FINER * radius)
    places = np.moveaxis(np.indices([2 * half] * 3), 0, -1) - half + rng.random(3) * FINER
    places = (places / (FINER * radius) * rng.uniform(0.9, 1.3, 3)) @ Rotation.random(rng=rng).as_matrix()
    corners = rng.normal(size=(rng.integers(14, 50), 3))
    inside = np.ones(places.shape[:3], bool)
    for *normal, offset in ConvexHull(
        1.1 * corners / np.linalg.norm(corners, axis=1, keepdims=True)
    ).equations:
        inside &= places @ normal + offset < 0
    sources = rng.normal(size=(3, 3))
    sources *= 1.6 / np.linalg.norm(sources, axis=1, keepdims=True)
    phase = sum(rng.normal() / np.linalg.norm(places - source, axis=-1).clip(0.3) for source in sources)
    phase += rng.normal(0, 0.5) * np.square(places).sum(-1)
    design = np.c_[places[inside], np.ones(inside.sum())]
    phase -= (fit := np.linalg.lstsq(design, phase[inside])[0])[3] + places @ fit[:3]
    return places, inside * np.exp(1j * rng.uniform(1, 3) * phase / abs(phase[inside]).max())


def screw(places, rng):
    down, right = rng.uniform(-0.25, 0.25, 2)
    return np.exp(1j * np.arctan2(places[..., 0] - down, places[..., 1] - right))


def measured(fine, side, photons, rng, offsets=(0, 0, 0), blur=False):
    """Return the band-limited crystal, and its counts with the peak near the middle."""
    for offset in offsets:
        turns = np.outer(np.arange(len(fine)) - len(fine) / 2, np.arange(side) - side // 2 - offset)
        fine = np.tensordot(fine, np.exp(-2j * np.pi * turns / (FINER * side)), (0, 0))
    spectrum = fine * (photons / np.square(abs(fine)).sum()) ** 0.5
    intensity = np.square(abs(spectrum))
    truth = np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(spectrum), norm="ortho"))
    return truth, rng.poisson(suite.blurred(intensity) if blur else intensity).astype(float)


def case(number, side=64):
    """Return a crystal, its counts (NaN in a gap), its kind and its photons."""
    rng, turn = np.random.default_rng([15, number]), number // 2
    kind, photons = KINDS[turn % 4], PHOTONS[turn % 3]
    places, fine = drawn(rng, side * rng.uniform(0.15, 0.23))
    fine = fine * screw(places, rng) if kind == "dislocated" else fine
    offsets = rng.uniform(-2.5, 2.5, 3) * (kind == KINDS[3])
    truth, counts = measured(fine, side, photons, rng, offsets, kind == "blurred")
    if kind == KINDS[3]:
        counts[:, :, side // 2 + rng.integers(5, 9) + np.arange(2)] = np.nan
    return truth, counts, kind, photons


def untilted(x):
    """Put a crystal in the middle, and take off its phase ramp, which is only a shift of the peak."""
    for axis, side in enumerate(x.shape):
        profile = np.square(abs(x)).sum(tuple({0, 1, 2} - {axis}))
        x = np.roll(x, round(side / 2 + side * np.angle(np.fft.fft(profile)[1]) / (2 * np.pi)), axis)
    slopes = [np.angle(np.vdot(np.roll(x, 1, axis), x)) for axis in range(3)]
    return x * np.exp(-1j * np.tensordot(slopes, np.indices(x.shape), 1))


def registered(image, truth):
    """Return both without their ramps, and the image at the truth's twin, place, phase and ramp."""
    found, truth = (
        np.fft.ifftn(one) for one in suite.registered(untilted(image), untilted(truth), truth.shape)
    )
    weights, places = abs(found * truth).ravel() ** 0.5, np.indices(truth.shape).reshape(3, -1).T
    design = np.c_[places, np.ones(len(places))]
    fit = np.linalg.lstsq(
        design * weights[:, None], np.sin(np.angle(truth * found.conj())).ravel() * weights
    )[0]
    return found * np.exp(1j * design @ fit).reshape(truth.shape), truth


def error(image, truth):
    found, truth = registered(image, truth)
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def ours(counts, **options):
    """Return the result, and the CPU seconds that it took."""
    start, whole = time.process_time(), {"crop": counts.shape, "bin": 1} if len(counts) > 64 else {}
    (result,) = dpc.reconstruct_patterns(counts, kind="intensity", volume=True, **whole, **options)
    return result, time.process_time() - start


def defects(count, first):
    """Return how often a void of 3 voxels and a dislocation show, in crystals with them and without."""
    hits = []
    for number in range(first, first + 2 * count, 2):
        rng = np.random.default_rng([16, number])
        places, fine = drawn(rng, radius := rng.uniform(10, 14))
        void = np.linalg.norm(places - rng.uniform(-0.25, 0.25, 3), axis=-1) < 1.5 * 1.1 / radius
        flawed = (fine * ~void, fine * screw(places, rng), fine)
        images = [ours(measured(one, 64, 1e6, rng)[1])[0].image for one in flawed]
        hits.append([_has_void(images[0]), _has_void(images[2]), _winds(images[1]), _winds(images[2])])
    return np.sum(hits, 0)


def _body(x, depth):
    """Return the voxels that lie so deep within a crystal's convex hull."""
    solid = abs(x) > np.median(abs(x)[abs(x) > abs(x).max() / 3]) / 2
    faces = ConvexHull(np.argwhere(solid)).equations
    return (np.moveaxis(np.indices(x.shape), 0, -1) @ faces[:, :3].T + faces[:, 3]).max(-1) < -depth


def _has_void(x):
    inner = abs(x := untilted(x))[_body(x, 2)]
    return inner.min() < np.median(inner) / 2


def _winds(x):
    """Tell whether the phase winds around any square of four voxels inside."""
    inner = _body(x := untilted(x), 2)
    for first, second in ((0, 1), (1, 2), (2, 0)):
        ring = [x, np.roll(x, 1, first), np.roll(x, (1, 1), (first, second)), np.roll(x, 1, second)]
        turns = sum(np.angle(ring[corner] * ring[corner - 1].conj()) for corner in range(4))
        if (abs(turns[inner]) > np.pi).any():
            return True
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=24)
    parser.add_argument("--first", type=int, default=1, help="an odd seed")
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--starts", type=int, default=8, help="of PyNX")
    parser.add_argument(
        "--defects", type=int, default=10, help="crystals to look for a void or a dislocation in"
    )
    given = parser.parse_args()
    with_pynx, rows = peers.installed("pynx"), []
    for number in range(given.first, given.first + 2 * given.cases, 2):
        truth, counts, kind, photons = case(number, given.side)
        runs = [(result.image, seconds) for result, seconds in (ours(counts), ours(counts, method="hio"))]
        if with_pynx:
            theirs = peers.pynx(counts, given.starts)
            runs.append((theirs["image"], np.median(theirs["seconds"])))
        rows.append([kind, photons, *(error(image, truth) for image, _ in runs), *(run[1] for run in runs)])
    names = ["Default", "`--method hio`", *["PyNX"] * with_pynx]
    header = [
        "Crystal",
        "Photons",
        *(f"Error: {name}" for name in names),
        *(f"CPU s: {name}" for name in names),
    ]
    if rows:
        rows.append(["Median", *np.median([row[1:] for row in rows], 0)])
        show(
            f"Simulated crystals at {given.side}³",
            header,
            [[row[0], *map("{:.3g}".format, row[1:])] for row in rows],
        )
    if given.defects:
        header = ["Voids found", "False voids", "Dislocations found", "False dislocations"]
        show(
            f"Of {given.defects} crystals at 1e6 photons",
            header,
            [map(str, defects(given.defects, given.first))],
        )
