"""The default model: G iterates with a learned denoiser, and H removes the noise that b ⊙ u puts back."""

import torch
from torch import Tensor
from torch.nn import functional

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.networks.denoiser import Shallow, UNet, VolumeUNet, blurred
from deepphasecut.networks.generators import Generators
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier, per_image
from deepphasecut.physics.prior import BRIGHTNESS, NOISE_RANGE, scale_of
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
        large = UNet if len(shape) == 2 else VolumeUNet
        self.step, self.refiner = (large(self.channels, width, gated, equivariant) for _ in range(2))
        self.searcher = Shallow(self.channels, search_width, gated, equivariant) if search_width else None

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

        def spoiled(x: Tensor) -> Tensor:
            noise = normal[tuple(map(slice, x.shape))]
            return (
                x + per_image(sigma, x) * noise if x.ndim == 3 else _as_in_a_search(x, noise, sigma, quantile)
            )

        return [
            (x, denoiser(spoiled(x), sigma))
            for denoiser, known in ((self.step, sizes[:2]), (self.searcher, sizes))
            if denoiser is not None
            for x in known
        ]


def _as_in_a_search(x: Tensor, normal: Tensor, sigma: Tensor, quantile: Tensor) -> Tensor:
    """Return volumes that have lost sharpness, under noise that may be smooth, or weaker than σ says.

    A denoiser that knew only white noise would leave soft facets and a haze as they are.
    """
    strength, softness, *shares = (per_image((quantile * 16**digit).frac(), x) for digit in range(1, 6))
    noises, sigma = [normal, blurred(normal, 1), blurred(normal, 2.5)], per_image(sigma, x)
    weights = functional.normalize(torch.stack(shares).square() + 1e-3, dim=0)
    noise = sum(
        w * one * (BRIGHTNESS**-1 / scale_of(one, one[0].numel()))
        for w, one in zip(weights, noises, strict=True)
    )
    return (
        x
        + (3 * sigma * softness).clamp_max(1) * (blurred(x, 1.3) - x)
        + (0.3 + 0.85 * strength) * sigma * noise
    )
