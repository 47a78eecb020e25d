"""What a search that is stopped has to show."""

from dataclasses import dataclass, replace

import torch

from deepphasecut.physics.problem import Problem
from deepphasecut.search.assessment import assess
from deepphasecut.search.candidates import Candidates
from deepphasecut.search.pipeline import in_the_middle
from deepphasecut.search.plan import Plan
from deepphasecut.search.result import Result
from deepphasecut.search.strategies import Strategy

UNFINISHED = "Unfinished: the job was stopped. Give this result as --init to go on from it."


class _AsItIs(Strategy):
    SETTLES, LAST = False, 0


@dataclass
class BestSoFar:
    """Of one image's searches on its whole pattern."""

    problem: Problem
    found: Candidates | None = None

    def note(self, found: Candidates) -> None:
        whole = found.problem.operator.grid == self.problem.operator.grid and found.searches > 1
        if whole and (self.found is None or found.score[0, 0] < self.found.score[0, 0]):
            self.found = found

    @torch.no_grad()
    def result(self, plan: Plan) -> Result | None:
        """Assess them with no more searching, as a scheduler leaves little time."""
        if self.found is None:
            return None
        result = assess(replace(self.found.best(2), strategy=_AsItIs(self.found.strategy.name)), plan)
        result = replace(result, converged=torch.zeros_like(result.converged), causes=(UNFINISHED,))
        return in_the_middle(result, self.problem.operator.shape)
