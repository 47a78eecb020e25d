"""Time a training step beside a plain float32 loop over the same networks, losses and batches."""

import argparse
import statistics
import time
from itertools import pairwise

import torch
from lightning.pytorch.callbacks import LambdaCallback

from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES
from deepphasecut.module import DeepPhaseCut
from deepphasecut.networks.generators import Effort
from deepphasecut.training.run import make_trainer

WARM_UP = 3


def set_up(model, steps, *options):
    config = parse([f"--model={model}", f"--steps={steps + WARM_UP}", *options])
    data = DATA_MODULES[config.data](config)
    data.setup()
    torch.manual_seed(0)
    return config, data, DeepPhaseCut(config, data.constraint, data.shape)


def plain(model, steps):
    """PyTorch's defaults throughout, with one pass of the generators for each of the two inputs."""
    config, data, module = set_up(model, steps)
    module.to(memory_format=torch.contiguous_format)
    generating, discriminating = (
        torch.optim.Adam(side.parameters(), config.optimizer.lr / 10, config.optimizer.betas)
        for side in (module.generators, module.discriminators)
    )
    ticks = []
    for number in range(config.steps):
        batch = data.measured(data.draw(number))
        measured, synthetic = (
            module.generators(b, effort=Effort(seed=number)) for b in (batch.b, batch.b_of_x)
        )
        generating.zero_grad()
        sum(module.generator_losses(batch, measured, synthetic).values()).backward()
        generating.step()
        discriminating.zero_grad()
        module.discriminator_loss(batch, measured).backward()
        discriminating.step()
        ticks.append(time.perf_counter())
    return ticks


def trainer(model, steps, precision):
    """The trainer of `make train`, with its batch loading, and without validation, loggers or saves."""
    config, data, module = set_up(model, steps, f"--precision={precision}")
    ticks = []
    fitter = make_trainer(
        config, [LambdaCallback(on_train_batch_end=lambda *_: ticks.append(time.perf_counter()))], []
    )
    fitter.limit_val_batches = 0
    fitter.fit(module, data)
    return ticks


def milliseconds(ticks):
    return 1000 * statistics.median(after - before for before, after in pairwise(ticks[WARM_UP - 1 :]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["unrolled", "paper"])
    print(f"Median training step, on {torch.get_num_threads()} threads:")
    for model in parser.parse_args().models:
        steps = 30 if model == "unrolled" else 10
        baseline = milliseconds(plain(model, steps))
        print(f"  {model:9} plain float32 loop  {baseline:5.0f} ms")
        for label, precision in (("trainer, float32", "32-true"), ("trainer, default", "auto")):
            ours = milliseconds(trainer(model, steps, precision))
            print(f"  {model:9} {label:19} {ours:5.0f} ms  {baseline / ours:.2f}×", flush=True)
