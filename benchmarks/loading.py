"""Time batches from the cache beside a loader that decodes on each access, and preparation at two sizes."""

import argparse
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from training_step import race

from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES, simulators


class Decoding:
    """Stands in for a split of the cache. It decodes a source on each access, and makes one image of it."""

    def __init__(self, data, split):
        self.data, self.sources, self.dtype = data, getattr(data.splits, split), data.images[split].dtype

    def __len__(self):
        return len(self.sources)

    def __getitem__(self, index):
        return self.data.read(self.sources[index], held_out=self.data.config.data == "natural")[0]


def seconds_a_batch(work, count):
    start = time.perf_counter()
    for number in range(count):
        work(number)
    return (time.perf_counter() - start) / count


def compare_loaders(options):
    config = parse(options)
    data = DATA_MODULES[config.data](config)
    data.setup()
    cached = seconds_a_batch(data.draw, 300)
    data.images = {split: Decoding(data, split) for split in ("pictures", "measured")}
    return config.name, cached, seconds_a_batch(data.draw, 2)


def prepare(root):
    """Return the seconds to prepare, and the peak MB after a thousand batches."""
    start = time.perf_counter()
    data = DATA_MODULES["celeba"](parse(["--data=celeba", f"--data_dir={root}"]))
    data.setup()
    seconds = time.perf_counter() - start
    seconds_a_batch(data.draw, 1000)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth(scratch):
    os.environ["DEEPPHASECUT_CACHE"] = str(scratch / "cache")
    simulators.write("celeba", scratch / "originals", files=200)
    originals = sorted(scratch.rglob("*.jpg"))
    root = scratch / "faces"
    root.mkdir()
    for count in (4_000, 40_000):
        for number in range(count):
            shutil.copyfile(originals[number % len(originals)], root / f"{number:06}.jpg")
        # A fresh process for each size. A forked server's children don't inherit this one's peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            seconds, megabytes = pool.submit(prepare, root).result()
        print(f"  {count:,} simulated faces: prepared in {seconds:.1f} s, with a peak of {megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Options of `deepphasecut train` pick a data set."
    )
    given = parser.parse_known_args()[1]
    names = ("celeba", "natural", "fastmri", "beads")
    step = race(["--steps=20"])[1]
    print(f"Drawing a batch of the unrolled model, whose step on photos takes {1000 * step:.0f} ms:")
    for options in [given] if given else [[f"--data={name}", "--simulated=true"] for name in names]:
        name, cached, decoding = compare_loaders(options)
        print(
            f"  {name}: {1000 * cached:.2f} ms, {cached / step:.1%} of it; "
            f"{decoding / cached:.0f}× as fast as decoding"
        )
    if not given:
        with tempfile.TemporaryDirectory() as scratch:
            growth(Path(scratch))
