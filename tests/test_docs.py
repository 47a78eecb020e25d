"""The manual's Python runs, its commands parse, and its links lead somewhere."""

import argparse
import re
import shlex
from pathlib import Path
from unittest.mock import patch

import pytest
from test_cli import make

from deepphasecut.cli.main import COMMANDS, main
from deepphasecut.cli.train import parse
from deepphasecut.formats import ALL_READERS
from deepphasecut.solvers import SOLVERS

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(page):
    """Return the words of each command, without the [optional] parts of a synopsis."""
    text = re.sub(r"\\\n|\n +(?=\[)", " ", "\n".join(blocks(page, "", "sh", "bash")))
    lines = re.findall(r"^(?:\.venv/bin/)?((?:make|deepphasecut) .*)", text, re.MULTILINE)
    return [shlex.split(re.sub(r" \[[^]]*\]", "", line), comments=True) for line in lines]


class Parsed(Exception):
    """Ends a command once it has read its options, with those that it leaves to `train`."""


def check_parses(arguments, monkeypatch):
    known = argparse.ArgumentParser.parse_known_args

    def parse_some(parser, given):
        raise Parsed(known(parser, given)[1])

    def parse_all(parser, given):
        assert not known(parser, given)[1]
        raise Parsed([])

    left = arguments[1:]
    if arguments[0] != "train":
        with monkeypatch.context() as context, pytest.raises(Parsed) as parsed:
            context.setattr(argparse.ArgumentParser, "parse_known_args", parse_some)
            context.setattr(argparse.ArgumentParser, "parse_args", parse_all)
            main(arguments)
        (left,) = parsed.value.args
    parse(left)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_examples_run(page, trained, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/photos-unrolled").symlink_to(trained)
    monkeypatch.chdir(tmp_path)
    names = {}
    with patch.dict(SOLVERS), patch.dict(ALL_READERS):  # Examples add to these.
        for example in blocks(page, "python"):
            exec(example, names)
    if "result" in names:
        assert (names["result"].residual < 0.2).all()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text("\n".join(blocks(page, "yaml")))
    for program, *arguments in commands(page):
        if program == "make":
            made = make(ROOT, *arguments)
            assert made.returncode == 0, made.stderr
            arguments = shlex.split(made.stdout.replace("\\\n", "").partition("bin/deepphasecut ")[2])
        if arguments and "--help" not in arguments:
            check_parses(arguments, monkeypatch)


def test_the_reference_has_every_command_and_target():
    targets = re.findall(r"^([a-z-]+):.*## ", (ROOT / "Makefile").read_text(), re.MULTILINE)
    wanted = [*(f"`make {name}`" for name in targets), *(f"deepphasecut {name}" for name in COMMANDS)]
    assert [name for name in wanted if name not in PAGES["docs/commands.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```", "", PAGES[page], flags=re.DOTALL))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
