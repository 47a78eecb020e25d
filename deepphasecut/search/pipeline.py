"""`search` and then `assess`, for a batch of any length."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from deepphasecut.physics.noise import ROUNDING
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import confine
from deepphasecut.physics.registration import pose_of, posed
from deepphasecut.physics.supports import about_the_middle
from deepphasecut.runtime.hardware import chunk_size
from deepphasecut.runtime.progress import tracked
from deepphasecut.search.assessment import assess
from deepphasecut.search.engine import search
from deepphasecut.search.plan import Plan
from deepphasecut.search.result import Result, joined

OBJECTS = ("image", "uncertainty", "support", "starts")
"""The fields of a result that lie on the object's pixels."""
SAME_FIT = 1.05


@torch.no_grad()
def solve(problem: Problem, plan: Plan, copies: int = 1) -> Result:
    """Return a result of tensors, with a row for each image. A search holds `copies` patterns of each."""
    size = chunk_size(problem.device, copies * math.prod(problem.operator.pattern))
    results, images = [], []
    for first in tracked(range(0, len(problem), size), "Images"):
        for found in search(problem[first : first + size], plan):
            results.append(in_the_middle(assess(found, plan), problem.operator.shape))
            images.append(first + found.images)
    return _like_the_guess(joined(results, torch.cat(images).argsort()), problem)


def _like_the_guess(result: Result, problem: Problem) -> Result:
    """Give each object the twin and the place of its guess, as far as that leaves its fit as it is."""
    x, guess = result.image, problem.guess
    if guess is None or guess.shape != x.shape or not isinstance(problem.operator, Fourier):
        return result
    (turn, offsets), bound = pose_of(x, guess), SAME_FIT * problem.residual(x) + ROUNDING

    def fits(offsets: Tensor) -> Tensor:
        return problem.residual(confine(problem, posed(x, turn, offsets))) <= bound

    offsets = offsets * fits(offsets)[:, None]
    turn = turn & fits(offsets)

    def moved(values: Tensor) -> Tensor:
        rows = values.reshape(-1, *x.shape[1:])
        poses = (one.repeat_interleave(len(rows) // len(x), 0) for one in (turn, offsets))
        return posed(rows, *poses).view(values.shape)

    found = on_objects(result, moved)
    if problem.support is None:
        return found
    return replace(found, image=found.image * problem.support, support=result.support)


def in_the_middle(result: Result, shape: tuple[int, ...]) -> Result:
    """Return the objects in a frame of another size."""
    return on_objects(result, lambda values: about_the_middle(values, shape))


def on_objects(result: Result, change: Callable[[Tensor], Any]) -> Result:
    return replace(
        result, **{name: change(v) for name in OBJECTS if (v := getattr(result, name)) is not None}
    )


def in_units(result: Result, scale: Tensor, strength: Tensor | float = 1) -> Result:
    """Return the result for magnitudes `scale` times as large, through an operator of that `strength`."""
    intensities = {
        name: getattr(result, name) * scale.double() ** 2 for name in ("gain", "read_noise", "background")
    }
    result = on_objects(result, lambda v: v if v.dtype == torch.bool else v * per_image(scale / strength, v))
    return replace(result, **intensities)
