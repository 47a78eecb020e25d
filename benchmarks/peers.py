"""Other tools, each run in its own interpreter on as many threads as this one has.

`COHERE_PYTHON` and `DEEPINV_PYTHON` name the interpreters. docs/benchmarks.md says how to install them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

COHERE_BACKENDS = ("np", "torch")


def installed(peer):
    found = f"{peer.upper()}_PYTHON" in os.environ
    if not found:
        print(f"{peer} is left out, since {peer.upper()}_PYTHON is not set.")
    return found


def cohere(b, parameters, backend):
    """Phase b, with zero frequency at index 0. Return `seconds` of iterating, `image`, `support`."""
    return _call("cohere", {"b": b}, {"parameters": parameters, "backend": backend})


def deepinv(x, masks, goal):
    """Return the `names` of its solvers, and the `seconds` and `errors` with which each reaches `goal`."""
    return _call("deepinv", {"x": x, "masks": masks}, {"goal": goal})


def _call(peer, arrays, settings):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), **arrays)
        command = [os.environ[f"{peer.upper()}_PYTHON"], Path(__file__).resolve(), peer, json.dumps(settings)]
        threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
        subprocess.run(command, cwd=folder, env=os.environ | threads, stdout=subprocess.DEVNULL, check=True)
        with np.load(Path(folder, "out.npz")) as results:
            return dict(results)


def _run_cohere(b, parameters, backend):
    from cohere_core.controller.phasing import create_rec

    np.save("b.npy", np.fft.ifftshift(b).astype(np.float32))  # It applies fftshift.
    area = {"initial_support_area": [0.5] * b.ndim}
    create_rec(area | {"algorithm_sequence": "2*HIO"}, "b.npy", backend, -1).iterate()  # warms up
    reconstruction = create_rec(area | parameters, "b.npy", backend, -1, debug=True)
    start = time.perf_counter()
    reconstruction.iterate()
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "image": reconstruction.ds_image, "support": reconstruction.support}


if __name__ == "__main__":
    run = {"cohere": _run_cohere}[sys.argv[1]]
    np.savez("out.npz", **run(**np.load("in.npz"), **json.loads(sys.argv[2])))
