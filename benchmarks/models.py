"""The shipped models beside HIO: on simulated knees and beads, on unlike objects, and over sizes."""

import math

import skimage
import torch
from common import held_out, in_a_new_process, show
from unlike import unlike_objects

import deepphasecut as dpc
from deepphasecut.trials import run_trial

HEADER = ["Objects", "α", "Aligned: model, HIO", "Raw: model, HIO", "ms: model, HIO"]


def beside_hio(label, model, x, alphas):
    for alpha in alphas:
        b = dpc.measure(x, alpha=alpha, seed=1)
        both = [run_trial(method, b, x, constraint=model.constraint).summary() for method in (model, "hio")]
        yield [
            f"{label} ({len(x)})",
            f"{alpha:g}",
            *(", ".join(f"{one[score]:.1f}" for one in both) for score in ("psnr_aligned", "psnr_raw")),
            ", ".join(f"{1000 * one['seconds']:.0f}" for one in both),
        ]


def at_size(side):
    x = torch.from_numpy(skimage.transform.resize(skimage.data.camera(), (side, side))).float()[None]
    b, model = dpc.measure(x, alpha=3, seed=1), dpc.load("photos")
    dpc.reconstruct(b, model, starts=1, iterations=2)  # warms up
    return [run_trial(method, b, x, constraint="nonnegative").summary() for method in (model, "hio")]


if __name__ == "__main__":
    rows = []
    for name, data in (("mri", "fastmri"), ("beads", "beads")):
        x = held_out(32, f"--data={data}", "--simulated=true")
        rows += beside_hio(f"`{name}`, simulated", dpc.load(name), x, (3, 0))
    for kind, x in unlike_objects(16, seed=100).items():
        rows += beside_hio(f"`photos`, {kind}", dpc.load("photos"), x, (3, 1, 0))
    show("Mean PSNR at 64×64", HEADER, rows)

    rows = []
    for side in (64, 160, 640):
        (model, hio), peak = in_a_new_process(at_size, side)
        unit = 1e9 * model["seconds"] / (side**2 * math.log2(side**2))
        times = f"{model['seconds']:.2f}, {hio['seconds']:.2f}"
        rows.append([f"{side}×{side}", times, f"{unit:.0f}", f"{model['psnr_aligned']:.1f}", f"{peak:.0f}"])
    show("One photograph at α = 3", ["Size", "Seconds: model, HIO", "ns / (n log₂ n)", "dB", "Peak MB"], rows)
