"""A user's own denoiser, as the engine's prior."""

import torch
from torch import Tensor

from deepphasecut.physics.operators import per_image, to_single
from deepphasecut.physics.prior import Denoise
from deepphasecut.physics.projections import phase
from deepphasecut.runtime.errors import InputError


def checked(denoiser: Denoise, takes_complex: bool) -> Denoise:
    """Call it in single precision. Unless it `takes_complex` objects, it gets their two parts in turn."""
    if not callable(denoiser):
        raise InputError(f"denoiser must be a function of (x, sigma), not {type(denoiser).__name__}.")

    def denoise(x: Tensor, sigma: Tensor) -> Tensor:
        if x.is_complex() and not takes_complex:
            turn = per_image(phase(x.flatten(1).sum(1)), x)
            x = x * turn.conj()
            return turn * torch.complex(denoise(x.real, sigma), denoise(x.imag, sigma))
        with torch.no_grad():
            found = denoiser(to_single(x).clone(), sigma.float())
        if not isinstance(found, Tensor) or found.shape != x.shape:
            what = f"shape {tuple(found.shape)}" if isinstance(found, Tensor) else type(found).__name__
            raise InputError(
                f"denoiser got a tensor of shape {tuple(x.shape)}, and returned {what}. "
                "It must return a tensor of the same shape, for images of any size."
            )
        if not found.isfinite().all() and x.isfinite().all():
            raise InputError("denoiser returned NaN or infinite values.")
        return found.to(x)

    return denoise
