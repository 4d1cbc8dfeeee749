"""Interpolation of a retarded function from an even grid of energies.

G and Σ are analytic in the upper half plane, and their poles lie at least η below the axis. A
rational interpolant with fixed poles below the axis uses that: at the same step its error is about
a fifth of a polynomial's. Its weights are complex.
"""

import math

import numpy as np

from scba.support.jit import inner, kernel

from .simd import (
    LANES,
    Field,
    Floats,
    Integers,
    broadcast,
    combine,
    imags,
    load,
    pairs,
    reals,
    store,
)

NODES = 8


@kernel
def weights(places: Floats, lowest: int, highest: int, depth: float) -> tuple[Integers, Field]:
    """The first of `NODES` grid points around each place, and the weight of each of them.

    Places count steps. Only grid points from `lowest` to `highest` are used, and the poles lie
    `depth` steps below the inner ones.
    """
    scale = np.ones(NODES, np.complex128)
    for j in range(NODES):
        for other in range(NODES):
            if other != j:
                scale[j] /= j - other
            if 0 < other < NODES - 1:
                scale[j] *= complex(j - other, depth)
    firsts = np.empty(len(places), np.int64)
    result = np.zeros((len(places), NODES), np.complex64)
    for p, place in enumerate(places):
        firsts[p] = max(lowest, min(math.floor(place) - NODES // 2 + 1, highest - NODES + 1))
        x = place - firsts[p]
        if abs(x - round(x)) < 1e-9 and 0 <= round(x) < NODES:
            result[p, round(x)] = 1
            continue
        poles, zeros = 1 + 0j, 1.0
        for other in range(NODES):
            zeros *= x - other
            if 0 < other < NODES - 1:
                poles *= complex(x - other, depth)
        zeros /= poles.real**2 + poles.imag**2
        for j in range(NODES):
            turned, size = scale[j] * poles.conjugate(), zeros / (x - j)
            result[p, j] = complex(turned.real * size, turned.imag * size)
    return firsts, result


@inner
def mix_rows(rows: Field, first: int, weight: Field, out: Field) -> None:
    """``out = Σ_j weight[j] · rows[first + j]``."""
    width = rows.shape[1]
    if weight[0] == 0 or weight[1] == 0:  # the place is a grid point
        while weight[0] == 0:
            first, weight = first + 1, weight[1:]
        for p in range(0, width, LANES):
            store(out, p, load(rows, first * width + p))
        return
    for p in range(0, width, LANES):
        by_real = by_imag = pairs(0, 0)
        for j in range(NODES):
            value, share = load(rows, (first + j) * width + p), broadcast(weight, j)
            by_real, by_imag = by_real + share * reals(value), by_imag + share * imags(value)
        store(out, p, combine(by_real, by_imag))


@kernel
def resample_rows(rows: Field, firsts: Integers, shares: Field, out: Field) -> None:
    """Interpolate whole rows, whose length is a multiple of `LANES`."""
    for n, first in enumerate(firsts):
        mix_rows(rows, first, shares[n], out[n])


@inner
def mix_column(rows: Field, first: int, weight: Field, column: int) -> complex:
    """``Σ_j weight[j] · rows[first + j, column]``, spared the rounding of the weights' sum."""
    total = base = np.complex128(rows[first, column])
    for j in range(1, NODES):
        total += weight[j] * (rows[first + j, column] - base)
    return total


@kernel
def resample_columns(
    rows: Field, firsts: Integers, shares: Field, columns: Integers, out: Field
) -> None:
    """Interpolate some columns at the same places; `out` is (columns, places)."""
    for n, first in enumerate(firsts):
        for i, column in enumerate(columns):
            out[i, n] = mix_column(rows, first, shares[n], column)


@kernel
def resample_each(rows: Field, firsts: Integers, shares: Field, columns: Integers) -> Field:
    """Interpolate one column at each place."""
    out = np.empty(len(columns), np.complex64)
    for n, first in enumerate(firsts):
        out[n] = mix_column(rows, first, shares[n], columns[n])
    return out
