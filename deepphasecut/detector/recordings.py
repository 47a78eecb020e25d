"""Opening a job's input, as its settings say."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deepphasecut.detector.geometry import geometry_of
from deepphasecut.detector.settings import Settings
from deepphasecut.formats.recordings import Recording, open_patterns
from deepphasecut.formats.series import FrameFiles, is_one_frame
from deepphasecut.formats.spec import read_scan
from deepphasecut.runtime.errors import InputError


def sources_in(paths: Sequence[Path], settings: Settings) -> list[Path | FrameFiles]:
    """Return what is opened together. A volume is a folder, a list of single frames, or in one file."""
    if settings.dimensions != 3:
        return list(paths)
    ends = [*paths[:1], *paths[-1:]]
    if len(paths) > 1 and any(is_one_frame(path, settings.dataset) for path in ends):
        return [FrameFiles(tuple(paths))]
    return [FrameFiles((path,)) if path.is_dir() else path for path in paths]


def source_of(source: Any, settings: Settings) -> Any:
    """Return a file or an array as it is, and a folder or a list of files as a scan."""
    paths = source if isinstance(source, list | tuple) else [source]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        return source
    scan = FrameFiles.of(*paths)
    if len(paths) == 1 and not scan.given[0].is_dir():
        return paths[0]
    if settings.dimensions != 3:
        raise InputError(f"{scan} is not one file. If it holds the frames of a scan, give --volume.")
    return scan


@contextmanager
def open_recording(source: Any, settings: Settings) -> Iterator[Recording]:
    spec = None if settings.spec is None else read_scan(Path(settings.spec).expanduser(), str(settings.scan))
    with open_patterns(
        source_of(source, settings),
        dataset=settings.dataset,
        dimensions=settings.dimensions,
        last_axis=settings.last_axis,
        gamma=settings.gamma,
        mask=settings.mask,
        dark=settings.dark,
        flat=settings.flat,
        roi=settings.roi,
        spec=spec,
    ) as recording:
        if settings.kind is None and recording.stated.kind is None:
            raise InputError(
                f"{recording.name} doesn't say whether it holds intensities or their square roots, and the "
                "object depends on it. Give --kind intensity (for a detector's counts) or --kind amplitude."
            )
        if len(recording.shape) == 3:  # before any frame is read
            try:
                geometry_of(recording.beamline, settings, recording.shape[0])
            except InputError as error:
                raise InputError(f"{recording.name}: {error}") from error
        yield recording
