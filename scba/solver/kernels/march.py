"""The march upward in energy, on an even grid.

With G₀ = G, G₁ = γG and G₂ = γ²G in real space, the self-energy at step n is

    S_a(r, n) = Σ_m F_a(r, m) G_a(r, n − m)            Σ = S₂ + γ (S₁ + γ S₀)

where the filters F_a hold the magnons. `ladders` adds the phonon and the magnon at q = 0.
"""

from typing import NamedTuple

from scba.support.jit import inner, kernel

from .filters import (
    BLOCK,
    DIFFERENCE,
    WATCHED,
    Filters,
    listen,
    roughness,
    sum_history,
    sum_recent,
    workspace,
)
from .ladders import GapMode, Phonon, add_gap_mode, add_phonon, note_bath
from .simd import LANES, Field, Floats, load, pairs, prefetch, reciprocal, store, zeros
from .transforms import Lattice, add_hop, scratch_for, to_row, transform


class Limits(NamedTuple):
    """When a march ends early, to go on with another step."""

    watch: int  # from this row on,
    rough: float  # it stops once the noise exceeds this,
    smooth: float  # or once that of every other step has stayed below this
    patience: int  # for this many steps
    sharpest: bool  # noise then means instability, which lasts: one look at G in a block will do


class Electron(NamedTuple):
    """The two functions in G_e = S + (√(1 − ⟨v²⟩) + T)² G. Both are empty for the holon."""

    gamma: Field  # (points): γ, as pairs
    over_gamma: Field
    incoherent: Field  # (rows, points): S
    dressing: Field  # (rows, points): T


@kernel
def march(
    sigma: Field,
    noise: Floats,
    known: int,
    start: complex,
    step: float,
    bare: Field,
    filters: Filters,
    lattice: Lattice,
    limits: Limits,
    phonon: Phonon,
    gap_mode: GapMode,
    electron: Electron,
) -> tuple[int, bool]:
    """Fill the rows of Σ(start + n·step, k), given the first `known` (a multiple of `BLOCK`).

    `bare` is ε_k, and `noise` gets the error that interpolating adds to Σ at each watched row.
    Returns the number of rows filled, and whether the last ones are too rough.
    """
    to_sites, to_points, to_pure, to_mixed = lattice
    (rows, points), field = sigma.shape, len(filters.power)
    work = workspace(filters, points)
    blocks, scratch, spare = work.blocks, scratch_for(to_sites), zeros(points)
    nothing, mixed, pure = zeros(field), zeros(field), zeros(field)
    half = points // 2
    smooth_since = WATCHED
    for n in range(rows + BLOCK):
        j = n % BLOCK
        if j == 0:
            sum_history(filters, work, n, known <= n < rows)
            for row in range(
                max(n - (1 if limits.sharpest else BLOCK), limits.watch), min(n, rows)
            ):
                noise[row] = roughness(filters, work, row + 1, 1)
                if not limits.sharpest:
                    noise[row] += _phonon_noise(phonon, row + 1, 1)
                if not noise[row] <= limits.rough:
                    return row + 1, True
            if n >= rows:
                break
            if limits.smooth > 0 and n >= WATCHED:
                doubled = roughness(filters, work, n, 2)
                if not doubled + _phonon_noise(phonon, n, 2) < limits.smooth:
                    smooth_since = n
                if n > known + BLOCK and n - smooth_since >= limits.patience:
                    return n, False
        if not known - filters.last <= n < rows:
            continue
        energy, own = start + n * step, work.fields[j]
        if n >= known:
            sum_recent(filters, work, n)
            add_hop(to_mixed, own[0], own[1], mixed)
            add_hop(to_pure, mixed, own[2], pure)
            to_row(to_points, pure, sigma[n], blocks, scratch)
            if len(electron.dressing):
                add_hop(to_pure, mixed, nothing, pure)
                to_row(to_points, pure, electron.dressing[n], blocks, scratch)
                to_row(to_points, own[0], electron.incoherent[n], blocks, scratch)
                _dress(electron, n)
            if len(phonon.sigma):
                add_phonon(phonon, n, sigma[n])
            if len(gap_mode.rest):
                add_gap_mode(gap_mode, sigma, n, energy, bare, blocks, spare)
        z = pairs(energy.real, energy.imag)
        for p in range(0, half, LANES):
            g_p = reciprocal(z - load(bare, p) - load(sigma, n * points + p))
            g_q = reciprocal(z - load(bare, half + p) - load(sigma, n * points + half + p))
            prefetch(sigma, (n + 1) * points + p)
            prefetch(sigma, (n + 1) * points + half + p)
            store(blocks, p, g_p + g_q)
            store(blocks, half + p, g_p - g_q)
        transform(to_sites, blocks, own[0], scratch)
        if len(phonon.firsts) and n >= known:
            note_bath(phonon, n, own[0, 0])
        add_hop(to_mixed, own[0], nothing, own[1])
        add_hop(to_pure, own[1], nothing, own[2])
        listen(work, n)
    return rows, False


@inner
def _dress(electron: Electron, n: int) -> None:
    """Turn S₀ and γ(S₁ + γS₀), which hold a factor of 16, into S and T = 4γS₀ + 2S₁."""
    at = n * len(electron.gamma)
    for p in range(0, len(electron.gamma), LANES):
        s, mixed = load(electron.incoherent, at + p), load(electron.dressing, at + p)
        t = mixed * load(electron.over_gamma, p) + s * load(electron.gamma, p)
        store(electron.incoherent, at + p, s * pairs(1 / 16, 1 / 16))
        store(electron.dressing, at + p, t * pairs(1 / 8, 1 / 8))


@inner
def _phonon_noise(phonon: Phonon, end: int, stride: int) -> float:
    """The noise just before row `end` from F and Σ_ph, which can have poles where G is smooth."""
    of_sigma = of_bath = 0j
    for age, c in enumerate(DIFFERENCE):
        row = end - 1 - age * stride
        if len(phonon.sigma):
            of_sigma += c * phonon.sigma[row]
        if len(phonon.firsts):
            of_bath += c * phonon.bath[len(phonon.bath) - len(phonon.sigma) + row]
    return abs(of_sigma) + min(phonon.g2, 1) * abs(of_bath)
