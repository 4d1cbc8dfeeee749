"""The magnons as filters along the energy axis on each site: building them, and applying them.

The three fields G₀, G₁ and G₂ lie one after another in one flat array. Their history is too large
for the cache, so one pass over it serves `BLOCK` steps, and the few terms from inside the block are
added step by step. That pass takes the sites in groups, with real and imaginary parts apart, and
needs 9/16 of the plain sum's products. Groups at which G is mere rounding are skipped.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scba.support.jit import inlined, inner, kernel

from .interpolation import NODES, weights
from .simd import (
    LANES,
    Field,
    Floats,
    Indices,
    Integers,
    broadcast,
    combine,
    empty,
    exceeds,
    imags,
    lane_sum,
    load,
    pairs,
    planes,
    prefetch,
    reals,
    store,
    store_first,
    zeros,
)
from .transforms import Lattice, add_hop, scratch_for, transform

BLOCK = 8
# The eighth difference, scaled so that it passes the fastest oscillation of a grid unchanged.
DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1], np.float32) / 256
GROUP = 2 * LANES  # sites in a group, whose real and imaginary parts fill a vector each
IN_REGISTERS = BLOCK if LANES == 8 else BLOCK // 2  # steps, of which each takes three vectors
ROUNDING = 2.0**-24  # of float32
WATCHED = 2 * len(DIFFERENCE) + BLOCK  # steps of history that `roughness` may read


class Filters(NamedTuple):
    """F(r, m), laid out for both passes."""

    near: Field  # (BLOCK, 3 * field): the first taps
    far: Field  # (3 * field / GROUP, last + 2, GROUP): all taps, as `planes`
    power: Field  # (field): how much of the mean square of Σ a unit of noise in G(r) gives
    first: int  # the first tap that is not zero
    last: int


@kernel
def build(
    places: Floats,
    depth: float,
    coefficients: Field,
    lattice: Lattice,
    field: int,
    sources: Indices,
    site_count: Floats,
) -> Filters:
    """Make the filters of magnons that look back to `places`, on the q mesh's `lattice`.

    The rows of `coefficients` are 16v², 16u² and 32uv/γ, as pairs. The last may be left out where
    it is minus the sum of the others. `sources` says where the hole's sites lie in the q mesh's
    three fields; it is empty if the two meshes are one.
    """
    # Tap m is grid point −m. The current point, tap 0, is not yet known.
    nodes, shares = weights(places, np.int64(-(2**62)), np.int64(-1), depth)
    first, last = -nodes[0], 0
    for node in nodes:
        first, last = min(first, -node - NODES + 1), max(last, -node)
    points, sites, taps = len(nodes), 3 * len(site_count), last + 2
    by_tap = zeros(taps * points).reshape(taps, points)
    for p in range(points):
        for j in range(NODES):
            by_tap[-nodes[p] - j, p] = shares[p, j]
    near = empty(BLOCK * sites).reshape(BLOCK, sites)
    far = empty(taps * sites).reshape(sites // GROUP, taps, GROUP)
    fields, power = zeros(5 * field).reshape(5, field), zeros(len(site_count))
    blocks, scratch = zeros(points + LANES), scratch_for(lattice.to_sites)
    for m in range(taps - 1, -1, -1):  # `near` gathers the taps for `far`, and keeps the first
        row = near[m % BLOCK]
        if first <= m <= last:
            _tap(by_tap[m], coefficients, lattice, fields, blocks, scratch)
            _gather(row, fields, sources)
            for site in range(0, len(power), LANES):
                u = load(row, 2 * len(power) + site)
                store(power, site, load(power, site) + u * u)
        else:
            for site in range(0, sites, LANES):
                store(row, site, pairs(0, 0))
        if m % BLOCK == 0:
            for v in range(len(far)):
                for j in range(min(BLOCK, taps - m)):
                    at, to = j * sites + v * GROUP, (v * taps + m + j) * GROUP
                    _store_planes(far, to, load(near, at), load(near, at + LANES))
    for site, count in enumerate(site_count):
        power[site] = (power[site].real + power[site].imag) * count
    return Filters(near, far, power, first, last)


@inner
def _tap(
    shares: Field, coefficients: Field, lattice: Lattice, out: Field, blocks: Field, scratch: Field
) -> None:
    """F₀, F₁ and F₂ of the tap in which the modes have `shares`. Two more rows of `out` follow."""
    half, nothing, over_gamma = len(shares) // 2, out[3], out[4]
    for a in range(len(coefficients)):
        for p in range(0, half, LANES):
            at_p = load(shares, p) * load(coefficients[a], p)
            at_q = load(shares, half + p) * load(coefficients[a], half + p)
            store(blocks, p, at_p + at_q)
            store(blocks, half + p, at_p - at_q)
        transform(lattice.to_sites, blocks, out[2 * a], scratch)
    if len(coefficients) == 2:
        for site in range(0, len(over_gamma), LANES):
            store(over_gamma, site, (load(out[0], site) + load(out[2], site)) * pairs(-1, -1))
    add_hop(lattice.to_mixed, over_gamma, nothing, out[1])


@inlined
def _gather(row: Field, fields: Field, sources: Indices) -> None:
    if not len(sources):
        for site in range(0, len(row), LANES):
            store(row, site, load(fields, site))
    for site in range(len(sources)):
        store_first(row, site, broadcast(fields, sources[site]))


@inlined
def _store_planes(array: Field, at: int, a: Any, b: Any) -> None:
    """Store a group's two vectors as its planes, or its planes as two vectors."""
    one, two = planes(a, b)
    store(array, at, one)
    store(array, at + LANES, two)


