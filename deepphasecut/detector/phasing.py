"""From a prepared pattern to its object: posing the problem, and reporting what the search added to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from deepphasecut.api.patterns import Patterns
from deepphasecut.detector.centring import point
from deepphasecut.detector.preparation import Prepared
from deepphasecut.detector.setup import Setup
from deepphasecut.physics.centres import SYMMETRIC
from deepphasecut.physics.crystals import Crystal, crystal_of
from deepphasecut.physics.off_centre import fourier
from deepphasecut.search.pipeline import solve
from deepphasecut.search.result import Result, mapped
from deepphasecut.search.unfinished import BestSoFar


@dataclass(frozen=True, kw_only=True)
class Phased(Result):
    """The result of one measured pattern. Its object fills the field of view, unless a support was given."""

    prepared: Prepared

    @cached_property
    def crystal(self) -> Crystal | None:
        """A volume's maps, on an orthogonal grid."""
        if self.image.ndim != 3:
            return None
        return crystal_of(self.image, self.support, self.uncertainty, self.prepared.sampling)


def phase(prepared: Prepared, setup: Setup, rescue: Callable[[Phased], None] | None = None) -> Phased:
    """If the search is stopped, `rescue` gets its best object so far."""
    setup.check_memory(prepared.intensity.shape)
    plan = setup.plan
    # A crystal's strain is a phase, however weak.
    if plan.constraint is None and (prepared.intensity.ndim == 3 or prepared.symmetry < SYMMETRIC):
        plan = replace(plan, constraint="complex")
    patterns = _posed(prepared, setup)
    best = BestSoFar(patterns.problem)
    plan, guess = replace(plan, note=best.note), setup.init_on(prepared.intensity.shape, patterns.frame)

    def phased(result: Result) -> Phased:
        result = mapped(patterns.restored(result), lambda v: v[0].cpu().numpy() if v.ndim > 1 else v.item())
        return Phased(**vars(result), prepared=_corrected(prepared, result))

    try:
        return phased(solve(replace(patterns.problem, guess=guess), plan))
    except (KeyboardInterrupt, SystemExit):
        if rescue and (result := best.result(plan)):
            rescue(phased(result))
        raise


def _posed(prepared: Prepared, setup: Setup) -> Patterns:
    """The pattern is solved in single precision, at a peak of 1."""
    peak, grid = prepared.intensity.max(), prepared.intensity.shape
    intensity, weight = (
        torch.from_numpy(values.astype("f4"))[None].to(setup.device)
        for values in (prepared.intensity / peak, prepared.weight)
    )
    support = setup.support_within(grid)
    shape = grid if support is None else support.shape
    patterns = Patterns.checked(
        intensity,
        shape,
        valid=weight > 0,
        support="auto" if support is None else support,
        kind="intensity",
        origin="corner",
    )
    problem = patterns.problem
    problem = problem.given(
        weight=None if (weight == 1).all() else weight,
        background=problem.likelihood.background + prepared.background / peak,
    )
    operator = fourier(problem.operator.shape, grid, False, prepared.offset, intensity)
    return replace(
        patterns, problem=replace(problem, operator=operator), scale=patterns.scale.double() * peak**0.5
    )


def _corrected(prepared: Prepared, result: Result) -> Prepared:
    """Return the preparation with what the search added to it."""
    steps, offset = dict(prepared.steps), tuple(result.offset.tolist())
    centre = np.add(prepared.centre, np.subtract(offset, prepared.offset) * prepared.bins)
    if offset != prepared.offset:
        steps["centre"] += f". The fit moves it to {point(centre)}"
    if outliers := (prepared.valid & ~result.valid).sum():
        steps["outliers of the fit"] = f"{outliers:,} pixel(s) left out"
    if not np.isclose(result.background, prepared.background, rtol=1e-3, atol=0):
        steps["background"] += f". The fit makes it {result.background / np.prod(prepared.bins):.4g}"
    gaussian = f", and Gaussian of σ = {result.read_noise:.3g}" * (result.read_noise > 0)
    steps["noise"] = f"Poisson with a gain of {result.gain:.3g}{gaussian}"
    share, *widths = result.blur
    steps["blur"] = f"{share:.0%} of the intensity, over {point(widths)} pixels" if share else "none"
    return replace(
        prepared,
        weight=prepared.weight * result.valid,
        offset=offset,
        centre=tuple(centre.tolist()),
        steps=steps,
    )
