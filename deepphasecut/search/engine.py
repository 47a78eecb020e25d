"""The order in which hypotheses are tried.

The simplest comes first. An image that it fits to the noise is done. For the others, each further hypothesis
is a rival, which stays only where it predicts the free pixels better.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from deepphasecut.physics import instrument
from deepphasecut.physics.ambiguities import nearly_real
from deepphasecut.physics.constraints import strictest_constraint
from deepphasecut.physics.noise import with_noise
from deepphasecut.physics.operators import Fourier
from deepphasecut.physics.problem import CONSTRAINTS, Constraint, Problem
from deepphasecut.physics.pyramid import grids
from deepphasecut.runtime.progress import tracked
from deepphasecut.search import support
from deepphasecut.search.candidates import EXACT, FITS, FITTING, Candidates
from deepphasecut.search.placement import placed
from deepphasecut.search.plan import Plan, pictured
from deepphasecut.search.selection import HANDICAP, Groups, choose, each, holding_out, predicts_better, where
from deepphasecut.search.strategies import PlugAndPlay, Protocol, Shrinkwrap, Strategy
from deepphasecut.search.verdict import TRUSTED
from deepphasecut.solvers.plug_and_play import SMALLEST_SIDE, settle

AGREED = TRUSTED / 2
"""The spread up to which no more searches are made."""
ROUNDS = 3
"""Of fitting the instrument and the object in turn."""
RINGING = 0.06
"""Cutting off high frequencies makes edges ring outside of any support, which leaves up to this residual."""
FAINT_BLUR = 0.1
"""A pattern that can't hold this share of blur is not searched for one."""
FIRST_BLUR = (0.4, 1, 1, 1)
"""From which a volume's is fitted."""


def search(problem: Problem, plan: Plan) -> Groups:
    """Return the candidates of each image, under the hypothesis that its data favour."""
    problem = holding_out(problem, plan.seed)
    images = torch.arange(len(problem), device=problem.device)
    if plan.constraint:
        first = torch.full_like(images, CONSTRAINTS.index(plan.constraint))
    else:  # About a centre that may be off, Friedel mates show nothing.
        first = torch.zeros_like(images) if plan.centre else strictest_constraint(problem)
    engine, groups, problem = _Engine(plan, problem), [], replace(problem, guess=None)
    for place in first.unique().tolist():
        rows = images[first == place]
        if plan.finds_support:
            for row in rows.split(1):
                groups += engine.on_an_unknown_support(row, problem[row].under(CONSTRAINTS[place]))
        else:
            groups += engine.select(rows, problem[rows].under(CONSTRAINTS[place]))
    return groups


