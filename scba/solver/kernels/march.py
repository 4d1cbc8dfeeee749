"""The march upward in energy, on an even grid.

With G₀ = G, G₁ = γG and G₂ = γ²G in real space, the self-energy at step n is

    S_a(r, n) = Σ_m F_a(r, m) G_a(r, n − m)            Σ = S₂ + γ (S₁ + γ S₀)

where the filters F_a hold the magnons (see `magnons`). The three fields lie one after another in
one flat array. The history is too large for the cache, so one pass over it serves `BLOCK` steps,
and the few terms from inside the block are added step by step.
"""

from typing import NamedTuple

import numpy as np

from scba.solver.mesh import Stencil, Transform
from scba.support.jit import kernel

from .simd import LANES, combine, empty, imags, load, pairs, reals, reciprocal, store, zeros
from .transforms import Field, add_hop, scratch_for, transform

BLOCK = 8
# The eighth difference, scaled so that it passes the fastest oscillation of a grid unchanged.
_DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1], np.float32) / 256
WATCHED = 2 * len(_DIFFERENCE) + BLOCK  # steps of history that `_roughness` may read


class Filters(NamedTuple):
    """F(r, m), laid out for both passes."""

    near: Field  # (BLOCK, 3 * field): the first taps
    far: Field  # (3 * field / LANES, taps + BLOCK, LANES): all taps, then zeros
    power: Field  # (field): how much of the mean square of Σ a unit of noise in G(r) gives
    first: int  # the first tap that is not zero
    last: int


class Limits(NamedTuple):
    """When a march ends early, to go on with another step."""

    rough: float  # it stops once `_roughness` exceeds this
    smooth: float  # or once that of every other step has stayed below this
    patience: int  # for this many steps


class Workspace(NamedTuple):
    history: Field  # (3 * field / LANES, slots, LANES): a ring, newest first
    recent: Field  # (BLOCK, 3, field): G₀, G₁ and G₂ of this block
    sums: Field  # (BLOCK, 3, field): S₀, S₁ and S₂ of this block
    blocks: Field  # (2 * block + LANES): P + Q, then P − Q


@kernel
def _workspace(filters: Filters, points: int) -> Workspace:
    vectors, field = len(filters.far), len(filters.power)
    slots = max(filters.last, WATCHED) | 1  # an odd stride spreads over the cache's sets
    return Workspace(
        empty(vectors * slots * LANES).reshape(vectors, slots, LANES),
        zeros(BLOCK * 3 * field).reshape(BLOCK, 3, field),
        empty(BLOCK * 3 * field).reshape(BLOCK, 3, field),
        zeros(points + LANES),
    )


@kernel
def _sum_history(filters: Filters, work: Workspace, step: int, reach: int) -> None:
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
def _sum_recent(filters: Filters, work: Workspace, j: int) -> None:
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
def _roughness(filters: Filters, work: Workspace, step: int, stride: int) -> float:
    """The noise in Σ that interpolating G gives, just before `step`, at every `stride`th step."""
    history = work.history
    slots = history.shape[1]
    squares = pairs(0, 0)
    newest = -step % slots
    for site in range(0, len(filters.power), LANES):
        difference, slot = pairs(0, 0), newest
        for c in _DIFFERENCE:
            difference = difference + pairs(c, c) * load(history, site * slots + slot * LANES)
            slot = slot + stride - slots if slot + stride >= slots else slot + stride
        squares = squares + difference * difference * load(filters.power, site)
    store(work.blocks, 0, squares)
    total = work.blocks[:LANES].sum()
    return np.sqrt(total.real + total.imag)


@kernel
def march(
    sigma: Field,
    known: int,
    start: complex,
    step: float,
    bare: Field,
    filters: Filters,
    lattice: tuple[Transform, Transform, Stencil, Stencil],
    limits: Limits,
) -> tuple[int, bool]:
    """Fill the rows of Σ(start + n·step, k), given the first `known` (a multiple of `BLOCK`).

    `bare` is ε_k. Returns the number of rows filled, and whether the last ones are too rough.
    """
    to_sites, to_points, to_pure, to_mixed = lattice
    points, field = sigma.shape[1], len(filters.power)
    work = _workspace(filters, points)
    blocks, scratch = work.blocks, scratch_for(to_sites)
    nothing, mixed, pure = zeros(field), zeros(field), zeros(field)
    half = points // 2
    smooth_since = WATCHED
    for n in range(len(sigma)):
        j = n % BLOCK
        if j == 0:
            _sum_history(filters, work, n, filters.last if n >= known else 0)
        if j == 0 and n >= WATCHED:
            if limits.rough < np.inf and n > known + BLOCK:
                for end in range(n - BLOCK + 1, n + 1):
                    if _roughness(filters, work, end, 1) > limits.rough:
                        return end, True
            if limits.smooth == 0 or not _roughness(filters, work, n, 2) < limits.smooth:
                smooth_since = n
            if n > known + BLOCK and n - smooth_since >= limits.patience:
                return n, False
        if n >= known:
            _sum_recent(filters, work, j)
            add_hop(to_mixed, work.sums[j, 0], work.sums[j, 1], mixed)
            add_hop(to_pure, mixed, work.sums[j, 2], pure)
            transform(to_points, pure, blocks, scratch)
            for p in range(0, half, LANES):
                even, odd = load(blocks, p), load(blocks, half + p)
                store(sigma, n * points + p, even + odd)
                store(sigma, n * points + half + p, even - odd)
        z = pairs(start.real + n * step, start.imag)
        for p in range(0, half, LANES):
            g_p = reciprocal(z - load(bare, p) - load(sigma, n * points + p))
            g_q = reciprocal(z - load(bare, half + p) - load(sigma, n * points + half + p))
            store(blocks, p, g_p + g_q)
            store(blocks, half + p, g_p - g_q)
        transform(to_sites, blocks, work.recent[j, 0], scratch)
        add_hop(to_mixed, work.recent[j, 0], nothing, work.recent[j, 1])
        add_hop(to_pure, work.recent[j, 1], nothing, work.recent[j, 2])
    return len(sigma), False
