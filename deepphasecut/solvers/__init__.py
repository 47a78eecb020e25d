"""The classical solvers, by name.

A solver takes a `Problem` and returns one object for each of its rows. Its keyword arguments are the options
that `reconstruct` lets through to it, and their defaults are its paper's protocol.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from deepphasecut.solvers import alternating_ml, phasecut, phaselift, phasemax, red, wirtinger_flow
from deepphasecut.solvers.projections import project

SOLVERS: dict[str, Callable[..., Tensor]] = {
    "er": partial(project, "er"),
    "gs": partial(project, "er"),  # The problem's constraint is then the object's magnitude.
    "hio": partial(project, "hio"),
    "hio-raar": partial(project, "hio", closing=50),
    "raar": partial(project, "raar"),
    "phasecut": phasecut.phasecut,
    "phaselift": phaselift.phaselift,
    "prdeep": red.prdeep,
    "on-red": red.on_red,
    "alternating-ml": alternating_ml.alternating_ml,
    "wirtinger-flow": wirtinger_flow.wirtinger_flow,
    "phasemax": phasemax.phasemax,
}
