"""A run's numbers on the disk, which need no account."""

import csv
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from deepphasecut.report.charts import THROUGHPUT
from deepphasecut.report.curves import Curve
from deepphasecut.runtime.files import replacing


def metrics_files(folder: Path, resumed_at: int) -> tuple[list[Logger], Mapping[str, Curve]]:
    """Return the loggers, and the whole run's curves, which they keep up to date.

    Times have a file of their own, so that `metrics.csv` is the same whenever a run is repeated or resumed.
    """
    history: dict[str, Curve] = defaultdict(Curve)
    return [
        MetricsFile(folder / "metrics.csv", resumed_at, history, lambda name: name != THROUGHPUT),
        MetricsFile(folder / "throughput.csv", resumed_at, history, lambda name: name == THROUGHPUT),
    ], history


class MetricsFile(Logger):
    """A CSV file with one row for each batch. Lightning's own deletes the file when a run resumes."""

    name = "metrics"
    version = 0

    def __init__(
        self, path: Path, resumed_at: int, history: Mapping[str, Curve], takes: Callable[[str], bool]
    ) -> None:
        self.path = path
        self.history = history
        self.takes = takes
        self._written = resumed_at
        self._columns: list[str] = []
        self._pending: dict[int, dict[str, Any]] = {}
        for row in self._kept_rows():
            batch = int(row.pop("batch"))
            for name, text in row.items():
                if text:
                    history[name].add(batch, float(text))

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        assert step is not None
        for name in filter(self.takes, metrics):
            self._pending.setdefault(step, {"batch": step})[name] = f"{metrics[name]:.6g}"
            self.history[name].add(step, metrics[name])

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in config.yaml."""

    def flush(self) -> None:
        """Write what is pending: by appending, unless that would need a new column or repeat a batch.

        If it fails, the file is as it was, and the rows are still pending.
        """
        if not self._pending:
            return
        newest = max(self._pending)
        names = dict.fromkeys(name for row in self._pending.values() for name in row)
        if names.keys() <= set(self._columns) and min(self._pending) > self._written:
            self._append()
        else:
            self._rewrite(list(names))
        self._written = newest
        self._pending = {}

    def _append(self) -> None:
        size = self.path.stat().st_size
        try:
            with self.path.open("a", newline="") as file:
                csv.DictWriter(file, self._columns).writerows(self._pending.values())
        except OSError:
            os.truncate(self.path, size)
            raise

    def _rewrite(self, names: list[str]) -> None:
        self.path.touch()
        with self.path.open(newline="") as old:
            columns = list(dict.fromkeys([*next(csv.reader(old), []), *names]))
        pending = dict(self._pending)
        with replacing(self.path) as partial, partial.open("w", newline="") as new:
            writer = csv.DictWriter(new, columns)
            writer.writeheader()
            for row in self._kept_rows():
                writer.writerow(row | pending.pop(int(row["batch"]), {}))
            writer.writerows(pending.values())
        self._columns = columns

    def _kept_rows(self) -> Iterator[dict[str, str]]:
        """Yield the rows up to the last known batch. Later ones, maybe cut short, are a dead job's."""
        if not (self._written and self.path.exists()):
            return
        with self.path.open(newline="") as file:
            for row in csv.DictReader(file):
                batch = int(row["batch"])
                if batch <= self._written:
                    yield row
                if batch >= self._written:
                    break
