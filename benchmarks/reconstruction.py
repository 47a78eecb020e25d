"""Set a model beside HIO and prDeep on photographs that it never saw: quality, and time."""

import argparse
import sys

import numpy as np
import torch
from common import held_out, pictures_in

import deepphasecut as dpc
from deepphasecut.api.trials import FAILURE, run_trial
from deepphasecut.evaluation.tables import measured_table
from deepphasecut.runtime import hardware

GOOD = 26
"""dB, aligned."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", default="photos")
    parser.add_argument("--pictures", help="a folder of 8-bit PNG files, in place of the test photographs")
    parser.add_argument("--side", type=int, default=64, help="to which those pictures are shrunk")
    parser.add_argument("--alpha", type=float, nargs="*", default=[3, 0])
    parser.add_argument(
        "--photons", type=float, nargs="*", default=[], help="further noise levels, in counts"
    )
    parser.add_argument("--solvers", nargs="*", default=["prdeep"], help="beside hio, under noise")
    parser.add_argument("--starts", type=int, nargs="*", default=[1], help="beside the model's default")
    parser.add_argument("--float32", action="store_true", help="as on a processor without bfloat16")
    arguments = parser.parse_args()
    if arguments.float32:
        hardware.has_fast_bfloat16 = lambda _: False
    try:
        model = dpc.load(arguments.run)
    except dpc.InputError as error:
        sys.exit(f"error: {error}")
    x = pictures_in(arguments.pictures, arguments.side) if arguments.pictures else held_out(48)

    for kind, level in [(k, v) for k in ("alpha", "photons") for v in getattr(arguments, k)]:
        b = dpc.measure(x, seed=1, **{kind: level})
        methods = {"model": (model, {})} | {f"starts={n}": (model, {"starts": n}) for n in arguments.starts}
        methods |= {name: (name, {}) for name in ["hio", *(arguments.solvers if level else [])]}
        trials, alone = {}, {}
        for name, (method, effort) in methods.items():
            options = {"constraint": model.constraint, **effort}
            run_trial(method, b[:1], None, **options | {"iterations": 2})  # warms up
            trials[name] = run_trial(method, b, x, **options)
            if name in ("model", "hio"):
                some = np.c_[: len(x) : max(1, len(x) // 12)][:12]
                alone[name] = np.mean([run_trial(method, b[i], None, **options).seconds for i in some])
        print(f"### {len(x)} images, {kind} = {level:g} ({torch.get_num_threads()} threads)\n")
        print(measured_table(trials))
        print(
            "One image alone:",
            ", ".join(f"{name} {1000 * seconds:.0f} ms" for name, seconds in alone.items()),
        )
        ours, hio = (trials[name].scores["psnr_aligned"] for name in ("model", "hio"))
        solved = ours[hio >= 40]
        print(f"Of HIO's {len(solved)} at 40 dB, the model misses {int((solved < 40).sum())}.")
        for name, trial in trials.items():
            psnr, converged = trial.scores["psnr_aligned"], trial.scores["converged"]
            bad, good = converged[psnr < FAILURE], converged[psnr > GOOD]
            print(
                f"{name}: converged is false for {int((~bad).sum())} of {len(bad)} under {FAILURE:.0f} dB, "
                f"and true for {int(good.sum())} of {len(good)} over {GOOD}."
            )
        print(flush=True)
