"""Score the same weights under each precision, on the held-out photographs at α = 3.

The search magnifies rounding, so single images come out differently. More draws average that out.
"""

import argparse

import torch
from common import held_out

import deepphasecut as dpc
from deepphasecut.metrics import PSNR_CAP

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
        with torch.autocast(
            device.type, None if name == "float32" else getattr(torch, name), name != "float32"
        ):
            images = torch.cat([model(chunk).image for chunk in b.split(16)])
        return dpc.score(images, x)["psnr_aligned"].clamp_max(PSNR_CAP)

    single = psnr("float32")
    print(f"float32: {single.mean():.2f} dB aligned, over {len(x)} measurements", flush=True)
    for name in arguments.precisions:
        gaps = psnr(name) - single
        print(
            f"{name}: {gaps.mean():+.2f} dB, with a standard error of {gaps.std() / len(x) ** 0.5:.2f}",
            flush=True,
        )
