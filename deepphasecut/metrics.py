"""PSNR, SSIM and the errors that see phase: for each image, and as a torchmetrics metric over many."""

import math
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from deepphasecut.physics.ambiguities import align
from deepphasecut.physics.detection import Detector
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.registration import distance, register

PSNR_CAP = 40.0
"""In a mean, an image counts as at most this many dB. One exact solve would swamp the rest."""
SCORES = ("psnr_raw", "psnr_aligned", "ssim_raw", "ssim_aligned", "error", "phase_error")
_BORDER = 5  # of SSIM's 11-pixel Gaussian window


def score_batch(images: Tensor, truths: Tensor, channels: int = 1) -> dict[str, Tensor]:
    """Score tensors whose first axis is the batch. A picture is so many `channels`, in neighbouring rows."""
    scores = {}
    with torch.autocast(images.device.type, enabled=False):
        peak = truths.abs().reshape(len(truths) // channels, -1).amax(1).repeat_interleave(channels)
        peak = per_image(torch.where(peak > 0, peak, 1), truths)
        for kind, found in (("raw", images), ("aligned", align(images, truths, channels))):
            wanted = truths
            if found.is_complex() or wanted.is_complex():
                found, wanted = found.abs(), wanted.abs()
            found, wanted = found / peak, (wanted / peak).to(torch.result_type(found, peak))
            squares = (found - wanted).square().reshape(len(truths) // channels, -1)
            scores[f"psnr_{kind}"] = -10 * squares.mean(1).log10()
            scores[f"ssim_{kind}"] = _ssim(found, wanted).view(-1, channels).mean(1)
        dtype = torch.result_type(images, truths)
        scores["error"], scores["phase_error"] = _errors(
            images.to(dtype) / peak, truths.to(dtype) / peak, channels
        )
    return {name: scores[name] for name in SCORES}


def merit_of(name: str, score: float) -> float:
    """Return what is better when higher."""
    return -score if name.endswith("residual") else score


def _errors(images: Tensor, truths: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Return ‖x − t‖ / ‖t‖ and √(Σ |t| ∠(x t̄)² / Σ |t|), for the registered image x and its truth t."""
    registered = register(images, truths, channels=channels).reshape(len(truths) // channels, -1)
    truths = truths.reshape(registered.shape)
    angles, weights = (registered * truths.conj()).angle(), truths.abs()
    # A zero has no phase, and counts as a random one: a blank image must not score as perfect.
    squares = torch.where(registered == 0, math.pi**2 / 3, angles.square())
    error = distance(registered, truths)
    error = torch.where(weights.any(1) | (error == 0), error, math.inf)
    return error, ((weights * squares).sum(1) / weights.sum(1).clamp_min(1)).sqrt()


def _ssim(images: Tensor, truths: Tensor) -> Tensor:
    """Return the Gaussian SSIM over the windows that lie inside the image, or NaN if none does."""
    if min(images.shape[1:]) <= 2 * _BORDER:
        return images.new_full((len(images),), math.nan)
    from skimage.metrics import structural_similarity  # It is slow to load.

    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    pairs = zip(*(values.detach().cpu().double().numpy() for values in (images, truths)), strict=True)
    return images.new_tensor([structural_similarity(*pair, **options) for pair in pairs])


class Quality(Metric):
    """Means over images: of the scores where there is a truth, and of the residual where `b` is given.

    `capped` is the share of images that reach the cap when aligned. `free_residual` is on pixels of `b` that
    were kept from the method.
    """

    full_state_update = False
    sums: Tensor
    counts: Tensor
    NAMES = (*SCORES, "capped", "residual", "free_residual")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for state in ("sums", "counts"):
            self.add_state(state, torch.zeros(len(self.NAMES), dtype=torch.float64), dist_reduce_fx="sum")

    def update(
        self,
        images: Tensor,
        truths: Tensor | None,
        b: Tensor | None = None,
        detector: Detector | None = None,
        free: Tensor | None = None,
    ) -> None:
        if not len(images):
            return
        values = {}
        if truths is not None:
            # No other score comes near the cap.
            values = {name: each.clamp_max(PSNR_CAP) for name, each in score_batch(images, truths).items()}
            values["capped"] = values["psnr_aligned"] == PSNR_CAP
        if b is not None:
            detector = detector or Detector(tuple(images.shape[1:]), tuple(b.shape[1:]))
            values |= detector.residuals(images, b, free)
        for name, each in values.items():
            self.sums[self.NAMES.index(name)] += each.sum()
            self.counts[self.NAMES.index(name)] += len(each)

    def compute(self) -> dict[str, Tensor]:
        means = zip(self.NAMES, self.sums, self.counts, strict=True)
        return {name: total / count for name, total, count in means if count}
