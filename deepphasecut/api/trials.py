"""One method on one set of measurements: each image's scores, and their summary."""

import time
from dataclasses import dataclass
from typing import Any

from scipy.special import stdtrit
from torch import Tensor

from deepphasecut.api.reconstruction import reconstruct
from deepphasecut.metrics import PSNR_CAP, SCORES, score_batch
from deepphasecut.search.plan import Method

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


def run_trial(method: Method | None, b: Tensor, x: Tensor | None, **options: Any) -> Trial:
    """Reconstruct from `b`, and only then score the result against `x`."""
    if b.ndim == 4 and options.get("masks") is None:  # volumes
        options = {"shape": [side // 2 for side in b.shape[1:]], **options}
    start = time.perf_counter()
    result = reconstruct(b, method, **options)
    images = result.image.cpu()
    seconds = (time.perf_counter() - start) / len(b)
    scores = {} if x is None else score_batch(images, x.cpu())
    own = {"estimated_error": result.error, "residual": result.residual, "converged": result.converged}
    return Trial(images, scores | {name: values.cpu() for name, values in own.items()}, seconds)
