"""One output: its objects wait on the disk as they are finished, and its files then appear whole."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from deepphasecut.detector.outcomes import Outcome, evidence_of
from deepphasecut.detector.page import figures, page
from deepphasecut.detector.phasing import Phased
from deepphasecut.detector.recordings import sides
from deepphasecut.errors import InputError
from deepphasecut.files import replacing, uninterrupted
from deepphasecut.formats.writing import Contents, Series, parts_of

FORMAT = 1
DRAWN = 12
"""The page has pictures of this many patterns, and a line for each of the rest."""


class Output:
    def __init__(self, path: Path, spool: IO[bytes], stacked: bool) -> None:
        self.path, self._spool, self._stacked = path, spool, stacked
        self.errors: list[str] = []
        self._patterns: list[dict[str, Any]] = []
        self._figures: list[dict[str, str]] = []
        self._shape: tuple[int, ...] = ()
        self._complex = self._double = False

    def expect(self, count: int, axes: int) -> None:
        """Take note of a file's patterns before they are phased."""
        self._stacked |= count > 1
        if self.path.suffix.lower() == ".png" and (self._stacked or axes > 2):
            raise InputError(f"{self.path} can hold only one 2-D object. Choose another format.")

    def add(self, file: str, frame: int | None, phased: Phased) -> Outcome:
        shape, evidence = phased.image.shape, evidence_of(phased)
        if self._shape not in ((), shape):
            raise InputError(
                f"its object is {sides(shape)}, and can't join those of {sides(self._shape)} in {self.path}. "
                "Give a folder as --out."
            )
        drawn = [figures(phased)] if len(self._figures) < DRAWN else []
        with uninterrupted():
            self._spool.write(phased.image.astype(complex).tobytes() + phased.support.tobytes())
            self._shape, self._complex = shape, self._complex or np.iscomplexobj(phased.image)
            self._double |= not 1e-30 < np.abs(phased.image).max() < 1e30
            self._figures += drawn
            self._patterns.append({"file": file, "frame": frame, **evidence})
        return Outcome(file, frame, evidence=evidence)

    def write(self, settings: dict[str, Any], interrupted: bool) -> None:
        """Write what is finished, if anything is."""
        count = len(self._patterns)
        if not count:
            return
        record = {
            "format": FORMAT,
            "settings": settings,
            "interrupted": interrupted,
            "patterns": self._patterns,
            "errors": self.errors,
        }
        shape = (count, *self._shape) if self._stacked else self._shape
        dtype = np.dtype(f"c{16 if self._double else 8}" if self._complex else f"f{8 if self._double else 4}")

        def objects() -> Iterator[np.ndarray]:
            for x in self._stored(count, 0, complex):
                yield (x if self._complex else x.real).astype(dtype)

        supports = Series(shape, np.dtype("u1"), lambda: self._stored(count, 16, np.uint8))
        contents = Contents(Series(shape, dtype, objects), supports, record)
        # The stack closes in reverse, so the named file appears last.
        with uninterrupted(), ExitStack() as partials:
            for path, writer in reversed(parts_of(self.path).items()):
                writer(partials.enter_context(replacing(path)), contents)
            html = page(self.path.name, record, self._figures)
            partials.enter_context(replacing(page_of(self.path))).write_bytes(html.encode(errors="replace"))

    def _stored(self, count: int, start: int, dtype: type) -> Iterator[np.ndarray]:
        """Each object takes 16 bytes a pixel, and its support the next one."""
        pixels = math.prod(self._shape)
        for number in range(count):
            self._spool.seek((17 * number + start) * pixels)
            yield np.frombuffer(self._spool.read(pixels * np.dtype(dtype).itemsize), dtype).reshape(
                self._shape
            )


def page_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.html")
