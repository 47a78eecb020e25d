"""Records whose tensors have one row for each image."""

from dataclasses import fields, replace
from typing import Self

import torch
from torch import Tensor


class Rows:
    """A base for dataclasses. Indexing one takes those rows of each of its tensors and nested records."""

    def __len__(self) -> int:
        return len(next(iter(self._batched().values())))

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, **{name: value[rows] for name, value in self._batched().items()})  # type: ignore[type-var]

    def repeated(self, count: int) -> Self:
        """Return a record with `count` neighbouring rows for each image."""
        return self if count == 1 else self[torch.arange(len(self)).repeat_interleave(count)]

    def _batched(self) -> dict[str, "Tensor | Rows"]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in values.items() if isinstance(value, Tensor | Rows)}
