"""Ctrl-C, `kill`, a scheduler or a closed terminal stop a job only where it can still write its results."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

# Windows has no SIGHUP, and it alone has SIGBREAK.
STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


class Interruptions:
    """Holds those signals back until they are `allowed`, or until its block ends.

    A signal then goes to the handler that it had, so Ctrl-C raises `KeyboardInterrupt`. One that would have
    killed the process raises `SystemExit` with 128 plus its number. Signals often come twice, so those after
    the first are held back again.
    """

    def __init__(self) -> None:
        self._usual: dict[int, Any] = {}
        self._received = 0
        self._allowed = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # which alone gets signals
            for number in STOPPING:
                # `nohup` ignores SIGHUP. None stands for a handler that Python could not put back.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._usual[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)
        if failure is None:
            self._deliver()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._allow()
            yield
        finally:
            self._allowed = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """Within `allowed`, let a step finish."""
        self._allowed = False
        try:
            yield
        finally:
            self._allow()

    def _allow(self) -> None:
        self._allowed = True
        self._deliver()

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received = self._received or number
        if self._allowed:
            self._deliver()

    def _deliver(self) -> None:
        """A signal stays received if this raises, since Python drops what is raised inside a finalizer."""
        if not self._received:
            return
        before, self._allowed = self._allowed, False
        handler = self._usual[self._received]
        if not callable(handler):
            raise SystemExit(128 + self._received)
        handler(self._received, None)
        self._received, self._allowed = 0, before
