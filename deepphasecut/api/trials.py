"""One method on one set of measurements: each image's scores, and their summary."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from deepphasecut.api.methods import ready
from deepphasecut.api.reconstruction import reconstruct
from deepphasecut.metrics import PSNR_CAP, SCORES, score_batch
from deepphasecut.networks import Generators
from deepphasecut.physics.detection import Detector
from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import per_image
from deepphasecut.search.pipeline import in_units, solve
from deepphasecut.search.plan import Method, Plan
from deepphasecut.search.result import Result

FAILURE = 20.0
"""An image under this many dB, aligned, has failed."""


@dataclass(frozen=True)
class Trial:
    images: Tensor
    scores: dict[str, Tensor]
    """One value for each image. Without a truth, only `estimated_error`, `residual` and `converged`."""
    seconds: float
    """For each image."""

    def summary(self) -> dict[str, float]:
        """Return the means, and half of each score's 95% interval over the images."""
        capped = {name: values.double().clamp_max(PSNR_CAP) for name, values in self.scores.items()}
        summary = {name: float(values.mean()) for name, values in capped.items()}
        if "psnr_aligned" in capped:
            aligned, count = capped["psnr_aligned"], len(self.images)
            for name in SCORES:
                spread = float(capped[name].std()) if count > 1 else float("nan")
                summary[f"{name}_interval"] = float(stdtrit(count - 1, 0.975)) * spread / count**0.5
            summary["worst"] = float(aligned.min())
            summary["failures"] = float((aligned < FAILURE).double().mean())
            summary["capped"] = float((aligned == PSNR_CAP).double().mean())
        return summary | {"seconds": self.seconds}


def reconstructed(
    b: Tensor, method: Method | None, detector: Detector, free: Tensor | None = None, **options: Any
) -> Result:
    """Reconstruct from a detector's patterns, without their `free` pixels."""
    valid = b.isfinite() if free is None else b.isfinite() & ~free.to(b.device)
    origin = np.mod(detector.offset, detector.pattern).tolist() if detector.offset else "corner"
    known = {"shape": detector.shape, "origin": origin, "blur": detector.blur}
    return reconstruct(b * b.abs(), method, kind="intensity", valid=valid, **known, **options)  # type: ignore[arg-type]


def searched(
    b: Tensor, model: Generators, detector: Detector, starts: int, free: Tensor | None = None
) -> Result:
    """Return what a model's own searches find. Where they misfit, `reconstruct` would try rivals."""
    peak = b.nan_to_num(0).flatten(1).amax(1).clamp_min(TINY)
    b = b / per_image(peak, b)
    problem = detector.problem(model.constraint, b if free is None else torch.where(free, torch.nan, b))
    plan = Plan(ready(model, b.device), model.constraint, starts=starts, persistent=False, blur=False)
    return in_units(solve(problem, plan, 2), peak)


def run_trial(
    method: Method | None,
    b: Tensor,
    x: Tensor | None,
    detector: Detector | None = None,
    free: Tensor | None = None,
    **options: Any,
) -> Trial:
    """Reconstruct from `b`, and only then score the result against `x`, or on the `free` pixels."""
    start = time.perf_counter()
    result = (
        reconstructed(b, method, detector, free, **options) if detector else reconstruct(b, method, **options)
    )
    images = result.image.cpu()
    seconds = (time.perf_counter() - start) / len(b)
    scores = {} if x is None else score_batch(images, x.cpu())
    own = {"estimated_error": result.error, "residual": result.residual, "converged": result.converged}
    if detector and free is not None:
        own |= detector.residuals(images, b.cpu(), free.cpu())
    return Trial(images, scores | {name: values.cpu() for name, values in own.items()}, seconds)
