"""The DOS, the quasiparticle at (π/2,π/2) and A at chosen momenta, for many Hamiltonians.

Energies are in units of t, ω is the hole's energy, and momenta are in units of π.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .cost import as_momenta, as_params, estimate
from .errors import require_memory
from .hole import Hole
from .settings import Settings

_HALF_PI = np.array([[0.5, 0.5]])


@dataclass(frozen=True)
class Spectra:
    """The results for N points, on P energies and at K momenta.

    Attributes
    ----------
    params : (N, 3)
        t′, t″ and J.
    omega : (P,)
    dos : (N, P)
    qp_energy, qp_weight, qp_damping : (N,)
        The lowest root of ω − ε − Re Σ at (π/2,π/2), and Z and −Im Σ there, at the settings' η.
    k : (K, 2)
    spectral_function : (N, K, P)
    """

    params: NDArray[np.float64]
    omega: NDArray[np.float64]
    dos: NDArray[np.float32]
    qp_energy: NDArray[np.float64]
    qp_weight: NDArray[np.float64]
    qp_damping: NDArray[np.float64]
    k: NDArray[np.float64]
    spectral_function: NDArray[np.float32]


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
