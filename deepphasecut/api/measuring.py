"""Simulated measurements of given objects."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deepphasecut.api.arrays import (
    Array,
    check_count,
    check_level,
    finite,
    like,
    object_shape,
    to_masks,
    to_matrix,
    to_tensor,
)
from deepphasecut.physics.noise import gaussian_noise, poisson_noise, shot_noise
from deepphasecut.physics.operators import CodedDiffraction, Fourier, Matrix, Operator
from deepphasecut.runtime.errors import InputError


def measure(
    x: Array,
    *,
    alpha: float | None = None,
    photons: float | None = None,
    sigma: float | None = None,
    masks: Array | None = None,
    matrix: Array | None = None,
    shape: Sequence[int] | int | None = None,
    seed: int | None = None,
) -> Array:
    """Return b = |F pad(x)|, |F(masks · x)| or |matrix @ x|, with at most one kind of noise.

    Args:
        x: Objects, real or complex. Leading axes are a batch.
        alpha: prDeep's shot noise, for images in [0, 1]. 8-bit and 16-bit ones count by their white.
        photons: The expected Poisson count of each pattern.
        sigma: Gaussian noise on the intensities.
        masks: (K, *shape), for coded diffraction.
        matrix: (measurements, pixels), in place of the Fourier transform.
        shape: The object's size, which is needed for a batch in 1-D and for 3-D.
        seed: Fixes the noise. Without it each call draws new noise.
    """
    given = {"alpha": alpha, "photons": photons, "sigma": sigma}
    levels = {name: level for name, level in given.items() if level is not None}
    if len(levels) > 1:
        raise InputError(f"Give one kind of noise, not {' and '.join(levels)}.")
    for name, level in levels.items():
        check_level(name, level)
    if photons == 0:
        raise InputError("photons must be more than 0. Leave it out for a noiseless pattern.")
    check_count("seed", seed, least=0)

    objects = finite("x", to_tensor("x", x))
    operator: Operator
    if matrix is not None:
        if masks is not None:
            raise InputError("Give masks or matrix, not both.")
        operator = Matrix(*to_matrix(matrix, objects, shape))
        object_shape("x", objects, operator.shape)
    elif masks is None:
        operator = Fourier(object_shape("x", objects, shape))
    else:
        operator = CodedDiffraction(to_masks(masks, objects))
        object_shape("masks", operator.masks, shape)
        object_shape("x", objects, operator.shape)
    b = operator(objects).abs()

    generator = torch.Generator(b.device)
    generator.seed() if seed is None else generator.manual_seed(int(seed))
    if photons is not None:
        b = poisson_noise(b, photons, operator.axes[-len(operator.pattern) :], generator)
    elif alpha or sigma:
        normal = torch.empty_like(b).normal_(generator=generator)
        b = (
            shot_noise(b, alpha * _white(x, objects), normal)
            if alpha
            else gaussian_noise(b, levels["sigma"], normal)
        )
    return like(x, b)


def _white(x: Array, objects: Tensor) -> float:
    """Return the value that stands for 1 in a picture of x's type."""
    if isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex()):
        return 1
    dtype = np.asarray(x.new_empty(0).cpu() if isinstance(x, Tensor) else x).dtype
    if dtype.kind not in "iu" or objects.abs().max() <= 1:
        return 1
    if dtype.kind == "i" or dtype.itemsize > 2:
        raise InputError(
            f"alpha is for pictures in [0, 1], and x holds {dtype} values, whose white is unknown. "
            "Divide x by its white level, or give photons=."
        )
    return np.iinfo(dtype).max