@dataclass(frozen=True)
class _Engine:
    plan: Plan
    posed: Problem
    """As the user gave it."""
    floor: float = EXACT
    """A residual that the right object may leave without any noise."""

    def planned(self, **changes: Any) -> Self:
        return replace(self, plan=replace(self.plan, **changes))

    def misfits(self, found: Candidates, dispersion: float = FITS) -> Tensor:
        """Tell where there is something left for another hypothesis to explain."""
        return (found.dispersion > dispersion) & (found.score[:, 0] > self.floor)

    def select(self, images: Tensor, problem: Problem) -> Groups:
        groups = self.improved(self.begin(images, problem, self.strategy(problem)))
        for constraint in self.looser_than(problem):
            groups = [part for found in groups for part in self.loosened(found, constraint)]
        return each(groups, self.without_blur, self.without_denoiser)

    def looser_than(self, problem: Problem) -> tuple[Constraint, ...]:
        return () if self.plan.constraint else CONSTRAINTS[CONSTRAINTS.index(problem.constraint) + 1 :]

    def strategy(self, problem: Problem) -> Strategy:
        return self.plan.shrinkwrap or self.plan.strategy(problem)

    def begin(
        self, images: Tensor, problem: Problem, strategy: Strategy, made: int = 0, turn: int = 0
    ) -> Candidates:
        """Make the first searches, or as many again as were `made`. Each `turn` has seeds of its own."""
        seeds = self.plan.seeds(made + 2**20 * turn, made or self.plan.starts or strategy.FIRST)
        guess = None if self.posed.guess is None or made or turn else self.posed.guess[images]
        # A named solver starts from the user's guess. Independent searches get one more, which does.
        problem = replace(problem, guess=None if strategy.SETTLES else guess)
        found = Candidates.begin(images, problem, strategy, seeds)
        if guess is not None and strategy.SETTLES:
            found = found.joined(support.carried(guess, self.posed.operator.grid, found))
        if not isinstance(strategy, Shrinkwrap):
            return found.settled() if strategy.SETTLES else found
        found = self.corrected(found.best(max(2, len(seeds) // 2)))
        return found.repeatedly(Candidates.shaken, ROUNDS * self.plan.persistent)

    def improved(self, found: Candidates) -> Groups:
        if not found.strategy.SETTLES:
            return [found]
        steps = (self.background, self.blur, self.more_searches, self.polished, self.by_projections)
        groups = each([self.corrected(found)], *steps * self.plan.persistent)
        return [self.corrected(found) for found in groups]

    def corrected(self, found: Candidates) -> Candidates:
        """Mend the hot pixels, the centre, any background and a given blur's halo by the best object."""
        self.plan.note(found)
        problem, x = found.problem, found.x[:, 0]
        if not self.plan.blur and problem.likelihood.blur is not None:
            problem = instrument.under_blur(problem, problem.likelihood.blur, x)
        if self.plan.outliers:
            problem = instrument.without_outliers(problem, x)
        if self.plan.centre and problem.operator.real:
            problem = instrument.with_centre(problem, x, _refit(found))
        if self.plan.background and problem.likelihood.background.any():
            problem = instrument.with_background(problem, x, _refit(found))
        return found if problem is found.problem else found.posed(problem).settled()

    def background(self, found: Candidates) -> Groups:
        def challenge(held: Candidates) -> Groups:
            problem = instrument.with_background(held.problem, held.x[:, 0], _refit(held))
            rival = self.corrected(held.posed(problem).settled())
            # It also makes up for the light that a mean of wrong objects lacks, so it must help the best.
            helps = HANDICAP * rival.dispersion < held.dispersion
            return where(
                helps,
                held,
                lambda rest: choose(rival[helps], rest, True, lambda won: [self.searched_anew(won)]),
            )

        possible = self.plan.background and isinstance(found.problem.operator, Fourier)
        return where(
            self.misfits(found) & (found.problem.likelihood.background == 0) & possible, found, challenge
        )

    def blur(self, found: Candidates) -> Groups:
        """Begin with the most blur that the pattern allows, and search for the object anew under it."""
        if self.floor > EXACT:  # Ringing leaves the zeros between the speckles as they are.
            return replace(self, floor=EXACT).blur(found)
        if not (self.plan.blur and isinstance(found.problem.operator, Fourier) and self.misfits(found).any()):
            return [found]
        if found.problem.likelihood.blur is not None:
            return where(self.misfits(found), found, self.pursued)
        blur = instrument.strongest_blur(found.problem, found.x[:, 0])
        chosen = self.misfits(found) & (blur[:, 0] > FAINT_BLUR)

        def challenge(held: Candidates) -> Groups:
            problem = instrument.under_blur(held.problem, blur[chosen], held.x[:, 0])
            few = self.planned(starts=min(held.strategy.FIRST, ROUNDS))
            rival = self.refitted(few.begin(held.images, problem, held.strategy))
            return choose(rival, held, freer=True, then=self.pursued)

        return where(chosen, found, challenge)

    def refitted(self, found: Candidates) -> Candidates:
        """Fit the blur and the objects in turn."""
        for _ in tracked(range(ROUNDS), "Fits of the blur"):
            problem = instrument.with_blur(found.problem, found.x[:, 0], _refit(found))
            found = found.posed(problem).settled(2 * FITTING)
        if self.plan.background:
            found = found.posed(instrument.with_background(found.problem, found.x[:, 0], _refit(found)))
        return self.corrected(found)

    def pursued(self, found: Candidates, rounds: int = ROUNDS) -> Groups:
        found = self.refitted(self.searched_anew(found))
        unfit = self.misfits(found, FITS**0.5) & (rounds > 1)
        return where(unfit, found, lambda rest: self.pursued(rest, rounds - 1))

    def searched_anew(self, found: Candidates) -> Candidates:
        fresh = self.begin(found.images, found.problem, found.strategy, turn=found.history.shape[2])
        return found.joined(fresh).best(fresh.searches)

    def more_searches(self, found: Candidates) -> Groups:
        """Double the searches of the images on which they disagree."""
        made = found.searches * (2 if isinstance(found.strategy, Shrinkwrap) else 1)
        if self.plan.starts or made >= found.strategy.MOST:
            return [found]

        def doubled(rest: Candidates) -> Groups:
            more = self.begin(rest.images, rest.problem, rest.strategy.thorough(), made)
            return self.more_searches(rest.posed(strategy=more.strategy).joined(more))

        return where((found.score[:, 0] > EXACT) & (found.consensus.spread > AGREED), found, doubled)

    def polished(self, found: Candidates) -> Groups:
        """On nearly clean data, projections get closer than any prior does."""
        unfit = ((found.dispersion > FITS) | found.problem.hides_noise) & (found.supports is None)
        return where(unfit, found, lambda held: choose(placed(held).shaken().settled(), held, freer=False))

    def by_projections(self, found: Candidates) -> Groups:
        """The object may be unlike all that the denoiser knows, so that only HIO finds it."""

        def challenge(held: Candidates) -> Groups:
            rival = self.begin(held.images, held.problem, Strategy())
            return choose(
                rival.posed(strategy=held.strategy).settled(), held, freer=False, then=self.polished
            )

        return where(self.misfits(found) & isinstance(found.strategy, PlugAndPlay), found, challenge)

    def without_blur(self, found: Candidates) -> Groups:
        """A blur also makes up for a wrong object, and may be needless now that a better one is found."""
        if found.problem.likelihood.blur is None or not self.plan.blur:
            return [found]
        sharp = found.posed(found.problem.given(blur=None, halo=None)).settled(2 * FITTING)
        needless = ~predicts_better(found, sharp, freer=True)
        return where(needless, found, lambda _: [sharp[needless]])

    def without_denoiser(self, found: Candidates) -> Groups:
        if found.strategy.denoiser is None or not found.strategy.SETTLES:
            return [found]
        plain = Strategy(found.strategy.name if self.plan.method else Strategy.name)
        return where(
            found.score[:, 0] > EXACT,
            found,
            lambda held: choose(held.posed(strategy=plain).settled(), held, freer=True),
        )

    def under(self, problem: Problem, constraint: Constraint) -> Problem:
        """A fit moves the centre to make up for a phase, so a complex object gets the first one back."""
        first, operator = self.posed.operator, problem.operator
        if constraint == "complex" and self.plan.centre and isinstance(first, Fourier):
            problem = replace(problem, operator=first.resized(operator.shape, operator.grid, real=False))
        return problem.under(constraint)

    def loosened(self, found: Candidates, constraint: Constraint) -> Groups:
        def challenge(held: Candidates) -> Groups:
            problem = self.under(held.problem, constraint)
            rival = self.begin(held.images, problem, self.strategy(problem))
            if held.strategy.SETTLES and self.plan.persistent:
                warm = held.best(2).posed(problem, rival.strategy).shaken().settled()
                rival = rival.joined(warm).best(rival.searches)

            # Searches that disagree predict badly, but a fit near the noise still rules out one far from it.
            decisive = (rival.dispersion < FITS**2) & (held.dispersion > FITS**4)
            wins = decisive | predicts_better(rival, held, freer=True)
            return where(wins, held, lambda _: each(self.improved(rival[wins]), self.tightened))

        # One search of a plain pattern often stalls, and another would double a named solver's cost.
        lone = not found.strategy.SETTLES and isinstance(found.problem.operator, Fourier)
        doubted = self.misfits(found, FITS**4 if lone else FITS)
        if not lone and not (whole := found.problem.likelihood.measured.flatten(1).all(1)).all():
            # Behind a beamstop any object can be made non-negative, in many ways.
            doubted |= ~whole & (found.consensus.spread > TRUSTED)
        return where(doubted, found, challenge)

    def tightened(self, found: Candidates) -> Groups:
        """A looser search may only have been luckier. Then its answer meets a stricter constraint too."""
        place = CONSTRAINTS.index(found.problem.constraint)
        if self.plan.constraint or not place:
            return [found]
        problem = found.problem.under(CONSTRAINTS[place - 1])
        strategy = found.strategy
        if isinstance(strategy, PlugAndPlay | Protocol):
            strategy = self.plan.strategy(problem)
        x = nearly_real(found.x.flatten(0, 1)).view(found.x.shape)
        strict = replace(found, x=x).posed(problem, strategy).settled()
        fits = strict.dispersion < FITS * found.dispersion.clamp_min(1)
        needless = fits & ~predicts_better(found, strict, freer=True)
        return where(needless, found, lambda _: self.tightened(strict[needless]))

    def on_an_unknown_support(self, image: Tensor, problem: Problem) -> Groups:
        """A prior that knows isolated objects needs only a box. Where it fails, shrinkwrap is its rival."""
        grid = problem.operator.grid
        if len(grid) == 3 and min(grid) >= 2 * SMALLEST_SIDE and self.plan.has_a_prior_for(problem):
            return self.on_a_crystal(image, problem)
        if not (
            self.plan.leaves_the_method and pictured(problem) and pictured(box := support.framed(problem))
        ):
            return self.by_shrinkwrap(image, problem)
        found = self.corrected(self.begin(image, box, self.plan.strategy(box, isolated=True)))
        if not self.misfits(found, FITS**4):
            (found,) = self.more_searches(found)
            if found.consensus.spread <= TRUSTED:
                (found,) = choose(found, support.outlined(found), freer=True)
                if not self.misfits(found):
                    return [found]
        return choose(found, self.by_shrinkwrap(image, problem)[0], freer=False)

    def on_a_crystal(self, image: Tensor, problem: Problem) -> Groups:
        """A wrong volume fits a blurred pattern too, so the pattern alone may call for a blur."""
        x = support.sketched(problem, self.plan.seed)
        noisy, blur = with_noise(problem, x), x.real.new_tensor([FIRST_BLUR])
        share = instrument.strongest_blur(noisy, x)[0, 0] if self.plan.blur else 0
        if share <= blur[0, 0]:
            box = support.around(problem, x)
            found = self.corrected(self.begin(image, box, self.plan.strategy(box)))
        if share > blur[0, 0] or (share > FAINT_BLUR and self.misfits(found)):
            found = self.blurred_searches(image, instrument.under_blur(noisy, blur, x), x)
        (found,) = self.more_searches(found)
        (found,) = choose(found, support.outlined(found), freer=True)
        (found,) = each([found], self.without_blur, self.without_denoiser)
        if self.plan.method or not self.misfits(found, FITS**4):
            return [found]
        return choose(found, self.by_shrinkwrap(image, problem)[0], freer=False)

    def blurred_searches(self, image: Tensor, whole: Problem, x: Tensor) -> Candidates:
        """The search before the last fit stays, so that the spread shows what the blur leaves open."""

        def searches(problem: Problem, count: int, turn: int) -> Candidates:
            return self.planned(starts=count).begin(image, problem, self.plan.strategy(problem), turn=turn)

        first = self.planned(background=False).refitted(searches(support.around(whole, x), 1, turn=1))
        whole = replace(whole, likelihood=first.problem.likelihood)
        box = support.around(whole, support.sketched(whole, self.plan.seed))
        earlier = self.refitted(searches(box, 1, turn=2))
        rest = max(1, (self.plan.starts or Strategy.FIRST) - 1)
        return searches(earlier.problem, rest, turn=0).joined(earlier)

    def by_shrinkwrap(self, image: Tensor, problem: Problem) -> Groups:
        """Find one image's support, from a coarse grid up, and go on as with a known one."""
        coarse, *finer = grids(problem)
        (found,) = replace(self, floor=RINGING if finer else self.floor).select(image, coarse)
        for grid in finer:
            found = support.refined(found.best(self.plan.starts or 2 * Strategy.FIRST), grid)
        found, plan = self.corrected(support.on_a_common_support(self.corrected(found))), self.plan

        def anew(problem: Problem) -> Candidates:
            seeds = plan.seeds(0, 2 * Strategy.FIRST)
            return Candidates.begin(image, problem, plan.strategy(problem), seeds).settled()

        (found,) = self.tightened(found)
        # Searches that agree under a strict constraint may still take on a weak phase together.
        for constraint in self.looser_than(found.problem):
            if self.misfits(found):
                loose = found.posed(self.under(found.problem, constraint)).settled(3 * FITTING)
                (found,) = choose(loose, found, freer=True)
        if plan.method:
            return [anew(support.boxed(found.problem))]
        if not plan.persistent:
            return [found]
        (found,) = self.polished(found)
        for _ in range(support.MARGIN):
            (found,) = choose(found.posed(support.widened(found.problem)).settled(), found, freer=True)
        if pictured(found.problem) and found.score[0, 0] > EXACT:
            (found,) = choose(
                found.posed(strategy=plan.strategy(found.problem)).settled(), found, freer=False
            )
            if pictured(boxed := support.boxed(found.problem)):
                (found,) = choose(anew(boxed), found, freer=False)
        return [found]


def _refit(found: Candidates) -> instrument.Refit:
    """Return what lets each image's best object follow a change of the instrument."""
    noise = found.dispersed.likelihood
    support = found.problem.support if found.supports is None else found.supports[:, 0]

    def refit(problem: Problem, x: Tensor) -> Tensor:
        problem = replace(problem.given(gain=noise.gain, read_variance=noise.read_variance), support=support)
        return settle(problem, x, found.strategy.denoiser, FITTING)

    return refit
