"""Set a trained model beside HIO on photographs that it never saw: quality before and after H, and time."""

import argparse
import sys
from pathlib import Path

import numpy as np
import rich
import torch
from PIL import Image

import deepphasecut as dpc
from deepphasecut.callbacks.baselines import compare
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import Photos
from deepphasecut.hardware import fast_convolutions
from deepphasecut.metrics import Quality
from deepphasecut.report.tables import comparison_table


def test_photographs():
    data = Photos(parse([]))
    data.setup()
    return torch.from_numpy(data.images["test"].spread(96))


def pictures_in(folder):
    paths = sorted(Path(folder).glob("*.png"))
    if not paths:
        sys.exit(f"error: {folder} holds no .png file.")
    images = [Image.open(path).convert("F").resize((64, 64), Image.Resampling.BILINEAR) for path in paths]
    return torch.from_numpy(np.stack(images) / 255)


def before_h(model, b, x):
    quality = Quality()
    with fast_convolutions(b.device):
        quality.update(torch.cat([model(chunk).rough for chunk in b.split(16)]), x)
    return quality.compute()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", default="runs/photos-unrolled")
    parser.add_argument("--pictures", help="a folder of 8-bit PNG files, in place of the test photographs")
    parser.add_argument("--alpha", type=float, nargs="+", default=[3, 0])
    arguments = parser.parse_args()
    try:
        model = dpc.load(arguments.run)
    except dpc.InputError as error:
        sys.exit(f"error: {error}")
    x = pictures_in(arguments.pictures) if arguments.pictures else test_photographs()

    for alpha in arguments.alpha:
        b = dpc.measure(x, alpha=alpha, seed=1)
        outcomes, alone = {}, {}
        for name, method in ((model.name, model), ("hio", "hio")):
            compare(method, b[:1], x[:1], constraint=model.constraint)  # warms up
            outcomes[name] = compare(method, b, x, constraint=model.constraint)
            singles = [compare(method, b[i], x[i], constraint=model.constraint) for i in np.c_[: len(x) : 8]]
            alone[name] = 1000 * np.mean([single.seconds for single in singles])
        rows = {name: (outcome.scores, outcome.seconds) for name, outcome in outcomes.items()}
        rows = {f"{model.name}, before H": (before_h(model, b, x), None)} | rows
        rich.print(
            comparison_table(f"{len(x)} images, α = {alpha:g}, {torch.get_num_threads()} threads", rows)
        )
        ours, hio = outcomes.values()
        gain = ours.scores["psnr_aligned"] - hio.scores["psnr_aligned"]
        print(f"{gain:+.2f} dB aligned over hio, at {hio.seconds / ours.seconds:.2f}× its speed in a batch.")
        print("One image alone:", ", ".join(f"{name} {ms:.0f} ms" for name, ms in alone.items()), "\n")
