"""The wheel and the sdist, whatever became of the checkout's symlinks, and the package on Windows."""

import gzip
import io
import os
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from diffraction import intensities, psnr, specimen
from test_cli import make

import deepphasecut as dpc

LINKED = ("callbacks", "datamodules", "experiments")
FOLDERS = ("deepphasecut", *LINKED, "benchmarks", "docs", "tests")
FILES = (
    "pyproject.toml",
    "MANIFEST.in",
    "Makefile",
    "constraints.txt",
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
)


def checkout(repository, root, links):
    """Copy the project, since building leaves files behind. Git on Windows makes each symlink a text file."""
    for name in FOLDERS:
        shutil.copytree(repository / name, root / name, ignore=shutil.ignore_patterns("__pycache__", *LINKED))
    for name in FILES:
        shutil.copy(repository / name, root)
    for name in LINKED:
        link = root / "deepphasecut" / name
        (link.symlink_to if links == "symlinks" else link.write_text)(f"../{name}")
    return root


def built(source, kind):
    """Build as pip does, and return the folder of the archive's files."""
    out = source.with_name(f"{source.name}-{kind}")
    program = f"import sys; from setuptools import build_meta; build_meta.build_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, out], cwd=source, check=True)
    (archive,) = out.iterdir()
    if kind == "sdist":
        subprocess.run(["tar", "-xf", archive.name], cwd=out, check=True)
        return out / archive.name.removesuffix(".tar.gz")
    with zipfile.ZipFile(archive) as wheel:
        wheel.extractall(out / "site")
    return out / "site"


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def check_whole(site, source):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["deepphasecut"]
    expected = {f"{name}/{file}" for name in LINKED for file in files(source / name)}
    expected |= files(source / "deepphasecut") - set(LINKED) | {"py.typed"}
    assert {file for file in files(site / "deepphasecut") if "__pycache__" not in file} == expected


@pytest.fixture(scope="module")
def unlinked(repository, tmp_path_factory):
    return checkout(repository, tmp_path_factory.mktemp("package") / "source", "text")


@pytest.fixture(scope="module")
def installed(unlinked):
    return built(unlinked, "wheel")


def test_the_wheel_is_one_typed_package_with_every_file(installed, unlinked, repository, tmp_path):
    check_whole(installed, unlinked)
    check_whole(built(checkout(repository, tmp_path / "source", "symlinks"), "wheel"), unlinked)


@pytest.mark.parametrize("links", ["symlinks", "text"])
def test_the_sdist_has_every_file_and_builds_a_whole_wheel(links, unlinked, repository, tmp_path):
    sdist = built(checkout(repository, tmp_path / "source", links), "sdist")
    assert files(sdist) >= set(FILES)
    assert {name: files(sdist / name) for name in FOLDERS} == {
        name: files(unlinked / name) - set(LINKED) for name in FOLDERS
    }
    check_whole(built(sdist, "wheel"), unlinked)


def test_what_make_installs_finds_every_package_without_symlinks(repository, tmp_path):
    source = checkout(repository, tmp_path / "source", "text")
    program = (
        "import importlib.util, site, sys; site.addsitedir(sys.argv[1])\n"
        "for name in sys.argv[2:]: print(importlib.util.find_spec(f'deepphasecut.{name}').origin)"
    )
    command = [sys.executable, "-I", "-S", "-B", "-c", program, built(source, "editable"), *LINKED]
    found = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert found.splitlines() == [str(source / name / "__init__.py") for name in LINKED]


def test_lint_sees_every_package_without_symlinks(repository, tmp_path):
    source = checkout(repository, tmp_path / "source", "text")
    (source / "callbacks/wrong.py").write_text("import deepphasecut.cli\n")
    (source / ".venv").symlink_to(sys.prefix)
    steps = [step for step in make(source, "lint").stdout.splitlines() if not re.search("ruff|mypy", step)]
    done = [subprocess.run(step, shell=True, cwd=source, capture_output=True, text=True) for step in steps]
    assert done[-1].returncode and "deepphasecut.callbacks.wrong -> deepphasecut.cli" in done[-1].stdout


def test_every_module_imports_and_reconstruct_works_as_on_windows(installed, repository, tmp_path):
    x, pattern = specimen(10), io.BytesIO()
    np.save(pattern, intensities(x, (26, 26)))
    (tmp_path / "結晶.npy.gz").write_bytes(gzip.compress(pattern.getvalue()))
    (tmp_path / "x.npy").write_text("old")
    options = ["結晶.npy.gz", "--out=x.npy", "--overwrite", "--kind=intensity", "--starts=4"]
    command = [sys.executable, repository / "tests/windows.py", "reconstruct", *options]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    job = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert job.returncode == 0, job.stderr
    assert ".npy.gz: converged" in job.stdout and psnr(np.load(tmp_path / "x.npy"), x) > 40
    assert "結晶" in (tmp_path / "x.npy.html").read_text("utf-8")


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
