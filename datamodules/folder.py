"""The user's own pictures and arrays, real or complex, split by file, or by frame if they are a stack."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice

import numpy as np

from deepphasecut.datamodules.base import UnpairedData
from deepphasecut.datamodules.cache import Images
from deepphasecut.datamodules.cropping import (
    at_unit_peak,
    centred_views,
    first_frame,
    largest_window,
    shrink,
    whole_volume,
)
from deepphasecut.datamodules.sources import FEWEST, Splits, find, generator_for
from deepphasecut.formats import READERS, read_frames
from deepphasecut.formats.frames import Source
from deepphasecut.formats.recordings import paths_among
from deepphasecut.runtime.layouts import unusable

ENOUGH = 4000
"""A collection with fewer files gets random crops, up to about this many images."""


class Folder(UnpairedData):
    def split(self) -> Splits:
        files = [self.root] if self.root.is_file() else find(self.root, READERS)
        others = paths_among(*self.side.files, self.config.instrument.mask)
        files = [path for path in files if path.resolve() not in others]
        few = len(files) < self.side.fewest_sources and not self.config.volumes
        self._by_frame = few and _hold_enough_frames(files)
        if self._by_frame:
            self._crops = 0
            return Splits(files, [], [], [])
        self.require(files, "file(s) of a known format")
        self._crops = min(200, ENOUGH // len(files))
        return Splits.at_random(files)

    def prepare(self, splits: Mapping[str, Sequence[Source]]) -> dict[str, Images]:
        """Cut a stack into consecutive blocks. Neighbours are often alike, so few may lie across a cut."""
        if not self._by_frame:
            return super().prepare(splits)
        frames = super().prepare({"pictures": splits["pictures"]})["pictures"]
        if len(frames) < FEWEST:
            cause = f"it holds {len(frames)} usable frame(s), and it takes {FEWEST} to split"
            raise unusable(self.config.data, self.root, cause)
        self.notes.append(f"The {len(frames)} frames are split in their order, since the files are too few.")
        held_out = max(1, len(frames) // 10)
        measured = (len(frames) - 2 * held_out) // 2
        counts = (len(frames) - 2 * held_out - measured, measured, held_out, held_out)
        return {
            split: frames.part(sum(counts[:number]), counts[number])
            for number, split in enumerate(Splits._fields)
        }

    def read(self, source: Source, held_out: bool) -> np.ndarray:
        """Return the largest centred view of each frame. To train on, a lone large frame adds crops."""
        if self.config.volumes:
            return at_unit_peak(whole_volume(source, self.shape)[None])
        images = list(centred_views(source, self.shape))
        if len(images) == 1 and self._crops and not held_out:
            frame, rng = first_frame(source, self.shape), generator_for(source)
            least = max(0.5, self.shape[0] / largest_window(frame, self.shape)[0])
            for _ in range(self._crops if least < 1 else 0):
                size = largest_window(frame, self.shape, rng.uniform(least, 1))
                images.append(shrink(frame, self.shape, size, (rng.random(), rng.random())))
        return at_unit_peak(np.stack(images))


def _hold_enough_frames(files: Sequence[Source]) -> bool:
    return len(list(islice(chain.from_iterable(map(read_frames, files)), FEWEST))) == FEWEST
