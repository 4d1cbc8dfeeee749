"""The magnons, as filters along the energy axis on each site.

With ν = √(1 − γ_q²), the vertex is M²/16 = v² γ²_k + 2uv γ_k γ_{k−q} + u² γ²_{k−q}, where
v² = (1/ν − 1)/2, 2uv = −γ_q/ν and u² = (1/ν + 1)/2. Tap m of a filter is the real-space transform
of its coefficient times the weight of the point m steps back in G(ω − 2Jν).
"""

from functools import lru_cache

import numpy as np

from ..jit import kernel
from .interpolation import NODES, weights
from .lattice import Field, add_hop, transform
from .march import BLOCK, Filters
from .mesh import Floats, Integers, Mesh, Stencil, Transform, mesh
from .simd import LANES, aligned, load, pairs, store


@lru_cache(maxsize=32)
def _magnons(q_mesh: int) -> tuple[Floats, Floats]:
    """ν, and the coefficients 16v² and 16u²; they are zero at q = 0 and (π,π)."""
    momenta = mesh(q_mesh)
    nu = np.sqrt(1 - momenta.cos.mean(axis=0) ** 2)
    counted = (nu > 0) & (momenta.weight > 0)
    nu[~counted] = 1.0
    return nu, 8 * counted * (1 / nu + np.array([[-1], [1]]))


@lru_cache(maxsize=32)
def _sources(hole: Mesh, q_mesh: int) -> Integers:
    """For each site of the three fields, its place in those of the q mesh's smaller lattice."""
    momenta = mesh(q_mesh)
    sources = np.full((3, hole.field), 3 * momenta.field, np.uint64)
    for field, sublattice in enumerate((0, 1, 0)):
        index = momenta.site_index(*hole.sites(sublattice))
        sources[field, : len(index)] = field * momenta.field + index
    return sources.ravel()


def filters(hole: Mesh, q_mesh: int, bandwidth: float, depth: float) -> Filters:
    """Build the filters for magnons that reach up to `bandwidth` steps, which is 2J/step."""
    momenta = mesh(q_mesh)
    nu, coefficients = _magnons(q_mesh)
    # Tap m is grid point −m. The current point, tap 0, is not yet known.
    nodes, shares = weights(-bandwidth * nu, -(2**62), -1, depth)
    first, last = int(-nodes.max()) - NODES + 1, int(-nodes.min())
    sites = 3 * hole.field
    far = aligned(sites // LANES, last + BLOCK, LANES, zero=False)
    far[:, :first] = far[:, last + 1 :] = 0
    result = Filters(aligned(BLOCK, sites, zero=False), far, aligned(hole.field), first, last)
    _fill(
        result,
        (nodes, shares, coefficients),
        (momenta.to_sites, momenta.to_mixed),
        _sources(hole, q_mesh),
        (aligned(5, momenta.field), aligned(2 * momenta.block + LANES), momenta.scratch()),
    )
    result.power[:] = (result.power.real + result.power.imag) * hole.site_count * (1 + 1j)
    return result


@kernel
def _fill(
    result: Filters,
    magnons: tuple[Integers, Field, Floats],
    lattice: tuple[Transform, Stencil],
    sources: Integers,
    space: tuple[Field, Field, Field],
) -> None:
    nodes, shares, coefficients = magnons
    (to_sites, to_mixed), (fields, blocks, scratch) = lattice, space
    near, far, power = result.near, result.far, result.power
    zeros, both, flat = fields[3], fields[4], fields.reshape(-1)
    half = len(nodes) // 2
    for m in range(result.first, result.last + 1):
        for a in range(2):
            blocks[:] = 0
            for p in range(len(nodes)):
                if 0 <= -m - nodes[p] < NODES:
                    value = shares[p, -m - nodes[p]] * coefficients[a, p]
                    blocks[p if p < half else p - half] += value
                    blocks[p + half if p < half else p] += value if p < half else -value
            transform(to_sites, blocks, fields[2 * a], scratch)
        for site in range(0, len(both), LANES):
            total = load(fields[0], site) + load(fields[2], site)
            store(both, site, total * pairs(-1, -1))
        add_hop(to_mixed, both, zeros, fields[1])  # 2uv = −γ (u² + v²)
        row = near[m if m < BLOCK else 0]  # there is no tap 0, so its row is spare
        for site in range(len(sources)):
            row[site] = flat[sources[site]]
        for v in range(len(far)):
            store(far, (v * far.shape[1] + m) * LANES, load(row, v * LANES))
        for site in range(0, len(power), LANES):
            u = load(row, 2 * len(power) + site)
            store(power, site, load(power, site) + u * u)
