"""Where each data set comes from and how it lies. This imports nothing heavy, so a refusal comes at once."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from deepphasecut.runtime.errors import InputError

MARK = "SIMULATED.txt"
"""The file by which a folder says that its data are simulated."""
RUN_FILES = {"config.yaml", ".lock"}
"""These mark a run folder, whose pictures of results are not data."""
LAYOUTS = {
    "photos": "It is the photographs inside scikit-image.",
    "celeba": (
        "Get img_align_celeba.zip from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html. Leave it zipped, "
        "or unpack it as img_align_celeba/000001.jpg and so on."
    ),
    "natural": (
        "Get DIV2K (https://data.vision.ee.ethz.ch/cvl/DIV2K), BSD300 (the Berkeley Segmentation Dataset) or "
        "both. Unpack them as DIV2K_train_HR/*.png and BSDS300/images/{train,test}/*.jpg. Set12/*.png beside "
        "them is the test set."
    ),
    "fastmri": (
        "Request the knee set at https://fastmri.med.nyu.edu. Unpack it as singlecoil_train/file*.h5 and "
        "singlecoil_val/file*.h5, or the same with multicoil. Either folder alone will do."
    ),
    "beads": "It takes your own whole microscope frames, as PNG, JPEG or TIFF. The paper's are private.",
    "crystals": "It takes your own complex volumes, one to a file, as .npy, TIFF or HDF5.",
    "phantoms": "It is simulated complex objects, and has no real counterpart.",
    "specimens": "It is simulated beads and particles among photographs, and has no real counterpart.",
    "folder": "It takes PNG, JPEG, TIFF, .npy and HDF5 files at any depth, or one stack of frames.",
    "patterns": "It is the reconstructions of MEASUREMENTS, and needs no pictures.",
}


def data_root(data: str, data_dir: str) -> Path:
    return Path(data_dir or f"data/{data}").expanduser()


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder that may hold data, once however it is linked, with the sorted names of its files."""
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        place = identity(Path(folder))
        if place in seen or set(names) >= RUN_FILES:
            folders.clear()
            continue
        seen.add(place)
        folders[:] = sorted(filter(visible, folders))
        yield Path(folder), sorted(names)


def identity(path: Path) -> tuple[int, int]:
    """Return what all links to one file or folder share."""
    status = path.stat() if path.exists() else path.lstat()
    return status.st_dev, status.st_ino


def visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def simulation_mark(root: Path) -> Path | None:
    """Return the mark of a simulation that `root` holds, at any depth, or is a part of."""
    below = (folder for folder, names in walk(root) if MARK in names)
    above = (folder for folder in root.resolve().parents if root.exists() and (folder / MARK).is_file())
    return next((folder / MARK for folder in chain(below, above)), None)


def unusable(data: str, root: Path, cause: str) -> InputError:
    """Return the refusal of a data set, with where to get it and what to try meanwhile."""
    return InputError(
        f"No usable {data} data set is in {root}: {cause}.\n{LAYOUTS[data]}\n"
        f"Name its place with DATA_DIR=. To try simulated data meanwhile: make train DATA={data} SIMULATED=1"
    )
