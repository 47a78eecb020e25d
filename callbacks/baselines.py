"""Classical solvers on the held-out images, computed once and charted beside the model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from deepphasecut.api.measuring import measure
from deepphasecut.api.trials import run_trial
from deepphasecut.datamodules import UnpairedData
from deepphasecut.metrics import SCORES, Quality
from deepphasecut.module import DeepPhaseCut
from deepphasecut.networks import UnrolledGenerators, weights
from deepphasecut.report.charts import INIT
from deepphasecut.report.failures import dispensable, say
from deepphasecut.runtime.files import replacing
from deepphasecut.solvers import SOLVERS, solver

MASKS = 8
CODED = "-coded"
"""A baseline named so gets coded patterns of the same images, which is an easier problem than the model's."""


@dataclass
class Outcome:
    """What one method made of one split."""

    scores: dict[str, float]
    seconds: float
    """For each image."""
    images: Tensor


def compare(method: Any, b: Tensor, x: Tensor | None, **options: Any) -> Outcome:
    """Reconstruct from `b`, and then score the result against `x` if there is one."""
    trial = run_trial(method, b, x, **options)
    scores = {name: value for name, value in trial.summary().items() if name in Quality.NAMES}
    return Outcome(scores, trial.seconds, trial.images)


def _completed(outcome: Outcome, x: Tensor | None) -> Outcome:
    """Add the scores that a stored outcome lacks, from its images."""
    if x is None or outcome.scores.keys() >= set(SCORES):
        return outcome
    scores = {name: float(mean) for name, mean in Quality()(outcome.images, x).items()}
    return replace(outcome, scores=scores | outcome.scores)


class Baselines(Callback):
    def __init__(self, data: UnpairedData, folder: Path, init: Path | None = None) -> None:
        """The weights of `init` are a baseline too."""
        self.data = data
        self.folder = folder
        self.init = init
        names = dict.fromkeys(
            name + CODED * (name in SOLVERS and solver(name).needs == "masks")
            for name in data.config.validation.baselines
        )
        # Recorded patterns can't be measured again through masks.
        self.names = [name for name in names if not (data.config.measurements and CODED in name)]
        self.names += [INIT] * bool(init)
        self._outcomes: dict[str, dict[str, Outcome]] = {}

    def outcomes(self, split: str, device: torch.device) -> dict[str, Outcome]:
        """Return each baseline's outcome. The run folder keeps them for a resumed run."""
        if split not in self._outcomes:
            path = self.folder / f"baselines-{split}.pt"
            stored = torch.load(path, weights_only=True) if path.exists() else {}
            b, x, *_ = self.data.held_out(split)
            # A run that is extended may score more images. One of format 1 may have no score to rank by.
            stored = {
                name: one
                for name, one in stored.items()
                if len(one["images"]) == len(b) and self.data.config.ranking in one["scores"]
            }
            if missing := [name for name in self.names if name not in stored]:
                stored |= {name: asdict(self._solve(name, split, device)) for name in missing}
                with dispensable("a stored copy of its baselines"), replacing(path) as partial:
                    torch.save(stored, partial)
            self._outcomes[split] = {name: _completed(Outcome(**stored[name]), x) for name in self.names}
        return self._outcomes[split]

    def _solve(self, name: str, split: str, device: torch.device) -> Outcome:
        b, x, detector, free = self.data.held_out(split)
        say(f"Running the baseline {name} on {len(b)} {split} images, once for this run.")
        if self.init and name == INIT:  # with the searches that the model gets
            model = weights.load(self.init).to(device)
            starts = 1 if split == "val" and isinstance(model, UnrolledGenerators) else None
            return compare(model, b.to(device), x, detector=detector, free=free, starts=starts)
        if not name.endswith(CODED):
            return compare(
                name, b.to(device), x, detector=detector, free=free, constraint=self.data.constraint
            )
        # Pure phase masks keep each pattern's energy, so the noise means what it does for the model.
        turns = torch.rand(MASKS, *self.data.shape, generator=torch.Generator().manual_seed(0))
        masks = torch.exp(2j * torch.pi * turns)
        b = measure(x, masks=masks, seed=0, **self.data.config.held_out_noise)
        return compare(
            name.removesuffix(CODED), b.to(device), x, masks=masks, constraint=self.data.constraint
        )

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._chart("val", pl_module)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._chart("test", pl_module)

    def _chart(self, split: str, module: LightningModule) -> None:
        assert isinstance(module, DeepPhaseCut)
        for name, outcome in self.outcomes(split, module.device).items():
            module.record({f"{split}/{score}/{name}": value for score, value in outcome.scores.items()})
