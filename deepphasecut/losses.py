"""The paper's losses (section 3.2), and the denoising loss of the unrolled model.

Each returns one value for each image. Squared norms are divided by the number of the object's pixels,
which keeps the paper's balance between them and makes κ and ρ independent of the image size.
"""

import torch
from torch import Tensor

from deepphasecut.physics.detection import Detector
from deepphasecut.physics.operators import Fourier, energy
from deepphasecut.physics.pyramid import regridded

UNMEASURED = 50
"""About as many calls as a search makes of its denoiser."""


def phasecut(operator: Fourier, field: Tensor) -> Tensor:
    """Return ‖z outside the support‖², which is uᴴMu (proposition 1)."""
    leakage = field - operator.embed(operator.extract(field))
    return _squared_norm(leakage) / operator.pixels


def image_cycle(x: Tensor, recovered: Tensor) -> Tensor:
    """Return ‖|x| − |recovered|‖²: one of the two image terms of equation 29."""
    return _squared_norm(x.abs() - recovered.abs()) / x[0].numel()


def measurement_cycle(detector: Detector, b: Tensor, image: Tensor) -> Tensor:
    """Return ‖b − |A image|‖² over the measured pixels: the last term of equation 29."""
    errors = torch.where(b.isnan(), 0, b.clamp_min(0) - detector.magnitudes(image))
    return _squared_norm(errors) / image[0].numel()


def adversarial(fake_scores: Tensor) -> Tensor:
    """Return the generators' side of the least-squares GAN, equations 32 and 33."""
    return (fake_scores - 1).square().flatten(1).mean(1)


def discrimination(real_scores: Tensor, fake_scores: Tensor) -> Tensor:
    """Return a discriminator's side of the least-squares GAN, equations 30 and 31."""
    return adversarial(real_scores) + fake_scores.square().flatten(1).mean(1)


def denoising(
    x: Tensor, denoised: Tensor, unmeasured: Tensor | None = None, shape: tuple[int, ...] = ()
) -> Tensor:
    """Return the mean squared error, in which a pattern's `unmeasured` pixels count far more.

    No data undo a denoiser's error there, so it adds up over a search. The pattern is of objects of `shape`,
    of which x may be a coarser copy.
    """
    errors = _squared_norm(x - denoised)
    if unmeasured is not None:
        sides = zip(unmeasured.shape, x.shape[1:], shape, strict=True)
        grid = tuple(round(length * side / whole) for length, side, whole in sides)
        spectrum = Fourier(x.shape[1:], grid)(x - denoised)
        errors = errors + UNMEASURED * _squared_norm(spectrum * regridded(unmeasured[None], grid))
    return errors / x[0].numel()


def logarithmic(errors: Tensor, floor: float = 1e-5) -> Tensor:
    """Return log(1 + errors / floor), under which a halved error counts the same for every image."""
    return torch.log1p(errors / floor)


def _squared_norm(values: Tensor) -> Tensor:
    return energy(values).flatten(1).sum(1)
