"""The lab's photons, mask, oversampling and blur: in `measure`, `reconstruct`, training and `evaluate`."""

import csv

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from test_runs import rows

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse

STOP = np.hypot(*np.indices((96, 96)) - 48) < 2.5
LAB = ["--size=32", "--instrument.oversampling=3", "--instrument.photons=[1e5,1e7]"]


def spectrum(x, pattern):
    return abs(np.fft.fft2(x, pattern, norm="ortho"))


@pytest.fixture
def stop(tmp_path):
    Image.fromarray(255 * STOP.astype("u1")).save(tmp_path / "stop.png")
    return f"--instrument.mask={tmp_path / 'stop.png'}"


@pytest.mark.parametrize(("factor", "pattern"), [(1.5, (48, 48)), (3, (96, 96)), ((1, 2.3), (32, 74))])
def test_oversampling_sets_the_patterns_size(cat, factor, pattern):
    np.testing.assert_allclose(dpc.measure(cat, oversampling=factor), spectrum(cat, pattern), atol=1e-12)


def test_a_blur_spreads_a_share_of_the_intensity_and_a_mask_hides_pixels(cat):
    sharp, valid = spectrum(cat, (96, 96)) ** 2, ~np.fft.ifftshift(STOP)
    wanted = 0.6 * sharp + 0.4 * ndimage.gaussian_filter(sharp, (1.5, 2), mode="wrap", truncate=8)
    found = dpc.measure(cat, oversampling=3, blur=(0.4, 1.5, 2), valid=valid)
    np.testing.assert_allclose(found**2, wanted * valid, rtol=1e-3, atol=1e-7)


def test_each_pattern_draws_its_photons_from_the_range(cat):
    intensity = dpc.measure(np.stack([cat] * 200), photons=(1e2, 1e4), seed=0) ** 2
    one_photon = np.where(intensity > 0, intensity, np.inf).min((1, 2))
    decades = np.log10((cat**2).sum() / one_photon)
    np.testing.assert_allclose(np.quantile(decades, [0, 0.25, 0.75, 1]), [2, 2.5, 3.5, 4], atol=0.15)


@pytest.mark.parametrize(
    "options", [{}, {"oversampling": 1.5, "blur": (0.3, 1)}, {"masks": np.ones((2, 3, 4))}]
)
def test_measure_has_the_gradient_of_finite_differences(options):
    x = torch.randn(3, 4, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: dpc.measure(x, **options), x)


@pytest.mark.parametrize("noise", [{"photons": 20}, {"alpha": 90}, {"sigma": 1}])
def test_noise_changes_the_values_and_not_the_gradient(noise):
    x = torch.rand(4, 4, requires_grad=True)
    b = dpc.measure(x, seed=0, **noise)
    assert torch.equal(b, dpc.measure(x.detach(), seed=0, **noise)) and (b == 0).any()
    assert torch.equal(*(torch.autograd.grad(one.sum(), x)[0] for one in (b, dpc.measure(x))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"oversampling": 0.5}, "at least 1"),
        ({"oversampling": 1e6}, "past the limit"),
        ({"oversampling": (2, 2, 2)}, "one for each axis"),
        ({"blur": 1.2}, "share of the intensity, and its width"),
        ({"blur": (1, 1.2)}, "at most 0.8"),
        ({"photons": (0, 10)}, "more than 0"),
        ({"valid": np.ones((32, 32))}, r"must fit \(64, 64\)"),
        ({"blur": (0.2, 1), "masks": np.ones((2, 32, 32))}, "plain Fourier"),
    ],
)
def test_measure_refuses(cat, options, cause):
    with pytest.raises(dpc.InputError, match=cause):
        dpc.measure(cat, **options)


def test_a_known_blur_is_undone(cat):
    b = dpc.measure(cat, blur=(0.5, 1.3), photons=1e9, seed=0)
    found = dpc.reconstruct(b, blur=(0.5, 1.3))
    assert dpc.score(found.image, cat)["error"] < 0.02 and found.blur == pytest.approx([0.5, 1.3, 1.3])


def test_an_origin_between_pixels(cat):
    rows, columns = np.indices(cat.shape)
    b = spectrum(cat * np.exp(2j * np.pi * (30.3 * rows + 33.6 * columns) / 64), (64, 64))
    found = dpc.reconstruct(b, origin=(30.3, 33.6))
    assert found.constraint == "nonnegative" and dpc.score(found.image, cat)["error"] < 0.01
    with pytest.raises(dpc.InputError, match="outside"):
        dpc.reconstruct(b, origin=(3, 64))


def test_batches_are_measured_as_the_lab_would(make_data, stop):
    data = make_data(*LAB, stop, "--instrument.blur=[0.4,1.5]", "--batch.size=16")
    batch, held_out = data.measured(data.draw(0)), data.held_out("val")
    for b in (batch.b, batch.b_of_x, held_out.b):
        assert (b.isnan().numpy() == np.fft.ifftshift(STOP)).all()
    for b, x in ((batch.b_of_x, batch.x), held_out[:2]):
        expected = dpc.measure(x, oversampling=3, blur=(0.4, 1.5)).square()
        # The squared errors of Poisson counts add up to the count.
        quantum = (b.square() - expected).square().nansum((1, 2)) / (expected + 0 * b).nansum((1, 2))
        photons = expected.sum((1, 2)) / quantum
        assert photons.min() > 5e4 and 2 * photons.min() < photons.max() < 2e7


def test_a_run_trains_and_is_evaluated_on_its_instrument(tiny, stop, tmp_path, capsys):
    run = tmp_path / "run"
    assert main(tiny(run, *LAB, stop, "--steps=2", "--validation.baselines=[hio]")) == 0
    assert "100000 to 1e+07 photons" in " ".join(capsys.readouterr().out.split())
    assert all(np.isfinite(float(value)) for value in rows(run)[-1].values() if value)
    assert "stop.png" not in (run / "report.html").read_text()
    assert main(["evaluate", f"--run={run}", "--images=1", "--solvers", "hio"]) == 0
    assert "The patterns are 96×96, and 0.2% masked." in (run / "evaluation-1/tables.md").read_text("utf-8")
    with (run / "evaluation-1/summary.csv").open() as file:
        assert [row["alpha"] for row in csv.DictReader(file)] == ["", ""]

    Image.fromarray(255 * np.roll(STOP, 1, 0).astype("u1")).save(tmp_path / "stop.png")
    assert main(["train", f"--run={run}", "--steps=3", "--wandb.mode=disabled"]) == 2
    assert "other images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--size=32"], "is 96×96, but the patterns are 64×64"),
        ([*LAB, "--model=paper"], "takes only the photons"),
        ([*LAB, "--instrument.dark=dark.npy"], "how to read MEASUREMENTS"),
        ([*LAB, "--instrument.photons=0"], "instrument.photons is 0"),
        ([*LAB, "--instrument.blur=[0.9,1]"], "at most 0.8"),
    ],
)
def test_an_instrument_that_does_not_suit_is_refused(tiny, stop, tmp_path, capsys, options, cause):
    assert main(tiny(tmp_path / "run", stop, *options)) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_file_gives_the_instrument_as_the_options_do(tmp_path):
    (tmp_path / "lab.yaml").write_text("instrument:\n  photons: [1e5, 1e7]\n  blur: [0.4, 1]\n")
    instrument = parse([f"--experiment={tmp_path / 'lab.yaml'}"]).instrument
    assert (instrument.photons, instrument.blur) == ((1e5, 1e7), (0.4, 1))
    assert parse(["--instrument.photons=1e6"]).photons == (1e6,)
