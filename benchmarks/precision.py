"""Score the same weights under each precision, on the held-out photographs at α = 3.

The search magnifies rounding, so single images come out differently. More draws average that out.
"""

import argparse
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import torch
from common import held_out

import deepphasecut as dpc
from deepphasecut.metrics import PSNR_CAP
from deepphasecut.search import strategies

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", default="photos")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--precisions", nargs="+", default=["bfloat16", "float16"])
    arguments = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = dpc.load(arguments.run).to(device)
    x = held_out(96).repeat(arguments.draws, 1, 1).to(device)
    b = dpc.measure(x, alpha=3, seed=1)

    def psnr(name):
        cast = (
            partial(torch.autocast, device.type, getattr(torch, name)) if name != "float32" else nullcontext
        )
        with patch.object(strategies, "fast_convolutions", lambda _: cast()):
            images = dpc.reconstruct(b, model, starts=1).image
        return dpc.score(images, x)["psnr_aligned"].clamp_max(PSNR_CAP)

    single = psnr("float32")
    print(f"float32: {single.mean():.2f} dB aligned, over {len(x)} measurements", flush=True)
    for name in arguments.precisions:
        gaps = psnr(name) - single
        print(
            f"{name}: {gaps.mean():+.2f} dB, with a standard error of {gaps.std() / len(x) ** 0.5:.2f}",
            flush=True,
        )
