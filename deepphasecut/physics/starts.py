"""First guesses, made from the measurement alone."""

import torch
from torch import Tensor

from deepphasecut.physics.operators import energy, per_image
from deepphasecut.physics.problem import Problem


def random_objects(problem: Problem, starts: int, seed: int) -> Tensor:
    """Return uniform noise in [0, 1) for a problem that was `repeated` for `starts`.

    All images share the same starts, so that an image's result doesn't depend on its place in a batch.
    """
    generator = torch.Generator().manual_seed(seed)
    noise = torch.rand(starts, *problem.operator.shape, dtype=problem.dtype, generator=generator)
    return torch.cat([noise.to(problem.magnitude.device)] * (len(problem) // starts))


def scaled_to_fit(problem: Problem, x: Tensor) -> Tensor:
    """Scale each object so that its pattern has the measured energy."""
    total = problem.operator.total
    wanted = total(problem.weigh(problem.magnitude.square()))
    found = total(problem.weigh(energy(problem.operator(x))))
    return x * per_image(torch.where(found > 0, wanted / found, 0).sqrt(), x)


def spectral_start(problem: Problem, x: Tensor, iterations: int = 100) -> Tensor:
    """Return Wirtinger flow's start: the leading eigenvector of A⁺ diag(T(b²)) A, found from `x`.

    T limits large intensities, since a few outliers would own the eigenvector. It saturates, as t/(t + 1) of
    the intensity over its mean. With four masks, a hard truncation leaves 2-D images out of reach.
    """
    operator = problem.operator
    intensity = problem.magnitude.square()
    weights = intensity / (intensity + intensity.mean(operator.pattern_axes, keepdim=True)).clamp_min(1e-30)
    # Centring the other eigenvalues near 0 speeds the power iteration.
    weights = problem.weigh(weights - 0.35)
    for _ in range(iterations):
        x = operator.pseudoinverse(weights * operator(x))
        x = x / x.abs().amax(operator.axes, keepdim=True).clamp_min(1e-30)
    return scaled_to_fit(problem, x)
