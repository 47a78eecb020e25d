"""What a run shows, stated once for both the W&B dashboard and `report.html`."""

from typing import NamedTuple

from deepphasecut.config import Config
from deepphasecut.metrics import PSNR_CAP

AXIS = "batch"
INIT = "init"
"""The weights that a run began with, as a baseline."""
THROUGHPUT = "throughput/pairs_per_second"
SHEET = "val/reconstructions"
WORST = "{split}/worst_first"
_SCORES = {
    "psnr_aligned": "PSNR, aligned (dB)",
    "psnr_raw": "PSNR, raw (dB)",
    "error": "Error",
    "phase_error": "Phase error (rad)",
    "free_residual": "Residual of the free pixels",
    "residual": "Residual",
    "ssim_aligned": "SSIM, aligned",
    "ssim_raw": "SSIM, raw",
    "capped": f"Share of images at {PSNR_CAP:.0f} dB",
}
_LOSSES = {"phasecut": "PhaseCut", "cycle": "Cycle", "adversarial": "Adversarial", "denoising": "Denoising"}


class Chart(NamedTuple):
    title: str
    keys: list[str]
    """The last part of each names its line."""


class Section(NamedTuple):
    title: str
    advice: str
    charts: list[Chart]


def sections(config: Config) -> list[Section]:
    methods = ["H", "G", *config.validation.baselines, *[INIT] * bool(config.init)]
    left_out = _SCORES.keys() - {config.ranking, "residual"} if config.measurements else {"free_residual"}
    scores = {score: title for score, title in _SCORES.items() if score not in left_out}
    return [
        Section(
            "Quality against the baselines",
            "On the validation split. H is the model's image, and G the one before H. "
            f"A mean counts an image as at most {PSNR_CAP:.0f} dB. "
            "The errors see phase, which PSNR and SSIM don't, and are better when lower. "
            "A “coded” baseline gets patterns through masks, which is an easier problem.",
            [Chart(title, [f"val/{score}/{one}" for one in methods]) for score, title in scores.items()],
        ),
        Section(
            "Losses",
            "The generators' terms, with their weights.",
            [
                *(Chart(title, [f"loss/{term}"]) for term, title in _LOSSES.items()),
                Chart("Share of the gradient", [f"gradient_share/{term}" for term in _LOSSES]),
            ],
        ),
        Section(
            "Discriminator balance",
            "A discriminator aims for 1 on real pictures and 0 on fakes. At 0.5 it can't tell them apart.",
            [
                Chart("Verdicts of G's discriminator", ["discriminator/G/real", "discriminator/G/fake"]),
                Chart("Verdicts of H's discriminator", ["discriminator/H/real", "discriminator/H/fake"]),
                Chart("Their loss", ["loss/discriminators"]),
            ],
        ),
        Section(
            "Throughput",
            "A pair is one picture and one measurement, and all devices count.",
            [Chart("Pairs a second", [THROUGHPUT]), Chart("Learning rate", ["learning_rate"])],
        ),
    ]
