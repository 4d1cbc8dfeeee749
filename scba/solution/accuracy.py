"""The numerical error of a solution, from a second one on another mesh."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba.errors import InputError
from scba.settings import MAX_MESH, Settings

# Halving a mesh multiplies its error by 4 or more, until the energy step's error takes over.
_GAIN_PER_DOUBLING = 4
_STEP_ERROR = 1e-4  # of a spectrum's peak, or of the band minimum's distance from zero

Observed = tuple[Any, ...]  # a value for each of the errors in `NumericalError`


@dataclass(frozen=True)
class NumericalError:
    """The largest errors against an infinite mesh and a vanishing step, in the solution's units.

    Those of the band include what is left from taking its η to 0.

    Attributes
    ----------
    dos, spectral_function
        At any energy; A is checked at G, X and S.
    band_minimum, weight, masses
        Of the energy, Z and the two masses at the band's minimum.
    measured
        Whether these come from a finer mesh, step and η, rather than being estimated.
    """

    dos: float
    spectral_function: float
    band_minimum: float
    weight: float
    masses: NDArray[np.float64]
    bandwidth: float
    measured: bool


def numerical_error(
    observe: Callable[[Settings, float], Observed],
    of_eta: Observed,
    settings: Settings,
    measure: bool,
) -> NumericalError:
    """Compare what `observe` gives for `settings` and for a second mesh.

    Its second argument is how much finer that is. `of_eta` is the band's estimate of its own error.
    """
    ratio = settings.k_mesh // settings.q_mesh
    measure = measure or settings.q_mesh < 8
    if measure and 2 * settings.k_mesh > MAX_MESH:
        raise InputError(f"measuring the error doubles the k mesh, past its limit of {MAX_MESH}")
    q_mesh = 2 * settings.q_mesh if measure else settings.q_mesh // 4 * 2
    refine = min(2 * settings.refine, 64) if measure else settings.refine
    other = replace(settings, k_mesh=ratio * q_mesh, q_mesh=q_mesh, refine=refine)
    errors = []
    pairs = observe(settings, 1), observe(other, 2 if measure else 0.5)
    for own, theirs, known in zip(*pairs, of_eta, strict=True):
        with np.errstate(invalid="ignore"):  # a flat direction's mass is infinite in both
            error = np.where(own == theirs, 0, np.abs(own - theirs))
        if measure:  # the finer solution has its own error from η
            error = error + known / _GAIN_PER_DOUBLING
        else:
            error = error / (_GAIN_PER_DOUBLING - 1) + _STEP_ERROR * np.abs(own) + known
        errors.append(error)
    dos, spectra, minimum, weight, masses, width = errors
    return NumericalError(
        float(dos.max()),
        float(spectra.max()),
        float(minimum),
        float(weight),
        masses,
        float(width),
        measure,
    )
