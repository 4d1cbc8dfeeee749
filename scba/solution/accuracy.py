"""The numerical error of a solution, from a second one on another mesh."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scba.errors import InputError
from scba.settings import MAX_MESH, Settings

# Halving a mesh multiplies its error by 4 or more, until the energy step's error takes over.
_GAIN_PER_DOUBLING = 4
_STEP_ERROR = 1e-4  # of a spectrum's peak, or of the band minimum's distance from zero


@dataclass(frozen=True)
class NumericalError:
    """The largest errors against an infinite mesh and a vanishing step, in the solution's units.

    Attributes
    ----------
    dos, spectral_function
        At any energy; A is checked at G, X and S.
    band_minimum
        Of its energy.
    measured
        Whether these come from a finer mesh and step, rather than an estimate from a coarser mesh.
    """

    dos: float
    spectral_function: float
    band_minimum: float
    measured: bool


def numerical_error(
    observe: Callable[[Settings], tuple[Any, Any, Any]], settings: Settings, measure: bool
) -> NumericalError:
    """Compare what `observe` gives for `settings` and for a second mesh."""
    ratio = settings.k_mesh // settings.q_mesh
    measure = measure or settings.q_mesh < 8
    if measure and 2 * settings.k_mesh > MAX_MESH:
        raise InputError(f"measuring the error doubles the k mesh, past its limit of {MAX_MESH}")
    q_mesh = 2 * settings.q_mesh if measure else settings.q_mesh // 4 * 2
    refine = min(2 * settings.refine, 64) if measure else settings.refine
    other = replace(settings, k_mesh=ratio * q_mesh, q_mesh=q_mesh, refine=refine)
    errors = []
    for own, theirs in zip(observe(settings), observe(other), strict=True):
        error = np.abs(own - theirs).max()
        if not measure:
            error = error / (_GAIN_PER_DOUBLING - 1) + _STEP_ERROR * np.abs(own).max()
        errors.append(float(error))
    return NumericalError(errors[0], errors[1], errors[2], measure)
