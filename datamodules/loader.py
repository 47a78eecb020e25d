"""What a Trainer iterates over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Loader(Generic[T]):
    """An epoch of batches that are already this rank's share. Lightning would deal a DataLoader out again."""

    length: int
    batches: Callable[[], Iterator[T]]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[T]:
        return self.batches()
