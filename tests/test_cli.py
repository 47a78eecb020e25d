"""Options, recipes, `simulate` and the Makefile."""

import os
import shlex
import subprocess
import sys
from operator import attrgetter

import numpy as np
import pytest

from deepphasecut import config
from deepphasecut.api import measuring
from deepphasecut.cli.main import main
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import DATA_MODULES, simulators
from deepphasecut.networks import MODELS


def test_the_names_that_are_checked_before_torch_loads_are_the_real_ones():
    assert tuple(DATA_MODULES) == config.DATA_SETS and tuple(MODELS) == config.MODELS


def test_options_override_recipes_which_override_defaults():
    settings = parse(["--model=paper", "--loss.rho=1e-4"])
    assert (settings.loss.kappa, settings.loss.rho, settings.loss.adversarial) == (200, 1e-4, 1)
    assert parse(["--data=fastmri", "--simulated=true"]).name == "fastmri-unrolled-simulated"


@pytest.mark.parametrize("run", ["2024", "true", "null", "a: b", "[x]", "#1"])
def test_a_folders_name_stays_text(run):
    assert parse([f"--run={run}"]).run == run


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--data=fastMRI", "Did you mean 'fastmri'"),
        ("--model=unroled", "Did you mean 'unrolled'"),
        ("--loss.kapa=3", "Did you mean 'loss.kappa'"),
        ("--steps=many", "steps"),
        ("--steps=0", "steps is 0"),
        ("--optimizer.lr=.nan", "optimizer.lr"),
        ("--validation.baselines=[hoi]", "Did you mean 'hio'"),
        ("seed=1", "seed=1"),
        ("--simulated=true", "takes no SIMULATED"),
        ("--size=20x64", "from 32 to 1024"),
        ("--experiment=nocycle", "Did you mean 'no-cycle'"),
        ("--measurements=absent.npy", "no file of measurements"),
        *((f"--data={name}", f"make train DATA={name} SIMULATED=1") for name in config.DATA_SETS[1:-1]),
    ],
)
def test_bad_options_end_with_one_message_and_write_nothing(option, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", option]) == 2
    message = capsys.readouterr().err
    assert cause in message and message.count("error:") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "kappa", "rho", "epochs", "first", "last"),
    [
        ("celeba", 20, 20, 45, 5e-7, 3.5e-7),
        ("natural", 200, 30, 240, 1e-3, 0),
        ("fastmri", 20, 20, 160, 1e-5, 0),
        ("beads", 200, 20, 120, 1e-4, 2e-5),
    ],
)
def test_the_papers_recipes_are_section_4_3(data, kappa, rho, epochs, first, last):
    settings = parse([f"--data={data}", "--model=paper"])
    assert (settings.loss.kappa, settings.loss.rho, settings.epochs) == (kappa, rho, epochs)
    assert (settings.optimizer.lr, settings.optimizer.lr * settings.optimizer.final) == pytest.approx(
        (first, last)
    )
    assert settings.optimizer.betas == (0.5, 0.999) and settings.batch.alpha == (0, 0)
    assert parse([f"--data={data}", "--model=paper", "--steps=5"]).epochs is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_experiment_file_lies_between_recipes_and_options(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "model: paper\r\nsize: 128\r\noptimizer:\r\n  lr: 1e-4\r\nloss.rho: 2\r\nseed: 3\r\n", encoding
    )
    settings = parse([f"--experiment={path}", "--seed=4"])
    assert (settings.optimizer.lr, settings.loss.rho, settings.loss.kappa, settings.seed) == (1e-4, 2, 200, 4)
    assert (settings.size, settings.name) == ("128", "photos-paper-mine")


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("steps: 1e4", "steps", 10_000),
        ("seed: 010", "seed", 10),
        ("run: 1.10", "run", "1.10"),
        ("run: 2025-01-31", "run", "2025-01-31"),
        ("run:", "run", ""),
        ("wandb: {project: no}", "wandb.project", "no"),
        ("loss:\n  # kappa: 2\nseed: 1", "seed", 1),
        ("optimizer:\n  betas:\n  - 5e-1\n  - .9", "optimizer.betas", (0.5, 0.9)),
        ("optimizer.clip: null", "optimizer.clip", None),
    ],
)
def test_an_experiments_values_read_as_typed(tmp_path, text, name, value):
    (tmp_path / "mine.yaml").write_text(text)
    assert attrgetter(name)(parse([f"--experiment={tmp_path / 'mine.yaml'}"])) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"seed: 1\nlr: 1e-4", "line 2. Did you mean 'optimizer.lr'"),
        (b"los: {kappa: 2}", "Did you mean 'loss.kappa'"),
        (b"optimizer: {learning_rate: 1}", "The group has optimizer.lr"),
        (b"loss.rho: 1\nloss:\n  rho: 2", "line 3, sets loss.rho again, after line 1"),
        (b"loss:\n\tkappa: 2", "line 2, is not valid YAML"),
        (b"loss:\n  kappa: 0,5", 'line 2: The setting "loss.kappa"'),
        (b"steps: [1]", "steps must be one value"),
        (b"run: caf\xe9", "UTF-8"),
        (b"", "must hold settings"),
    ],
)
def test_a_bad_experiment_gets_one_line_that_names_the_place(tmp_path, capsys, text, cause):
    (tmp_path / "mine.yaml").write_bytes(text)
    assert main(["train", f"--experiment={tmp_path / 'mine.yaml'}"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message and "mine.yaml" in message


def test_a_missing_data_set_is_refused_before_torch_loads(tmp_path):
    program = (
        "from deepphasecut.cli.main import *; print(main(['train', '--data=beads']), 'torch' in sys.modules)"
    )
    job = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert job.stdout == "2 False\n" and "no such folder" in job.stderr


@pytest.mark.parametrize(
    ("options", "owner", "step", "statuses", "cause"),
    [
        (["--data=beads", "--files=1", "--out=out"], simulators, "write", [2, 0], "Another job is writing"),
        (["x.npy", "--out=out/b.npy"], np, "save", [2, 0], "Another job is writing"),
        (["x.npy", "--out=out/b.npy"], measuring, "measure", [0, 2], "not written over"),
    ],
)
def test_two_simulations_never_share_an_output(
    options, owner, step, statuses, cause, rng, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", rng.random((64, 64)))
    usual, ended = getattr(owner, step), []

    def start_another(*arguments, **keywords):
        monkeypatch.setattr(owner, step, usual)
        ended.append(main(["simulate", *options]))
        return usual(*arguments, **keywords)

    monkeypatch.setattr(owner, step, start_another)
    ended.append(main(["simulate", *options]))
    assert ended == statuses and cause in capsys.readouterr().err and not list(tmp_path.rglob("*.lock"))


def test_a_disk_that_fills_under_simulated_knees_or_the_cache_gives_one_error(tmp_path):
    program = """
import os, pathlib, resource, numpy
from deepphasecut.cli.main import main
from deepphasecut.datamodules import cache
os.environ["DEEPPHASECUT_CACHE"] = "cache"
source = pathlib.Path("source")
source.touch()
for room in (500, 3000, 17000):  # The last holds the cache's spool, but not its file.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, 10**6))
    print(main(["simulate", "--data=fastmri", "--files=1", f"--out={room}"]))
    try:
        cache.prepared("name", {"test": [source]}, lambda *_: numpy.ones((4, 32, 32), "f4"))
    except OSError as error:
        print(error)
"""
    job = subprocess.run([sys.executable, "-B", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    cause = "can't be written: File too large."
    advice = "Set DEEPPHASECUT_CACHE to another folder."
    assert job.stdout.split() == f"1 The cache in cache {cause} {advice}".split() * 3
    assert job.stderr.splitlines() == [
        f"error: {room}/singlecoil_train/file1000001.h5 {cause}" for room in (500, 3000, 17000)
    ]
    assert job.returncode == 0 and not list(tmp_path.rglob("*.h5*"))


def make(repository, *arguments):
    """Return what make would run."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))
    }
    command = ["make", "--dry-run", "--old-file=.venv/.installed", *arguments]
    return subprocess.run(command, cwd=repository, env=environment, capture_output=True, text=True)


def test_make_passes_paths_as_text(repository):
    path = """my "knee's" $HOME `x` $(shell y); é"""
    command = make(repository, "train", f"RUN={path}", "SIMULATED=1", "ARGS=--seed=1 --loss.rho=2").stdout
    words = shlex.split(command.replace("\\\n", ""))
    assert words[2:] == ["train", "--simulated=true", f"--run={path}", "--seed=1", "--loss.rho=2"]


def test_make_knows_where_a_windows_environment_keeps_its_programs(repository, monkeypatch):
    monkeypatch.setenv("OS", "Windows_NT")
    assert make(repository, "test").stdout.split() == [".venv/Scripts/pytest"]


def test_make_refuses_a_misspelt_variable(repository):
    result = make(repository, "train", "MODLE=paper")
    assert result.returncode == 2 and "Unknown variable MODLE" in result.stderr
