"""The DOS, the quasiparticle at (π/2,π/2) and A at chosen momenta, for many Hamiltonians.

Energies are in units of t, ω is the hole's energy, and momenta are in units of π.
"""

import numpy as np
from numpy.typing import ArrayLike

from scba.momenta import as_momenta
from scba.results import Spectra
from scba.settings import Settings
from scba.support.resources import require_memory

from .cost import as_params, estimate
from .hole import Hole

_HALF_PI = np.array([[0.5, 0.5]])


def spectra(
    params: ArrayLike, settings: Settings | None = None, k: ArrayLike | None = None
) -> Spectra:
    """Solve the SCBA equations for one row, or many, of (t′, t″, J), on one thread.

    Parameters
    ----------
    params : (N, 3) or (3,)
    settings
        The ``paper`` preset by default.
    k : (K, 2), optional
        Momenta at which to return A(k, ω) too, on the mesh or off it.
    """
    settings = settings or Settings()
    rows, momenta, omega = as_params(params), as_momenta(k), settings.omega
    estimate(rows, settings, momenta)
    size = 4 * len(rows) * len(omega) * (1 + len(momenta))
    require_memory(size, f"the result for {len(rows):,} points", "write it to a store instead")
    dos = np.empty((len(rows), len(omega)), np.float32)
    at_k = np.empty((len(rows), len(momenta), len(omega)), np.float32)
    quasiparticle = np.empty((3, len(rows)))
    for n, row in enumerate(rows):
        hole = Hole(row, settings)
        dos[n] = hole.dos(omega)
        quasiparticle[:, n : n + 1] = hole.lowest_roots(_HALF_PI)
        if len(momenta):
            at_k[n] = -hole.green(momenta, omega).imag / np.pi
    energy, weight, damping = quasiparticle
    return Spectra(rows, omega, dos, energy, weight, damping, momenta, at_k)
