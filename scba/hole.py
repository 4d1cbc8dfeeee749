"""The Green's function of one Hamiltonian at any momentum.

Energies are in units of t and ascend; momenta are rows of (kx, ky) in units of π.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .settings import Settings
from .solver import steps
from .solver.mesh import Floats, Integers, locate, mesh
from .solver.self_energy import SelfEnergy, bare_band


class Hole:
    """One hole with the parameters (t′, t″, J), solved up to the top of the settings' window."""

    def __init__(self, params: Floats, settings: Settings) -> None:
        self.params, self.settings = params, settings
        self.on_mesh = SelfEnergy(params, mesh(settings.k_mesh), settings, settings.omega_max)

    def dos(self, omega: Floats) -> Floats:
        return self.on_mesh.dos(omega, self.settings.final_eta)

    def bare(self, k: Floats) -> Floats:
        return bare_band(self.params[0], self.params[1], *np.cos(np.pi * k.T))

    def sigma(self, k: Floats, omega: Floats) -> NDArray[np.complex64]:
        result = np.empty((len(k), len(omega)), np.complex64)
        for solved, which, points in self._solutions(k):
            result[which] = solved.at(omega, points)
        return result

    def green(self, k: Floats, omega: Floats) -> NDArray[np.complex64]:
        inverse = -self.sigma(k, omega)
        inverse += omega + 1j * self.settings.final_eta
        inverse -= self.bare(k)[:, None]
        return np.reciprocal(inverse, out=inverse)

    def lowest_roots(self, k: Floats) -> Floats:
        """E, Z and −Im Σ at the lowest root of ω − ε − Re Σ, even if it lies above the window."""
        result = np.empty((3, len(k)))
        for solved, which, points in self._solutions(k):
            result[:, which] = solved.lowest_roots(points)
            if np.isnan(result[0, which]).any():
                tp, tpp, J = self.params
                top = steps.spectrum_edges(tp, tpp)[1] + 4 * J + 1
                whole = SelfEnergy(self.params, solved.mesh, self.settings, top)
                result[:, which] = whole.lowest_roots(points)
        return result

    def _solutions(self, k: Floats) -> Iterator[tuple[SelfEnergy, Integers, Integers]]:
        settings = self.settings
        for where, which, points in locate(k, settings.k_mesh, settings.q_mesh):
            if where.size == settings.k_mesh and not any(axis.shift for axis in where.axes):
                yield self.on_mesh, which, points
            else:
                yield SelfEnergy(self.params, where, settings, settings.omega_max), which, points
