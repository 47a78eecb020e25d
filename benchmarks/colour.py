"""Colour photographs that no model has seen: their channels together, and each alone."""

import time

import numpy as np
import skimage.data
from common import show
from skimage.transform import resize

import deepphasecut as dpc

SEEDS, ALPHA = 20, 3


def turned(image, x):
    """Tell whether some channel is nearer to the twin than the others are."""
    spectra = [np.fft.fft2(one - one.mean((0, 1)), axes=(0, 1)) for one in (x, image, image[::-1, ::-1])]
    upright, twin = (
        np.fft.ifft2(spectra[0] * one.conj(), axes=(0, 1)).real.max((0, 1)) for one in spectra[1:]
    )
    return len(set(upright > twin)) > 1


rows = []
for name in ("chelsea", "rocket"):
    x = resize(getattr(skimage.data, name)(), (64, 64), anti_aliasing=True).astype("f4")
    b = dpc.measure(np.stack([x] * (SEEDS // 2)), alpha=ALPHA, channel_axis=-1, seed=0)
    for together in (True, False):
        start, found = time.perf_counter(), []
        for seed, one in enumerate(b):
            if together:
                found.append(dpc.reconstruct(one, channel_axis=-1, seed=seed).image)
            else:
                found.append(np.moveaxis(dpc.reconstruct(np.moveaxis(one, -1, 0), seed=seed).image, 0, -1))
        seconds, truths = (time.perf_counter() - start) / len(b), np.stack([x] * len(b))
        whole = dpc.score(np.stack(found), truths, channel_axis=-1)["psnr_aligned"].mean()
        apart = dpc.score(*(np.moveaxis(one, -1, 1) for one in (np.stack(found), truths)))[
            "psnr_aligned"
        ].mean()
        how, count = "`channel_axis`" if together else "a batch", sum(turned(one, x) for one in found)
        rows.append([name, how, f"{whole:.1f}", f"{apart:.1f}", str(count), f"{seconds:.1f}"])
header = ["Photograph", "Channels as", "Aligned as one", "Aligned apart", "With a turned channel", "Seconds"]
show(f"{SEEDS // 2} seeds each at 64×64, α = {ALPHA}", header, rows)
