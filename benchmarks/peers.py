"""Other tools, each run in its own interpreter on as many threads as this one has.

`COHERE_PYTHON`, `DEEPINV_PYTHON` and `PYNX_PYTHON` name the interpreters. docs/benchmarks.md says how to
install them.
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


def pynx(counts, starts):
    """Phase centred counts, NaN where unmeasured, by ID01's recipe with a point-spread function.

    Return the CPU `seconds` of each start, and for that with the best free log-likelihood its `image` and its
    `expected` counts, up to a factor.
    """
    return _call("pynx", {"counts": counts}, {"starts": starts})


def _call(peer, arrays, settings):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), **arrays)
        command = [os.environ[f"{peer.upper()}_PYTHON"], Path(__file__).resolve(), peer, json.dumps(settings)]
        threads = dict.fromkeys(("OMP_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT"), str(torch.get_num_threads()))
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


def _run_deepinv(x, masks, goal):
    """Give each of its data terms the best of several step sizes and start lengths, and stop at the goal.

    The truth only counts the iterations that each setting needs. The timed run then takes just that many.
    """
    from deepinv.optim.data_fidelity import L2, AmplitudeLoss
    from deepinv.optim.phase_retrieval import spectral_methods
    from deepinv.physics import LinearPhysics, PhaseRetrieval

    x, masks = torch.from_numpy(x)[None, None], torch.from_numpy(masks) / len(masks) ** 0.5

    def adjoint(spectra, **_):
        back = (masks.conj() * torch.fft.ifft2(spectra, norm="ortho")).sum(1, keepdim=True)
        return back if x.is_complex() else back.real

    physics = PhaseRetrieval(LinearPhysics(lambda z, **_: torch.fft.fft2(masks * z, norm="ortho"), adjoint))
    y = physics(x)

    def error(z):
        turn = (z.conj() * x).sum().sgn()
        return float((z * turn - x).norm() / x.norm())

    def solve(fidelity, step, start, iterations, counting=False):
        torch.manual_seed(0)
        z = spectral_methods(y, physics, n_iter=start, lamb=3.0)
        for done in range(iterations):
            if counting and done % 5 == 0 and not goal < error(z) < 10:
                return done, error(z)
            z = z - step * fidelity.grad(z, y, physics)
        return iterations, error(z)

    results = []
    for name, fidelity, unit in (
        ("amplitude", AmplitudeLoss(), 0.5),
        ("intensity", L2(), 0.1 / float(y.mean())),
    ):
        settings = [(unit * step, start) for step in (0.5, 0.9, 1.3, 1.7) for start in (10, 30, 100)]
        counted = [(*solve(fidelity, *setting, 600, counting=True), *setting) for setting in settings]
        iterations, _, step, start = min(
            counted, key=lambda c: (np.nan_to_num(max(c[1], goal), nan=1e9), c[0] + c[3])
        )
        times = []
        for _ in range(3):
            began = time.perf_counter()
            _, reached = solve(fidelity, step, start, iterations)
            times.append(time.perf_counter() - began)
        results.append((name, min(times), reached))
    return dict(zip(("names", "seconds", "errors"), zip(*results, strict=True), strict=True))


def _run_pynx(counts, starts):
    import pyopencl
    from pynx.cdi import cl_operator
    from pynx.cdi.runner import id01

    # By itself it takes only GPUs.
    for unit in (cl_operator.default_processing_unit, cl_operator.main_default_processing_unit):
        unit.set_device(pyopencl.get_platforms()[0].get_devices()[0], test_fft=False)
    runs = []

    class Timed(id01.CDIRunnerScanID01):
        def prepare_processing_unit(self):
            self.processing_unit = cl_operator.default_processing_unit

        def run(self, *arguments, **options):
            start = time.process_time()
            super().run(*arguments, **options)
            image = self.cdi.get_obj(shift=True) * self.cdi.get_support(shift=True)
            seconds = time.process_time() - start
            spectrum = np.fft.rfftn(np.square(abs(np.fft.fftn(image)))) * self.cdi._psf_f
            runs.append((self.cdi.get_llk(normalized=True)[3], seconds, image, np.fft.irfftn(spectrum)))

    np.save("counts.npy", np.nan_to_num(counts))
    np.save("mask.npy", np.isnan(counts))
    sys.argv = [
        *["pynx", "--data", "counts.npy", "--mask", "mask.npy", "--roi", "full", "--nb_run", str(starts)],
        *["--psf", "pseudo-voigt,1,0.05,20"],
    ]
    runner = id01.CDIRunnerID01(sys.argv, id01.default_params)
    runner.CDIRunnerScan = Timed
    runner.process_scans()
    _, _, image, expected = min(runs, key=lambda run: run[0])
    return {"image": image, "expected": np.fft.fftshift(expected), "seconds": [run[1] for run in runs]}


if __name__ == "__main__":
    run = {"cohere": _run_cohere, "deepinv": _run_deepinv, "pynx": _run_pynx}[sys.argv[1]]
    np.savez("out.npz", **run(**np.load("in.npz"), **json.loads(sys.argv[2])))
