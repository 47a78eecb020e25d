"""Draw the README's picture from scikit-image's cat (Stefan van der Walt, CC0), which no model trains on."""

from pathlib import Path

import skimage
import torch

import deepphasecut as dpc
from deepphasecut.report.figures import reconstruction_sheet, save_png

if __name__ == "__main__":
    cat = skimage.color.rgb2gray(skimage.data.chelsea())[:, 90:390]
    x = torch.from_numpy(skimage.transform.resize(cat, (128, 128))).float()[None]
    b = dpc.measure(x, alpha=3, seed=0)
    found = {"hio": dpc.reconstruct(b, "hio").image, "DeepPhaseCut": dpc.reconstruct(b).image}
    save_png(reconstruction_sheet(b, x, found, simulated=False), Path(__file__).parents[1] / "docs/cat.png")
