"""The spectra of many Hamiltonians, as the solver returns them and a store holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .hamiltonian import PAPERS

#: What a sweep can keep of the band: its minimum, the masses there, and its width, which is a lower
#: bound if `band_faded` is 1.
BAND = (
    "band_kx",
    "band_ky",
    "band_energy",
    "band_weight",
    "band_mass_light",
    "band_mass_heavy",
    "bandwidth",
    "band_faded",
)


@dataclass(frozen=True)
class Spectra:
    """The results for N points, on P energies and at K momenta.

    Attributes
    ----------
    params : (N, D)
        The values of the parameters `names`, of which t′, t″ and J are the first.
    omega : (P,)
    dos : (N, P)
    qp_energy, qp_weight, qp_damping : (N,)
        The lowest root of ω − ε − Re Σ at (π/2,π/2), and Z and −Im Σ there, at the settings' η.
        They are NaN where that root is no quasiparticle.
    k : (K, 2)
    spectral_function : (N, K, P)
    fixed
        The other parameters that are not at their defaults.
    band
        If it was asked for, an array (N,) for each name in `BAND`.
    """

    params: NDArray[np.float64]
    omega: NDArray[np.float64]
    dos: NDArray[np.float32]
    qp_energy: NDArray[np.float64]
    qp_weight: NDArray[np.float64]
    qp_damping: NDArray[np.float64]
    k: NDArray[np.float64]
    spectral_function: NDArray[np.float32]
    names: tuple[str, ...] = PAPERS
    fixed: Mapping[str, float] = field(default_factory=dict)
    band: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
