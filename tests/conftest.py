import gc
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import skimage.data
import torch
import wandb
from hypothesis import settings
from skimage.transform import resize
from wandb_service import KEY, serving

from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

TINY = [
    "--devices=1",
    "--network.width=4",
    "--network.discriminator_width=4",
    "--batch.size=2",
    "--batch.denoised=4",
    "--validation.images=2",
    "--validation.every_batches=3",
    "--validation.baselines=[]",
]


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:.*LeafSpec")  # Every Trainer uses this deprecated name.


@pytest.fixture(scope="session", autouse=True)
def private_machine(tmp_path_factory):
    """No test sees the user's cache or W&B login."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("DEEPPHASECUT_CACHE", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(autouse=True)
def independent():
    torch.manual_seed(0)
    yield
    gc.unfreeze()  # The train command freezes what exists when it starts.
    # A later test's jobs would inherit this process's W&B service, which outlives their deaths.
    if "WANDB_SERVICE" in os.environ:
        wandb.teardown()


@pytest.fixture
def service(monkeypatch):
    """A user who is logged in to the stand-in."""
    with serving() as service:
        monkeypatch.setenv("WANDB_BASE_URL", service.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        monkeypatch.setenv("WANDB_HOST", "NODE-7")
        wandb.teardown()
        yield service
        wandb.teardown()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def cat():
    """A 32×32 photograph that no model trains on."""
    return resize(skimage.data.chelsea()[:, 60:360].mean(-1) / 255, (32, 32), anti_aliasing=True)


@pytest.fixture(scope="session")
def tiny():
    """Return the arguments of a run with narrow networks."""
    return lambda run, *options: ["train", f"--run={run}", *TINY, "--wandb.mode=disabled", *options]


@pytest.fixture(scope="session")
def make_data():
    def make(*options):
        config = parse([*TINY, *options])
        data = DATA_MODULES[config.data](config)
        data.setup()
        return data

    return make


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """The folder of a short run: enough for a model that beats HIO under noise."""
    run = tmp_path_factory.mktemp("trained") / "run"
    options = ["--network.width=16", "--steps=150", "--optimizer.warmup=10", "--validation.every_batches=150"]
    assert main(tiny(run, *options)) == 0
    return run


@pytest.fixture(scope="session")
def write_volume():
    """Write complex images as a fastMRI volume, by NumPy's transform."""

    def write(path, images):
        path.parent.mkdir(parents=True, exist_ok=True)
        kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, (1, 2)), norm="ortho"), (1, 2))
        with h5py.File(path, "w") as file:
            file["kspace"] = (1e-4 * kspace).astype(np.complex64)
            file["ismrmrd_header"] = "<patientName>CONFIDENTIAL</patientName>"
            file.attrs["patient_id"] = "CONFIDENTIAL"
        return path

    return write


@pytest.fixture(scope="session")
def fastmri_folder(write_volume, tmp_path_factory):
    """Eight small volumes. Each slice is a bar whose width tells which volume it is from."""
    root = tmp_path_factory.mktemp("data") / "CONFIDENTIAL knées"
    for number in range(8):
        images = np.zeros((2, 128, 64), complex)
        images[:, 42:86, : 10 + 4 * number] = np.exp(1j * number)
        split = "singlecoil_train" if number < 4 else "singlecoil_val"
        write_volume(root / split / f"CONFIDENTIAL{number}.h5", images)
    return root
