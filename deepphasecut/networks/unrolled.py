"""The default model: G iterates with a learned denoiser, and H removes the noise that b ⊙ u puts back."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.networks.denoiser import Own, Shallow, UNet, VolumeUNet, blurred
from deepphasecut.networks.generators import Generators
from deepphasecut.physics.detection import Detector
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import per_image
from deepphasecut.physics.prior import BRIGHTNESS, NOISE_RANGE, Prior, scale_of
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
        denoiser: nn.Module | None = None,
    ) -> None:
        """The options are those of `NetworkConfig`. A user's `denoiser` takes the place of both of G's."""
        super().__init__(constraint, shape, width, parts)
        search_width = search_width if denoiser is None else 0
        self.options = {"search_width": search_width, "gated": gated, "equivariant": equivariant}
        self.options |= {} if denoiser is None else {"own_denoiser": True}
        large = partial(UNet if len(shape) == 2 else VolumeUNet, self.channels, width, gated, equivariant)
        self.step = large() if denoiser is None else Own(denoiser)
        self.refiner = large()
        self.searcher = Shallow(self.channels, search_width, gated, equivariant) if search_width else None

    def pose(self, b: Tensor, detector: Detector) -> Problem:
        return detector.problem(self.constraint, b, real=self.constraint != "complex")

    def estimate_spectrum(self, problem: Problem, seed: int) -> Tensor:
        operator, step = problem.operator, (self.searcher or self.step).frozen()
        with torch.no_grad(), torch.autocast(problem.device.type, enabled=False):
            x = anneal(problem, step, [seed], ANNEALING, starts=0)
            problem = with_noise(problem, x)
            x = settle(problem, x, step, SETTLING)
        # Gradients pass through this last denoised projection alone.
        prior = Prior.of(self.step, problem, x)
        sigma = (1.2 * problem.likelihood.noise.nan_to_num(0) / prior.scale).clamp_max(0.1)
        x = finite_or(prior(object_of(problem, operator.embed(x)), sigma), x)
        return operator(constrain(problem, x))

    def refine(self, problem: Problem, field: Tensor) -> Tensor:
        # What leaks from the support is the misfit of z's image. Where none leaks, H changes nothing.
        rough = problem.operator.extract(field)
        misfit, prior = problem.misfit(rough.detach()), Prior.of(self.refiner, problem, rough.detach())
        image = finite_or(prior(rough, (2 * misfit / prior.scale).clamp_max(0.2)), rough)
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

    A denoiser that knew only white noise would leave soft facets and a haze as they are. Wrong phases add
    noise with the spectrum of the object's own edges, which draws ripples along the facets.
    """
    strength, softness, *shares = (per_image((quantile * 8**digit).frac(), x) for digit in range(1, 7))
    soft, sigma, axes = blurred(x, 1.3) - x, per_image(sigma, x), (1, 2, 3)
    edges = torch.fft.fftn(blurred(x, 0.6) - x, dim=axes).abs().square()
    ripples = x.abs() * torch.fft.ifftn(edges * torch.fft.fftn(normal, dim=axes), dim=axes)
    noises = [normal, blurred(normal, 1), blurred(normal, 2.5), ripples if x.is_complex() else ripples.real]
    weights = functional.normalize(torch.stack(shares).square() + 1e-3, dim=0)
    noise = sum(
        w * one * (BRIGHTNESS**-1 / scale_of(one, one[0].numel()).clamp_min(1e-12))
        for w, one in zip(weights, noises, strict=True)
    )
    return x + (3 * sigma * softness).clamp_max(1) * soft + (0.3 + 0.85 * strength) * sigma * noise
