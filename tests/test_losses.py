"""Each loss against a case worked by hand, and PhaseCut against its matrix."""

import math

import numpy as np
import pytest
import torch

from deepphasecut import losses
from deepphasecut.physics.operators import Fourier


def test_phasecut_is_the_dense_quadratic_form(rng):
    b, u = rng.random((8, 8)), np.exp(2j * np.pi * rng.random((8, 8)))
    columns = np.fft.fft(np.eye(8), norm="ortho")[:, :4]
    dense = np.kron(columns, columns)
    m = np.diag(b.ravel()) @ (np.eye(64) - dense @ np.linalg.pinv(dense)) @ np.diag(b.ravel())
    operator = Fourier((4, 4))
    found = losses.phasecut(operator, operator.inverse(torch.from_numpy(b * u)[None]))
    assert 16 * found.item() == pytest.approx((u.ravel().conj() @ m @ u.ravel()).real)


def test_phasecut_counts_only_what_leaks():
    assert losses.phasecut(Fourier((2,)), torch.tensor([[9, 9, 3j, 1]])).item() == (9 + 1) / 2


def test_image_cycle_compares_magnitudes():
    assert losses.image_cycle(torch.tensor([[3 + 4j, 1]]), torch.tensor([[-5.0, 4]])).item() == (0 + 9) / 2


def test_measurement_cycle():
    # The padded transform of (2, 0) is 1 everywhere.
    found = losses.measurement_cycle(Fourier((2,)), torch.tensor([[1.0, 3, 0, 1]]), torch.tensor([[2.0, 0]]))
    assert found.item() == pytest.approx((0 + 4 + 1 + 0) / 2)


def test_least_squares_gan():
    real, fake = torch.tensor([[1.0, 0.5]]), torch.tensor([[0.0, 3]])
    assert losses.adversarial(fake).item() == (1 + 4) / 2
    assert losses.discrimination(real, fake).item() == (0 + 0.25) / 2 + (0 + 9) / 2


def test_denoising_sees_phase():
    assert losses.denoising(torch.tensor([[1j, 2]]), torch.tensor([[-1j, 2]])).item() == (4 + 0) / 2


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, _: losses.phasecut(Fourier((2,)), x),
        losses.image_cycle,
        lambda b, x: losses.measurement_cycle(Fourier((2,)), b, x[:, :2]),
        lambda x, _: losses.adversarial(x),
        losses.discrimination,
        losses.denoising,
    ],
)
def test_each_image_of_a_batch_has_the_loss_that_it_has_alone(loss):
    first, second = torch.rand(2, 3, 4)
    alone = [loss(one[None], other[None]) for one, other in zip(first, second, strict=True)]
    torch.testing.assert_close(loss(first, second), torch.cat(alone))


def test_logarithmic():
    assert losses.logarithmic(torch.tensor([0, 1.5]), floor=0.5).tolist() == pytest.approx([0, math.log(4)])


@pytest.mark.parametrize("side", [8, 4])
def test_a_denoisers_error_counts_more_where_nothing_is_measured(rng, side):
    error, stop = rng.normal(size=(2, side, side)), np.zeros((24, 24), bool)
    stop[0, [0, 1, -1]] = True
    hidden = np.fft.fft2(error, (3 * side, 3 * side), norm="ortho")[:, 0, [0, 1, -1]]
    wanted = ((error**2).sum((1, 2)) + losses.UNMEASURED * (abs(hidden) ** 2).sum(1)) / side**2
    found = losses.denoising(torch.tensor(error), torch.zeros(2, side, side), torch.tensor(stop), (8, 8))
    np.testing.assert_allclose(found, wanted)
