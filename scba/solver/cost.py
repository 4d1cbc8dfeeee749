"""Check a request, and estimate what it costs, without solving or compiling anything."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.errors import InputError
from scba.momenta import as_momenta
from scba.settings import Settings
from scba.support.resources import require_memory

from . import steps
from .cosets import NO_SHIFT, cosets

MAX_COUPLING = 100.0  # of |t′|, |t″| and J, in units of t
MAX_SECONDS = 3600.0  # for one point
_INTERPRETER_BYTES = 250e6


class Cost(NamedTuple):
    """Rough time on one core of a recent processor, and the peak memory of one process."""

    seconds: float
    memory: float


def as_params(params: ArrayLike) -> NDArray[np.float64]:
    """Return rows of (t′, t″, J), or say which row cannot be solved."""
    rows = _as_rows(params, 3, "parameters (t′, t″, J)")
    problems = {
        "J must be positive": ~(rows[:, 2] > 0),
        f"t′, t″ and J must be at most {MAX_COUPLING:g} t": np.abs(rows).max(axis=1) > MAX_COUPLING,
    }
    for problem, bad in problems.items():
        if bad.any():
            raise InputError(f"{problem}; got {_describe(rows, int(bad.argmax()))}")
    return rows


def estimate(params: ArrayLike, settings: Settings, k: ArrayLike | None = None) -> Cost:
    """Estimate the cost of `spectra` for these arguments, or raise `InputError` if it must fail."""
    rows, momenta = as_params(params), as_momenta(k)
    if not len(rows):
        return Cost(0.0, _INTERPRETER_BYTES)
    side = settings.k_mesh / 4 + 1
    seconds, memory = _march_cost(rows, settings, side**2, side**3)
    seconds += 1e-9 * settings.n_omega * side**2
    memory += 20 * settings.n_omega * (len(momenta) + 8)

    single = steps.for_single_momenta(settings)
    shifted = sum(c.shift != NO_SHIFT for c in cosets(momenta, single.k_mesh, single.q_mesh))
    if len(momenta) and single is not settings:
        side = single.k_mesh / 4 + 1
        seconds += _march_cost(rows, single, side**2, side**3)[0]
    if shifted:
        side = single.q_mesh / 2
        each = _march_cost(rows, single, 2 * side**2, 1.3 * side**3)
        seconds, memory = seconds + shifted * each[0], memory + each[1]

    worst = int(seconds.argmax())
    step = steps.finest_step(rows[worst, 2], settings)
    what = f"{_describe(rows, worst)}, with an energy step of {step:.2g},"
    advice = "use a larger η, a smaller mesh, a narrower window or a less extreme J"
    require_memory(memory.max(), what, advice)
    if seconds[worst] > MAX_SECONDS:
        hours = seconds[worst] / 3600
        raise InputError(f"{what} needs {hours:,.1f} hours, and the limit is 1; {advice}")
    return Cost(float(seconds.sum()), float(memory.max()) + _INTERPRETER_BYTES)


def _march_cost(
    rows: NDArray[np.float64], settings: Settings, sites: float, transform: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Seconds and bytes for each row, on a mesh of `sites` with transforms of that size."""
    tp, tpp, J = rows.T
    step = steps.finest_step(J, settings)
    bottom, top = steps.spectrum_edges(tp, tpp)
    taps = 2 * J / step + 8
    # The fine steps run from the band to the top of the window, or to a root above it.
    fine = (np.maximum(settings.omega_max, top + 2 * J) - bottom) / step + taps
    coarse = (bottom - steps.starting_energy(tp, tpp, J, settings)) / steps.coarsest_step(J)
    count = fine + coarse * settings.refine
    seconds = 4e-4 + count * (2.5e-10 * transform + sites * (6e-9 + 6e-11 * taps) + 1e-6)
    return seconds, 8 * sites * (count + 6 * taps + 200)


def _as_rows(values: ArrayLike, width: int, what: str) -> NDArray[np.float64]:
    try:
        rows = np.array(values, dtype=np.float64, ndmin=2)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected rows of {width} numbers as {what}: {error}") from error
    if rows.size == 0:
        return np.empty((0, width))
    if rows.shape[1:] != (width,):
        raise InputError(f"expected rows of {width} numbers as {what}; got shape {rows.shape}")
    finite = np.isfinite(rows).all(axis=1)
    if not finite.all():
        row = int(finite.argmin())
        raise InputError(f"the {what} must be finite; row {row + 1} is {tuple(rows[row].tolist())}")
    return rows


def _describe(rows: NDArray[np.float64], row: int) -> str:
    where = f" (point {row + 1})" if len(rows) > 1 else ""
    return "t′ = {:g}, t″ = {:g}, J = {:g}".format(*rows[row]) + where
