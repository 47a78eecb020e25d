"""The default model: G iterates with a learned denoiser, and H removes the noise that b ⊙ u puts back."""

import torch
from torch import Tensor
from torch.nn import functional

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.networks.denoiser import Shallow, UNet
from deepphasecut.networks.generators import Generators
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.prior import NOISE_RANGE, scale_of
from deepphasecut.physics.problem import Constraint, Problem
from deepphasecut.physics.projections import constrain, object_of
from deepphasecut.physics.supports import blur
from deepphasecut.solvers.plug_and_play import anneal, finite_or, settle

ANNEALING, SETTLING = 12, 4
"""The iterations of the search in training, which has one start."""
MOST_ADDED = 1.2
"""To the squared misfit of z's image, as a share of it. That image has fitted about half of the noise."""


class UnrolledGenerators(Generators):
    name = "unrolled"

    def __init__(
        self,
        constraint: Constraint,
        shape: tuple[int, ...],
        width: int = 32,
        parts: str = "GH",
        *,
        search_width: int = 0,
        gated: bool = False,
        equivariant: bool = False,
    ) -> None:
        """The options are those of `NetworkConfig`."""
        super().__init__(constraint, shape, width, parts)
        self.options = {"search_width": search_width, "gated": gated, "equivariant": equivariant}
        kind = (gated, equivariant, len(shape))
        self.step, self.refiner = UNet(self.channels, width, *kind), UNet(self.channels, width, *kind)
        self.searcher = Shallow(self.channels, search_width, *kind) if search_width else None

    def pose(self, b: Tensor) -> Problem:
        shape = [side // 2 for side in b.shape[1:]]
        return with_noise(Problem.of(Fourier(shape, real=self.constraint != "complex"), self.constraint, b))

    def estimate_spectrum(self, problem: Problem, seed: int) -> Tensor:
        operator, noise = problem.operator, problem.likelihood.noise.nan_to_num(0)
        step = (self.searcher or self.step).frozen()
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
        """Return pictures at the model's brightness, and what a denoiser makes of them under added noise.

        Searches work on coarse grids too, so there are pairs at half the size, and at a quarter for the
        searcher.
        """
        sizes = [pictures / scale_of(pictures, pictures[0].numel()).clamp_min(1e-12)]
        pool = functional.avg_pool2d if len(self.shape) == 2 else functional.avg_pool3d
        for _ in range(2):
            sizes.append(from_channels(pool(to_channels(sizes[-1]), 2)))
        least, most = NOISE_RANGE
        sigma = least * (most / least) ** quantile
        noise = per_image(sigma, normal) * (normal if len(self.shape) == 2 else _varied(normal, quantile))
        return [
            (x, denoiser(x + noise[tuple(map(slice, x.shape))], sigma))
            for denoiser, known in ((self.step, sizes[:2]), (self.searcher, sizes))
            if denoiser is not None
            for x in known
        ]


def _varied(normal: Tensor, quantile: Tensor) -> Tensor:
    import os

    weakest, share = map(float, os.environ.get("VARIED", "0.15 0.5").split())
    strength, kind = (per_image((quantile * digits).frac(), normal) for digits in (64, 4096))
    with torch.autocast(normal.device.type, enabled=False):
        smooth = 6.7 * from_channels(blur(to_channels(normal).flatten(0, 1), 1).unflatten(0, (len(normal), -1)))
    mix = ((share - kind) / max(share, 1e-9)).clamp(0, 1) * 0.7
    return (weakest + (1.15 - weakest) * strength) * ((1 - mix.square()).sqrt() * normal + mix * smooth)
