"""Writing files so that a reader, or a crash, never meets half of one, and no two jobs write the same."""

import errno
import io
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from deepphasecut.runtime.errors import InputError, InUseError, WriteError

Contents = TypeVar("Contents")

PARTIAL = ".partial"
LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path, previous: Path | None = None) -> Iterator[Path]:
    """Yield a sibling of `path` to write, and put it in place once it is whole and on the disk.

    The file that it replaces moves to `previous`, if that is given. One writer at a time may use a path.
    """
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        _sync(partial)
        if previous is not None and path.exists():
            path.replace(previous)
        partial.replace(path)
    except OSError as error:
        # The block may read too, but only a write runs out of room.
        if error.errno in _NO_ROOM and not isinstance(error, WriteError):
            raise WriteError.of(path, error) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_together(writers: Mapping[Path, Callable[[Path, Contents], object]], contents: Contents) -> None:
    """Write files that belong together. They appear in order, once all of them are on the disk."""
    with ExitStack() as partials:
        for path, write in reversed(list(writers.items())):
            partial = partials.enter_context(replacing(path))
            try:
                write(partial, contents)
                _sync(partial)
            except (OSError, RuntimeError) as error:  # h5py raises either.
                raise WriteError.of(path, error) from error


class FileForHdf5(io.FileIO):
    """A new file for `h5py.File` to write to, which raises a failed write only when its own block ends.

    HDF5 does not survive one. It drops the error if it is closing a data set, and may crash later on.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        with self._deferring():
            while left and not self._failure:
                left = left[super().write(left) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._deferring():
            return super().truncate(size)
        return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = self._failure or error.with_traceback(None)


@contextmanager
def claimed(*paths: Path) -> Iterator[None]:
    """Keep other jobs from these paths, with a lock beside each. The system frees the locks of a dead job."""
    with ExitStack() as locks:
        for path in paths:
            lock = path.with_name(f".{path.name}{LOCK}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                locks.enter_context(FileLock(lock, blocking=False))
            except Timeout as error:
                raise InUseError(f"Another job is writing {path}. Choose another --out.") from error
            except OSError as error:
                failure = WriteError.of(path, error)
                raise (failure if error.errno in _NO_ROOM else InputError(str(failure))) from error
            locks.callback(_remove_held, lock)
        yield


def _remove_held(lock: Path) -> None:
    """Once it is released, it may be another job's. Windows refuses, and there filelock removes it."""
    with suppress(OSError):
        lock.unlink()


def _sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())
