"""The two parts of Σ that are continued fractions, because their bosons carry no momentum."""

from typing import NamedTuple

import numpy as np

from scba.support.jit import inner

from .interpolation import NODES, mix_rows
from .simd import LANES, Field, Integers, load, pairs, reciprocal, store


class Phonon(NamedTuple):
    """Σ_ph(ω) = g² / (F(ω − Ω) − 2g² / (F(ω − 2Ω) − …)), with F = 1/G_loc + Σ_ph.

    Without levels, `sigma` is given. Without `sigma` there is no phonon.
    """

    g2: float
    firsts: Integers  # (levels): the first node of F(ω − nΩ), counted from the current step
    shares: Field  # (levels, NODES)
    bath: Field  # (earlier steps + rows): F
    sigma: Field  # (rows)


class GapMode(NamedTuple):
    """The magnon at q = 0, which adds M² G(k, ω − ω₀) to Σ.

    ω₀ may be far less than a step, and extrapolating G to there would be unstable. So
    G(k, ω − ω₀) is itself written out by Dyson's equation, level by level, until what is left lies
    well inside the history or no longer matters. Without `rest` there is no such mode.
    """

    omega: float
    coupling: Field  # (points): M², as pairs
    firsts: Integers  # (levels): the nodes of `rest`, and at the last level those of Σ
    shares: Field
    rest: Field  # (rows, points): Σ without this mode


@inner
def add_phonon(phonon: Phonon, n: int, row: Field) -> None:
    """Add Σ_ph to row `n` of Σ."""
    if len(phonon.firsts):
        now, fraction = len(phonon.bath) - len(phonon.sigma) + n, 0j
        for level in range(len(phonon.firsts) - 1, -1, -1):
            first, bath = now + phonon.firsts[level], np.complex64(0)
            for j in range(NODES):
                bath += phonon.shares[level, j] * phonon.bath[np.uint64(first + j)]
            d = complex(bath) - fraction
            fraction = d.conjugate() * ((level + 1) * phonon.g2 / (d.real**2 + d.imag**2))
        phonon.sigma[n] = fraction
    local = pairs(phonon.sigma[n].real, phonon.sigma[n].imag)
    for p in range(0, len(row), LANES):
        store(row, p, load(row, p) + local)


@inner
def note_bath(phonon: Phonon, n: int, local: complex) -> None:
    """Record F at step `n`, given G_loc."""
    phonon.bath[len(phonon.bath) - len(phonon.sigma) + n] = 1 / local + phonon.sigma[n]


@inner
def add_gap_mode(
    mode: GapMode, sigma: Field, n: int, z: complex, bare: Field, earlier: Field, fraction: Field
) -> None:
    """Add the mode to row `n` of `sigma`. The last two arguments are spare rows."""
    points, levels = sigma.shape[1], len(mode.firsts)
    for p in range(0, points, LANES):
        store(mode.rest, n * points + p, load(sigma, n * points + p))
        store(fraction, p, pairs(0, 0))
    for level in range(levels - 1, -1, -1):
        source = sigma if level == levels - 1 else mode.rest
        mix_rows(source, n + mode.firsts[level], mode.shares[level], earlier)
        energy = pairs(z.real - (level + 1) * mode.omega, z.imag)
        for p in range(0, points, LANES):
            green = reciprocal(energy - load(bare, p) - load(earlier, p) - load(fraction, p))
            store(fraction, p, green * load(mode.coupling, p))
    for p in range(0, points, LANES):
        store(sigma, n * points + p, load(sigma, n * points + p) + load(fraction, p))
