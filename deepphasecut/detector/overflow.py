"""Finding the counts that wrapped around their integer type.

An oversampled pattern is smooth, so its dim pixels predict the brighter ones beside them. From the outside
in, each pixel is raised by the whole number of ranges that brings it nearest to that prediction.
"""

from functools import reduce

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from deepphasecut.detector.defects import dead

ORDER = 4
"""The power of the Laplacian that measures roughness, and so its reach in pixels."""
LARGEST_PATCH = 2**17
"""In pixels: 362², or 50³."""


def wrapped(counts: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the pixels that are short by a multiple of the range of their type."""
    found, span = np.zeros_like(valid), 2.0 ** (8 * counts.itemsize)
    if counts.dtype.kind not in "iu" or counts.max(where=valid, initial=0) < span / 4:
        return found
    shares = np.where(valid, counts / span, 0)
    trusted = valid & ~dead(shares, valid)
    bright = ndimage.binary_fill_holes(ndimage.binary_dilation(abs(shares) > 1 / 8))
    patches = ndimage.label(ndimage.maximum_filter(bright, 4 * ORDER + 1))[0]
    for box in ndimage.find_objects(patches):
        if found[box].size <= LARGEST_PATCH:
            found[box] |= _turns(shares[box], trusted[box], bright[box]) > 0
    return valid & ndimage.binary_fill_holes(found)


def _turns(shares: np.ndarray, valid: np.ndarray, bright: np.ndarray) -> np.ndarray:
    """Return how often each pixel wrapped, or zeros unless that makes the patch smoother."""
    lines = [sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (side, side)) for side in shares.shape]
    laplacian = reduce(sparse.kronsum, reversed(lines)).tocsr() / (2 * shares.ndim)
    roughness = laplacian**ORDER

    def rows(known: np.ndarray) -> sparse.csr_matrix:
        return roughness[ndimage.binary_erosion(known, iterations=ORDER).ravel()]

    stored, turns, whole = shares.ravel(), np.zeros(shares.size), rows(valid)
    if abs(whole @ stored).max(initial=0) < 1 / 8:  # A wrap leaves a cliff.
        return turns.reshape(shares.shape)
    depth = ndimage.distance_transform_cdt(bright, "taxicab")
    for layer in range(1, depth.max() + 1):
        near = valid & (depth < layer + 3 * ORDER)
        unknown = np.flatnonzero(near & (depth >= layer))
        equations = rows(near)
        free = equations[:, unknown]
        # The small ridge leaves a pixel as it is where nothing predicts it.
        normal = free.T @ free + 1e-8 * sparse.identity(len(unknown))
        short = spsolve(normal.tocsc(), -free.T @ (equations @ (stored + turns)))
        outermost = depth.ravel()[unknown] == layer
        turns[unknown[outermost]] = short[outermost].round().clip(0)
    before, after = (np.linalg.norm(whole @ values) for values in (stored, stored + turns))
    return turns.reshape(shares.shape) * (after < 0.9 * before)
