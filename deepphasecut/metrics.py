"""PSNR and SSIM, raw and aligned: for each image, and as a torchmetrics metric over many."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.image import structural_similarity_index_measure

from deepphasecut.arrays import Array, finite, like, object_shape, to_tensor
from deepphasecut.errors import InputError
from deepphasecut.physics.ambiguities import align
from deepphasecut.physics.diagnosis import residual
from deepphasecut.physics.operators import Fourier, per_image

PSNR_CAP = 40.0
"""In a mean, an image counts as at most this many dB. One exact solve would swamp the rest."""
SCORES = ("psnr_raw", "psnr_aligned", "ssim_raw", "ssim_aligned")
_BORDER = 5  # of SSIM's 11-pixel Gaussian window


def score(image: Array, truth: Array, *, shape: Sequence[int] | int | None = None) -> dict[str, Array]:
    """Return `psnr_raw`, `psnr_aligned`, `ssim_raw` and `ssim_aligned`, with one value for each image.

    Raw compares the image as it is, and aligned takes its best twin, shift and global phase. Complex
    images are compared by magnitude. The last two axes are the image, unless `shape` says otherwise.
    """
    found = finite("image", to_tensor("image", image))
    wanted = finite("truth", to_tensor("truth", truth)).to(found.device)
    if found.shape != wanted.shape:
        raise InputError(f"image has shape {tuple(found.shape)}, but truth has {tuple(wanted.shape)}.")
    sides = object_shape("image", found, shape)
    scores = score_batch(found.reshape(-1, *sides), wanted.reshape(-1, *sides))
    return {name: like(image, values.reshape(found.shape[: -len(sides)])) for name, values in scores.items()}


def score_batch(images: Tensor, truths: Tensor) -> dict[str, Tensor]:
    """Score tensors whose first axis is the batch."""
    scores = {}
    with torch.autocast(images.device.type, enabled=False):
        for kind, found in (("raw", images), ("aligned", align(images, truths))):
            wanted = truths
            if found.is_complex() or wanted.is_complex():
                found, wanted = found.abs(), wanted.abs()
            peak = per_image(wanted.abs().flatten(1).amax(1), wanted)
            peak = torch.where(peak > 0, peak, 1)
            found, wanted = found / peak, (wanted / peak).to(torch.result_type(found, peak))
            scores[f"psnr_{kind}"] = -10 * (found - wanted).square().flatten(1).mean(1).log10()
            scores[f"ssim_{kind}"] = _ssim(found, wanted)
    return {name: scores[name] for name in SCORES}


def _ssim(images: Tensor, truths: Tensor) -> Tensor:
    """Return the Gaussian SSIM over the windows that lie inside the image, or NaN if none does."""
    if min(images.shape[1:]) <= 2 * _BORDER:
        return images.new_full((len(images),), math.nan)
    if images.ndim == 2:
        images, truths = (signal[..., None].expand(-1, -1, 2 * _BORDER + 1) for signal in (images, truths))
    _, similarity = structural_similarity_index_measure(
        images[:, None], truths[:, None], data_range=1.0, return_full_image=True
    )
    return torch.nn.functional.pad(similarity, [-_BORDER] * 2 * (images.ndim - 1)).flatten(1).mean(1)


class Quality(Metric):
    """Means over images: of the four scores where there is a truth, and of the residual where `b` is given.

    `capped` is the share of images that reach the cap when aligned.
    """

    full_state_update = False
    sums: Tensor
    counts: Tensor
    NAMES = (*SCORES, "capped", "residual")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for state in ("sums", "counts"):
            self.add_state(state, torch.zeros(len(self.NAMES), dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, images: Tensor, truths: Tensor | None, b: Tensor | None = None) -> None:
        if not len(images):
            return
        values = {}
        if truths is not None:
            # No SSIM comes near the cap.
            values = {name: each.clamp_max(PSNR_CAP) for name, each in score_batch(images, truths).items()}
            values["capped"] = values["psnr_aligned"] == PSNR_CAP
        if b is not None:
            values["residual"] = residual(Fourier(images.shape[1:], b.shape[1:]), images, b, None)
        for name, each in values.items():
            self.sums[self.NAMES.index(name)] += each.sum()
            self.counts[self.NAMES.index(name)] += len(each)

    def compute(self) -> dict[str, Tensor]:
        means = zip(self.NAMES, self.sums, self.counts, strict=True)
        return {name: total / count for name, total, count in means if count}
