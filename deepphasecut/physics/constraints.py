"""What a Fourier pattern says of its object's constraint, before any search."""

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import total
from deepphasecut.physics.noise import SIGNIFICANT, asymmetry, with_noise
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import Problem


def strictest_constraint(problem: Problem) -> Tensor:
    """Return the place in `CONSTRAINTS` of the first that each pattern doesn't rule out.

    A real object has equal Friedel mates, and a non-negative one a non-negative autocorrelation. Where the
    noise is unknown it is NaN, and no comparison with it rules anything out.
    """
    operator = problem.operator
    if not isinstance(operator, Fourier) or any(operator.offset):
        return torch.zeros_like(problem.likelihood.gain, dtype=torch.long)
    likelihood = with_noise(problem).likelihood
    asymmetric = asymmetry(operator, likelihood) > SIGNIFICANT

    autocorrelation = torch.fft.ifftn(likelihood.intensity, dim=operator.axes, norm="forward").real
    noise = total(likelihood.variance_of_pixels(), likelihood.measured).sqrt()
    signed = autocorrelation.flatten(1).amin(1) < -(SIGNIFICANT**2) * noise
    return torch.where(asymmetric, 2, (signed & likelihood.measured.flatten(1).all(1)).long())
