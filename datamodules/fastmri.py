"""Complex knee slices from fastMRI's single-coil k-space, split by volume."""

from pathlib import Path

import h5py
import numpy as np
import torch
from kornia.geometry.transform import resize

from deepphasecut.config import Config
from deepphasecut.datamodules import cache, knees
from deepphasecut.datamodules.base import Splits, UnpairedData
from deepphasecut.errors import InputError
from deepphasecut.networks.channels import from_channels, to_channels

FIELD = 320
"""The side of the centre that holds the knee. The readout is oversampled twice."""
FOLDERS = ("singlecoil_train", "singlecoil_val")
MOST_SAMPLES = 2**28
"""In one volume: 30 times a usual one."""


class FastMRI(UnpairedData):
    constraint = "complex"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.simulated and config.data_dir:
            raise InputError("Give SIMULATED=1 or DATA_DIR, not both: simulated volumes go to the cache.")
        if not config.simulated:
            self.split()

    def split(self) -> Splits:
        """Halve the training volumes into the two sides, and the validation volumes into val and test."""
        if self.config.simulated:
            root = knees.volumes(cache.folder(), FOLDERS)
        else:
            root = Path(self.config.data_dir or "data/fastmri").expanduser()
        train, held_out = (sorted((root / name).glob("[!.]*.h5")) for name in FOLDERS)
        if min(len(train), len(held_out)) < 2:
            found = f"{len(train)} and {len(held_out)} volumes" if root.is_dir() else "no such folder"
            raise InputError(
                f"The fastMRI data set is not in {root} (found {found}).\n"
                "Request the single-coil knee set at https://fastmri.med.nyu.edu and unpack it as\n"
                + "".join(f"  {root / name}/file*.h5\n" for name in FOLDERS)
                + "with at least 2 volumes in each, or name its place with DATA_DIR=.\n"
                "To try simulated knees meanwhile: make train DATA=fastmri SIMULATED=1"
            )
        return Splits(train[::2], train[1::2], held_out[::2], held_out[1::2])

    def read(self, source: Path, held_out: bool) -> np.ndarray:
        return read_slices(source, self.shape)

    def draw_image(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Left knees mirror right ones, and the global phase is arbitrary."""
        image = super().draw_image(images, rng)
        image = image[:, ::-1] if rng.random() < 0.5 else image
        return image * np.complex64(np.exp(2j * np.pi * rng.random()))


def read_slices(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """Return a volume's complex slices at `shape`, with a peak magnitude of 1. Blank ones are dropped."""
    kspace = torch.from_numpy(_read_kspace(path))
    images = torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(kspace, (1, 2)), norm="ortho"), (1, 2))
    side = min(FIELD, *images.shape[1:])
    top, left = ((length - side) // 2 for length in images.shape[1:])
    images = images[:, top : top + side, left : left + side]
    images = from_channels(resize(to_channels(images), shape, antialias=True))
    peaks = images.abs().amax((1, 2), keepdim=True)
    return (images / peaks)[peaks.flatten() > 0].numpy()


def _read_kspace(path: Path) -> np.ndarray:
    try:
        with h5py.File(path, "r") as file:
            if "mask" in file:
                raise InputError(f"{path} is undersampled (it holds a mask), so it has no true image.")
            stored = file.get("kspace")
            if not isinstance(stored, h5py.Dataset):
                raise InputError(f"{path} holds no 'kspace'.")
            if stored.ndim != 3 or stored.dtype.kind != "c" or not 0 < stored.size <= MOST_SAMPLES:
                raise InputError(
                    f"'kspace' in {path} is {stored.dtype} of shape {stored.shape}. It must be single-coil: "
                    f"complex, (slices, height, width), with at most {MOST_SAMPLES:,} samples."
                )
            kspace = stored[()].astype(np.complex64, copy=False)
    except OSError as error:
        raise InputError(f"{path} can't be read as HDF5: {error}") from error
    if not np.isfinite(kspace).all():
        raise InputError(f"'kspace' in {path} holds NaN or infinite values.")
    return kspace
