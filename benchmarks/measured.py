"""How well a measured pattern's object predicts pixels that no fit or selection saw, beside other methods.

It takes a file, and the settings of `reconstruct_patterns` as NAME=VALUE.
"""

import argparse
import time
from ast import literal_eval
from contextlib import suppress
from dataclasses import replace

import numpy as np
import peers
import torch
from common import show
from scipy.special import kl_div

from deepphasecut.detector.phasing import phase
from deepphasecut.detector.preparation import prepare
from deepphasecut.detector.recordings import open_recording
from deepphasecut.detector.settings import Settings
from deepphasecut.detector.setup import Setup
from deepphasecut.physics.coherence import blurred
from deepphasecut.physics.off_centre import fourier


def hidden_pixels(prepared):
    """One in thirty, with their Friedel mates, but for the brightest."""
    draws, axes = np.random.default_rng(99).random(prepared.valid.shape), range(prepared.valid.ndim)
    drawn = np.minimum(draws, np.roll(np.flip(draws), 1, tuple(axes))) < 1 / 60
    return drawn & prepared.valid & (prepared.intensity < 9 * prepared.intensity.mean())


def ours(prepared, settings):
    start = time.process_time()
    found = phase(prepared, Setup.of(Settings(**settings)))
    seconds, x, grid = time.process_time() - start, torch.from_numpy(found.image)[None], prepared.valid.shape
    sharp = fourier(x.shape[1:], grid, False, found.prepared.offset, x.real).magnitudes(x + 0j).square()
    expected = blurred(sharp, torch.from_numpy(found.blur)[None])[0].numpy() + found.background
    return (
        f"{found.method}, {'converged' if found.converged else 'not converged'}",
        found.image,
        expected,
        seconds,
    )


def pynx(prepared):
    theirs = peers.pynx(np.fft.fftshift(np.where(prepared.valid, prepared.intensity, np.nan)), starts=8)
    expected = np.fft.ifftshift(theirs["expected"])
    expected *= prepared.intensity[prepared.valid].sum() / expected[prepared.valid].sum()
    return "PyNX, the best of 8 starts", theirs["image"], expected, theirs["seconds"].sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--objects", help="a .npz file that gets each method's object")
    given = parser.parse_args()
    settings = dict(setting.split("=") for setting in given.settings)
    for name, text in settings.items():
        with suppress(ValueError, SyntaxError):
            settings[name] = literal_eval(text)
    with open_recording(given.file, Settings(**settings)) as recording:
        whole = prepare(next(recording.exposures), Settings(**settings))
    hidden = hidden_pixels(whole)
    seen = replace(whole, intensity=whole.intensity * ~hidden, weight=whole.weight * ~hidden)
    runs = [ours(seen, settings), ours(seen, settings | {"method": "hio"})]
    runs += [pynx(seen)] if hidden.ndim == 3 and peers.installed("pynx") else []
    # No method is certain that a pixel is dark, so each expects a little of the dimmest light.
    counts, least = whole.intensity[hidden].clip(0), whole.intensity[whole.intensity > 0].min() / 100
    rows = [
        [name, f"{2 * kl_div(counts, expected[hidden].clip(least)).mean():.4g}", f"{seconds:.0f}"]
        for name, _, expected, seconds in runs
    ]
    show(f"{hidden.sum():,} hidden pixels", ["Method", "Poisson deviance for each", "CPU s"], rows)
    if given.objects:
        np.savez(given.objects, *(run[1] for run in runs))
