"""The shipped models beside HIO: on simulated knees and beads, on unlike objects, and over sizes."""

import argparse
import math
from pathlib import Path

import numpy as np
import skimage
import torch
from common import held_out, in_a_new_process, show
from scipy.io import loadmat
from unlike import unlike_objects

import deepphasecut as dpc
from deepphasecut.api.trials import run_trial
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import Beads
from deepphasecut.datamodules.cropping import at_unit_peak, shrink
from deepphasecut.physics.ambiguities import twin

HEADER = ["Objects", "α", "Aligned", "`hio`", "`error`", "`hio`", "Raw", "Upright"]


def beside_hio(label, model, x, alphas):
    for alpha in alphas:
        b = dpc.measure(x, alpha=alpha, seed=1)
        ours, hio = (run_trial(method, b, x, constraint=model.constraint) for method in (model, "hio"))
        as_it_is, turned = (dpc.score(one, x)["psnr_raw"] for one in (ours.images, twin(ours.images)))
        both = ours.summary(), hio.summary()
        yield [
            f"{label} ({len(x)})",
            f"{alpha:g}",
            *(f"{one['psnr_aligned']:.1f}" for one in both),
            *(f"{one['error']:.3f}" for one in both),
            f"{both[0]['psnr_raw']:.1f}",
            f"{(as_it_is > turned).sum()}",
        ]


def at_size(side):
    x = torch.from_numpy(skimage.transform.resize(skimage.data.camera(), (side, side))).float()[None]
    b, model = dpc.measure(x, alpha=3, seed=1), dpc.load("photos")
    dpc.reconstruct(b, model, starts=1, iterations=2)  # warms up
    return [run_trial(method, b, x, constraint="nonnegative").summary() for method in (model, "hio")]


def from_kspace(path):
    """Return the image of a .mat file's one centred k-space, eight times, for as many draws of noise."""
    (kspace,) = (
        values for name, values in loadmat(path).items() if np.ndim(values) == 2 and min(values.shape) > 64
    )
    image = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace))).astype(np.complex64)
    side = min(320, *image.shape)
    return torch.from_numpy(at_unit_peak(shrink(image, (64, 64), (side, side))[None])).repeat(8, 1, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kspace", nargs="*", type=Path, default=[], help="real MRI slices, as .mat files")
    parser.add_argument("--beads", help="a folder of real microscope frames")
    arguments = parser.parse_args()
    rows = []
    for path in arguments.kspace:
        rows += beside_hio(f"`mri`, {path.stem}", dpc.load("mri"), from_kspace(path), (3,))
    if arguments.beads:
        data = Beads(parse(["--data=beads", f"--data_dir={arguments.beads}"]))
        frames = sorted(frame for split in data.splits for frame in split)  # No shipped model has seen any.
        x = torch.from_numpy(np.concatenate([data.read(frame, held_out=True) for frame in frames]))
        for name in ("particles", "photos"):
            rows += beside_hio(f"`{name}`, real beads", dpc.load(name), x, (3, 0))
    for name, data, count in (("mri", "fastmri", 24), ("particles", "beads", 16)):
        x = held_out(count, f"--data={data}", "--simulated=true")
        rows += beside_hio(f"`{name}`, simulated {data}", dpc.load(name), x, (3, 0))
    for kind, x in unlike_objects(8, seed=100).items():
        rows += beside_hio(f"`photos`, {kind}", dpc.load("photos"), x, (3, 0))
    show("Mean PSNR at 64×64", HEADER, rows)

    rows = []
    for side in (64, 160, 640):
        (model, hio), peak = in_a_new_process(at_size, side)
        unit = 1e9 * model["seconds"] / (side**2 * math.log2(side**2))
        times = f"{model['seconds']:.2f}, {hio['seconds']:.2f}"
        rows.append([f"{side}×{side}", times, f"{unit:.0f}", f"{model['psnr_aligned']:.1f}", f"{peak:.0f}"])
    show("One photograph at α = 3", ["Size", "Seconds: model, HIO", "ns / (n log₂ n)", "dB", "Peak MB"], rows)
