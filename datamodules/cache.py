"""Prepared images, kept in HDF5 outside the data folder so that each source is decoded once."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import h5py
import numpy as np
import platformdirs
from filelock import FileLock
from rich.progress import track

from deepphasecut.errors import InputError
from deepphasecut.files import replacing

VERSION = 1
"""Raise this when a data set's preparation changes."""

Source = Path


def folder() -> Path:
    path = Path(os.environ.get("DEEPPHASECUT_CACHE") or platformdirs.user_cache_path("deepphasecut"))
    path.mkdir(parents=True, exist_ok=True)
    return path


def prepared(
    name: str, splits: Mapping[str, Sequence[Source]], read: Callable[[Source, bool], np.ndarray]
) -> dict[str, np.ndarray]:
    """Return each split's images, mapped from the cache. They are prepared first if a source has changed."""
    stamps = {split: [_stamp(source) for source in sources] for split, sources in splits.items()}
    key = hashlib.sha256(json.dumps([VERSION, stamps]).encode()).hexdigest()[:16]
    path = folder() / f"{name}-{key}.h5"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with (
                replacing(path) as unfinished,
                h5py.File(unfinished, "w") as file,
                ThreadPoolExecutor(4) as pool,
            ):
                for split, sources in splits.items():
                    stacks = pool.map(read, sources, repeat(split in ("val", "test")))
                    images = np.concatenate(
                        list(
                            track(
                                stacks,
                                f"Preparing {split}",
                                len(sources),
                                transient=True,
                            )
                        )
                    )
                    if not len(images):
                        raise InputError(f"Every image of the {split} split is blank.")
                    file[split] = images
    # A map, unlike an h5py handle, is fast for one image at a time and safe across a fork.
    with h5py.File(path, "r") as file:
        return {
            split: np.asarray(np.memmap(path, stored.dtype, "r", stored.id.get_offset(), stored.shape))
            for split, stored in file.items()
        }


def _stamp(source: Source) -> tuple[str, int, int]:
    status = source.stat()
    return str(source.resolve()), status.st_size, status.st_mtime_ns
