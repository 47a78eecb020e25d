"""From a prepared pattern to one object, with its evidence."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from deepphasecut import methods
from deepphasecut.detector import evidence, learned
from deepphasecut.detector.averaging import centred
from deepphasecut.detector.measurement import Measurement
from deepphasecut.detector.plan import Plan
from deepphasecut.detector.preparation import Prepared, point
from deepphasecut.detector.search import AS_GOOD, Search, Starts, resolutions, sigma_after
from deepphasecut.physics.centres import SYMMETRIC
from deepphasecut.physics.diagnosis import EXACT
from deepphasecut.physics.problem import CONSTRAINTS, Constraint
from deepphasecut.physics.supports import blur, wrap
from deepphasecut.solvers import shrinkwrap

MOST_ROUNDS = 4
GENTLE = 0.07
"""The highest threshold of a second batch of starts, which spares faint parts."""
BY_FAR = 0.5
"""The share of its score at which a converged attempt gives way."""
LOOSER = 0.92
"""A looser constraint has to bring the score down to this share."""


@dataclass(frozen=True)
class Phased:
    image: np.ndarray
    """In the units of the magnitudes. It fills the field of view, unless a shape or a support was given."""
    support: np.ndarray
    residual: float
    """‖|Ax| − b‖ / ‖b‖ over the valid pixels."""
    cause: str
    """Why it has not converged. Empty if it has."""
    agreement: float
    """Between the averages of two independent halves of the starts, from 0 to 1."""
    transfer: evidence.Transfer
    constraint: Constraint
    method: str
    averaged: int
    history: np.ndarray
    """The residual of the best starts, at each update of the support."""
    prepared: Prepared

    @property
    def converged(self) -> bool:
        return not self.cause


class _Attempt(NamedTuple):
    measurement: Measurement
    """With the corrections that the fits have made."""
    search: Search
    starts: Starts

    @property
    def converged(self) -> bool:
        starts, best = self.starts, self.starts.score.argmin()[None]
        return not evidence.doubt(self.measurement, starts.x[best], starts.support[best], self.agreement)

    @property
    def agreement(self) -> float:
        return evidence.agreement(self.starts.halves())

    @property
    def score(self) -> float:
        return float(self.starts.score.min())

    def beats(self, other: Self, margin: float) -> bool:
        """Tell whether to prefer this to an attempt that failed. A lower score alone may be overfitting."""
        if self.converged:
            return self.score < margin * other.score
        return self.score < (margin if self.agreement > other.agreement else BY_FAR**2) * other.score


@torch.no_grad()
def phase(prepared: Prepared, plan: Plan) -> Phased:
    peak = prepared.b.max()
    b, valid = (
        torch.from_numpy(a)[None].to(plan.device) for a in ((prepared.b / peak).astype("f4"), prepared.valid)
    )
    whole = Measurement(b, valid, prepared.offset)
    known, window = plan.support_on(whole.grid)
    coarse, *finer = resolutions(whole) if known is None else [whole]

    allowed = CONSTRAINTS if prepared.symmetry >= SYMMETRIC else CONSTRAINTS[-1:]
    best = _best_attempt(coarse, (plan.constraint,) if plan.constraint else allowed, known, plan)
    if finer:
        refined = _Attempt(whole, best.search, best.search.refine(finer, best.starts))
        best = _persist(refined, plan) if best.converged and not refined.converged else refined
    whole, search, starts = best
    halves = starts.halves()
    whole, search, fit = _consensus(whole, search, starts, halves, sigma_after(len(finer)), plan)

    x, name, history = fit.x, plan.name, starts.history
    gridded = whole.on_the_grid(x).with_its_peak(x)  # A model needs the object's brightness.
    support, method = learned.roomier(fit.support) if known is None else known, plan.finisher
    if plan.open:
        method = learned.better_model(gridded, search.constraint, fit, support, plan.settings.seed)
    if method:
        starts = learned.repeated(method, gridded, search.constraint, support, plan.settings.seed)
        halves, name = starts.halves(), methods.name_of(method)
        x = _average(starts, halves) * support
    else:
        support = fit.support

    residual, agreed = float(whole.residual(x)), evidence.agreement(halves)
    return Phased(
        image=x[0][window].cpu().numpy().astype(np.complex128 if x.is_complex() else float) * peak,
        support=support[0][window].cpu().numpy(),
        residual=residual,
        cause=evidence.doubt(whole, x, support, agreed),
        agreement=agreed,
        transfer=evidence.transfer(whole, halves),
        constraint=search.constraint,
        method=name,
        averaged=sum(map(len, halves)),
        history=history.cpu().numpy(),
        prepared=_corrected(prepared, whole, plan.settings.bin),
    )


def _best_attempt(
    measurement: Measurement, constraints: tuple[Constraint, ...], known: Tensor | None, plan: Plan
) -> _Attempt:
    """Take the strictest constraint. Looser ones fit wrong objects well, so they have to win by far."""
    threshold = plan.settings.threshold
    search = Search(constraints[0], known, (threshold, threshold) if threshold else shrinkwrap.THRESHOLDS)
    best = _attempt(measurement, search, plan)
    for constraint in constraints[1:]:
        search = replace(search, constraint=constraint)
        if not best.converged:
            trial = _attempt(best.measurement, search, plan)
            best = trial if trial.beats(best, LOOSER) else best
        elif _leaves_more_than_noise(best):
            count = max(2, plan.settings.starts // 4)
            fresh = search.begin(best.measurement, plan.schedule, count, 2 * plan.settings.seed).best(count)
            old = replace(best.starts, x=best.starts.x.to(fresh.x))
            starts = search.again(best.measurement, old).joined(fresh).best(len(old.x) // 2)
            if starts.score.min() < BY_FAR * best.score:
                trial = _persist(_Attempt(best.measurement, search, starts), plan)
                best = trial if trial.converged else best
    return best


def _leaves_more_than_noise(attempt: _Attempt) -> bool:
    """A phase shows as differences of Friedel mates, which would pass for noise."""
    measurement, search, starts = attempt
    x = starts.x[starts.score.argmin()][None]
    return measurement.above_the_noise(x) or _loosened(measurement, search, starts.best(1)) is not None


def _attempt(measurement: Measurement, search: Search, plan: Plan) -> _Attempt:
    """Run every start and improve the better ones. If they disagree, add as many at a lower threshold."""
    count, seed = plan.settings.starts, 2 * plan.settings.seed
    kept = math.ceil(count / 4)
    starts = search.begin(measurement, plan.schedule, count, seed).best(kept)
    first = _persist(_Attempt(measurement, search, starts), plan)
    if not plan.persistent or first.converged:
        return first
    gentle = replace(search, thresholds=(search.thresholds[0], max(search.thresholds[0], GENTLE)))
    starts = gentle.begin(first.measurement, plan.schedule, count, seed + 1).joined(first.starts).best(kept)
    second = _persist(first._replace(starts=starts), plan)
    return second if second.converged or second.beats(first, 1) else first


def _persist(attempt: _Attempt, plan: Plan) -> _Attempt:
    """Run the starts on until they agree and stop improving."""
    for number in range(MOST_ROUNDS * plan.persistent):
        measurement, search, starts = attempt
        measurement = _fitted(measurement, starts.x[starts.score.argmin()][None], plan)
        attempt = _Attempt(measurement, search, search.again(measurement, starts, widened=number % 2 == 0))
        if attempt.starts.score.median() > 0.95 * starts.score.median() and number and attempt.converged:
            break
    return attempt


def _consensus(
    measurement: Measurement,
    search: Search,
    starts: Starts,
    halves: tuple[Tensor, Tensor],
    sigma: float,
    plan: Plan,
) -> tuple[Measurement, Search, Starts]:
    """Average the starts, correct the measurement by that object, and fit it to the result."""
    x, support = _average(starts, halves), search.known
    if support is None:
        x, area = centred(x), starts.support[starts.score.argmin()].sum()[None]
        support = wrap(blur(x.abs(), sigma / 2), 0, (area, area))
    measurement = _fitted(_fitted(measurement, x, plan), x, plan)
    fit = search.follow(measurement, x, support, [("er", 10)] * 3, (sigma, sigma))
    if plan.constraint is None and (loose := _loosened(measurement, search, fit)):
        return measurement, replace(search, constraint="complex"), loose
    return measurement, search, fit


def _loosened(measurement: Measurement, search: Search, fit: Starts) -> Starts | None:
    """Return the nearest complex objects on the same supports, if the data call for a phase."""
    if search.constraint == "complex":
        return None
    loose = replace(search, constraint="complex").follow(measurement, fit.x, fit.support, [("er", 40)], None)
    before = fit.score.min()
    return loose if loose.score.min() < LOOSER * before and before > EXACT else None


def _average(starts: Starts, halves: tuple[Tensor, Tensor]) -> Tensor:
    """Average both halves, or only the better one if the other found nothing as good."""
    worse = max(starts.score[half::2].min() for half in (0, 1))
    return (torch.cat(halves) if worse <= AS_GOOD * starts.score.min() else halves[0]).mean(0, keepdim=True)


def _fitted(measurement: Measurement, x: Tensor, plan: Plan) -> Measurement:
    """Correct the pattern's hot pixels and its centre by an object. A complex one takes up any centre."""
    if not plan.settings.keep_hot:
        measurement = measurement.without_outliers(x)
    return measurement if x.is_complex() or plan.settings.centre else measurement.recentred(x)


def _corrected(prepared: Prepared, measurement: Measurement, binning: int) -> Prepared:
    """Return the preparation with what the fit added to it."""
    valid, steps = measurement.valid[0].cpu().numpy(), dict(prepared.steps)
    centre = np.add(prepared.centre, binning * np.subtract(measurement.offset, prepared.offset))
    if measurement.offset != prepared.offset:
        steps["centre"] += f". The fit moves it to {point(centre)}"
    if outliers := (prepared.valid & ~valid).sum():
        steps["outliers of the fit"] = f"{outliers:,} pixel(s) left out"
    return replace(
        prepared, valid=valid, offset=measurement.offset, centre=tuple(centre.tolist()), steps=steps
    )
