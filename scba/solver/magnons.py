"""The magnons of a Hamiltonian on the q mesh, as the march takes them.

The vertex is M²/16 = v² γ²_k + 2uv γ_k γ_{k−q} + u² γ²_{k−q}. Tap m of a filter is the real-space
transform of one of these coefficients times the weight of the point m steps back in G(ω − ω_q).

The filters leave out q = 0 and (π,π). Where those have an energy they couple each k to itself, and
u² and v² may be huge and cancel, so they are added in momentum space as a `GapMode`.
"""

import math
from functools import lru_cache

import numpy as np

from scba.hamiltonian import Hamiltonian

from .cosets import NO_SHIFT
from .kernels.filters import Filters, build
from .kernels.interpolation import NODES, weights
from .kernels.ladders import GapMode
from .kernels.simd import NO_ROW, NO_ROWS, Field, Floats, Indices, packed
from .mesh import Mesh, mesh

_ORIGIN = (1.0, 1.0)  # the cosines of q = 0
_MAX_LEVELS = 48
NO_GAP_MODE = GapMode(0.0, NO_ROW, np.empty(0, np.int64), NO_ROWS, NO_ROWS)


class MagnonModes:
    """The magnons on a q mesh, acting on the hole's mesh.

    Attributes
    ----------
    flips
        ⟨v²⟩ over the modes of the filters.
    gap
        The energy at q = 0.
    """

    def __init__(self, hamiltonian: Hamiltonian, hole: Mesh, q_mesh: int) -> None:
        self._hole, self._momenta = hole, mesh(q_mesh, NO_SHIFT)
        cos, share = self._momenta.cos, self._momenta.weight
        omega, u, v = hamiltonian.magnons(cos)
        self.gap = float(omega[0])
        counted = share > 0
        counted[0] = False
        self._omega = np.where(counted, omega, omega[counted].max())
        coefficients = [v**2, u**2]
        over_gamma = -hamiltonian.spin_waves(_ORIGIN)[1] / self._omega  # 2uv/γ, since B ∝ γ
        if np.abs(over_gamma + v**2 + u**2)[counted].max() > 1e-9:  # else a transform is saved
            coefficients.append(over_gamma)
        self._coefficients = 16 * counted * np.array(coefficients)
        self._pairs = self._coefficients.astype(np.float32).repeat(2, axis=1).view(np.complex64)
        self.flips = float(self._coefficients[0] @ share) / 16
        if self.gap:
            self._gap_coupling = share[0] * hamiltonian.vertex(hole.cos, _ORIGIN, hole.cos) ** 2

    def histogram(self, step: float) -> Floats:
        """The sum of u² over the modes nearest to each multiple of `step`."""
        weights = self._coefficients[1] / 16 * self._momenta.weight
        return np.bincount(np.rint(self._omega / step).astype(int), weights).astype(float)

    def filters(self, step: float, depth: float) -> Filters:
        """Build the filters for an energy step, with the interpolation's poles at `depth`."""
        hole, momenta = self._hole, self._momenta
        lattice = momenta.lattice, momenta.field, _sources(hole, momenta)
        return build(-self._omega / step, depth, self._pairs, *lattice, hole.site_count)

    def gap_mode(self, step: float, depth: float, eta: float, rest: Field) -> GapMode:
        """The mode at q = 0, with as many levels as it takes to be stable."""
        # Each level multiplies an error by M²G² at most, and extrapolating does so by up to 2⁸.
        gain = self._gap_coupling.max() / eta**2
        enough = math.log(1e-6) / math.log(gain + 1e-300) if gain < 1 else math.inf
        levels = math.ceil(min(NODES / 2 * step / self.gap, enough, _MAX_LEVELS))
        places = -self.gap / step * np.arange(1, levels + 1)
        of_rest = weights(places[:-1], -(2**62), 0, depth)
        of_sigma = weights(places[-1:], -(2**62), -1, depth)
        firsts, shares = map(np.concatenate, zip(of_rest, of_sigma, strict=True))
        return GapMode(self.gap, packed((1 + 1j) * self._gap_coupling), firsts, shares, rest)


@lru_cache(maxsize=32)
def _sources(hole: Mesh, momenta: Mesh) -> Indices:
    """For each site of the three fields, its place in those of the q mesh's smaller lattice."""
    if hole is momenta:
        return np.empty(0, np.uint64)
    sources = np.full((3, hole.field), 3 * momenta.field, np.uint64)
    for field, sublattice in enumerate((0, 1, 0)):
        index = momenta.site_index(*hole.sites(sublattice))
        sources[field, : len(index)] = field * momenta.field + index
    return sources.ravel()
