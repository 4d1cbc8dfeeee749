"""The DOS, the quasiparticle at (π/2,π/2) and A at chosen momenta, for many Hamiltonians.

Energies are in units of t, ω is the hole's energy, and momenta are in units of π.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scba.hamiltonian import Hamiltonian
from scba.momenta import as_momenta
from scba.results import BAND, Spectra
from scba.settings import Settings
from scba.support.resources import require_memory

from .band import BandSolver, band_mesh
from .cost import estimate
from .hole import Hole


def spectra(
    params: Any, settings: Settings | None = None, k: ArrayLike | None = None, *, band: bool = False
) -> Spectra:
    """Solve the SCBA equations for one Hamiltonian or many, on one thread.

    Parameters
    ----------
    params
        Rows of (t′, t″, J), or any parameters by name: a `Hamiltonian`, a mapping of numbers or
        arrays, a list of either, or a DataFrame.
    settings
        The ``paper`` preset by default.
    k : (K, 2), optional
        Momenta at which to return A(k, ω) too, on the mesh or off it.
    band
        Also find each band's minimum, masses and width.
    """
    settings = settings or Settings()
    points, momenta, omega = Hamiltonian.points(params), as_momenta(k), settings.omega
    estimate(points, settings, momenta, band=band)
    size = 4 * len(points) * len(omega) * (1 + len(momenta))
    require_memory(size, f"the result for {len(points):,} points", "write it to a store instead")
    dos = np.empty((len(points), len(omega)), np.float32)
    at_k = np.empty((len(points), len(momenta), len(omega)), np.float32)
    quasiparticle, bands = np.empty((3, len(points))), np.empty((len(BAND), len(points)))
    for n in range(len(points)):
        hamiltonian = Hamiltonian.of(points[n])
        hole = Hole(hamiltonian, settings)
        dos[n] = hole.dos(omega)
        if len(momenta):
            at_k[n] = -hole.green(momenta, omega).imag / np.pi
        quasiparticle[:, n] = hole.quasiparticle()
        if band:
            found = BandSolver(hamiltonian, band_mesh(settings.k_mesh), settings.refine)
            lowest, faded = found.minimum, found.on_mesh.faded.any()
            bands[:, n] = (
                *lowest.k,
                lowest.energy,
                lowest.weight,
                *lowest.masses,
                found.width,
                faded,
            )
    energy, weight, damping = quasiparticle
    results = dos, energy, weight, damping, momenta, at_k
    of_band = dict(zip(BAND, bands, strict=True)) if band else {}
    return Spectra(points.values, omega, *results, points.names, points.fixed, of_band)
