"""The Green's function of one Hamiltonian at any momentum.

Energies are in units of t and ascend; momenta are rows of (kx, ky) in units of π.
"""

import numpy as np

from .settings import Settings
from .solver import steps
from .solver.lattice import Field
from .solver.mesh import NO_SHIFT, Floats, Place, locate, mesh
from .solver.self_energy import SelfEnergy, bare_band


class Hole:
    """One hole with the parameters (t′, t″, J), solved up to the top of the settings' window."""

    def __init__(self, params: Floats, settings: Settings) -> None:
        self.params, self.settings = params, settings
        whole = mesh(settings.k_mesh, NO_SHIFT)
        self.on_mesh = SelfEnergy(params, whole, settings, settings.omega_max)

    def dos(self, omega: Floats) -> Floats:
        return self.on_mesh.dos(omega, self.settings.final_eta)

    def bare(self, k: Floats) -> Floats:
        return bare_band(self.params[0], self.params[1], *np.cos(np.pi * k.T))

    def sigma(self, k: Floats, omega: Floats) -> Field:
        result = np.empty((len(k), len(omega)), np.complex64)
        for place in locate(k, self.settings.k_mesh, self.settings.q_mesh):
            solved = self._solved(place, self.on_mesh.top)
            result[place.which] = solved.at(omega, place.points)[place.copies]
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
        result = np.empty((3, len(k)))
        for place in locate(k, self.settings.k_mesh, self.settings.q_mesh):
            top = self.on_mesh.top
            if place.shift != NO_SHIFT:  # stop soon after the roots of the nearest mesh points
                spacing = 2 / self.settings.k_mesh
                top = self.lowest_roots((k[place.which] / spacing).round() * spacing)[0].max() + 0.2
            roots = self._solved(place, top).lowest_roots(place.points)
            if np.isnan(roots).any():
                tp, tpp, J = self.params
                ceiling = steps.spectrum_edges(tp, tpp)[1] + 4 * J + 1
                roots = self._solved(place, ceiling).lowest_roots(place.points)
            result[:, place.which] = roots[:, place.copies]
        return result

    def _solved(self, place: Place, top: float) -> SelfEnergy:
        if place.shift == NO_SHIFT and top <= self.on_mesh.top:
            return self.on_mesh
        return SelfEnergy(self.params, mesh(place.size, place.shift), self.settings, top)
