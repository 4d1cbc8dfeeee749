"""The spectra of many Hamiltonians, as the solver returns them and a store holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .hamiltonian import PAPERS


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
    k : (K, 2)
    spectral_function : (N, K, P)
    fixed
        The other parameters that are not at their defaults.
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
