"""The classical solvers, by name.

A solver takes a `Problem` and returns one object for each of its rows. Its keyword arguments are the options
that `reconstruct` lets through to it, and their defaults are its paper's protocol.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from deepphasecut.solvers.alternating_ml import alternating_ml
from deepphasecut.solvers.phasecut import phasecut
from deepphasecut.solvers.phaselift import phaselift
from deepphasecut.solvers.phasemax import phasemax
from deepphasecut.solvers.projections import project
from deepphasecut.solvers.red import on_red, prdeep
from deepphasecut.solvers.wirtinger_flow import wirtinger_flow

SOLVERS: dict[str, Callable[..., Tensor]] = {
    "er": partial(project, "er"),
    "gs": partial(project, "er"),  # The problem's constraint is then the object's magnitude.
    "hio": partial(project, "hio"),
    "raar": partial(project, "raar"),
    "phasecut": phasecut,
    "phaselift": phaselift,
    "prdeep": prdeep,
    "on-red": on_red,
    "alternating-ml": alternating_ml,
    "wirtinger-flow": wirtinger_flow,
    "phasemax": phasemax,
}
