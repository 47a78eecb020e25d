"""Whether an object can be trusted, judged without the truth, and if not, why."""

import torch
from torch import Tensor

from deepphasecut.physics.likelihood import TINY
from deepphasecut.physics.operators import CodedDiffraction, Fourier, energy
from deepphasecut.physics.problem import Problem
from deepphasecut.search.candidates import FITS, Candidates
from deepphasecut.search.plan import Plan

TRUSTED = 0.17
"""The estimated error up to which an object has converged: as far from a good 0.1 as from a wrong 0.3."""


def causes(found: Candidates, x: Tensor, error: Tensor, plan: Plan) -> tuple[str, ...]:
    """Return the first reason against each image, or "" if there is none."""
    problem, doubtful = found.problem, ~(error < TRUSTED)
    plain = isinstance(problem.operator, Fourier) and problem.object_magnitude is None
    size = (
        " If the object is not half the size of the pattern, give shape= or support='auto'."
        * plan.assumed_shape
    )
    free = plan.shrinkwrap is not None or (plain and plan.assumed_shape and problem.constraint == "complex")
    tests = [
        (
            problem.likelihood.signal.flatten(1).amax(1) <= 0,
            "The pattern is blank: none of its valid pixels is above zero.",
        ),
        *_undetermined(problem, plain),
        (
            plain and bool(doubtful.any()) and doubtful & _squared_twice(problem),
            "The values look like intensities, but were taken for amplitudes. "
            "Give kind='intensity' (--kind intensity).",
        ),
        (
            free and _phaseless(problem, x),
            "The object's transform has almost no phase, as when an ordinary picture is taken for a pattern, "
            "or intensities for amplitudes (--kind intensity).",
        ),
        (
            doubtful & (found.dispersion > FITS**2),
            f"The object leaves much more than noise unexplained. More starts may help.{size}",
        ),
        (
            plain and found.searches == 1 and doubtful,
            "A single search can't be checked at this noise level. By default, several are compared.",
        ),
        (
            doubtful,
            "Noise, missing pixels or searches that disagree leave the object uncertain by over "
            f"{TRUSTED:.0%}.{size}",
        ),
    ]
    failed = torch.stack([torch.as_tensor(test, device=x.device).expand(len(x)) for test, _ in tests], 1)
    return tuple(tests[row.index(True)][1] if True in row else "" for row in failed.tolist())


def _undetermined(problem: Problem, plain: bool) -> list[tuple[Tensor | bool, str]]:
    """Return the ways in which a measurement may leave its object open, however well that fits."""
    operator, scarce = problem.operator, "Too few rows"
    if isinstance(operator, Fourier | CodedDiffraction):
        scarce = (
            "Too little oversampling"
            if isinstance(operator, Fourier)
            else "Too few masks, or too few that differ"
        )
    # With the object's magnitude, one whole pattern has just as many equations as there are phases.
    too_few = problem.redundancy <= 1 if problem.object_magnitude is None else problem.redundancy < 1
    return [
        (
            isinstance(operator, CodedDiffraction) and not operator.lit,
            "Some pixels are 0 in every mask, so nothing measures them.",
        ),
        (
            plain and sum(side > 1 for side in operator.shape) < 2,
            "Many 1-D signals share one Fourier magnitude. Masks tell them apart.",
        ),
        (
            too_few,
            f"{scarce}: it takes more independent measurements than unknowns.",
        ),
    ]


def _squared_twice(problem: Problem) -> Tensor:
    """Tell where the roots of the intensities are far better band-limited, as only true intensities are."""
    likelihood = problem.likelihood

    def aliasing(values: Tensor, axis: int) -> Tensor:
        """Return the share at the longest lag, in the brightest whole lines."""
        share = energy(torch.fft.rfft(values, dim=axis).select(axis, -1)) / values.square().sum(
            axis
        ).clamp_min(TINY)
        light = (values.sum(axis) * likelihood.measured.all(axis)).reshape(len(values), -1)
        brightest = light >= light.quantile(0.9, 1, keepdim=True)
        return torch.where(brightest, share.reshape(light.shape), torch.nan).nanmedian(1).values

    intensity = likelihood.intensity.clamp_min(0)
    tests = [
        aliasing(intensity.sqrt(), axis) < aliasing(intensity, axis) / 4 for axis in problem.operator.axes
    ]
    return torch.stack(tests).all(0)


def _phaseless(problem: Problem, x: Tensor) -> Tensor:
    """Any picture is the pattern of a point in a faint halo, and any intensity that of an autocorrelation."""
    spectrum = torch.fft.fftn(x, [2 * side for side in x.shape[1:]], problem.operator.axes)
    spectrum = spectrum / spectrum.abs().sqrt().clamp_min(TINY)
    peak = torch.fft.ifftn(spectrum, dim=problem.operator.axes).abs().flatten(1).amax(1)
    return peak > 0.9 * spectrum.abs().flatten(1).mean(1)
