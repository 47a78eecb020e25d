"""Progress of long work: bars in a terminal, and lines in a command's log."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
LINE_EVERY = 20
"""Seconds."""


class _Log:
    """Each line has all the loops that are under way, from the outermost in."""

    def __init__(self) -> None:
        self._began = self._spoke = time.monotonic()
        self._loops: list[str] = []

    def follow(self, items: Collection[Item], label: str) -> Iterator[Item]:
        began, depth = time.monotonic(), len(self._loops)
        try:
            for done, item in enumerate(items):
                now = time.monotonic()
                left = (
                    f", {tqdm.format_interval((now - began) * (len(items) - done) / done)} left"
                    if done
                    else ""
                )
                self._loops[depth:] = [f"{label}: {done} of {len(items)} done{left}."]
                if done and now - self._spoke >= LINE_EVERY:
                    self._spoke = now
                    print(tqdm.format_interval(now - self._began), *self._loops, file=sys.stderr, flush=True)
                yield item
        finally:
            del self._loops[depth:]


_LOG: ContextVar[_Log | None] = ContextVar("log", default=None)


@contextmanager
def logged() -> Iterator[None]:
    """Report progress even where there is no terminal."""
    token = _LOG.set(_Log())
    try:
        yield
    finally:
        _LOG.reset(token)


def tracked(items: Collection[Item], label: str) -> Iterable[Item]:
    """Show a bar in a terminal once the loop has taken two seconds, and remove it at the end."""
    if len(items) < 2 or not sys.stderr:
        return items
    if sys.stderr.isatty():
        return tqdm(items, label, delay=2, leave=False)
    return log.follow(items, label) if (log := _LOG.get()) else items
