"""The default model: G iterates with a learned denoiser, and H removes the noise that b ⊙ u puts back."""

import torch
from torch import Tensor

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.networks.denoiser import Denoiser
from deepphasecut.networks.generators import Generators
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.prior import NOISE_RANGE, scale_of
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.physics.projections import constrain, object_of
from deepphasecut.solvers.plug_and_play import anneal, finite_or, settle

ANNEALING, SETTLING = 12, 4
"""The iterations of the search in training, which has one start."""
MOST_ADDED = 1.2
"""To the squared misfit of z's image, as a share of it. That image has fitted about half of the noise."""


class UnrolledGenerators(Generators):
    name = "unrolled"

    def __init__(
        self, constraint: Constraint, shape: tuple[int, int], width: int = 32, parts: str = "GH"
    ) -> None:
        super().__init__(constraint, shape, width, parts)
        self.step = Denoiser(self.channels, width)
        self.refiner = Denoiser(self.channels, width)

    def pose(self, b: Tensor) -> Problem:
        shape = [side // 2 for side in b.shape[1:]]
        return with_noise(Problem.of(Fourier(shape, real=self.constraint != "complex"), self.constraint, b))

    def estimate_spectrum(self, problem: Problem, seed: int) -> Tensor:
        operator, noise, step = problem.operator, problem.likelihood.noise.nan_to_num(0), self.step.frozen()
        with torch.no_grad(), torch.autocast(problem.device.type, enabled=False):
            x = anneal(problem, step, [seed], ANNEALING, starts=0)
            x = settle(problem, x, step, SETTLING)
        # Gradients pass through this last denoised projection alone.
        x = finite_or(self.step(object_of(problem, operator.embed(x)), (1.2 * noise).clamp_max(0.1)), x)
        return operator(constrain(problem, x))

    def refine(self, problem: Problem, field: Tensor) -> Tensor:
        # What leaks from the support is the misfit of z's image. Where none leaks, H changes nothing.
        rough = problem.operator.extract(field)
        misfit = problem.misfit(rough.detach())
        image = finite_or(self.refiner(rough, (2 * misfit).clamp_max(0.2)), rough)
        if self.training:
            return image
        # H goes only as far as the data allow. Its misfit adds to z's in squares.
        added = problem.misfit(constrain(problem, image)).square() - misfit.square()
        share = (MOST_ADDED * misfit.square() / added.clamp_min(1e-30)).sqrt().clamp_max(1)
        image = rough + per_image(share, rough) * (image - rough)
        # Part of the way to a far object, such as a shifted copy, can fit worse than either end.
        fits = problem.misfit(constrain(problem, image)) <= 2 * problem.misfit(constrain(problem, rough))
        return torch.where(per_image(fits, rough), image, rough)

    def denoising_pairs(
        self, pictures: Tensor, normal: Tensor, quantile: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Return pictures at the model's brightness, and what the step makes of them under added noise.

        There is one pair at full size and one at half, since the step works on the coarse grid too.
        """
        fine = pictures / scale_of(pictures, pictures[0].numel()).clamp_min(1e-12)
        coarse = from_channels(torch.nn.functional.avg_pool2d(to_channels(fine), 2))
        least, most = NOISE_RANGE
        sigma = least * (most / least) ** quantile
        noise = per_image(sigma, normal) * normal
        return [(x, self.step(x + noise[:, : x.shape[1], : x.shape[2]], sigma)) for x in (fine, coarse)]
