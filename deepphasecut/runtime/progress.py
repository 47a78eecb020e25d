"""Progress bars for long work."""

import sys
from collections.abc import Collection, Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def tracked(items: Collection[Item], label: str) -> Iterable[Item]:
    """Show a bar in a terminal once the loop has taken two seconds, and remove it at the end."""
    if len(items) < 2 or not (sys.stderr and sys.stderr.isatty()):
        return items
    return tqdm(items, label, delay=2, leave=False)
