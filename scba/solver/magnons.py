"""The magnons, as filters along the energy axis on each site.

With ν = √(1 − γ_q²), the vertex is M²/16 = v² γ²_k + 2uv γ_k γ_{k−q} + u² γ²_{k−q}, where
v² = (1/ν − 1)/2, 2uv = −γ_q/ν and u² = (1/ν + 1)/2. Tap m of a filter is the real-space transform
of its coefficient times the weight of the point m steps back in G(ω − 2Jν).
"""

from functools import lru_cache

import numpy as np

from scba.support.jit import kernel

from .cosets import NO_SHIFT
from .kernels.interpolation import NODES, weights
from .kernels.march import BLOCK, Filters
from .kernels.simd import LANES, empty, load, pairs, store, zeros
from .kernels.transforms import add_hop, scratch_for, transform
from .mesh import Floats, Indices, Mesh, Stencil, Transform, mesh


@lru_cache(maxsize=32)
def _magnons(q_mesh: int) -> tuple[Floats, Floats]:
    """ν, and the coefficients 16v² and 16u²; they are zero at q = 0 and (π,π)."""
    momenta = mesh(q_mesh, NO_SHIFT)
    nu = np.sqrt(1 - momenta.cos.mean(axis=0) ** 2)
    counted = (nu > 0) & (momenta.weight > 0)
    nu[~counted] = 1.0
    return nu, 8 * counted * (1 / nu + np.array([[-1], [1]]))


@lru_cache(maxsize=32)
def _sources(hole: Mesh, q_mesh: int) -> Indices:
    """For each site of the three fields, its place in those of the q mesh's smaller lattice."""
    momenta = mesh(q_mesh, NO_SHIFT)
    sources = np.full((3, hole.field), 3 * momenta.field, np.uint64)
    for field, sublattice in enumerate((0, 1, 0)):
        index = momenta.site_index(*hole.sites(sublattice))
        sources[field, : len(index)] = field * momenta.field + index
    return sources.ravel()


def filters(hole: Mesh, q_mesh: int, bandwidth: float, depth: float) -> Filters:
    """Build the filters for magnons that reach up to `bandwidth` steps, which is 2J/step."""
    momenta = mesh(q_mesh, NO_SHIFT)
    nu, coefficients = _magnons(q_mesh)
    lattice = momenta.to_sites, momenta.to_mixed, momenta.field
    return _filters(
        -bandwidth * nu, depth, coefficients, lattice, _sources(hole, q_mesh), hole.site_count
    )


@kernel
def _filters(
    places: Floats,
    depth: float,
    coefficients: Floats,
    lattice: tuple[Transform, Stencil, int],
    sources: Indices,
    site_count: Floats,
) -> Filters:
    # Tap m is grid point −m. The current point, tap 0, is not yet known.
    nodes, shares = weights(places, -(2**62), -1, depth)
    first, last = -nodes.max() - NODES + 1, -nodes.min()
    sites, taps = len(sources), last + BLOCK
    near = empty(BLOCK * sites).reshape(BLOCK, sites)
    far = empty(taps * sites).reshape(sites // LANES, taps, LANES)
    for v in range(len(far)):
        for m in range(taps):
            if not first <= m <= last:
                store(far, (v * taps + m) * LANES, pairs(0, 0))
    to_sites, to_mixed, field = lattice
    flat, blocks, power = zeros(5 * field), zeros(len(nodes) + LANES), zeros(len(site_count))
    fields, scratch = flat.reshape(5, field), scratch_for(to_sites)
    nothing, both = fields[3], fields[4]
    half = len(nodes) // 2
    for m in range(first, last + 1):
        for a in range(2):
            for p in range(0, len(nodes), LANES):
                store(blocks, p, pairs(0, 0))
            for p in range(len(nodes)):
                if 0 <= -m - nodes[p] < NODES:
                    value = shares[p, -m - nodes[p]] * coefficients[a, p]
                    blocks[p if p < half else p - half] += value
                    blocks[p + half if p < half else p] += value if p < half else -value
            transform(to_sites, blocks, fields[2 * a], scratch)
        for site in range(0, len(both), LANES):
            total = load(fields[0], site) + load(fields[2], site)
            store(both, site, total * pairs(-1, -1))
        add_hop(to_mixed, both, nothing, fields[1])  # 2uv = −γ (u² + v²)
        row = near[m if m < BLOCK else 0]  # there is no tap 0, so its row is spare
        for site in range(len(sources)):
            row[site] = flat[sources[site]]
        for v in range(len(far)):
            store(far, (v * taps + m) * LANES, load(row, v * LANES))
        for site in range(0, len(power), LANES):
            u = load(row, 2 * len(power) + site)
            store(power, site, load(power, site) + u * u)
    for site, count in enumerate(site_count):
        power[site] = (power[site].real + power[site].imag) * count * (1 + 1j)
    return Filters(near, far, power, first, last)
