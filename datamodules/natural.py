"""DIV2K and BSD300, with Set12 as the test set, as in section 4.1.2."""

from pathlib import Path

import numpy as np

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cropping import first_frame, largest_window, shrink
from deepphasecut.datamodules.sources import Splits, find, generator_for
from deepphasecut.formats import PICTURES
from deepphasecut.formats.frames import Source

CROP = 256
# The folders in which each collection's pictures lie. BSD300 is also BSDS500's train and val.
COLLECTIONS = {
    "DIV2K": ["div2k_train_hr"],
    "BSD300": [
        "bsds300/images/train",
        "bsds300/images/test",
        "bsds500/data/images/train",
        "bsds500/data/images/val",
    ],
    "Set12": ["set12"],
}


def collection_of(path: Path) -> str | None:
    folder = path.absolute().parent.as_posix().lower()
    return next((name for name, ends in COLLECTIONS.items() if folder.endswith(tuple(ends))), None)


class Natural(UnpairedData):
    def split(self) -> Splits:
        # By name, so that a photograph in both BSDS300 and BSDS500 counts once.
        found: dict[str | None, dict[str, Path]] = {name: {} for name in (*COLLECTIONS, None)}
        for path in find(self.root, PICTURES):
            found[collection_of(path)].setdefault(path.name, path)
        photographs = [*found["DIV2K"].values(), *found["BSD300"].values()]
        self.require(photographs, "photograph(s) of DIV2K or BSD300")
        splits = Splits.at_random(photographs, 0.03)
        tested = f"crops of {len(splits.test)} held-out photograph(s), since Set12 is absent"
        if found["Set12"] and not self.config.measurements:
            train = [*splits.pictures, *splits.measured, *splits.test]
            splits, tested = Splits.of(train, splits.val, list(found["Set12"].values())), "Set12"
        counts = f"{len(found['DIV2K'])} photographs of DIV2K and {len(found['BSD300'])} of BSD300"
        self.notes.append(
            f"Found {counts}." + ("" if self.config.measurements else f" The test set is {tested}.")
        )
        return splits

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        frame = first_frame(source, (CROP, CROP))
        if isinstance(source, Path) and collection_of(source) == "Set12":
            return shrink(frame, self.shape, largest_window(frame, self.shape))[None]
        rng = generator_for(source)
        size = largest_window(frame[:CROP, :CROP], self.shape)
        count = 4 if held_out else min(128, 8 * frame.size // CROP**2)
        return np.stack([shrink(frame, self.shape, size, (rng.random(), rng.random())) for _ in range(count)])

    def epoch_length(self) -> int:
        """One crop of each photograph."""
        return len(self.splits.pictures) + len(self.splits.measured)
