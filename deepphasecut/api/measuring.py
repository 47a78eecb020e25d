"""Simulated measurements of given objects."""

from collections.abc import Sequence
from typing import Any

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
    pattern_of,
    to_blur,
    to_flags,
    to_masks,
    to_matrix,
    to_numbers,
    to_tensor,
)
from deepphasecut.api.colour import Channels
from deepphasecut.physics.detection import Detector
from deepphasecut.physics.noise import gaussian_noise, poisson_noise, shot_noise
from deepphasecut.physics.operators import CodedDiffraction, Matrix, Operator
from deepphasecut.runtime.errors import InputError


def measure(
    x: Array,
    *,
    alpha: float | None = None,
    photons: float | Sequence[float] | None = None,
    sigma: float | None = None,
    masks: Array | None = None,
    matrix: Array | None = None,
    shape: Sequence[int] | int | None = None,
    oversampling: float | Sequence[float] | None = None,
    blur: Sequence[float] | None = None,
    valid: Array | None = None,
    channel_axis: int | None = None,
    seed: int | None = None,
) -> Array:
    """Return b = |F pad(x)|, |F(masks · x)| or |matrix @ x|, with at most one kind of noise.

    Gradients pass from b to x, as if there were no noise.

    Args:
        x: Objects, real or complex. Leading axes are a batch.
        alpha: prDeep's shot noise, for images in [0, 1]. 8-bit and 16-bit ones count by their white.
        photons: The expected Poisson count of each pattern, or a range from which each draws its own.
        sigma: Gaussian noise on the intensities.
        masks: (K, *shape), for coded diffraction.
        matrix: (measurements, pixels), in place of the Fourier transform.
        shape: The object's size, which is needed for a batch in 1-D and for 3-D.
        oversampling: The pattern's size over the object's, for all axes or for each. By default 2.
        blur: The share of the intensity that partial coherence or the detector spreads, and how many pixels.
        valid: True where b is measured. Elsewhere it is 0, and its photons are lost.
        channel_axis: That of a colour picture. b has its channels there too.
        seed: Fixes the noise. Without it each call draws new noise.
    """
    given: dict[str, Any] = {"alpha": alpha, "photons": photons, "sigma": sigma}
    levels = {name: level for name, level in given.items() if level is not None}
    if len(levels) > 1:
        raise InputError(f"Give one kind of noise, not {' and '.join(levels)}.")
    for name in levels.keys() - {"photons"}:
        check_level(name, levels[name])
    counts = () if photons is None else to_numbers("photons", photons, {1, 2}, "a number, or a range of two")
    if 0 in counts:
        raise InputError("photons must be more than 0. Leave it out for a noiseless pattern.")
    check_count("seed", seed, least=0)

    objects, channels = finite("x", to_tensor("x", x, gradients=True)), None
    if channel_axis is not None:
        channels = Channels("x", objects, channel_axis, shape, masks is None and matrix is None)
        objects = channels.to_the_batch(objects)
    if masks is None and matrix is None:
        sides = object_shape("x", objects, shape)
        pattern = pattern_of(sides, 2 if oversampling is None else oversampling)
        spread = None if blur is None else to_blur(blur, len(sides))
        b = Detector(sides, pattern, blur=spread).magnitudes(objects)
    elif not (oversampling is None and blur is None):
        raise InputError("oversampling and blur are for plain Fourier magnitudes, not for masks or a matrix.")
    else:
        operator = _system(objects, masks, matrix, shape)
        b, pattern = operator(objects).abs(), operator.pattern

    generator, noisy = torch.Generator(b.device), b.detach()
    generator.seed() if seed is None else generator.manual_seed(int(seed))
    if counts:
        axes = len(pattern) - (masks is not None)  # Each mask has its own pattern.
        noisy = poisson_noise(noisy, counts, tuple(range(-axes, 0)), generator)
    elif alpha or sigma:
        normal = torch.empty_like(noisy).normal_(generator=generator)
        noisy = (
            shot_noise(noisy, alpha * _white(x, objects), normal)
            if alpha
            else gaussian_noise(noisy, sigma or 0, normal)
        )
    b = noisy + (b - b.detach()) if b.requires_grad else noisy
    if valid is not None:
        valid = channels.beside("valid", valid) if channels else valid
        b = b * to_flags("valid", valid, b.shape[: -len(pattern)], pattern, b).view(b.shape)
    return like(x, channels.back(b) if channels else b)


def _system(
    objects: Tensor, masks: Array | None, matrix: Array | None, shape: Sequence[int] | int | None
) -> Operator:
    operator: Operator
    if matrix is None:
        operator = CodedDiffraction(to_masks(masks, objects))
        object_shape("masks", operator.masks, shape)
    elif masks is None:
        operator = Matrix(*to_matrix(matrix, objects, shape))
    else:
        raise InputError("Give masks or matrix, not both.")
    object_shape("x", objects, operator.shape)
    return operator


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
