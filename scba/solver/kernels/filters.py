"""The magnons as filters along the energy axis on each site: building them, and applying them.

The three fields G₀, G₁ and G₂ lie one after another in one flat array. Their history is too large
for the cache, so one pass over it serves `BLOCK` steps, and the few terms from inside the block are
added step by step.
"""

from typing import Any, NamedTuple

import numpy as np

from scba.support.jit import kernel

from .interpolation import NODES, weights
from .simd import (
    LANES,
    Field,
    Floats,
    Indices,
    Integers,
    combine,
    empty,
    imags,
    load,
    pairs,
    reals,
    store,
    zeros,
)
from .transforms import Lattice, add_hop, scratch_for, transform

BLOCK = 8
# The eighth difference, scaled so that it passes the fastest oscillation of a grid unchanged.
DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1], np.float32) / 256
WATCHED = 2 * len(DIFFERENCE) + BLOCK  # steps of history that `roughness` may read


class Filters(NamedTuple):
    """F(r, m), laid out for both passes."""

    near: Field  # (BLOCK, 3 * field): the first taps
    far: Field  # (3 * field / LANES, taps + BLOCK, LANES): all taps, then zeros
    power: Field  # (field): how much of the mean square of Σ a unit of noise in G(r) gives
    first: int  # the first tap that is not zero
    last: int


def build(places: Floats, depth: float, *others: Any) -> Filters:
    """Make the filters of magnons that look back to `places`; `_build` has the other arguments."""
    # Tap m is grid point −m. The current point, tap 0, is not yet known.
    nodes, shares = weights(places, -(2**62), -1, depth)
    order = nodes.argsort()
    first, last = -nodes[order[-1]] - NODES + 1, -nodes[order[0]]
    ends = nodes[order].searchsorted(1 - np.arange(last + NODES + 1))
    return _build(nodes, shares, order, ends, first, last, *others)


