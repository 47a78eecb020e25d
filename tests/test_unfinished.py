"""Long jobs: their progress, what a stopped one keeps, and going on from there."""

import json

import numpy as np
import pytest
from diffraction import intensities, psnr, specimen

import deepphasecut as dpc
from deepphasecut.cli.main import main
from deepphasecut.runtime import progress
from deepphasecut.search import pipeline

X = specimen()


def test_a_log_gets_each_loop_with_its_time_left_and_only_now_and_then(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.logged():
        for _ in progress.tracked(range(2), "Patterns"):
            for _ in progress.tracked(range(4), "Searches"):
                now[0] += 8
    assert capsys.readouterr().err.splitlines() == [
        "00:24 Patterns: 0 of 2 done. Searches: 3 of 4 done, 00:08 left.",
        "00:48 Patterns: 1 of 2 done, 00:32 left. Searches: 2 of 4 done, 00:16 left.",
    ]


def test_the_command_logs_its_progress_and_python_does_not(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_EVERY", 0)
    np.save(counts := tmp_path / "b.npy", intensities(X, photons=1e6))
    dpc.reconstruct_files(counts, tmp_path / "x.npy", kind="intensity")
    assert not capsys.readouterr().err
    main(["reconstruct", str(counts), "--kind=intensity", f"--out={tmp_path / 'y.npy'}"])
    assert " left." in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"method": "hio"}])
def test_a_stopped_job_keeps_its_best_object_as_unfinished(tmp_path, monkeypatch, options):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pipeline, "assess", stop)
    np.save(tmp_path / "b.npy", intensities(X))
    with pytest.raises(KeyboardInterrupt):
        dpc.reconstruct_files(tmp_path / "b.npy", tmp_path / "x.npy", kind="intensity", **options)
    record = json.loads((tmp_path / "x.interrupted-1.npy.json").read_text())
    (pattern,) = record["patterns"]
    assert record["interrupted"] and not pattern["converged"] and pattern["cause"].startswith("Unfinished")
    assert psnr(np.load(tmp_path / "x.interrupted-1.npy"), X) > 30 and not (tmp_path / "x.npy").exists()


@pytest.mark.parametrize("known", [{}, {"shape": X.shape}])
def test_an_earlier_result_solves_what_the_searches_alone_do_not(tmp_path, known):
    np.save(counts := tmp_path / "b.npy", intensities(X))
    dpc.reconstruct_files(counts, tmp_path / "x.cxi", kind="intensity", **known)
    short = {"kind": "intensity", "schedule": "2 er", "starts": 2, "constraint": "nonnegative", **known}
    alone, helped = (
        next(dpc.reconstruct_patterns(counts, init=i, **short)) for i in (None, tmp_path / "x.cxi")
    )
    assert psnr(helped.image, X) > 35 > psnr(alone.image, X)


@pytest.mark.parametrize(
    ("init", "cause"),
    [(np.ones((30, 30)), "same --crop"), (np.zeros((40, 40)), "blank"), (np.ones((2, 40, 40)), "one object")],
)
def test_an_earlier_result_that_does_not_suit_is_refused(init, cause):
    with pytest.raises(dpc.InputError, match=cause):
        next(dpc.reconstruct_patterns(intensities(X), kind="intensity", init=init))
