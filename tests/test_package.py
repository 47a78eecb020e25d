"""The wheel, used from outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import deepphasecut as dpc

SOURCES = (
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "deepphasecut",
    "callbacks",
    "datamodules",
    "experiments",
)


@pytest.fixture(scope="module")
def installed(repository, tmp_path_factory):
    """The wheel's files. It is built from a copy, since building leaves files behind."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    subprocess.run(["cp", "-RP", *SOURCES, source], cwd=repository, check=True)
    build = "from setuptools import build_meta; build_meta.build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    return site


def files(package):
    found = (Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names)
    return {str(path.relative_to(package)) for path in found if "__pycache__" not in path.parts}


def test_it_is_one_typed_package_with_every_file(installed, repository):
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["deepphasecut"]
    assert files(installed / "deepphasecut") == files(repository / "deepphasecut") | {"py.typed"}


def test_its_command_trains_and_its_shipped_weights_reconstruct(installed, tiny, cat, tmp_path):
    np.save(tmp_path / "b.npy", dpc.measure(cat))
    commands = [
        tiny("run", "--steps=1"),
        ["reconstruct", "b.npy", "--out=x.npy", "--kind=amplitude", "--model=photos", "--shape", "32", "32"],
    ]
    program = (
        "import importlib.metadata, deepphasecut; print(deepphasecut.__file__)\n"
        "main = importlib.metadata.distribution('deepphasecut').entry_points['deepphasecut'].load()\n"
        f"assert main({commands[0]}) == 0 and main({commands[1]}) in (0, 3)"
    )
    environment = os.environ | {"PYTHONPATH": str(installed)}
    job = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert job.returncode == 0, job.stderr
    assert job.stdout.startswith(str(installed)) and (tmp_path / "run/report.html").exists()
    assert dpc.score(np.load(tmp_path / "x.npy").squeeze(), cat)["psnr_aligned"] > 25
