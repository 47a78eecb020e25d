"""The default model: G iterates with a learned step, and H removes the noise that b ⊙ u puts back."""

import torch
from torch import Tensor

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.networks.denoiser import NOISE_RANGE, Denoiser
from deepphasecut.networks.generators import Effort, Generators, scale_of
from deepphasecut.networks.orientation import upright
from deepphasecut.networks.search import EXACT, Schedule, Search, finite_or
from deepphasecut.physics.noise import estimate_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.physics.projections import constrain, object_of

RECONSTRUCTING = Schedule(starts=3, explore=60, anneal=56, settle=12, thorough=True)
TRAINING = Schedule(starts=0, explore=24, anneal=12, settle=4, thorough=False)
ASSUMED_NOISE = 0.01
"""For a pattern with no redundancy to estimate its noise from: about α = 3."""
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

    def pose(self, b: Tensor, shape: tuple[int, ...], valid: Tensor | None) -> Problem:
        return Problem.of(
            Fourier(shape, b.shape[1:], self.constraint != "complex"), self.constraint, b, valid
        )

    def estimate_spectrum(self, problem: Problem, b: Tensor, valid: Tensor | None, effort: Effort) -> Tensor:
        schedule = TRAINING if self.training else RECONSTRUCTING
        schedule = schedule._replace(
            starts=effort.starts or schedule.starts, anneal=effort.iterations or schedule.anneal
        )
        operator = problem.operator
        noise = estimate_noise(operator, b, valid)
        unknown, noise = noise.isnan(), noise.nan_to_num(ASSUMED_NOISE)
        step = self.step.frozen()
        with torch.no_grad(), torch.autocast(b.device.type, enabled=False):
            search = Search(step, schedule)
            x = search(problem, noise, effort.seed)
            if unknown.any():  # The pattern may as well be clean, which an exact fit would show.
                clean = search(problem, noise * 0, effort.seed)
                exact = unknown & (problem.misfit(clean) <= EXACT)
                x, noise = torch.where(per_image(exact, x), clean, x), noise * ~exact
            if not self.training and problem.support is None:
                x = upright(x, step, effort.seed)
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

    def rehearse(self, pictures: Tensor, normal: Tensor, quantile: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return pictures at the model's brightness, and what the step makes of them under added noise.

        There is one pair at full size and one at half, since the step works on the coarse grid too.
        """
        fine = pictures / scale_of(pictures, pictures[0].numel()).clamp_min(1e-12)
        coarse = from_channels(torch.nn.functional.avg_pool2d(to_channels(fine), 2))
        least, most = NOISE_RANGE
        sigma = least * (most / least) ** quantile
        noise = per_image(sigma, normal) * normal
        return [(x, self.step(x + noise[:, : x.shape[1], : x.shape[2]], sigma)) for x in (fine, coarse)]
