"""The manual's Python and its commands run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pytest
import tifffile
from conftest import TINY
from diffraction import intensities, specimen
from PIL import Image
from rocking import write_frames, write_spec
from test_cli import make

from deepphasecut.cli.main import COMMANDS, main
from deepphasecut.cli.reconstruct import NOT_CONVERGED
from deepphasecut.cli.train import parse
from deepphasecut.datamodules import simulators
from deepphasecut.detector import output
from deepphasecut.formats import ALL_READERS
from deepphasecut.runtime.layouts import MARK
from deepphasecut.solvers import SOLVERS

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(block):
    """Return the words of each command, without the [optional] parts of a synopsis."""
    text = re.sub(r"\\\n|\n +(?=\[)", " ", block)
    lines = re.findall(r"^(?:\.venv/bin/)?((?:make|deepphasecut) .*)", text, re.MULTILINE)
    return [shlex.split(re.sub(r" \[[^]]*\]", "", line), comments=True) for line in lines]


EXAMPLES = {
    f"{page}-{number}": commands(block)
    for page in PAGES
    for number, block in enumerate(filter(commands, blocks(page, "", "sh", "bash")), start=1)
}
PATTERN = intensities(specimen(10), (26, 26))
PEAK = intensities(specimen(7, axes=3), (18, 18, 18))
SMALL_RUN = [*TINY, "--size=32", "--steps=1"]
# Added to the manual's options, so that the work is small and stays on this machine.
SMALL = {
    "train": SMALL_RUN,
    "evaluate": ["--images=1", "--alphas=3", "--solvers=hio"],
    "reconstruct": ["--starts=4", "--schedule=160 hio, 40 er"],
    "simulate": ["--files=2", "--size=32"],
    "dashboard": ["--dry"],
    "sync": ["--dry"],
}


def write_cxi(path):
    with h5py.File(path, "w") as file:
        file["cxi_version"], file["entry_1/data_1/data"] = 160, PATTERN


def write_nexus(path):
    with h5py.File(path, "w") as file:
        file["entry/instrument/detector/data"] = PATTERN
        file["entry/data/data"] = h5py.SoftLink("/entry/instrument/detector/data")
        file["entry/data"].attrs.update(NX_class="NXdata", signal="data")
        for group in ("entry", "entry/instrument", "entry/instrument/detector"):
            file[group].attrs["NX_class"] = f"NX{group.rpartition('/')[2]}"


def write_gaps(path):
    gaps = np.zeros((104, 104), np.uint8)
    gaps[:, 80:84] = 255
    Image.fromarray(gaps).save(path)


def write_pictures(path):
    path.mkdir()
    for seed in range(4):
        Image.fromarray(np.uint8(100 * np.pad(specimen(14, seed=seed), 9))).save(path / f"{seed}.png")


def write_data_set(path):
    """The simulator writes the real layout. Without its mark, it is read as a download is."""
    simulators.write(path.name, path, files=8, seed=0)
    (path / MARK).unlink()


def write_offline_run(path):
    assert main(["train", f"--run={path}", *SMALL_RUN, "--wandb.mode=offline"]) == 0


# What the manual takes its reader to have.
INPUTS = {
    "pattern.cxi": write_cxi,
    "scan1.nxs": write_nexus,
    "scan2.nxs": write_nexus,
    "frame.tif": lambda path: tifffile.imwrite(path, intensities(specimen(8), (104, 104)).astype("f4")),
    "gaps.png": write_gaps,
    "peak.npz": lambda path: np.savez(path, PEAK),
    "S0054": lambda path: write_frames(path, PEAK),
    "scan.spec": lambda path: write_spec(path, len(PEAK)),
    "dark.tif": lambda path: tifffile.imwrite(path, np.zeros(PEAK.shape[1:], "i4")),
    "white.tif": lambda path: tifffile.imwrite(path, np.ones(PEAK.shape[1:], "f4")),
    "patterns.npy": lambda path: np.save(
        path, [abs(np.fft.fft2(np.tri(32, k=k), (64, 64))) for k in range(8)]
    ),
    "pictures": write_pictures,
    "similar-objects": write_pictures,
    "data/celeba": write_data_set,
    "data/fastmri": write_data_set,
    "runs/fastmri-unrolled": write_offline_run,
    "mine.yaml": lambda path: path.write_text("\n".join(blocks("docs/training.md", "yaml"))),
}


def provide_inputs(arguments):
    """Write those that the command names, unless an earlier command has."""
    for word in arguments:
        option, _, value = word.replace("--data=", "--data=data/").rpartition("=")
        path = Path(value)
        if option != "--out" and "--dry" not in arguments and path.as_posix() in INPUTS and not path.exists():
            INPUTS[path.as_posix()](path)


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """A stand-in that queues nothing, and only has bash check the script."""
    path = tmp_path / "bin/sbatch"
    path.parent.mkdir()
    path.write_text('#!/bin/sh\nexec bash -n "$1"\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(path.parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_examples_run(page, trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path / "runs/photos-unrolled")
    monkeypatch.chdir(tmp_path)
    names = {}
    with patch.dict(SOLVERS), patch.dict(ALL_READERS):  # Examples add to these.
        for example in blocks(page, "python"):
            exec(example, names)
    if "result" in names:
        assert (names["result"].residual < 0.2).all()


@pytest.mark.parametrize("name", EXAMPLES)
def test_commands_run(name, sbatch, tmp_path, monkeypatch):
    """Those of one block run in order, in one folder. The tests and the benchmarks are only looked for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output, "DRAWN", 0)
    wandb_mode = "offline" if any("sync" in words for words in EXAMPLES[name]) else "disabled"
    for program, *arguments in EXAMPLES[name]:
        if program == "make":
            made = make(ROOT, *arguments)
            assert made.returncode == 0, made.stderr
            _, *arguments = words = [
                word for word in shlex.split(made.stdout.replace("\\\n", "")) if word != "exec"
            ]
            if arguments[:1] == ["benchmarks/run.py"]:
                assert all(
                    (ROOT / f"benchmarks/{word}.py").exists() for word in arguments[1:] if word[0] != "-"
                )
            if not words[0].endswith("deepphasecut"):
                continue
        provide_inputs(arguments)
        small = SMALL.get(arguments[0], [])
        if arguments[0] == "train":
            parse(arguments[1:])  # checks the values that the small ones replace
            if any(word.startswith("--init") for word in arguments):  # It brings its own networks.
                small = [word for word in small if not word.startswith("--network.width")]
            small = [*small, f"--wandb.mode={wandb_mode}"]
        # With so few starts, a noisy pattern needn't converge.
        assert main([*arguments, *small]) in (0, NOT_CONVERGED), shlex.join(arguments)


def test_the_reference_has_every_command_and_target():
    targets = re.findall(r"^([a-z-]+):.*## ", (ROOT / "Makefile").read_text(), re.MULTILINE)
    wanted = [*(f"`make {name}`" for name in targets), *(f"deepphasecut {name}" for name in COMMANDS)]
    assert [name for name in wanted if name not in PAGES["docs/commands.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```", "", PAGES[page], flags=re.DOTALL))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
