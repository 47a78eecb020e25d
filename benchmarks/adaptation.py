"""What a shipped model gains from the user's patterns alone, from their pictures, and from their instrument.

Every score is on images that neither side of any run has seen. Runs are kept in --out, and are resumed.
"""

import argparse
import time
from pathlib import Path

import matplotlib
import numpy as np
import torch
from common import show
from PIL import Image, ImageDraw, ImageFont

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES

SIDE, ALPHA = 64, 3
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LOSSES = {
    "phasecut": "--loss.rho=0.25",
    "cycle": "--loss.kappa=0.5",
    "adversarial": "--loss.adversarial=0.05",
}
"""At their weights in a run from scratch."""


def text(rng):
    """Return dark lines of random words on a light page."""
    page, size = Image.new("L", (SIDE, SIDE), int(rng.integers(200, 256))), int(rng.integers(11, 17))
    name = rng.choice(["DejaVuSans", "DejaVuSerif", "DejaVuSansMono"])
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/{name}.ttf"), size)
    for top in range(-int(rng.integers(size)), SIDE, size + 2):
        words = "".join(rng.choice(list("eeettaaooiinnsshhrrdlcumwfgypbvk      "), 20))
        ImageDraw.Draw(page).text((-int(rng.integers(size)), top), words, int(rng.integers(50)), font)
    return np.asarray(page, np.float32) / 255


def objects(kind, count, split, celeba):
    """Return images of the split "pictures", "val" (for tuning) or "test"."""
    if kind == "text":
        rng = np.random.default_rng(["pictures", "val", "test"].index(split))
        return np.stack([text(rng) for _ in range(count)])
    options = (
        [f"--data_dir={celeba}", "--data=celeba"]
        if kind == "faces"
        else ["--data=fastmri", "--simulated=true"]
    )
    data = DATA_MODULES[(config := parse(options)).data](config)
    data.setup()
    return np.random.default_rng(0).permutation(data.images[split].spread(count))


def trained(run, *options):
    """Return a run's model, and the minutes that this job took for it."""
    start = time.perf_counter()
    assert main(["train", f"--run={run}", "--wandb.mode=disabled", *options]) == 0
    return dpc.load(run), (time.perf_counter() - start) / 60


def psnr(model, x, noise=None, valid=None):
    x = torch.from_numpy(x).to(DEVICE)
    b = dpc.measure(x, valid=valid, seed=1, **noise or {"alpha": ALPHA})
    found = dpc.reconstruct(b, model.to(DEVICE), valid=valid, origin="corner")
    return float(dpc.score(found.image, x)["psnr_aligned"].clamp_max(40).mean())


def beamstop(radius=2.5):
    return np.hypot(*np.indices((2 * SIDE, 2 * SIDE)) - SIDE) < radius


def experiments(out, x):
    """Write a kind's files, and return the options of each run."""
    b = dpc.measure(x, alpha=ALPHA, seed=0)
    files = {"patterns": b, "patterns-20": b[:20], "pictures": x, "pictures-100": x[:100], "stop": beamstop()}
    for name, values in files.items():
        if not (out / f"{name}.npy").exists():
            np.save(out / f"{name}.npy", values)
    alone, steps = [f"--measurements={out}/patterns.npy"], parse(["--init=photos", "--measurements=b"]).steps
    pictures = ["--data=folder", f"--data_dir={out}/pictures.npy", f"--steps={steps}"]
    return {
        "patterns": alone,
        "pictures": pictures,
        "three-times": [*alone, f"--steps={3 * steps}"],
        "20-patterns": [f"--measurements={out}/patterns-20.npy"],
        "100-pictures": ["--data=folder", f"--data_dir={out}/pictures-100.npy"],
        **{f"with-{loss}": [*alone, option] for loss, option in LOSSES.items()},
        "instrument": [*pictures, "--instrument.photons=1e5", f"--instrument.mask={out}/stop.npy"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to each run.")
    parser.add_argument("--celeba", help="the real faces; without them the other kinds run")
    parser.add_argument("--kinds", nargs="+", default=["faces", "knees", "text"])
    parser.add_argument("--runs", nargs="+", help="by default all")
    parser.add_argument("--images", type=int, default=48)
    parser.add_argument("--tune", action="store_true", help="score on the validation split")
    parser.add_argument("--out", type=Path, default=Path("runs/adaptation"))
    given, others = parser.parse_known_args()
    rows = []
    for kind in (kind for kind in given.kinds if given.celeba or kind != "faces"):
        (out := given.out / kind).mkdir(parents=True, exist_ok=True)
        init = "mri" if kind == "knees" else "photos"
        runs = experiments(out, objects(kind, 400, "pictures", given.celeba))
        x = objects(kind, given.images, "val" if given.tune else "test", given.celeba)
        rows.append([kind, f"`{init}` as shipped", f"{psnr(dpc.load(init), x):.1f}", ""])
        for name in given.runs or runs:
            model, minutes = trained(out / name, f"--init={init}", *runs[name], *others)
            rows.append([kind, name, f"{psnr(model, x):.1f}", f"{minutes:.1f}"])
            if name in ("pictures", "instrument"):
                behind = psnr(model, x, {"photons": 1e5}, ~np.fft.ifftshift(beamstop()))
                rows.append([kind, f"{name}, behind a beamstop at 1e5 photons", f"{behind:.1f}", ""])
    show(f"Held-out images at α = {ALPHA}", ["Objects", "Run", "Aligned dB", "Minutes"], rows)
