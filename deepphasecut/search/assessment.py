"""From the candidates of a search to its result: the consensus, its error, and the verdict."""

import torch
from torch import Tensor

from deepphasecut.physics.ambiguities import twin_where, upright_sign
from deepphasecut.physics.likelihood import TINY, total
from deepphasecut.physics.operators import Fourier, inner, per_image
from deepphasecut.physics.projections import constrain
from deepphasecut.physics.registration import register
from deepphasecut.search import shells
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.plan import Plan
from deepphasecut.search.result import Result
from deepphasecut.search.selection import prediction
from deepphasecut.search.uncertainty import from_halves, uncertainty
from deepphasecut.search.verdict import causes


def assess(found: Candidates, plan: Plan) -> Result:
    """Give the free pixels back to the searches, which have been chosen by now, and judge their consensus."""
    strategy, unknown = found.strategy, torch.full_like(found.dispersion, torch.nan)
    free_deviance = _free_deviance(found) if strategy.SETTLES else unknown
    found = found.posed(found.problem.given(free=None))
    found = found.settled(strategy.LAST) if strategy.LAST else found
    problem, likelihood, agreed = found.problem, found.problem.likelihood, found.consensus
    x, turn = strategy.finish(found.dispersed, constrain(problem, agreed.x), plan.seed)
    x = x * per_image(likelihood.signal.flatten(1).amax(1) > 0, x)

    halves, transfer, resolution, agreement = None, None, unknown, unknown
    if found.searches > 1:
        halves, (first, second) = from_halves(found, agreed, plan.seed), agreed.halves().unbind(1)
        agreement = inner(first, second) / (inner(first, first) * inner(second, second)).sqrt().clamp_min(
            TINY
        )
        transfer = shells.transfer(problem, x, agreed, halves)
        resolution = shells.resolution(transfer.frequency, transfer.reliability, shells.CUTOFF)
    spread = uncertainty(found, x, halves, plan.finds_support)
    reasons = causes(found, x, spread.bound, plan)

    image = twin_where(turn, upright_sign(x) if problem.constraint == "real" else x)
    offset = problem.operator.offset if isinstance(problem.operator, Fourier) else ()
    starts = [register(one, image) for one in found.x.unbind(1) if plan.keep_starts]
    return Result(
        image=image,
        uncertainty=twin_where(turn, spread.pixels),
        support=torch.ones_like(x, dtype=torch.bool) if problem.support is None else problem.support,
        error=spread.error,
        residual=problem.residual(x),
        converged=torch.tensor([not reason for reason in reasons], device=x.device),
        causes=reasons,
        methods=(strategy.name,) * len(x),
        constraints=(problem.constraint,) * len(x),
        error_terms=spread.terms,
        resolution=resolution,
        agreement=agreement,
        averaged=agreed.members.sum(1),
        dispersion=found.dispersion,
        free_deviance=free_deviance,
        gain=likelihood.gain,
        read_noise=likelihood.read_variance.sqrt(),
        background=likelihood.background,
        blur=x.real.new_zeros(len(x), x.ndim) if likelihood.blur is None else likelihood.blur,
        offset=torch.tensor([offset] * len(x), dtype=torch.double, device=x.device),
        valid=likelihood.measured,
        history=found.history,
        transfer=transfer,
        starts=torch.stack(starts, 1) if starts else None,
    )


def _free_deviance(found: Candidates) -> Tensor:
    likelihood, expected = found.problem.likelihood, prediction(found)
    assert likelihood.free is not None
    freedom = total(likelihood.deviance_of_noise(expected), likelihood.free)
    return total(likelihood.deviance(expected), likelihood.free) / freedom
