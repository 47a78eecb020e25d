"""Adam with orthogonal steps, after Muon (Jordan and others, 2024). torch's Muon takes no convolutions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

BOOST = 2
"""An orthogonal step is this many times as long as Adam's own."""


class OrthogonalAdam(torch.optim.Adam):
    """Evens out the singular values of each kernel's step, so that its rarer directions are learned too."""

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        kernels = [one for group in self.param_groups for one in group["params"] if one.ndim >= 4]
        if not (kernels := [kernel for kernel in kernels if kernel.grad is not None]):
            return super().step(closure)
        before = [kernel.detach().clone() for kernel in kernels]
        loss = super().step(closure)
        with torch.no_grad(), torch.autocast(kernels[0].device.type, enabled=False):
            for kernel, old in zip(kernels, before, strict=True):
                kernel.copy_(old.add_(orthogonal((kernel - old).flatten(1)).view(old.shape), alpha=BOOST))
        return loss


def orthogonal(matrix: Tensor) -> Tensor:
    """Return a matrix of the same norm and singular vectors, whose singular values are nearly equal."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T).T.contiguous()
    norm = matrix.norm()
    x = matrix / norm.clamp_min(1e-30)
    for _ in range(5):  # Newton and Schulz's iteration, with Muon's coefficients
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x * (norm / x.norm().clamp_min(1e-30))
