"""What a Trainer iterates over."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch.utils.data import DataLoader

T = TypeVar("T")
MOST_WORKERS = 8


@dataclass
class Loader(Generic[T]):
    """An epoch of batches that are already this rank's share. Lightning would deal a DataLoader out again."""

    length: int
    batches: Callable[[], Iterator[T]]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[T]:
        return self.batches()


def spare_cores(device: torch.device, processes: int) -> int:
    """Return how many workers each of a node's processes can feed. On a CPU, training needs every core."""
    if device.type == "cpu":
        return 0
    return min(MOST_WORKERS, max(0, len(os.sched_getaffinity(0)) // processes - 1))


def drawn_ahead(draw: Callable[[int], T], numbers: Sequence[int], workers: int) -> Iterator[T]:
    """Yield each number's draw, in order, from so many other processes."""
    yield from DataLoader(
        numbers,  # type: ignore[arg-type]
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # The cache is read through open files.
        collate_fn=draw,  # type: ignore[arg-type]
        worker_init_fn=_outlast_signals,
        generator=torch.Generator(),
    )


def _outlast_signals(_: int) -> None:
    """A scheduler signals every process of a job, and a worker's death would come before the save."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
