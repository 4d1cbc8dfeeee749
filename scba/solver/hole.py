"""The Green's function of one Hamiltonian at any momentum.

Energies are in units of t and ascend; momenta are rows of (kx, ky) in units of π.
"""

import numpy as np

from scba.settings import Settings

from . import steps
from .cosets import NO_SHIFT, Coset, cosets
from .kernels.transforms import Field
from .mesh import Floats, Integers, mesh
from .self_energy import SelfEnergy, bare_band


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
        settings = steps.for_single_momenta(self.settings)
        for coset in cosets(k, settings.k_mesh, settings.q_mesh):
            points, copies = _distinct_points(coset)
            solved = self._solved(coset, settings, settings.omega_max)
            result[coset.which] = solved.at(omega, points)[copies]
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
        settings, result = self.settings, np.empty((3, len(k)))
        for coset in cosets(k, settings.k_mesh, settings.q_mesh):
            top = settings.omega_max
            if coset.shift != NO_SHIFT:  # stop soon after the roots of the nearest mesh points
                spacing = 2 / settings.k_mesh
                top = self.lowest_roots((k[coset.which] / spacing).round() * spacing)[0].max() + 0.2
            points, copies = _distinct_points(coset)
            roots = self._solved(coset, settings, top).lowest_roots(points)
            if np.isnan(roots).any():
                tp, tpp, J = self.params
                ceiling = steps.spectrum_edges(tp, tpp)[1] + 4 * J + 1
                roots = self._solved(coset, settings, ceiling).lowest_roots(points)
            result[:, coset.which] = roots[:, copies]
        return result

    def _solved(self, coset: Coset, settings: Settings, top: float) -> SelfEnergy:
        if coset.shift == NO_SHIFT and settings is self.settings and top <= settings.omega_max:
            return self.on_mesh
        return SelfEnergy(self.params, mesh(coset.size, coset.shift), settings, top)


def _distinct_points(coset: Coset) -> tuple[Integers, Integers]:
    """The mesh's points that stand for the momenta, and which of them each momentum takes."""
    points = mesh(coset.size, coset.shift).point_index(*coset.steps.T)
    return np.unique(points, return_inverse=True)
