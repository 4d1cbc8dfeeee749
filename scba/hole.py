"""The Green's function of one Hamiltonian at any momentum.

Energies are in units of t and ascend; momenta are rows of (kx, ky) in units of π.
"""

import numpy as np

from .settings import Settings
from .solver import steps
from .solver.lattice import Field
from .solver.mesh import Floats, Mesh, locate, mesh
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

    def sigma(self, k: Floats, omega: Floats) -> Field:
        result = np.empty((len(k), len(omega)), np.complex64)
        for where, which, points in locate(k, self.settings.k_mesh, self.settings.q_mesh):
            distinct, copies = np.unique(points, return_inverse=True)
            result[which] = self._solved(where, self.on_mesh.top).at(omega, distinct)[copies]
        return result

    def green(self, k: Floats, omega: Floats) -> Field:
        return self.dyson(k, omega, self.sigma(k, omega))

    def dyson(self, k: Floats, omega: Floats, sigma: Field) -> Field:
        """G = 1 / (ω + iη_final − ε_k − Σ)."""
        inverse = -sigma
        inverse += omega + 1j * self.settings.final_eta
        inverse -= self.bare(k)[:, None]
        return np.reciprocal(inverse, out=inverse)

    def lowest_roots(self, k: Floats) -> Floats:
        """E, Z and −Im Σ at the lowest root of ω − ε − Re Σ, even if it lies above the window."""
        tp, tpp, J = self.params
        ceiling = steps.spectrum_edges(tp, tpp)[1] + 4 * J + 1
        result = np.empty((3, len(k)))
        for where, which, points in locate(k, self.settings.k_mesh, self.settings.q_mesh):
            top = self.settings.omega_max
            if where.shifted:  # stop soon after the roots of the nearest points of the mesh
                spacing = 2 / self.settings.k_mesh
                top = self.lowest_roots((k[which] / spacing).round() * spacing)[0].max() + 0.2
            distinct, copies = np.unique(points, return_inverse=True)
            roots = self._solved(where, top).lowest_roots(distinct)
            if np.isnan(roots).any():
                roots = self._solved(where, ceiling).lowest_roots(distinct)
            result[:, which] = roots[:, copies]
        return result

    def _solved(self, where: Mesh, top: float) -> SelfEnergy:
        if not where.shifted and top <= self.on_mesh.top:
            return self.on_mesh
        return SelfEnergy(self.params, where, self.settings, top)
