"""A run's numbers in bounded memory, laid out for SVG: matplotlib would take a second for each refresh."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from deepphasecut.report.charts import Chart

MOST_POINTS = 400
LEFT, RIGHT, TOP, BOTTOM = 60, 340, 8, 180
"""The edges of a plot's axes, in the units of its SVG."""
_STEPS = [1, 2, 5, 10]


class Curve:
    """Values against batches. Once there are too many, neighbours are averaged."""

    def __init__(self) -> None:
        self._bins: list[tuple[float, float, int]] = []  # the sums of batches and of values, and their count
        self._width = 1

    def add(self, batch: int, value: float) -> None:
        if not math.isfinite(value):
            return
        if self._bins and self._bins[-1][2] < self._width:
            batches, values, count = self._bins[-1]
            self._bins[-1] = (batches + batch, values + value, count + 1)
            return
        if len(self._bins) == MOST_POINTS:
            self._bins = np.reshape(self._bins, (-1, 2, 3)).sum(1).tolist()
            self._width *= 2
        self._bins.append((batch, value, 1))

    def points(self) -> np.ndarray:
        """Return a row of (batch, value) for each point."""
        bins = np.reshape(self._bins, (-1, 3))
        return bins[:, :2] / bins[:, 2:]


class Line(NamedTuple):
    name: str
    style: int
    points: list[tuple[float, float]]
    latest: float


class Plot(NamedTuple):
    title: str
    lines: list[Line]
    columns: dict[str, float]
    """Where each label of the horizontal axis stands."""
    rows: dict[str, float]


def plots(charts: Sequence[Chart], curves: Mapping[str, Curve], batches: int) -> list[Plot]:
    """Lay out the charts that have numbers."""
    found = []
    for chart in charts:
        drawn = {key: points for key in chart.keys if key in curves and len(points := curves[key].points())}
        if drawn:
            found.append(_plot(chart, drawn, batches))
    return found


def _plot(chart: Chart, drawn: Mapping[str, np.ndarray], batches: int) -> Plot:
    values = np.concatenate([points[:, 1] for points in drawn.values()])
    margin = 0 if np.ptp(values) > 1e-4 * abs(values[0]) else 0.1 * abs(values[0]) or 1
    levels = np.asarray(
        MaxNLocator(6, steps=_STEPS).tick_values(values.min() - margin, values.max() + margin)
    )
    marks = [
        mark
        for mark in MaxNLocator(4, steps=_STEPS, integer=True).tick_values(0, batches)
        if 0 <= mark <= batches
    ]

    def across(batch: float) -> float:
        return round(float(np.interp(batch, (0, batches), (LEFT, RIGHT))), 1)

    def up(value: float) -> float:
        return round(float(np.interp(value, levels[[0, -1]], (BOTTOM, TOP))), 1)

    lines = [
        Line(key.rpartition("/")[2], chart.keys.index(key), [(across(x), up(y)) for x, y in xy], xy[-1, 1])
        for key, xy in drawn.items()
    ]
    columns = {f"{mark:,.0f}": across(mark) for mark in marks}
    return Plot(chart.title, lines, columns, {f"{level:.6g}": up(level) for level in levels})
