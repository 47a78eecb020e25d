"""CUDA against the CPU. Without a GPU these fail, so that `make test-gpu` can't pass by skipping."""

import math
import subprocess
import sys

import pytest
import torch
from diffraction import intensities, specimen
from scipy import ndimage
from test_runs import rows
from test_volumes import GRID, crystal, error, phased

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.solvers import SOLVERS

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def cuda():
    assert torch.cuda.is_available(), "There is no CUDA device."


@pytest.mark.parametrize("method", [*(name for name in SOLVERS if name != "gs"), "model", None])
def test_reconstruction_stays_on_the_gpu_and_is_exact(cat, trained, method):
    x = torch.from_numpy(cat).cuda()
    masks = torch.exp(2j * math.pi * torch.rand(8, 32, 32)) if method not in ("hio", "model", None) else None
    b = dpc.measure(x, masks=masks)
    torch.testing.assert_close(b.cpu(), dpc.measure(x.cpu(), masks=masks))
    result = dpc.reconstruct(b, dpc.load(trained) if method == "model" else method, masks=masks)
    assert result.image.is_cuda and result.image.dtype == torch.float64
    assert dpc.score(result.image, x)["psnr_aligned"] > 40


@pytest.mark.parametrize("model", ["unrolled", "paper"])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_training_and_resuming_on_complex_data(tiny, fastmri_folder, tmp_path, model, precision):
    options = [
        f"--model={model}",
        f"--precision={precision}",
        "--data=fastmri",
        f"--data_dir={fastmri_folder}",
    ]
    for steps in (4, 8):
        assert main(tiny(tmp_path, *options, f"--steps={steps}")) == 0
    assert [math.isfinite(float(row["loss/cycle"])) for row in rows(tmp_path)] == [True] * 8


def test_two_gpus(tiny, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    subprocess.run(
        [sys.executable, "-m", "deepphasecut", *tiny(tmp_path, "--steps=4", "--devices=2")], check=True
    )
    assert len(rows(tmp_path)) == 4


@pytest.mark.parametrize("known", [{}, {"shape": (20, 20)}])
def test_a_blurred_off_centre_pattern_is_phased_on_the_gpu(rng, known):
    x = specimen(20, seed=3)
    sharp = intensities(x, (48, 48), (25.3, 23))
    pattern = 0.6 * sharp + 0.4 * ndimage.gaussian_filter(sharp, 1.1, mode="wrap")
    counts = rng.poisson(pattern * 1e7 / pattern.sum()).astype(float)
    counts[:, 40] = math.nan
    (found,) = dpc.reconstruct_patterns(counts, kind="intensity", device="cuda", **known)
    assert found.converged and found.blur[0] == pytest.approx(0.4, abs=0.05)


def test_a_crystal_is_phased_on_the_gpu():
    x = crystal(screw=True)
    found = phased(intensities(x, GRID, photons=1e6), device="cuda")
    assert found.method == "crystals" and error(found.image, x) < 0.2


def test_numpy_is_solved_on_the_named_device_or_on_the_models(cat):
    b, seen = dpc.measure(cat), set()
    dpc.reconstruct(b, denoiser=lambda x, _: seen.add(x.device.type) or x, starts=1, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    found = dpc.reconstruct(b, dpc.load("photos").cuda())
    assert seen == {"cuda"} and torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    assert dpc.score(found.image, cat)["psnr_aligned"] > 40
