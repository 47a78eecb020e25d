"""Ctrl-C, SIGTERM and SIGUSR1 end a run between two batches, where it can be saved whole.

This imports nothing heavy, so that a scheduler's early warning can be caught while torch is loading.
"""

import signal
from types import FrameType

REQUEUING = (signal.SIGUSR1,) if hasattr(signal, "SIGUSR1") else ()
"""A scheduler's warning that the time is nearly up. Windows has no such signal."""
STOPPING = (signal.SIGINT, signal.SIGTERM, *REQUEUING)


class Signals:
    """Notes signals and does nothing else. Lightning's handlers leave at once, or save in mid-batch."""

    def __init__(self) -> None:
        self.received = 0

    def catch(self, *numbers: signal.Signals) -> None:
        for number in numbers:
            signal.signal(number, self._note)

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received = self.received or number
