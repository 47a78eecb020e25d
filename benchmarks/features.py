"""Whether a shipped prior keeps a small hole or lesion that the data support, and adds none elsewhere."""

import numpy as np
import suite
from common import show
from scipy import ndimage

import deepphasecut as dpc

SIDE, CONTRAST = 64, 0.25
SPOT = np.hypot(*(np.indices((5, 5)) - 2)) < 2
"""3×3 pixels."""
KINDS = {"photos": (suite.photograph,), "particles": (suite.particle,), "mri": (suite.knee,)}


def with_a_spot(x, rng):
    """Return the object with a darker or brighter spot, somewhere well inside it, and where that is."""
    inside = ndimage.binary_erosion(abs(x) > CONTRAST, iterations=3)
    place = np.zeros(x.shape, bool)
    place[tuple(rng.choice(np.argwhere(inside)))] = True
    sign = rng.choice([-1, 1]) * np.exp(1j * np.angle(x))
    return x + CONTRAST * ndimage.binary_dilation(place, SPOT) * (
        sign if np.iscomplexobj(x) else sign.real
    ), place


def spots(image, reference):
    """Return the mean change of magnitude under a spot at each pixel, as a share of `CONTRAST`."""
    found, wanted = (np.fft.ifft2(one) for one in suite.registered(image, reference, (2 * SIDE, 2 * SIDE)))
    return ndimage.correlate(abs(found) - abs(wanted), SPOT / SPOT.sum())[:SIDE, :SIDE] / CONTRAST


def trial(model, kind, count, **noise):
    """Return the share of each spot that is kept, and the strongest false one, for the converged objects."""
    rng, objects = np.random.default_rng(11), []
    while len(objects) < count:
        x = kind(rng, SIDE, 1)
        if ndimage.binary_erosion(abs(x) > CONTRAST * abs(x).max(), iterations=3).any():
            objects.append(x / abs(x).max())
    marked, places = zip(*(with_a_spot(x, rng) for x in objects), strict=True)
    both = np.array([marked, objects], np.complex64 if np.iscomplexobj(x) else np.float32)
    result = dpc.reconstruct(dpc.measure(both, seed=1, **noise), dpc.load(model))
    kept = [
        (spots(image, x)[place] / spots(truth, x)[place]).item()
        for image, truth, x, place in zip(result.image[0], marked, objects, places, strict=True)
    ]
    false = [abs(spots(image, x)).max() for image, x in zip(result.image[1], objects, strict=True)]
    return np.array(kept)[result.converged[0]], np.array(false)[result.converged[1]]


if __name__ == "__main__":
    rows = []
    for model, kinds in KINDS.items():
        for kind in kinds:
            kept, false = trial(model, kind, 20, alpha=3)
            counts = [f"{(values > 0.5).sum()} of {len(values)}" for values in (kept, false)]
            rows.append([f"`{model}`, {kind.__name__}", counts[0], f"{np.median(kept):.0%}", counts[1]])
    header = ["Objects", "Spots kept", "Median contrast kept", "Objects with a false spot"]
    show("Converged objects at α = 3. A spot counts from half of its contrast", header, rows)
