"""Rates on one device: training pairs a second, the stall of a save, and reconstructions a second."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from lightning.pytorch.callbacks import LambdaCallback
from training_step import set_up

import deepphasecut as dpc
from deepphasecut.networks import weights
from deepphasecut.training.cluster import make_trainer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WARM_UP = 3


def now():
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def train(model, options, scratch):
    config, data, module = set_up([f"--model={model}", "--devices=1", *options])
    ticks = []
    trainer = make_trainer(config, [LambdaCallback(on_train_batch_end=lambda *_: ticks.append(now()))], [])
    trainer.limit_val_batches = 0
    trainer.fit(module, data)
    step = (ticks[-1] - ticks[WARM_UP]) / (len(ticks) - 1 - WARM_UP)

    start = now()
    trainer.save_checkpoint(scratch / "last.ckpt", weights_only=False)
    weights.save(module.generators, scratch / weights.FILE_NAME)
    save = now() - start
    # At worst each validation saves twice, as the best and the last.
    saves_a_batch = 2 / config.validation.every_batches + 1 / config.checkpoint.every_batches
    saves_a_batch += step / (60 * config.checkpoint.every_minutes)
    print(
        f"  {model}, batch {config.batch.size}, {trainer.precision}: {config.batch.size / step:.1f} pairs a "
        f"second; a save takes {save:.2f} s, at most {save * saves_a_batch / step:.1%} of the time"
    )
    return data.held_out("test").b


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options are those of `deepphasecut train`."
    )
    gpu = DEVICE.type == "cuda"
    options = [*(["--steps=60", "--batch.size=32"] if gpu else ["--steps=12"]), *parser.parse_known_args()[1]]
    print(f"On {torch.cuda.get_device_name() if gpu else 'the CPU, since there is no GPU'}:")
    for model in ("paper", "unrolled"):
        with tempfile.TemporaryDirectory() as scratch:
            b = train(model, [*options, "--validation.alpha=3"], Path(scratch))
            b = b.to(DEVICE).repeat(32 if gpu else 1, 1, 1)
            generators = dpc.load(scratch).to(DEVICE)
        dpc.reconstruct(b[:16], generators)
        start = now()
        dpc.reconstruct(b, generators)
        print(f"  {model}: {len(b) / (now() - start):.0f} reconstructions a second, at 64×64")