@kernel
def _build(
    nodes: Integers,
    shares: Field,
    order: Integers,
    ends: Integers,
    first: int,
    last: int,
    coefficients: Floats,
    lattice: Lattice,
    field: int,
    sources: Indices,
    site_count: Floats,
) -> Filters:
    """Transform each tap on the q mesh's `lattice`. `ends` finds a tap's modes in `order`.

    The rows of `coefficients` are 16v², 16u² and 32uv/γ. The last may be left out where it is minus
    the sum of the others. `sources` says where the hole's sites lie in the q mesh's three fields;
    it is empty if the two meshes are one.
    """
    sites, taps = 3 * len(site_count), last + BLOCK
    near = empty(BLOCK * sites).reshape(BLOCK, sites)
    far = empty(taps * sites).reshape(sites // LANES, taps, LANES)
    for v in range(len(far)):
        for m in range(taps):
            if not first <= m <= last:
                store(far, (v * taps + m) * LANES, pairs(0, 0))
    flat, power, scratch = zeros(5 * field), zeros(len(site_count)), scratch_for(lattice.to_sites)
    fields = flat.reshape(5, field)
    nothing, over_gamma = fields[3], fields[4]
    half, width = len(nodes) // 2, len(nodes) + LANES
    blocks = empty(len(coefficients) * width).reshape(-1, width)
    for m in range(first, last + 1):
        for p in range(0, blocks.size, LANES):
            store(blocks, p, pairs(0, 0))
        for p in order[ends[m + NODES] : ends[m]]:
            for a in range(len(blocks)):
                blocks[a, p] = shares[p, -m - nodes[p]] * coefficients[a, p]
        for a in range(len(blocks)):
            for p in range(a * width, a * width + half, LANES):
                at_p, at_q = load(blocks, p), load(blocks, half + p)
                store(blocks, p, at_p + at_q)
                store(blocks, half + p, at_p - at_q)
        for a in range(len(blocks)):
            transform(lattice.to_sites, blocks[a], fields[2 * a], scratch)
        if len(blocks) == 2:
            for site in range(0, field, LANES):
                total = load(fields[0], site) + load(fields[2], site)
                store(over_gamma, site, total * pairs(-1, -1))
        add_hop(lattice.to_mixed, over_gamma, nothing, fields[1])
        row = near[m if m < BLOCK else 0]  # there is no tap 0, so its row is spare
        if not len(sources):
            for site in range(0, sites, LANES):
                store(row, site, load(flat, site))
        else:
            for site in range(sites):
                row[site] = flat[sources[site]]
        for v in range(len(far)):
            store(far, (v * taps + m) * LANES, load(row, v * LANES))
        for site in range(0, len(power), LANES):
            u = load(row, 2 * len(power) + site)
            store(power, site, load(power, site) + u * u)
    for site, count in enumerate(site_count):
        power[site] = (power[site].real + power[site].imag) * count * (1 + 1j)
    return Filters(near, far, power, first, last)


class Workspace(NamedTuple):
    history: Field  # (3 * field / LANES, slots, LANES): a ring, newest first
    recent: Field  # (BLOCK, 3, field): G₀, G₁ and G₂ of this block
    sums: Field  # (BLOCK, 3, field): S₀, S₁ and S₂ of this block
    blocks: Field  # (2 * block + LANES): P + Q, then P − Q


@kernel
def workspace(filters: Filters, points: int) -> Workspace:
    vectors, field = len(filters.far), len(filters.power)
    slots = max(filters.last, WATCHED) | 1  # an odd stride spreads over the cache's sets
    return Workspace(
        empty(vectors * slots * LANES).reshape(vectors, slots, LANES),
        zeros(BLOCK * 3 * field).reshape(BLOCK, 3, field),
        empty(BLOCK * 3 * field).reshape(BLOCK, 3, field),
        zeros(points + LANES),
    )


@kernel
def sum_history(filters: Filters, work: Workspace, step: int, reach: int) -> None:
    """File the last block in the history, and sum the `reach` steps before `step` for the next."""
    far, history, recent, sums = filters.far, work.history, work.recent, work.sums
    vectors, slots, taps = history.shape[0], history.shape[1], far.shape[1]
    stride = vectors * LANES
    newest = -step % slots
    for v in range(vectors):
        ring = v * slots * LANES
        for age in range(BLOCK):
            value = load(recent, (BLOCK - 1 - age) * stride + v * LANES)
            store(history, ring + (newest + age) % slots * LANES, value)
        for j in range(0, BLOCK, 4):
            r0 = r1 = r2 = r3 = i0 = i1 = i2 = i3 = pairs(0, 0)
            young = max(1, filters.first - j - 3)
            slot = (newest + young - 1) % slots
            at = (v * taps + j) * LANES
            f1, f2 = load(far, at + young * LANES), load(far, at + (young + 1) * LANES)
            f3 = load(far, at + (young + 2) * LANES)
            for age in range(young, reach - j + 1):
                f0, f1, f2, f3 = f1, f2, f3, load(far, at + (age + 3) * LANES)
                g = load(history, ring + slot * LANES)
                real, imag = reals(g), imags(g)
                r0, r1, r2, r3 = r0 + f0 * real, r1 + f1 * real, r2 + f2 * real, r3 + f3 * real
                i0, i1, i2, i3 = i0 + f0 * imag, i1 + f1 * imag, i2 + f2 * imag, i3 + f3 * imag
                slot = 0 if slot + 1 == slots else slot + 1
            at = j * stride + v * LANES
            store(sums, at, combine(r0, i0))
            store(sums, at + stride, combine(r1, i1))
            store(sums, at + 2 * stride, combine(r2, i2))
            store(sums, at + 3 * stride, combine(r3, i3))


@kernel
def sum_recent(filters: Filters, work: Workspace, j: int) -> None:
    """Add the terms from the earlier steps of this block to step `j` of it."""
    near, recent, sums = filters.near, work.recent, work.sums
    stride = near.shape[1]
    if j < filters.first:
        return
    for site in range(0, stride, LANES):
        by_real, by_imag = load(sums, j * stride + site), pairs(0, 0)
        for m in range(filters.first, min(j, filters.last) + 1):
            f, g = load(near, m * stride + site), load(recent, (j - m) * stride + site)
            by_real, by_imag = by_real + f * reals(g), by_imag + f * imags(g)
        store(sums, j * stride + site, combine(by_real, by_imag))


@kernel
def roughness(filters: Filters, work: Workspace, step: int, stride: int) -> float:
    """The noise in Σ that interpolating G gives, just before `step`, at every `stride`th step."""
    history = work.history
    slots = history.shape[1]
    squares = pairs(0, 0)
    newest = -step % slots
    for site in range(0, len(filters.power), LANES):
        difference, slot = pairs(0, 0), newest
        for c in DIFFERENCE:
            difference = difference + pairs(c, c) * load(history, site * slots + slot * LANES)
            slot = slot + stride - slots if slot + stride >= slots else slot + stride
        squares = squares + difference * difference * load(filters.power, site)
    store(work.blocks, 0, squares)
    total = work.blocks[:LANES].sum()
    return np.sqrt(total.real + total.imag)
