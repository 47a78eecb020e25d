"""First guesses, made from the measurement alone."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import nearly_real
from deepphasecut.physics.operators import energy, inner, per_image, to_single
from deepphasecut.physics.problem import Problem
from deepphasecut.physics.projections import confine
from deepphasecut.runtime.hardware import chunk_size
from deepphasecut.runtime.progress import tracked

Seed = int | torch.Generator | Sequence[int | torch.Generator]
"""One for all images, or one for each of an image's independent searches."""
Attempt = Callable[[Problem, Tensor], tuple[Tensor, Tensor]]
"""Takes a problem and its `random_objects`. Returns objects, and what is to be kept of the best one."""


def generators(seed: Seed) -> list[torch.Generator]:
    seeds = seed if isinstance(seed, Sequence) else [seed]
    return [one if isinstance(one, torch.Generator) else torch.Generator().manual_seed(one) for one in seeds]


def random_objects(problem: Problem, starts: int, seed: Seed) -> Tensor:
    """Return uniform noise in [0, 1) for a problem that was `repeated` for its seeds, and then for `starts`.

    All images share the same starts, so that an image's result doesn't depend on its place in a batch.
    """
    shape = problem.operator.shape
    noise = [
        torch.rand(shape, dtype=problem.dtype, generator=one)
        for one in generators(seed)
        for _ in range(starts)
    ]
    return torch.stack(noise).to(problem.device).repeat(len(problem) // len(noise), *[1] * len(shape))


def scaled_to_fit(problem: Problem, x: Tensor) -> Tensor:
    """Scale each object so that its pattern has the measured energy."""
    total = problem.operator.total
    wanted = total(problem.weigh(problem.magnitude.square()))
    found = total(problem.weigh(energy(problem.operator(x))))
    return x * per_image(torch.where(found > 0, wanted / found, 0).sqrt(), x)


def random_start(problem: Problem, noise: Tensor) -> Tensor:
    """Return the field of the guess or of `random_objects`, on the support and with the measured energy."""
    return problem.operator.embed(first_objects(problem, noise))


def first_objects(problem: Problem, noise: Tensor) -> Tensor:
    if problem.guess is not None:
        noise = (nearly_real(problem.guess).real if problem.operator.real else problem.guess).to(noise)
    return scaled_to_fit(problem, confine(problem, noise))


def spectral_start(problem: Problem, noise: Tensor, truncated: bool = False) -> Tensor:
    """Return Wirtinger flow's start: the leading eigenvector of A⁺ diag(T(b²)) A, found from `noise`.

    T limits large intensities, since a few outliers would own the eigenvector. It saturates, as t/(t + 0.4)
    of the intensity over its mean. `truncated` is the papers' choice: t up to 9, and 0 above. With four masks
    that leaves 2-D images out of reach.
    """
    if problem.guess is not None:
        return first_objects(problem, noise)
    operator = problem.operator
    measured = operator.total(problem.weigh(torch.ones_like(problem.magnitude)))
    mean = operator.total(problem.weigh(problem.magnitude.square())) / measured
    t = problem.magnitude.square() / per_image(mean, problem.magnitude).clamp_min(1e-30)
    weights = problem.weigh(t * (t <= 9) / 9 if truncated else t / (t + 0.4)).to(torch.complex64)

    # Chebyshev's recurrence damps the eigenvalues from 0 to the Rayleigh quotient, and lifts those above.
    x = to_single(confine(problem, noise - noise.mean(operator.axes, keepdim=True)))
    operator, previous = operator.single, torch.zeros_like(x)
    # With fewer measurements for each unknown, the leading eigenvalue stands out less.
    for _ in range(max(16, math.ceil(100 / float(problem.redundancy.min().clamp_min(1))))):
        image = to_single(confine(problem, operator.pseudoinverse(operator(x).mul_(weights))))
        lit = x * operator.illumination
        size = inner(lit, x).clamp_min(1e-30)
        quarter = per_image(inner(lit, image) / size, x) * (0.97 / 4)
        length = per_image(size.sqrt(), x)
        x, previous = (image - quarter * (2 * x + quarter * previous)) / length, x / length
    return scaled_to_fit(problem, x.to(problem.dtype))


def best_start(problem: Problem, starts: int, seed: Seed, attempt: Attempt, copies: int = 1) -> Tensor:
    """Return what `attempt` keeps of each image's best start. As many starts run at once as suit the device.

    `copies` is how many patterns one start holds.
    """
    pixels = len(problem) * copies * math.prod(problem.operator.pattern)
    at_once = chunk_size(problem.device, pixels)
    generator = generators(seed)
    least = best = None
    for first in tracked(range(0, starts, at_once), "Starts"):
        count = min(at_once, starts - first)
        trials = problem.repeated(count)
        x, kept = attempt(trials, random_objects(trials, count, generator))
        misfit, place = trials.misfit(x).nan_to_num(math.inf).view(-1, count).min(1)
        kept = kept[place + count * torch.arange(len(problem), device=place.device)]
        if least is not None and best is not None:
            kept, misfit = torch.where(per_image(misfit < least, kept), kept, best), misfit.minimum(least)
        best, least = kept, misfit
    assert best is not None
    return best
