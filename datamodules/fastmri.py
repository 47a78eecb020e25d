"""Complex knee slices from fastMRI's k-space, split by volume, as in section 4.1.3."""

from collections.abc import Iterator

import h5py
import numpy as np
import torch
from kornia.geometry.transform import resize
from torch import Tensor

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.cropping import at_unit_peak, check_large_enough, largest_window
from deepphasecut.datamodules.sources import Splits, find
from deepphasecut.formats.frames import Source, check_size
from deepphasecut.networks.channels import from_channels, to_channels
from deepphasecut.physics.projections import phase
from deepphasecut.runtime.errors import InputError

FIELD = 320
"""The side of the centre that holds the knee. The readout is oversampled twice."""


class FastMRI(UnpairedData):
    def split(self) -> Splits:
        volumes = find(self.root, [".h5"])
        folders = {path: path.absolute().parent.name.lower() for path in volumes}
        full = [
            path for path in volumes if "_test" not in folders[path] and "_challenge" not in folders[path]
        ]
        if len(full) < len(volumes):
            count = len(volumes) - len(full)
            self.notes.append(
                f"{count} test volume(s) are left out: they are undersampled, with no true image."
            )
        # The single-coil volumes were made from the multi-coil ones: with both, a knee would count twice.
        full = [path for path in full if "multicoil" not in folders[path]] or full
        self.require(full, "volume(s), not counting those under _test, which are undersampled")
        held_out = [path for path in full if folders[path].endswith("_val")]
        train = [path for path in full if not folders[path].endswith("_val")]
        if min(len(train), len(held_out)) < 2:
            return Splits.at_random(full)
        return Splits.of(train, held_out[::2], held_out[1::2])

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        return read_slices(source, self.shape)

    def draw_image(self, images: Images, rng: np.random.Generator) -> np.ndarray:
        """Left knees mirror right ones."""
        image = super().draw_image(images, rng)
        return image[:, ::-1] if rng.random() < 0.5 else image


def read_slices(source: Source, shape: tuple[int, ...]) -> np.ndarray:
    """Return a volume's complex slices at `shape`, with a peak magnitude of 1. Blank ones are dropped."""
    slices = []
    for kspace in _read_kspace(source):
        check_large_enough(source, kspace.shape[1:], shape)
        coils = torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(kspace, (1, 2)), norm="ortho"), (1, 2))
        height, width = map(round, largest_window(coils[0, :FIELD, :FIELD].numpy(), shape))
        top, left = (coils.shape[1] - height) // 2, (coils.shape[2] - width) // 2
        coils = coils[:, top : top + height, left : left + width]
        slices.append(
            combine(from_channels(resize(to_channels(coils), (shape[0], shape[1]), antialias=True)))
        )
    return at_unit_peak(torch.stack(slices).numpy())


def combine(coils: Tensor) -> Tensor:
    """Return the root sum of squares, with the phase of the coils' principal component.

    That component is one fixed mix of the coils, so it keeps the object's phase. Dividing by estimated
    sensitivities would remove it.
    """
    if len(coils) == 1:
        return coils[0]
    samples = coils.flatten(1).to(torch.complex128)
    principal = torch.linalg.eigh(samples @ samples.mH).eigenvectors[:, -1].conj() @ samples
    return torch.linalg.vector_norm(coils, dim=0) * phase(principal).view(coils.shape[1:]).to(coils.dtype)


def _read_kspace(source: Source) -> Iterator[Tensor]:
    """Yield each slice, shaped (coils, height, width)."""
    try:
        with h5py.File(str(source), "r", locking=False) as file:
            if "mask" in file:
                raise ValueError("it is undersampled (it holds a mask), so it has no true image")
            stored = file.get("kspace")
            if not isinstance(stored, h5py.Dataset):
                raise ValueError("it holds no 'kspace'")
            if stored.ndim not in (3, 4) or stored.dtype.kind != "c" or not stored.size:
                found = f"{stored.dtype} of shape {stored.shape}"
                raise ValueError(f"'kspace' is {found}, not complex (slices, [coils,] height, width)")
            height, width = stored.shape[-2:]
            check_size(stored.size // (height * width), height, width)
            for kspace in stored:
                if not np.isfinite(kspace).all():
                    raise ValueError("'kspace' holds NaN or infinite values")
                yield torch.from_numpy(kspace.astype(np.complex64)).reshape(-1, height, width)
    except (OSError, ValueError) as error:
        raise InputError(f"{source} can't be read: {error}") from error
