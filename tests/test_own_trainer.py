"""Training from Python: `Config`, and the module and the data under a Trainer that is the user's own."""

import copy
import csv
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from test_distributed import start
from test_module import flat, module_for
from torch.utils.data import DataLoader, TensorDataset

import deepphasecut as dpc
from deepphasecut.cli.train import parse
from deepphasecut.config import DATA_SETS, MODELS, BatchConfig, Config, LossConfig
from deepphasecut.module import DeepPhaseCut
from deepphasecut.runtime.errors import InputError

SMALL = ["--size=32", "--optimizer.lr=1e-3", "--optimizer.warmup=0", "--optimizer.decay=1"]
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}

TWO_RANKS = """
import sys, torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import Photos
from deepphasecut.module import DeepPhaseCut

def keep(trainer, module, batch, _):
    torch.save(batch.x, f"{module.batches}-{trainer.global_rank}.pt")

data = Photos(parse(sys.argv[1:]))
data.setup()
Trainer(
    accelerator="cpu", devices=2, strategy="ddp_find_unused_parameters_true", max_epochs=2, logger=False,
    limit_val_batches=0, callbacks=[LambdaCallback(on_train_batch_start=keep)],
).fit(DeepPhaseCut(data.config, data.constraint, data.shape), data)
"""


def fit(module, data, *callbacks, ckpt_path=None, **limits):
    """Return each batch's pictures, and the rate that Adam had for it."""
    pictures, rates = [], []

    def note(trainer, _module, _outputs, batch, _number):
        pictures.append(batch.x)
        rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    trainer = Trainer(
        callbacks=[LambdaCallback(on_train_batch_end=note), *callbacks],
        enable_checkpointing=any(isinstance(one, ModelCheckpoint) for one in callbacks),
        limit_val_batches=0,
        **QUIET | limits,
    )
    trainer.fit(module, data, ckpt_path=ckpt_path)
    return pictures, rates


def assert_are_batches(pictures, data, numbers):
    for found, number in zip(pictures, numbers, strict=True):
        assert torch.equal(found, data.draw(number).pictures[:, 0])


def test_config_is_the_recipe_of_the_command():
    config = Config()
    assert (config.batch.alpha, config.batch.denoised, config.loss.denoising) == ((0.5, 4.5), 12, 2)
    assert (Config(data="fastmri").loss.kappa, Config(data="celeba", model="paper").epochs) == (0.5, 45)
    for data in set(DATA_SETS) - {"patterns"}:
        for model in ["unrolled"] if data == "crystals" else MODELS:
            assert Config(data, model=model) == parse([f"--data={data}", f"--model={model}"])
    assert Config(measurements="b", init="mri") == parse(["--measurements=b", "--init=mri"])


def test_what_the_caller_gives_overrides_the_recipe_and_nothing_else_does():
    loss = LossConfig(kappa=20)
    loss.rho = 7
    config = Config(steps=1000, loss=loss, batch=BatchConfig(4))
    assert config == parse(["--steps=1000", "--loss.kappa=20", "--loss.rho=7", "--batch.size=4"])
    assert config.loss == LossConfig(20, 7, adversarial=0.05, denoising=2, robust=True)
    assert replace(config) == copy.deepcopy(config) == config
    paper = Config(data="celeba", model="paper", steps=5, loss=loss)
    assert (paper.epochs, paper.loss) == (None, LossConfig(20, 7, adversarial=1, denoising=0, robust=False))
    with pytest.raises(InputError, match="reads no experiment"):
        Config(experiment="no-cycle")


@pytest.mark.parametrize(
    ("limits", "batches"),
    [
        ({"max_epochs": 3}, 6),
        ({"max_steps": 10}, 5),
        ({"max_epochs": 2, "max_steps": 100}, 4),
        ({"max_epochs": 4, "limit_train_batches": 1}, 4),
    ],
)
def test_every_batch_is_new_and_the_rate_falls_to_the_trainers_end(make_data, limits, batches):
    data = make_data(*SMALL, "--steps=2")
    pictures, rates = fit(module_for(data), data, **limits)
    assert_are_batches(pictures, data, range(batches))
    np.testing.assert_allclose(rates, 1e-3 * np.arange(batches, 0, -1) / batches)


def test_a_trainer_without_an_end_holds_the_rate(make_data):
    def stop(trainer, module, *_):
        trainer.should_stop = module.batches == 3

    data = make_data(*SMALL, "--steps=1")
    assert (
        fit(module_for(data), data, LambdaCallback(on_train_batch_end=stop), max_epochs=-1)[1] == [1e-3] * 3
    )


def test_a_second_trainer_goes_on_with_new_batches(make_data):
    data = make_data(*SMALL, "--steps=2")
    module = module_for(data)
    fit(module, data, max_epochs=1)
    pictures, rates = fit(module, data, max_epochs=1)
    assert_are_batches(pictures, data, [2, 3])
    assert rates == pytest.approx([5e-4, 2.5e-4])


