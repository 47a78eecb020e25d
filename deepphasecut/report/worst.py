"""The table of held-out images, worst first. The run folder keeps the latest for a resumed run's report."""

import base64
import json
from pathlib import Path
from typing import NamedTuple, Self

from deepphasecut.runtime.files import replacing

FILE_NAME = "worst.json"


class Row(NamedTuple):
    image: int
    """Its place among the held-out images. A file name might be private."""
    scores: dict[str, float]
    png: bytes


class WorstFirst(NamedTuple):
    split: str
    batch: int
    tiles: list[str]
    """What each row's picture shows, from left to right."""
    rows: list[Row]

    def save(self, folder: Path) -> None:
        with replacing(folder / FILE_NAME) as partial:
            partial.write_text(json.dumps(self, default=lambda png: base64.b64encode(png).decode()))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / FILE_NAME).exists():
            return None
        split, batch, tiles, rows = json.loads((folder / FILE_NAME).read_bytes())
        return cls(split, batch, tiles, [Row(at, scores, base64.b64decode(png)) for at, scores, png in rows])
