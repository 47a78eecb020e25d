"""Opening a job's input, as its settings say."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deepphasecut.detector.settings import Settings
from deepphasecut.formats.recordings import Recording, open_patterns
from deepphasecut.runtime.errors import InputError


@contextmanager
def open_recording(source: Any, settings: Settings) -> Iterator[Recording]:
    with open_patterns(
        source,
        dataset=settings.dataset,
        dimensions=settings.dimensions,
        last_axis=settings.last_axis,
        gamma=settings.gamma,
        mask=settings.mask,
        dark=settings.dark,
        flat=settings.flat,
    ) as recording:
        if settings.kind is None and recording.stated.kind is None:
            raise InputError(
                f"{recording.name} doesn't say whether it holds intensities or their square roots, and the "
                "object depends on it. Give --kind intensity (for a detector's counts) or --kind amplitude."
            )
        yield recording
