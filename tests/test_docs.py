"""The manual's Python runs."""

import re

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run(page, repository, trained, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/photos-unrolled").symlink_to(trained)
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (repository / page).read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["result"].residual < 0.2
