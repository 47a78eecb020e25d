"""The paper's model at a CPU's size on faces, beside its five ablations and the mean image.

Scores are raw and noiseless, on the test split. Runs are kept in --out, and are resumed.
"""

import argparse
from pathlib import Path

import torch
from common import show

import deepphasecut as dpc
from deepphasecut.api.trials import run_trial
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import CelebA

ABLATIONS = {
    "all-losses": [],
    "no-cycle": ["--loss.kappa=0"],
    "no-phasecut": ["--loss.rho=0"],
    "no-adversarial": ["--loss.adversarial=0"],
    "g-alone": ["--network.generators=G"],
    "h-alone": ["--network.generators=H"],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--celeba", help="the real faces; by default simulated ones")
parser.add_argument("--runs", nargs="+", default=["whole", *ABLATIONS], choices=["whole", *ABLATIONS])
parser.add_argument("--steps", type=int, default=1000, help="of each ablation")
parser.add_argument("--out", type=Path, default=Path("runs/paper-model"))
given = parser.parse_args()
options = ["--data=celeba", "--experiment=small", "--wandb.mode=disabled"]
options.append(f"--data_dir={given.celeba}" if given.celeba else "--simulated=true")
data = CelebA(parse(options))
data.setup()
b, x, *_ = data.held_out("test")
mean = torch.from_numpy(data.pictures.spread(4000).mean(0)).expand_as(x)
rows = [["The mean image", f"{dpc.score(mean, x)['psnr_raw'].mean():.1f}", "", ""]]
for name in given.runs:
    short = (
        [] if name == "whole" else [*ABLATIONS[name], f"--steps={given.steps}", "--validation.baselines=[]"]
    )
    assert main(["train", f"--run={given.out / name}", *options, *short]) == 0
    found = run_trial(dpc.load(given.out / name), b, x).summary()
    scores = (found["psnr_raw"], found["psnr_raw_interval"], 1000 * found["seconds"])
    rows.append([name, *map("{:.1f}".format, scores)])
show(f"{len(b)} {'real' if given.celeba else 'simulated'} faces", ["Run", "Raw dB", "±", "ms an image"], rows)