@pytest.mark.filterwarnings("ignore:You're resuming from a checkpoint that ended before")
@pytest.mark.filterwarnings("ignore:Using ModelCheckpoint with manual optimization")
@pytest.mark.parametrize("saved_at", [3, 4])
def test_lightnings_own_checkpoint_resumes_bit_for_bit(make_data, tmp_path, saved_at):
    data = make_data(*SMALL, "--steps=3")
    whole, resumed = module_for(data), module_for(data)
    fit(whole, data, ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1), max_epochs=2)
    with pytest.warns(UserWarning, match="callbacks used to create the checkpoint"):
        pictures, _ = fit(resumed, data, ckpt_path=tmp_path / f"step={2 * saved_at}.ckpt", max_epochs=2)
    assert_are_batches(pictures, data, range(saved_at, 6))
    assert torch.equal(flat(resumed), flat(whole))


def test_the_recipes_epochs_set_the_length_of_a_trainers_epoch(make_data, fastmri_folder):
    data = make_data("--data=fastmri", f"--data_dir={fastmri_folder}", "--epochs=3")
    assert len(data.train_dataloader()) == 3 * 8 / 2


def test_two_ranks_share_each_batch(make_data, tiny, tmp_path):
    options = [*tiny("unused")[1:], "--size=32", "--steps=1"]
    data = make_data(*options)
    (tmp_path / "two.py").write_text(TWO_RANKS)
    assert start(options, ["two.py"], cwd=tmp_path).wait(300) == 0
    shares = [[torch.load(tmp_path / f"{number}-{rank}.pt") for rank in (0, 1)] for number in (0, 1)]
    assert_are_batches(map(torch.cat, shares), data, [0, 1])


def test_training_imports_without_the_names_that_windows_lacks():
    program = (
        "import lightning.pytorch, wandb, filelock, os, signal, sys\n"
        "sys.modules['fcntl'] = None\n"
        "del signal.SIGUSR1, signal.SIGKILL, os.pread\n"
        "import deepphasecut.training.run, deepphasecut.training.outgoing\n"
        "from deepphasecut.cli import dashboard, main, submit, sync\n"
        "sys.platform = 'win32'\n"
        "from deepphasecut.datamodules import cache\n"
        "cache.prepared('any', {}, None)"
    )
    job = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "InputError: The cache of data sets needs POSIX" in job.stderr


def test_lightnings_callbacks_and_stages_see_the_scores(make_data, tmp_path):
    data, score = make_data(*SMALL, "--steps=1", "--validation.images=1"), "val/psnr_aligned/H"
    module, best = module_for(data), ModelCheckpoint(tmp_path / "best", monitor=score, mode="max")
    early = EarlyStopping(score, mode="max", min_delta=100, patience=1)
    logger = CSVLogger(tmp_path)
    trainer = Trainer(
        max_epochs=9, callbacks=[best, early], log_every_n_steps=1, **QUIET | {"logger": logger}
    )
    trainer.fit(module, data)
    assert module.batches == 2
    with Path(logger.log_dir, "metrics.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file) if row[score]] == ["1", "2"]

    again = DeepPhaseCut.load_from_checkpoint(best.best_model_path)
    assert again.config == data.config
    trainer = Trainer(enable_checkpointing=False, **QUIET)
    assert trainer.validate(again, data, verbose=False)[0][score] == pytest.approx(best.best_model_score)
    (scores,), (images,) = trainer.test(again, data, verbose=False), trainer.predict(again, data)
    b, x, *_ = data.held_out("test")
    assert scores["test/psnr_aligned/H"] == pytest.approx(float(dpc.score(images, x)["psnr_aligned"]))

    dpc.save(again, tmp_path / "mine.safetensors")
    models = [dpc.load(path) for path in (best.best_model_path, tmp_path / "mine.safetensors")]
    assert all(torch.equal(flat(model), flat(again.generators)) for model in models)
    with warnings.catch_warnings(action="ignore"):  # Lightning suggests workers.
        (own,) = trainer.predict(again, DataLoader(TensorDataset(b)))
    assert torch.equal(own, dpc.reconstruct(b, models[0]).image)


def test_a_checkpoint_that_holds_code_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"state_dict": {}, "extra": Trap()}, tmp_path / "trap.ckpt")
    with pytest.raises(InputError, match="could run code"):
        dpc.load(tmp_path / "trap.ckpt")
    assert not (tmp_path / "ran").exists()


def test_save_refuses_what_load_could_not_read(tmp_path):
    with pytest.raises(InputError, match=r"ends in \.safetensors"):
        dpc.save(dpc.load("photos"), tmp_path / "last.ckpt")
    with pytest.raises(InputError, match="not Linear"):
        dpc.save(torch.nn.Linear(1, 1), tmp_path / "mine.safetensors")
    assert not any(tmp_path.iterdir())