class Workspace(NamedTuple):
    history: Field  # (3 * field / GROUP, slots + 1, GROUP): a ring of `planes`, newest first
    fields: Field  # (BLOCK, 3, field): the three S of each step, and then its three G
    blocks: Field  # (2 * block + LANES): P + Q, then P − Q
    parts: Field  # (BLOCK, 3, LANES): the real sums of one group of sites
    heard: Integers  # (3 * field / GROUP): the last step at which a group stood above the rounding


@kernel
def workspace(filters: Filters, points: int) -> Workspace:
    groups, field = len(filters.far), len(filters.power)
    slots = (max(filters.last, WATCHED) + 1) // 2 * 2  # they are read in twos
    return Workspace(
        # The spare slot makes the stride odd, which spreads it over the cache's sets.
        empty(groups * (slots + 1) * GROUP).reshape(groups, slots + 1, GROUP),
        zeros(BLOCK * 3 * field).reshape(BLOCK, 3, field),
        zeros(points + LANES),
        empty(BLOCK * 3 * LANES),
        np.zeros(groups, np.int64),
    )


@inner
def listen(work: Workspace, step: int) -> None:
    """Note the groups of sites at which the fields of `step` are above the rounding of G(r = 0)."""
    fields = work.fields[step % BLOCK]
    least = ROUNDING**2 * (fields[0, 0].real ** 2 + fields[0, 0].imag ** 2)
    for v in range(len(work.heard)):
        a, b = load(fields, v * GROUP), load(fields, v * GROUP + LANES)
        if exceeds(a * a + b * b, pairs(least, least)):
            work.heard[v] = step


@inner
def sum_history(filters: Filters, work: Workspace, step: int, wanted: bool) -> None:
    """File the last block in the history and, if `wanted`, sum that for the block from `step`."""
    history, fields = work.history, work.fields
    slots, stride = history.shape[1] - 1, len(history) * GROUP
    newest = -step % slots
    for v in range(len(history)):
        ring, slot, silence = history[v], newest, step - work.heard[v]
        if silence <= slots + BLOCK:  # or else the ring holds nothing but rounding already
            for j in range(BLOCK - 1, -1, -1):
                at = j * stride + v * GROUP
                _store_planes(ring, slot * GROUP, load(fields, at), load(fields, at + LANES))
                for line in range(0, GROUP, LANES):  # of the next group
                    prefetch(fields, at + GROUP + line)
                    prefetch(ring, ring.size + slot * GROUP + line)
                slot = 0 if slot + 1 == slots else slot + 1
        if wanted and silence <= filters.last:
            _sum_group(filters, work, v, newest)
        elif wanted:
            for j in range(BLOCK):
                _store_planes(fields, j * stride + v * GROUP, pairs(0, 0), pairs(0, 0))


@inlined
def _sum_group(filters: Filters, work: Workspace, v: int, newest: int) -> None:
    """The sums of group `v`. (a + ib)(c + id) takes three products: ac, bd and (a + b)(c + d)."""
    parts = work.parts
    _sum_part(filters, work, v, newest, 0)  # a loop here would leave its tests in the inner one
    _sum_part(filters, work, v, newest, 1)
    _sum_part(filters, work, v, newest, 2)
    for j in range(BLOCK):
        ac, bd = load(parts, 3 * j * LANES), load(parts, (3 * j + 1) * LANES)
        both = load(parts, (3 * j + 2) * LANES)
        _store_planes(work.fields, (j * len(filters.far) + v) * GROUP, ac - bd, both - ac - bd)


@inlined
def _sum_part(filters: Filters, work: Workspace, v: int, newest: int, part: int) -> None:
    for ahead in range(0, BLOCK, IN_REGISTERS):
        first, last = filters.first - ahead, filters.last - ahead
        totals = _real_sums(filters.far[v, ahead:], work.history[v], newest, first, last, part)
        for j in range(IN_REGISTERS):  # the compiler drops the sums that are not used
            store(work.parts, (3 * (ahead + j) + part) * LANES, totals[j])


