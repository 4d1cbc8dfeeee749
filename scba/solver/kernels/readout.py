"""What is read from the rows of Σ: the density of states, roots and peaks."""

import numpy as np

from scba.support.jit import kernel

from .interpolation import mix_rows, resample_columns, weights
from .simd import (
    LANES,
    Field,
    Floats,
    Integers,
    empty,
    lane_sum,
    load,
    minimum,
    pairs,
    reciprocal,
    store,
    times,
)


@kernel
def mean_green(
    functions: tuple[Field, Field, Field],
    firsts: Integers,
    shares: Field,
    z: Field,
    bare: Field,
    mesh_shares: Field,
    coherent: float,
) -> Field:
    """The mean over the mesh of G at each `z`, from Σ and the electron's S and T, if it has any.

    T is odd under k → k + (π,π), so S + (`coherent` + T²) G has the mean of the electron's G.
    """
    sigma, incoherent, dressing = functions
    out = np.empty(len(firsts), np.complex64)
    row, s, t = empty(len(bare)), empty(len(bare)), empty(len(bare))
    for n, first in enumerate(firsts):
        mix_rows(sigma, first, shares[n], row)
        if len(dressing):
            mix_rows(incoherent, first, shares[n], s)
            mix_rows(dressing, first, shares[n], t)
        total = pairs(0, 0)
        for p in range(0, len(row), LANES):
            green = reciprocal(pairs(z[n].real, z[n].imag) - load(bare, p) - load(row, p))
            if len(dressing):
                residue = pairs(coherent, 0) + times(load(t, p), load(t, p))
                green = load(s, p) + times(residue, green)
            total = total + green * load(mesh_shares, p)
        out[n] = lane_sum(total, row)
    return out


@kernel
def first_root_row(sigma: Field, start: float, step: float, first: int, bare: Field) -> int:
    """The first row, from `first` on, at which ω − ε − Re Σ is positive anywhere on the mesh."""
    energies, points = np.empty(LANES, np.complex64), len(bare)
    for n in range(first, len(sigma)):
        least = load(bare, 0) + load(sigma, n * points)
        for p in range(LANES, points, LANES):
            least = minimum(least, load(bare, p) + load(sigma, n * points + p))
        store(energies, 0, least)
        if start + n * step > energies.real.min():
            return n
    return len(sigma)


@kernel
def roots(
    sigma: Field,
    start: float,
    step: float,
    depth: float,
    rows: tuple[int, int],
    bare: Floats,
    points: Integers,
    result: Floats,
) -> None:
    """Look for the roots not yet in `result` between two rows of one stretch."""
    parts = 32
    for i, point in enumerate(points):
        if not np.isnan(result[0, i]):
            continue
        n = rows[0] + 1
        while n <= rows[1] and start + n * step - bare[point] - sigma[n, point].real < 0:
            n += 1
        if n > rows[1]:
            continue
        # Cut the step that holds the root into parts, and one more part on each side.
        places = n - 1 + np.arange(-1, parts + 2) / parts
        firsts, shares = weights(places, np.int64(0), len(sigma) - 1, depth)
        fine = np.empty((1, len(places)), np.complex128)
        resample_columns(sigma, firsts, shares, points[i : i + 1], fine)
        gap = start + places * step - bare[point] - fine[0].real
        j = 2
        while j <= parts and gap[j] < 0:
            j += 1
        x = gap[j - 1] / (gap[j - 1] - gap[j])
        rise = (1 - x) * (gap[j] - gap[j - 2]) + x * (gap[j + 1] - gap[j - 1])
        result[0, i] = start + (places[j - 1] + x / parts) * step
        result[1, i] = 2 * step / parts / rise
        result[2, i] = -((1 - x) * fine[0, j - 1].imag + x * fine[0, j].imag)


@kernel
def in_continuum(energy: Floats, magnons: Floats, nx: Integers, ny: Integers) -> Integers:
    """Whether the state at each (nx, ny) can shed a magnon. Both arrays cover the whole mesh."""
    size = len(energy)
    result = np.zeros(len(nx), np.int64)
    twice = np.hstack((magnons, magnons))
    lowest = [energy[x].min() for x in range(size)]
    softest = [magnons[x].min() for x in range(size)]
    for i in range(len(nx)):
        own = energy[nx[i], ny[i]]
        for x in range(size):
            qx = (x - nx[i]) % size
            if lowest[x] + softest[qx] < own and not result[i]:
                final, shed = energy[x], twice[qx, size - ny[i] :]
                for y in range(size):
                    result[i] |= final[y] + shed[y] < own
    return result
