"""Check a request, and estimate what it costs, without solving or compiling anything."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scba.errors import InputError
from scba.hamiltonian import Hamiltonian
from scba.momenta import as_momenta
from scba.points import Floats
from scba.settings import Settings
from scba.support.resources import require_memory

from . import steps
from .cosets import NO_SHIFT, cosets

MAX_SECONDS = 3600.0  # for one point
_INTERPRETER_BYTES = 250e6


class Cost(NamedTuple):
    """Rough time on one core of a recent processor, and the peak memory of one process."""

    seconds: float
    memory: float


def estimate(
    params: Any, settings: Settings, k: ArrayLike | None = None, *, band: bool = False
) -> Cost:
    """Estimate the cost of `spectra` for these arguments, or raise `InputError` if it must fail."""
    points, momenta = Hamiltonian.points(params), as_momenta(k)
    if not len(points):
        return Cost(0.0, _INTERPRETER_BYTES)
    hamiltonian = Hamiltonian.of(points)
    seconds, memory = _spectra_cost(hamiltonian, settings, momenta)
    if band:
        more = _band_cost(hamiltonian, settings)
        seconds, memory = seconds + more[0], np.maximum(memory, more[1])
    seconds, memory = (np.broadcast_to(value, len(points)) for value in (seconds, memory))

    worst = int(seconds.argmax())
    what = str(Hamiltonian.of(points[worst])) + f" (point {worst + 1})" * (len(points) > 1)
    advice = "use a larger η, a smaller mesh, a narrower window or a less extreme J"
    require_memory(memory.max(), what, advice)
    if seconds[worst] > MAX_SECONDS:
        hours = seconds[worst] / 3600
        raise InputError(f"{what} needs {hours:,.1f} hours, and the limit is 1; {advice}")
    return Cost(float(seconds.sum()), float(memory.max()) + _INTERPRETER_BYTES)


def _spectra_cost(hamiltonian: Hamiltonian, settings: Settings, k: Floats) -> tuple[Any, Any]:
    seconds, memory = _march_cost(hamiltonian, settings, shifted=False)
    sites = (settings.k_mesh / 4 + 1) ** 2
    seconds += 1e-9 * settings.n_omega * sites
    memory += 20 * settings.n_omega * (len(k) + 8) * _function_count(hamiltonian, settings)
    if not len(k):
        return seconds, memory
    single = steps.for_single_momenta(settings)
    if single is not settings:
        seconds += _march_cost(hamiltonian, single, shifted=False)[0]
    if count := sum(c.shift != NO_SHIFT for c in cosets(k, single.k_mesh, single.q_mesh)):
        each = _march_cost(hamiltonian, single, shifted=True)
        decayed = single.eta * single.k_mesh > 3  # then Σ is interpolated
        solves = min(count / 200, 1 + count / 1000) if decayed else count
        seconds, memory = seconds + solves * each[0], memory + 2 * each[1]
    return seconds, memory


def _band_cost(hamiltonian: Hamiltonian, settings: Settings) -> tuple[Any, Any]:
    """The band's solves take fine steps for only a few J, whatever J is."""
    side = max(settings.k_mesh, 128) / 4 + 1
    start = steps.starting_energy(hamiltonian, settings)
    count = 3 * (hamiltonian.bounds[0] + 2 - start) / steps.coarsest_step(hamiltonian)
    count += (
        1000 + 100 * hamiltonian.phonon_coupling * hamiltonian.phonon_ratio / hamiltonian.magnon_top
    )
    return _cost_of_steps(count * settings.refine, 70 * settings.refine, side**2, side**3)


def _march_cost(hamiltonian: Hamiltonian, settings: Settings, *, shifted: bool) -> tuple[Any, Any]:
    """Seconds and bytes on the k mesh, or on one shifted q mesh."""
    side = settings.q_mesh / 2 if shifted else settings.k_mesh / 4 + 1
    sites, transform = (2 * side**2, 1.3 * side**3) if shifted else (side**2, side**3)
    step = steps.finest_step(hamiltonian, settings)
    taps = hamiltonian.magnon_top / step + 8
    # The fine steps run from the band to the top of the window, or to a root above it.
    bottom = hamiltonian.bounds[0] - 3 * hamiltonian.phonon_coupling
    fine = (np.maximum(settings.omega_max, bottom + 4 + hamiltonian.magnon_top) - bottom) / step
    start = steps.starting_energy(hamiltonian, settings)
    coarse = (bottom - start) / steps.coarsest_step(hamiltonian) * settings.refine
    functions = _function_count(hamiltonian, settings)
    seconds, memory = _cost_of_steps(
        fine + taps + coarse, taps, sites, transform * (1 + functions) / 2
    )
    return seconds, memory * functions


def _cost_of_steps(count: Any, taps: Any, sites: float, transform: Any) -> tuple[Any, Any]:
    seconds = 4e-4 + count * (1.7e-10 * transform + sites * (4e-9 + 4e-11 * taps) + 1e-6)
    return seconds, 8 * sites * (count + 6 * taps + 200)


def _function_count(hamiltonian: Hamiltonian, settings: Settings) -> Any:
    """How many functions of k and ω the march keeps."""
    return 1 + 2 * (settings.particle == "electron") + (hamiltonian.ising > 0)
