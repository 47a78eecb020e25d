"""Prepared images, kept in HDF5 outside the data folder so that each source is decoded once."""

import hashlib
import io
import json
import math
import os
import re
import sys
import tempfile
import time
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import h5py
import numpy as np
import platformdirs
from filelock import FileLock

from deepphasecut.formats.frames import Source
from deepphasecut.runtime.errors import InputError
from deepphasecut.runtime.files import FileForHdf5, replacing
from deepphasecut.runtime.progress import tracked

VERSION = 2
"""Raise this when a data set's preparation changes."""
KEPT_DAYS = 30
"""A prepared file that no job has opened for so long is removed."""
WORKERS = min(8, os.cpu_count() or 1)

Read = Callable[[Source, bool], np.ndarray]
"""Takes a source and whether it is held out. Returns (images, height, width), or raises InputError."""


class _EmptySplitError(InputError):
    def __init__(self, message: str, split: str) -> None:
        super().__init__(message)
        self.split = split


def _lock(descriptor: int, shared: bool) -> None:
    """Wait for a shared lock. An exclusive one is had at once, or is an OSError."""
    import fcntl  # Windows has none, and must still import this module.

    fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)


class _HeldFile:
    """An open file with a shared lock, which tells other jobs that it is in use."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        _lock(self.descriptor, shared=True)
        path.touch()


@dataclass(frozen=True)
class Images:
    """One split in the cache. It reads an image at a time with no h5py handle, so it may cross a fork."""

    file: _HeldFile
    offset: int
    count: int
    shape: tuple[int, ...]
    dtype: np.dtype
    signed: bool

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> np.ndarray:
        if not 0 <= index < self.count:
            raise IndexError(index)
        data = os.pread(self.file.descriptor, self._bytes, self.offset + index * self._bytes)
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    def part(self, first: int, count: int) -> Self:
        return replace(self, offset=self.offset + first * self._bytes, count=count)

    def spread(self, most: int) -> np.ndarray:
        """Return up to `most` images, evenly spread over the split."""
        count = min(most, self.count)
        return np.stack([self[number * self.count // count] for number in range(count)])

    @property
    def _bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def folder() -> Path:
    path = Path(os.environ.get("DEEPPHASECUT_CACHE") or platformdirs.user_cache_path("deepphasecut"))
    path.mkdir(0o700, parents=True, exist_ok=True)  # It holds copies of images that may be private.
    return path


def prepared(
    name: str, splits: Mapping[str, Sequence[Source]], read: Read, recipe: str = ""
) -> tuple[dict[str, Images], list[str]]:
    """Return each split's images, and why each skipped source was skipped.

    They are prepared first, unless the cache holds them for this `name`, `recipe` and these very sources.
    """
    if sys.platform == "win32":
        raise InputError(
            "The cache of data sets needs POSIX file locks. On Windows, train and evaluate in WSL."
        )
    key = hashlib.sha256(f"{VERSION}{recipe}".encode(errors="replace"))
    for split, sources in splits.items():
        for source in sources:
            key.update(json.dumps([split, str(source), stamp(source)]).encode())
    place = os.path.commonpath([Path(str(source)).absolute() for part in splits.values() for source in part])
    family = f"{name}-{hashlib.sha256(json.dumps([place, *splits]).encode()).hexdigest()[:8]}"
    path = folder() / f"{family}-{key.hexdigest()[:16]}.h5"
    with FileLock(folder() / f"{family}.lock"):
        if not path.exists():
            _remove_outdated(family)
            _write(path, splits, read)
        held = _HeldFile(path)
    with h5py.File(path, "r", locking=False) as file:
        images = {
            split: Images(held, d.id.get_offset(), len(d), d.shape[1:], d.dtype, bool(d.attrs["signed"]))
            for split, d in file.items()
        }
        return images, json.loads(file.attrs["skipped"])


def _remove_outdated(family: str) -> None:
    """Remove what was prepared from earlier states of the same folder, or has long been unused."""
    for path in folder().glob("*.h5"):
        if not re.fullmatch(r"(\w+-\d+(x\d+)+|measurements)(-[0-9a-f]{8})?-[0-9a-f]{16}", path.stem):
            continue
        # It stays if a job holds it, or if it is another user's.
        with suppress(OSError), path.open("rb+") as file:
            if path.name.startswith(family) or time.time() - path.stat().st_mtime > KEPT_DAYS * 86400:
                _lock(file.fileno(), shared=False)
                path.unlink()


def _write(path: Path, splits: Mapping[str, Sequence[Source]], read: Read) -> None:
    """In a small collection, one bad file may be a whole split. The largest then gives it another."""
    sources_by_split = {split: list(sources) for split, sources in splits.items()}
    for repairs_left in reversed(range(len(sources_by_split) + 1)):
        try:
            with (
                replacing(path) as unfinished,
                FileForHdf5(unfinished) as stream,
                h5py.File(stream, "w") as file,
            ):
                return _prepare(file, sources_by_split, read, path.parent)
        except _EmptySplitError as error:
            largest = max(
                (sources_by_split[split] for split in sources_by_split if split != error.split),
                key=len,
                default=[],
            )
            if len(largest) < 2 or not repairs_left:
                raise
            sources_by_split[error.split].append(largest.pop())
        except OSError as error:
            cause, advice = error.strerror or error, "Set DEEPPHASECUT_CACHE to another folder."
            raise OSError(f"The cache in {path.parent} can't be written: {cause}. {advice}") from error


def stamp(source: Source) -> tuple[int, ...]:
    if isinstance(source, zipfile.Path):
        return (source.root.getinfo(source.at).CRC,)
    # The time of the last change of status moves on a change of permissions too, and can't be set back.
    status = source.stat() if source.exists() else source.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _prepare(file: h5py.File, splits: Mapping[str, Sequence[Source]], read: Read, scratch: Path) -> None:
    """Spool the images to the disk, since their number and type are known only at the end."""
    total = sum(map(len, splits.values()))
    skipped: list[str] = []
    shapes: dict[str, list[tuple[int, ...]]] = {split: [] for split in splits}
    dtype = np.dtype(np.float32)
    with tempfile.TemporaryFile(dir=scratch) as spool:
        for _, (split, result) in zip(
            tracked(range(total), "Preparing"), _read_all(splits, read), strict=True
        ):
            if isinstance(result, str):
                skipped.append(result)
                if len(skipped) > max(2, total // 10):
                    raise InputError(f"Too many of the {total} files can't be used:\n{listing(skipped)}")
            elif len(result):
                # Written by Python, a full disk is an OSError that says so.
                np.save(serialized := io.BytesIO(), result)
                spool.write(serialized.getbuffer())
                shapes[split].append(result.shape)
                dtype = np.promote_types(dtype, result.dtype)

        spool.seek(0)
        for split, parts in shapes.items():
            if not parts:
                causes = listing(skipped) or f"  {splits[split][0]} is blank, or shows no object."
                raise _EmptySplitError(f"No image is left for the {split} split:\n{causes}", split)
            stored = file.create_dataset(split, (sum(part[0] for part in parts), *parts[0][1:]), dtype)
            first, signed = 0, False
            for _ in parts:
                images = np.load(spool).astype(dtype, copy=False)
                stored[first : first + len(images)] = images
                first, signed = first + len(images), signed or bool(images.real.min() < 0)
            stored.attrs["signed"] = signed
    file.attrs["skipped"] = json.dumps(skipped)


def _read_all(splits: Mapping[str, Sequence[Source]], read: Read) -> Iterator[tuple[str, np.ndarray | str]]:
    """Read in parallel and in order, with few results waiting. A source that fails gives its message."""

    def attempt(split: str, source: Source) -> tuple[str, np.ndarray | str]:
        try:
            return split, read(source, split in ("val", "test"))
        except InputError as error:
            return split, str(error)

    window = 16 * WORKERS
    with ThreadPoolExecutor(WORKERS) as pool:
        for split, sources in splits.items():
            for first in range(0, len(sources), window):
                yield from pool.map(attempt, [split] * window, sources[first : first + window])


def listing(messages: Sequence[str], most: int = 20) -> str:
    more = [f"and {len(messages) - most} more"] if len(messages) > most else []
    return "\n".join(f"  {message}" for message in [*messages[:most], *more])
