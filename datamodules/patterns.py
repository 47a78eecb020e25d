"""Patterns alone: the pictures are the model's own reconstructions, made anew in each round."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, cast

import numpy as np
import torch

from deepphasecut.api.trials import searched
from deepphasecut.datamodules.base import Draw, UnpairedData
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.cropping import at_unit_peak
from deepphasecut.datamodules.recorded import in_training
from deepphasecut.datamodules.sources import Splits
from deepphasecut.formats.frames import sides
from deepphasecut.networks import Generators
from deepphasecut.physics.problem import Constraint
from deepphasecut.report.failures import say
from deepphasecut.runtime import models
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.progress import logged

MOST_PIXELS = 2**23
"""Of the reconstructions that are kept from earlier rounds. Each checkpoint holds them."""


class OwnReconstructions(UnpairedData):
    round = -1
    owners: list[int]
    """The pattern of each picture."""
    _found: np.ndarray

    def split(self) -> Splits:
        self.owners = []
        return Splits([], [], [], [])

    def prepare(self, splits: object) -> dict[str, Images]:
        return {}

    def epoch_length(self) -> int:
        return len(self.images["measured"])

    @property
    def constraint(self) -> Constraint:
        return models.description(models.located(self.init))["constraint"]

    @property
    def pictures(self) -> Images:
        return cast(Images, self._found)

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Any reconstruction may be the twin, so none has an upright."""
        image = np.flip(super().draw_image(images, rng), tuple(np.flatnonzero(rng.random(2) < 0.5)))
        return image.conj() if rng.random() < 0.5 else image

    def draws(self, numbers: Sequence[int]) -> Iterator[Draw]:
        for number, batches in groupby(numbers, lambda batch: batch // self.config.rounds.batches):
            if number != self.round:
                self.renew(number, cast(Any, self.trainer).lightning_module.generators)
            yield from super().draws(list(batches))

    def renew(self, number: int, model: Generators) -> None:
        """Reconstruct the next patterns. Those that converge join the pictures, or replace their own."""
        count = min(self.config.rounds.patterns, len(self.images["measured"]))
        chosen = ((number * count + np.arange(count)) % len(self.images["measured"])).tolist()
        self._say(f"Round {number + 1}: reconstructing {count} patterns.")
        with logged():
            shares = [self._reconstructed(chosen[self.rank :: self.ranks], model)] * self.ranks
        if self.ranks > 1:
            torch.distributed.all_gather_object(shares, shares[0])
        outcomes = {pattern: outcome for share in shares for pattern, outcome in share.items()}
        new = {pattern: x for pattern in chosen if not isinstance(x := outcomes[pattern], str)}
        kept = {
            pattern: self._found[row] for row, pattern in enumerate(self.owners) if pattern not in new
        } | new
        if not kept:
            causes = [str(cause) for cause in outcomes.values()]
            with in_training():
                raise InputError(
                    f"None of {count} patterns converges, so there is nothing to learn from. "
                    f"{max(causes, key=causes.count)} The objects were taken to be {model.constraint}, as "
                    f"those of INIT={self.config.init} are, and to fit into {sides(self.shape)} (SIZE)."
                )
        self.owners = list(kept)[-max(count, MOST_PIXELS // math.prod(self.shape)) :]
        self._found, self.round = at_unit_peak(np.stack([kept[pattern] for pattern in self.owners])), number
        self._say(f"{len(new)} converged, and there are {len(self.owners)} pictures to learn from.")

    def _reconstructed(self, patterns: list[int], model: Generators) -> dict[int, np.ndarray | str]:
        """Return each pattern's object, or why it has not converged."""
        if not patterns:
            return {}
        b = torch.from_numpy(np.stack([self.images["measured"][pattern] for pattern in patterns]))
        result = searched(b.to(next(model.parameters()).device), model, self.detector, starts=2)
        outcomes = zip(patterns, result.causes, result.image.cpu().numpy(), strict=True)
        return {pattern: cause or image for pattern, cause, image in outcomes}

    def _say(self, text: str) -> None:
        if not self.rank:
            say(text)

    def state_dict(self) -> dict[str, Any]:
        if not self.owners:
            return {}
        return {"round": self.round, "owners": self.owners, "pictures": torch.from_numpy(self._found)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.round, self.owners = state_dict["round"], state_dict["owners"]
        self._found = state_dict["pictures"].cpu().numpy()
