"""`report.html`, while a run goes on and after it has resumed."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console
from test_runs import rows

from deepphasecut.cli.main import main
from deepphasecut.config import Config
from deepphasecut.metrics import Quality
from deepphasecut.module import DeepPhaseCut
from deepphasecut.report import charts, curves
from deepphasecut.report.tables import comparison_table
from deepphasecut.report.worst import WorstFirst


@pytest.fixture(scope="module")
def reported(tiny, tmp_path_factory):
    """A run of 3 batches that is extended to 5, with its page as it stood when each batch began."""
    home = tmp_path_factory.mktemp("CONFIDENTIAL")
    run, experiment, pages = home / "run", home / "<b>mine.yaml", {}
    experiment.write_text("size: 32")
    estimate = DeepPhaseCut.estimate

    def watched(module, batch):
        pages[module.batches] = (run / "report.html").read_text() if module.batches else None
        return estimate(module, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DeepPhaseCut, "estimate", watched)
        for steps in (3, 5):
            options = [f"--experiment={experiment}", "--validation.every_batches=2", "--validation.images=3"]
            assert main(tiny(run, *options, f"--steps={steps}")) == 0
    return SimpleNamespace(run=run, pages=pages, page=(run / "report.html").read_text())


def lines(page, title):
    figure = re.search(rf"<h3>{re.escape(title)}</h3>.*?</svg>", page, re.DOTALL)[0]
    return [
        np.array([xy.split(",") for xy in line.split()], float)
        for line in re.findall('points="(.*?)"', figure)
    ]


def test_the_page_follows_the_run(reported):
    assert "At batch 1 of 3" in reported.pages[1] and "Pictures over time" not in reported.pages[1]
    assert "worst 3 of the validation split at batch 2" in reported.pages[2]
    assert "At batch 4 of 5" in reported.pages[4] and "Test:" not in reported.pages[4]
    assert "Finished at batch 5 of 5" in reported.page and "Test: 3 held-out images" in reported.page


def test_charts_and_pictures_span_both_jobs(reported):
    for chart in (chart for section in charts.sections(Config()) for chart in section.charts):
        assert lines(reported.page, chart.title.replace("'", "&#39;"))
    assert len(lines(reported.page, "Pairs a second")[0]) == 5
    (drawn,) = lines(reported.page, "Cycle")
    losses = [float(row["loss/cycle"]) for row in rows(reported.run)]
    assert np.corrcoef(drawn[:, 1], losses)[0, 1] < -0.999
    assert re.findall(r"Validation at batch (\d)", reported.page) == ["2", "3", "4", "5"]


def test_the_table_has_the_worst_first_and_agrees_with_the_mean(reported):
    scores = [row.scores["psnr_aligned"] for row in WorstFirst.load(reported.run / "pictures").rows]
    assert scores == sorted(scores)
    mean = float(rows(reported.run)[-1]["test/psnr_aligned/H"])
    assert np.minimum(scores, 40).mean() == pytest.approx(mean, abs=1e-3)


@pytest.mark.parametrize(("name", "title"), [("error", "Error"), ("phase_error", "Phase error (rad)")])
def test_the_errors_are_in_the_charts_and_both_tables(reported, name, title):
    mean = float(rows(reported.run)[-1][f"test/{name}/H"])
    scores = [row.scores[name] for row in WorstFirst.load(reported.run / "pictures").rows]
    assert np.mean(scores) == pytest.approx(mean, abs=1e-4)
    assert [len(line) for line in lines(reported.page, title)] == [4, 4]
    assert " ".join(reported.page.split()).count(f"<th>{name.replace('_', ' ')}</th>") == 2
    assert f"<td>{float(rows(reported.run)[-1][f'test/{name}/G']):.3f}</td>" in reported.page


def test_the_terminals_table_fits_80_columns():
    console = Console(width=80, record=True)
    scores = dict.fromkeys(Quality.NAMES, 1) | {"psnr_raw": 40, "psnr_aligned": 40}
    console.print(comparison_table("title", {"alternating-ml, same pattern": (scores, 12.345)}))
    expected = "alternating-ml, same pattern 40.00 40.00 1.000 1.000 1.000 1.000 100% 12345"
    assert expected.split() in [line.split() for line in console.export_text().splitlines()]


def test_the_page_stands_alone_keeps_names_as_text_and_has_no_path(reported):
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', reported.page))
    assert "&lt;b&gt;mine" in reported.page and "<b>mine" not in reported.page
    assert "CONFIDENTIAL" not in reported.page


def test_a_long_curve_keeps_its_shape_in_few_points():
    curve = curves.Curve()
    for batch in range(1, 10_001):
        curve.add(batch, np.nan if batch == 7 else 2 * batch)
    batches, values = curve.points().T
    assert 200 <= len(batches) <= curves.MOST_POINTS and batches[0] < 50 and batches[-1] > 9950
    np.testing.assert_allclose(values, 2 * batches)
