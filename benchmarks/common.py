"""What the benchmarks share: images, timing, peak memory and tables."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from deepphasecut.evaluation.tables import markdown_table


def held_out(count, *options):
    """Return test images of the data set that the options of `deepphasecut train` name."""
    from deepphasecut.cli.train import parse
    from deepphasecut.datamodules import DATA_MODULES

    config = parse(options)
    data = DATA_MODULES[config.data](config)
    data.setup()
    return torch.from_numpy(data.images["test"].spread(count))


def pictures_in(folder, side=64):
    paths = sorted(Path(folder).glob("*.png"))
    if not paths:
        sys.exit(f"error: {folder} holds no .png file.")
    images = [Image.open(path).convert("F").resize((side, side), Image.Resampling.BILINEAR) for path in paths]
    return torch.from_numpy(np.stack(images) / 255)


def fastest(work, *arguments, repeats=3, **options):
    """Return the least seconds of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times), result


def in_a_new_process(work, *arguments):
    """Return the result, and the process's peak memory in MB."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work, *arguments):
    return work(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def relative_error(found, x):
    """Return ‖found − x‖ / ‖x‖ after the best global phase."""
    turn = np.vdot(found, x)
    return np.linalg.norm(found * (turn / abs(turn) if turn else 1) - x) / np.linalg.norm(x)


def show(title, header, rows):
    print(f"### {title} ({torch.get_num_threads()} threads)\n\n{markdown_table(header, rows)}", flush=True)
