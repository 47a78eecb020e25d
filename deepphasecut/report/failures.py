"""Whatever only shows a run must not end it, or keep it from being saved."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def dispensable(what: str) -> Iterator[None]:
    """Name any failure of the block, and go on. `what` is what the run then lacks."""
    try:
        yield
    except Exception as error:
        warn(f"The run goes on without {what}. {type(error).__name__}: {error}")


def warn(message: str) -> None:
    with suppress(OSError):  # The terminal, or the disk of the job's log, may be what failed.
        print(f"warning: {message}", file=sys.stderr, flush=True)


def say(text: str) -> None:
    """Tell the user what a run is doing."""
    with dispensable("a line of its progress"):
        print(text, flush=True)
