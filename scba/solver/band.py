"""The quasiparticle band: the lowest root E(k) of ω − ε_k − Re Σ, in units of t."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scba.settings import Settings

from . import steps
from .cost import estimate
from .hole import Hole
from .mesh import Floats

BAND_ETA = 0.01  # Z depends on η, so the band is solved at this η or less


@dataclass(frozen=True)
class Band:
    """The quasiparticle at some momenta. The arrays share one shape; `k` adds an axis of 2.

    Attributes
    ----------
    energy, weight, damping
        E, Z and −Im Σ at the lowest root. Even a sharp pole has a damping of η(1/Z − 1).
    well_defined
        Whether the root is a quasiparticle: 0 < Z ≤ 1, its own half-width Z(η + damping) − η is
        below J/2, and it lies within 4J of the band's minimum. Elsewhere Z means nothing.
    """

    k: Floats
    energy: Floats
    weight: Floats
    damping: Floats
    well_defined: NDArray[np.bool_]


@dataclass(frozen=True)
class BandMinimum:
    """The hole's ground state, which is the top of the valence band.

    Attributes
    ----------
    k, energy, weight
        One of the equivalent momenta, with E and Z there.
    masses
        The light and the heavy effective mass, in units of ħ²/(t a²). A flat direction has an
        infinite mass; they are NaN if the quasiparticle is not well defined around the minimum.
    directions : (2, 2)
        The unit vector of each mass, as rows.
    """

    k: Floats
    energy: float
    weight: float
    masses: Floats
    directions: Floats


class BandSolver:
    """Finds the band of one Hamiltonian on the whole mesh, and at any other momenta."""

    def __init__(self, params: Floats, settings: Settings) -> None:
        eta = min(settings.eta, BAND_ETA)
        bottom, top = steps.spectrum_edges(*params[:2])
        self.settings = replace(
            settings, eta=eta, final_eta=eta, omega_min=bottom, omega_max=top, n_omega=2
        )
        estimate(params, self.settings)
        self._hole = Hole(params, self.settings)
        self._k = mesh_momenta(settings.k_mesh)
        self._roots = self._hole.lowest_roots(self._k.reshape(-1, 2))
        self.on_mesh = self._band(self._k, self._roots)

    def at(self, k: Floats) -> Band:
        return self._band(k, self._hole.lowest_roots(k))

    def _band(self, k: Floats, roots: Floats) -> Band:
        energy, weight, damping = roots.reshape(3, *k.shape[:-1])
        eta, J = self.settings.eta, self._hole.params[2]
        sharp = (weight > 0) & (weight <= 1) & (weight * (eta + damping) - eta < J / 2)
        return Band(k, energy, weight, damping, sharp & (energy < self._roots[0].min() + 4 * J))

    def minimum(self) -> BandMinimum:
        """Refine the lowest point of the mesh with a paraboloid through its neighbours."""
        band, size = self.on_mesh, self.settings.k_mesh
        # Of the equivalent minima, take the one with 0 ≤ ky ≤ kx and kx + ky ≤ π.
        kx, ky = band.k[..., 0], band.k[..., 1]
        wedge = (ky >= 0) & (ky <= kx) & (kx + ky <= 1 + 1e-9)
        at = np.unravel_index(np.where(wedge, band.energy, np.inf).argmin(), wedge.shape)
        # Neighbours a whole q spacing apart see the same magnons, so their errors cancel.
        stride = size // self.settings.q_mesh * max(1, self.settings.q_mesh // 64)
        around = np.ix_(*((i + stride * np.arange(-1, 2)) % size for i in at))
        e = band.energy[around]
        slope = np.array([e[2, 1] - e[0, 1], e[1, 2] - e[1, 0]]) / 2
        mixed = (e[2, 2] + e[0, 0] - e[2, 0] - e[0, 2]) / 4
        curvature = np.diag([np.diff(e[:, 1], 2)[0], np.diff(e[1], 2)[0]]) + mixed * (1 - np.eye(2))
        values, vectors = np.linalg.eigh(curvature)
        move, masses = np.zeros(2), np.full(2, np.nan)
        if band.well_defined[around].all():
            spacing = 2 * np.pi * stride / size
            masses = np.divide(spacing**2, values, out=np.full(2, np.inf), where=values > 0)
            if values[0] > 0:
                move = np.clip(-np.linalg.solve(curvature, slope), -1, 1)
        energy = e[1, 1] + slope @ move + move @ curvature @ move / 2
        directions = vectors.T[::-1] * np.where(vectors[0, ::-1] < 0, -1, 1)[:, None]
        k = (band.k[at] + move * 2 * stride / size).round(6) + 0.0
        return BandMinimum(k, float(energy), float(band.weight[at]), masses[::-1], directions)


def mesh_momenta(size: int) -> Floats:
    """The mesh's momenta in units of π, from −1 up to 1, with shape (kx, ky, 2)."""
    axis = np.arange(-size // 2, size // 2) * 2 / size
    return np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
