"""Time a training step beside a plain float32 loop over the same networks, losses and batches.

The two take turns, ten steps at a time, so that a change in the machine's speed meets both.
"""

import argparse
import multiprocessing
import statistics
import time

import torch
from lightning.pytorch.callbacks import LambdaCallback

from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES
from deepphasecut.module import DeepPhaseCut
from deepphasecut.training.cluster import make_trainer

TURN = 10


def set_up(options):
    config = parse(options)
    data = DATA_MODULES[config.data](config)
    data.setup()
    torch.manual_seed(0)
    return config, data, DeepPhaseCut(config, data.constraint, data.shape)


def plain_loop(options, pipe):
    """PyTorch's defaults throughout, with one pass of the generators for each of the two inputs."""
    config, data, module = set_up(options)
    module.to(memory_format=torch.contiguous_format)
    generating, discriminating = (
        torch.optim.Adam(side.parameters(), module.learning_rate(), config.optimizer.betas)
        for side in (module.generators, module.discriminators)
    )
    while numbers := pipe.recv():
        seconds = []
        for number in numbers:
            start = time.perf_counter()
            batch = data.measured(data.draw(number))
            estimates = [module.generators(b, seed=number) for b in (batch.b, batch.b_of_x)]
            generating.zero_grad()
            terms = module.generator_losses(batch, *estimates) | module.denoising_loss(batch)
            sum(terms.values()).backward()
            generating.step()
            discriminating.zero_grad()
            module.discriminator_loss(batch, estimates[0]).backward()
            discriminating.step()
            seconds.append(time.perf_counter() - start)
        pipe.send(seconds)


def race(options):
    """Return the median seconds of the plain loop, and of the trainer with no validation, logger or save."""
    # The plain loop has a process of its own, since the trainer changes how a process allocates memory.
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    other = context.Process(target=plain_loop, args=(options, far_end), daemon=True)
    other.start()
    far_end.close()
    config, data, module = set_up(options)
    plain, ours, start = [], [], time.perf_counter()

    def after_step(*_):
        nonlocal start
        ours.append(time.perf_counter() - start)
        if module.batches % TURN == 0:
            pipe.send(range(module.batches - TURN, module.batches))
            plain.extend(pipe.recv())
        start = time.perf_counter()

    trainer = make_trainer(config, [LambdaCallback(on_train_batch_end=after_step)], [])
    trainer.limit_val_batches = 0
    trainer.fit(module, data)
    pipe.send(None)
    other.join()
    return statistics.median(plain[TURN:]), statistics.median(ours[TURN:]), trainer.precision


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options are those of `deepphasecut train`."
    )
    parser.add_argument("--models", nargs="+", default=["unrolled", "paper"])
    arguments, options = parser.parse_known_args()
    print(f"Median training step, on {torch.get_num_threads()} threads:")
    for model in arguments.models:
        plain, ours, precision = race(
            [f"--model={model}", f"--steps={30 if model == 'paper' else 90}", *options]
        )
        print(
            f"  {model}: {1000 * ours:.0f} ms in {precision}, "
            f"the plain loop {1000 * plain:.0f} ms: {plain / ours:.2f}×"
        )
