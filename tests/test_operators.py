"""Each operator against NumPy, and by its adjoint identity."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deepphasecut.physics.operators import CodedDiffraction, Fourier

shapes = st.lists(st.integers(1, 6), min_size=1, max_size=3).map(tuple)
kinds = st.sampled_from(["fourier", "odd fourier", "real masks", "complex masks"])


def normal(rng, shape, real):
    return rng.normal(size=shape) if real else rng.normal(size=shape) + 1j * rng.normal(size=shape)


def case(kind, shape, real, rng):
    """Return an operator, two objects, and NumPy's whole spectra of them."""
    x = normal(rng, (2, *shape), real)
    axes = range(-len(shape), 0)
    if kind.endswith("masks"):
        masks = normal(rng, (3, *shape), kind == "real masks")
        operator = CodedDiffraction(torch.from_numpy(masks), real)
        return operator, torch.from_numpy(x), np.fft.fftn(masks * x[:, None], axes=axes, norm="ortho")
    pattern = [2 * side + (kind == "odd fourier") for side in shape]
    operator = Fourier(shape, pattern if kind == "odd fourier" else None, real)
    return operator, torch.from_numpy(x), np.fft.fftn(x, pattern, axes, norm="ortho")


@given(kinds, shapes, st.booleans())
def test_spectrum_is_numpys(kind, shape, real):
    operator, x, expected = case(kind, shape, real, np.random.default_rng(0))
    halved = real and kind != "complex masks"
    stored = expected[..., : expected.shape[-1] // 2 + 1] if halved else expected
    np.testing.assert_allclose(operator(x), stored, atol=1e-12)
    np.testing.assert_allclose(
        operator.total(operator(x).abs() ** 2), (abs(expected) ** 2).reshape(2, -1).sum(1)
    )


@given(kinds, shapes, st.booleans())
def test_adjoint_identity(kind, shape, real):
    rng = np.random.default_rng(1)
    operator, x, _ = case(kind, shape, real, rng)
    spectrum = operator.transform(torch.from_numpy(normal(rng, (2, *operator.pattern), operator.real_field)))
    left = operator.total(operator(x).conj() * spectrum)
    right = (x.conj() * operator.adjoint(spectrum)).flatten(1).sum(1)
    np.testing.assert_allclose(left.real if real else left, right, atol=1e-10)


@given(kinds, shapes, st.booleans())
def test_pseudoinverse_undoes_the_operator(kind, shape, real):
    operator, x, _ = case(kind, shape, real, np.random.default_rng(2))
    np.testing.assert_allclose(operator.pseudoinverse(operator(x)), x, atol=1e-10)


def test_a_point_has_a_flat_pattern():
    x = torch.zeros(4, 8)
    x[1, 3] = 1
    assert Fourier((4, 8))(x).abs().numpy() == pytest.approx(np.full((8, 16), 1 / np.sqrt(128)))