@inlined
def _part(array: Field, row: int, part: int) -> Any:
    """The real parts (0) of a row of `planes`, its imaginary parts (1), or their sums (2)."""
    if part == 2:
        return load(array, row * GROUP) + load(array, row * GROUP + LANES)
    return load(array, row * GROUP + part * LANES)


@inlined
def _real_sums(taps: Field, ring: Field, start: int, first: int, last: int, part: int) -> Any:
    """y[j] = Σ_m f[m] g[m − j] for the steps j of a block. g[1] is at `start`, and g[≤ 0] is 0.

    Two taps act on two steps with three products, not four. With j even and n = m − j,

        y[j]     += (f[m] + f[m+1]) g[n] + f[m+1] (g[n+1] − g[n])
        y[j + 1] += (f[m] + f[m+1]) g[n] + f[m]   (g[n−1] − g[n])

    The differences are `up` and `down`, and each passes on to step j + 2 with the next two taps.
    """
    s0 = s2 = s4 = s6 = y0 = y1 = y2 = y3 = y4 = y5 = y6 = y7 = pairs(0, 0)
    g0 = g2 = g4 = up0 = up2 = up4 = down0 = down2 = down4 = older = pairs(0, 0)
    m = 1
    while m <= last:  # twice, if the ring wraps around
        for slot in range(start, min(len(ring) - 1, start + last + 1 - m), 2):
            if part == 2:  # which reads nothing new, so the next group can be on its way
                for row in range(2):
                    prefetch(taps, taps.size + (m + row) * GROUP)
                    prefetch(ring, ring.size + (slot + row) * GROUP)
            g0, g2, g4, g6 = _part(ring, slot, part), g0, g2, g4
            down0, down2, down4, down6 = older - g0, down0, down2, down4
            older = _part(ring, slot + 1, part)
            up0, up2, up4, up6 = older - g0, up0, up2, up4
            if m + 1 >= first:
                f, next_f = _part(taps, m, part), _part(taps, m + 1, part)
                both = f + next_f
                s0, s2, s4, s6 = s0 + both * g0, s2 + both * g2, s4 + both * g4, s6 + both * g6
                y0, y2 = y0 + next_f * up0, y2 + next_f * up2
                y4, y6 = y4 + next_f * up4, y6 + next_f * up6
                y1, y3, y5, y7 = y1 + f * down0, y3 + f * down2, y5 + f * down4, y7 + f * down6
            m += 2
        start = 0
    return s0 + y0, s0 + y1, s2 + y2, s2 + y3, s4 + y4, s4 + y5, s6 + y6, s6 + y7


@inner
def sum_recent(filters: Filters, work: Workspace, step: int) -> None:
    """Add the terms from the earlier steps of its block to `step`."""
    near, fields = filters.near, work.fields
    stride, j = near.shape[1], step % BLOCK
    if j < filters.first:
        return
    for v in range(len(work.heard)):
        if work.heard[v] < step - j:
            continue
        site = v * GROUP
        at, zero = j * stride + site, pairs(0, 0)
        r0, r1, i0, i1 = load(fields, at), load(fields, at + LANES), zero, zero
        for m in range(filters.first, min(j, filters.last) + 1):
            tap, earlier = m * stride + site, at - m * stride
            f0, f1 = load(near, tap), load(near, tap + LANES)
            g0, g1 = load(fields, earlier), load(fields, earlier + LANES)
            r0, r1 = r0 + f0 * reals(g0), r1 + f1 * reals(g1)
            i0, i1 = i0 + f0 * imags(g0), i1 + f1 * imags(g1)
        store(fields, at, combine(r0, i0))
        store(fields, at + LANES, combine(r1, i1))


@inner
def roughness(filters: Filters, work: Workspace, step: int, stride: int) -> float:
    """The noise in Σ that interpolating G gives, just before `step`, at every `stride`th step."""
    history, power = work.history, filters.power
    slots = history.shape[1] - 1
    squares = pairs(0, 0)
    newest = -step % slots
    for v in range(len(power) // GROUP):
        real, imag, ring, slot = pairs(0, 0), pairs(0, 0), history[v], newest
        for n in range(len(DIFFERENCE)):
            c = pairs(DIFFERENCE[n], DIFFERENCE[n])
            real, imag = real + c * _part(ring, slot, 0), imag + c * _part(ring, slot, 1)
            slot = slot + stride - slots if slot + stride >= slots else slot + stride
        weight = planes(load(power, v * GROUP), load(power, v * GROUP + LANES))[0]
        squares = squares + (real * real + imag * imag) * weight
    total = lane_sum(squares, work.parts)
    return math.sqrt(total.real + total.imag)
