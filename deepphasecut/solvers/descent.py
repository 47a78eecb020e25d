"""What the first-order solvers share: spectral starts, and running until the estimate stands still."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import upright_sign
from deepphasecut.physics.operators import inner, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import constrain
from deepphasecut.physics.starts import best_start, spectral_start
from deepphasecut.runtime.progress import tracked

SETTLED = 1e-6
"""The stop of the alternating-ML paper: a relative change below this."""
BETWEEN_CHECKS = 25


def run(iterates: Iterator[Tensor], iterations: int, rows: int, settled: float = SETTLED) -> Tensor:
    """Return the last of up to `iterations` estimates, or each of `rows` images' first to stand still."""
    result = before = None
    for number, x in zip(tracked(range(1, iterations + 1), "Iterations"), iterates, strict=False):
        if number % BETWEEN_CHECKS and number < iterations:
            continue
        flat = x.reshape(rows, -1)
        if result is None or before is None:
            result, moving = flat, torch.ones(rows, dtype=torch.bool, device=x.device)
        else:
            result = torch.where(per_image(moving, flat), flat, result)
            moving &= inner(flat - before, flat - before) > settled**2 * inner(flat, flat)
        before = flat
        if not moving.any():
            break
    assert result is not None
    return result.view(x.shape)


def from_spectral_starts(
    problem: Problem,
    iterates: Callable[[Problem, Tensor], Iterator[Tensor]],
    iterations: int,
    starts: int,
    seed: int,
    start: str,
) -> Tensor:
    def attempt(trials: Problem, noise: Tensor) -> tuple[Tensor, Tensor]:
        first = spectral_start(trials, noise, start == "truncated")
        x = constrain(trials, upright_sign(run(iterates(trials, first), iterations, len(trials))))
        return x, x

    return best_start(problem, starts, seed, attempt)
