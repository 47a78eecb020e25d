"""One output: its objects wait on the disk as they are finished, and its files then appear whole."""

import itertools
import logging
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from deepphasecut.detector.outcomes import Outcome, evidence_of
from deepphasecut.detector.page import figures, page
from deepphasecut.detector.phasing import Phased
from deepphasecut.formats.frames import sides
from deepphasecut.formats.writing import Contents, Maps, Series, parts_of
from deepphasecut.physics.crystals import crystal_of
from deepphasecut.physics.diffractometers import Sampling
from deepphasecut.runtime.errors import InputError, InUseError, WriteError
from deepphasecut.runtime.files import claimed, write_together

FORMAT = 1
DRAWN = 12
"""The page has pictures of this many patterns, and a line for each of the rest."""
_PIXEL = np.dtype([("image", "c16"), ("support", "u1"), ("uncertainty", "f8")])
"""What the spool holds of each pixel of a result."""

_log = logging.getLogger(__name__)


class Output:
    """The job holds the claim on `files_of(path)`. The spool is unbuffered, so it outlasts a failed write."""

    def __init__(self, path: Path, spool: IO[bytes], stacked: bool, overwrite: bool) -> None:
        self.path, self._spool, self._stacked, self._overwrite = path, spool, stacked, overwrite
        self._unspooled = b""
        self.errors: list[str] = []
        self._patterns: list[dict[str, Any]] = []
        self._figures: list[dict[str, str]] = []
        self._samplings: list[Sampling | None] = []
        self._shape: tuple[int, ...] = ()
        self._complex = self._double = self._unfinished = False

    def __len__(self) -> int:
        return len(self._patterns)

    def expect(self, count: int, axes: int) -> None:
        """Take note of a file's patterns before they are phased."""
        self._stacked |= count > 1
        if self.path.suffix.lower() == ".png" and (self._stacked or axes > 2):
            raise InputError(f"{self.path} can hold only one 2-D object. Choose another format.")
        if self.path.suffix.lower() == ".vti" and (self._stacked or axes < 3):
            raise InputError(f"{self.path} can hold only one volume. Choose another format.")

    def add(self, file: str, frame: int | None, phased: Phased) -> Outcome:
        shape, evidence = phased.image.shape, evidence_of(phased)
        if self._shape not in ((), shape):
            raise InputError(
                f"its object is {sides(shape)}, and can't join those of {sides(self._shape)} in {self.path}. "
                "Give a folder as --out, or one --crop and --bin for all."
            )
        self._figures += [figures(phased)] if len(self._figures) < DRAWN else []
        self._shape, self._complex = shape, self._complex or np.iscomplexobj(phased.image)
        self._double |= not 1e-30 < np.abs(phased.image).max() < 1e30
        self._patterns.append({"file": file, "frame": frame, **evidence})
        self._samplings.append(phased.prepared.sampling)
        pixels = np.rec.fromarrays([phased.image, phased.support, phased.uncertainty], _PIXEL)
        self._unspooled = pixels.tobytes()
        try:
            left = memoryview(self._unspooled)
            while left:
                left = left[self._spool.write(left) :]
        except OSError as error:
            raise WriteError.of(self.path, error) from error
        self._unspooled = b""
        return Outcome(file, frame, evidence=evidence)

    def add_unfinished(self, file: str, frame: int | None, phased: Phased) -> None:
        """Such an object never takes the output's own path."""
        self._unfinished = True
        self.add(file, frame, phased)

    def write(self, settings: dict[str, Any], interrupted: bool) -> None:
        """Write what is finished, if anything is. What can't have the output's path is kept elsewhere."""
        if not self._patterns:
            return
        contents = self._contents(settings, interrupted)
        try:
            path = self._write_here(contents, interrupted)
        except OSError:
            self._rescue(contents)
            raise
        if interrupted:
            spared = f" {self.path} is as it was." * (path != self.path and self.path.exists())
            _log.warning("Stopped early. %s%s", self._kept_in(path), spared)
        elif path != self.path:
            raise InputError(
                f"{self.path} appeared while the job ran, and is not written over. {self._kept_in(path)}"
            )

    def _write_here(self, contents: Contents, interrupted: bool) -> Path:
        """Only a whole result may replace another. Anything else gets the first free name beside it."""
        if (self._overwrite and not interrupted) or (_is_free(self.path) and not self._unfinished):
            return self._write_to(self.path, contents)
        for number in itertools.count(1):
            path = self.path.with_stem(f"{self.path.stem}.{'interrupted' if interrupted else 'new'}-{number}")
            with suppress(InUseError), claimed(*files_of(path)):
                if _is_free(path):
                    self._write_to(path, contents)
                    break
        return path

    def _rescue(self, contents: Contents) -> None:
        """The temporary folder is usually on another disk. Only this user can read what is put there."""
        with suppress(OSError):
            folder = Path(tempfile.mkdtemp(prefix="deepphasecut-"))
            try:
                path = self._write_to(folder / self.path.name, contents)
            except OSError:
                folder.rmdir()
                raise
            _log.warning("%s Move them from that temporary folder.", self._kept_in(path))

    def _kept_in(self, path: Path) -> str:
        if self._unfinished:
            return f"The best object so far is in {path}."
        return f"The {len(self._patterns)} finished pattern(s) are in {path}."

    def _write_to(self, path: Path, contents: Contents) -> Path:
        html = page(path.name, contents.record, self._figures).encode(errors="replace")
        write_together({page_of(path): lambda at, _: at.write_bytes(html), **parts_of(path)}, contents)
        return path

    def _contents(self, settings: dict[str, Any], interrupted: bool) -> Contents:
        count = len(self._patterns)
        record = {
            "format": FORMAT,
            "settings": settings,
            "interrupted": interrupted,
            "patterns": self._patterns,
            "errors": self.errors,
        }
        shape = (count, *self._shape) if self._stacked else self._shape
        real = np.dtype("f8" if self._double else "f4")

        def series(name: str, dtype: np.dtype) -> Series:
            def items() -> Iterator[np.ndarray]:
                for pixels in self._stored(count):
                    yield (pixels[name] if dtype.kind == "c" else pixels[name].real).astype(dtype)

            return Series(shape, dtype, items)

        objects = series("image", np.promote_types(real, "c8") if self._complex else real)
        supports, uncertainties = series("support", np.dtype("u1")), series("uncertainty", real)
        return Contents(objects, supports, uncertainties, record, lambda: self._maps(count, real))

    def _maps(self, count: int, real: np.dtype) -> Iterator[Maps]:
        if len(self._shape) < 3:
            return
        for pixels, sampling in zip(self._stored(count), self._samplings, strict=True):
            crystal = crystal_of(pixels["image"], pixels["support"], pixels["uncertainty"], sampling)
            names = ("magnitude", "phase", "displacement", "strain", "uncertainty")
            arrays = {name: v.astype(real) for name in names if (v := getattr(crystal, name)) is not None}
            arrays["inside"] = crystal.inside.astype("u1")
            yield Maps(arrays, crystal.spacing, crystal.scattering_vector)

    def _stored(self, count: int) -> Iterator[np.ndarray]:
        size = math.prod(self._shape) * _PIXEL.itemsize
        for number in range(count):
            if number == count - 1 and self._unspooled:
                stored = self._unspooled
            else:
                self._spool.seek(number * size)
                stored = self._spool.read(size)
            yield np.frombuffer(stored, _PIXEL).reshape(self._shape)


def files_of(path: Path) -> list[Path]:
    """Return all the files of an output, with the one that the user named first."""
    return [*reversed(parts_of(path)), page_of(path)]


def _is_free(path: Path) -> bool:
    return not any(map(os.path.lexists, files_of(path)))


def page_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.html")
