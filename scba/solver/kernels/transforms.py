"""Kernels that move one packed field between momenta and sites, and multiply it by γ."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scba.support.jit import inlined, inner, kernel

from .simd import (
    LANES,
    Field,
    Floats,
    Indices,
    Integers,
    broadcast,
    load,
    pairs,
    spliced,
    spread,
    store,
    store_first,
    transpose,
    zeros,
)

TILE_ROWS = 4
SOURCE, TARGET = 1, -1
Span = tuple[int, int, int]  # start, stop and step
Place = tuple[int, int]  # the first row of a tile, and how far its rows lie apart
Reals = NDArray[np.float32]
Rows = tuple[Integers, Integers]  # where each packed row starts, and its length


class Transform(NamedTuple):
    """``target = X · source · Yᵀ`` for each of two blocks.

    Both products act on whole rows, with a transposition before each. Mirroring the sites about the
    middle of an axis changes the sign of every other wave, which halves the work of its product.
    """

    source_rows: Integers  # (2, rows): where each packed row starts
    source_lengths: Integers  # (2, rows)
    target_rows: Integers
    target_lengths: Integers
    shapes: Integers  # (2, 4): the rows and columns of the source, and those of the target
    waves: Reals  # (2, 2, rows, rows + TILE_ROWS): Xᵀ and Yᵀ; for SOURCE, the even waves first
    triangular: bool  # source and target are symmetric, and only their lower halves are kept
    mirrors: tuple[int, int]  # for X and Y: SOURCE or TARGET, for the side with the sites; or 0

    @classmethod
    def blank(cls, rows: int, triangular: bool, mirrors: tuple[int, int]) -> Transform:
        """Return a transform of zeros, for matrices of up to `rows` rows and columns."""
        a, b, c, d = np.zeros((4, 2, rows), np.int64)
        waves = np.zeros((2, 2, rows, rows + TILE_ROWS), np.float32)
        return cls(a, b, c, d, np.zeros((2, 4), np.int64), waves, triangular, mirrors)

    def fill(self, block: int, source: Rows, target: Rows, matrices: list[Floats]) -> None:
        """Set one block: where its rows lie, and X and Y."""
        tables = self.source_rows, self.source_lengths, self.target_rows, self.target_lengths
        for table, values in zip(tables, (*source, *target), strict=True):
            table[block, : len(values)] = values
        for axis, matrix in enumerate(matrices):
            # The odd waves vanish at k = π/2, and leaving that out can save a vector in each row.
            terms = np.flatnonzero(np.abs(matrix).max(axis=0) > 1e-9)[-1] + 1
            self.shapes[block, axis::2] = terms, len(matrix)
            if self.mirrors[axis] == SOURCE:
                matrix = np.vstack([matrix[::2], matrix[1::2]])
            self.waves[block, axis, : matrix.shape[1], : len(matrix)] = matrix.T


class Stencil(NamedTuple):
    """Multiplication by γ in real space: the mean of four neighbours."""

    runs: Indices  # (vectors, 5): where a vector of sites starts, and those of its neighbours
    edges: Indices  # (edge sites, 5): the site and its four neighbours
    edge_weights: Reals  # (edge sites, 4)


class Lattice(NamedTuple):
    """The ways from momenta to the pure sites and back, and between the two sublattices."""

    to_sites: Transform
    to_points: Transform
    to_pure: Stencil
    to_mixed: Stencil


@inlined
def _tile(
    out: Field, to: Place, a: Reals, row: int, b: Field, column: int, terms: Span, vectors: int
) -> None:
    """Four rows and up to three vectors of ``aᵀ · b``, all in registers."""
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = pairs(0, 0)
    for j in range(terms[0], terms[1], terms[2]):
        in_a, in_b = j * a.shape[1] + row, j * b.shape[1] + column
        # The compiler drops what is not stored. In this order, sixteen registers hold it all.
        v0, v1, v2 = load(b, in_b), load(b, in_b + LANES), load(b, in_b + 2 * LANES)
        x = spread(a, in_a)
        s00, s01, s02 = s00 + x * v0, s01 + x * v1, s02 + x * v2
        x = spread(a, in_a + 1)
        s10, s11, s12 = s10 + x * v0, s11 + x * v1, s12 + x * v2
        x = spread(a, in_a + 2)
        s20, s21, s22 = s20 + x * v0, s21 + x * v1, s22 + x * v2
        x = spread(a, in_a + 3)
        s30, s31, s32 = s30 + x * v0, s31 + x * v1, s32 + x * v2
    at, down = to[0] * out.shape[1] + column, to[1] * out.shape[1]
    for sums in ((s00, s01, s02), (s10, s11, s12), (s20, s21, s22), (s30, s31, s32)):
        store(out, at, sums[0])
        if vectors > 1:
            store(out, at + LANES, sums[1])
        if vectors > 2:
            store(out, at + 2 * LANES, sums[2])
        at += down


@inlined
def _four_rows(
    out: Field, to: Place, a: Reals, row: int, b: Field, columns: int, terms: Span
) -> None:
    """Cover `columns` with tiles."""
    column = 0
    while column < columns:
        left = (columns - column + LANES - 1) // LANES
        if left == 1:
            _tile(out, to, a, row, b, column, terms, 1)
            column += LANES
        elif left == 2 or left == 4:
            _tile(out, to, a, row, b, column, terms, 2)
            column += 2 * LANES
        else:
            _tile(out, to, a, row, b, column, terms, 3)
            column += 3 * LANES


@inlined
def _butterflies(array: Field, rows: int, columns: int, sign: int) -> None:
    """Turn each row a and its mirror image b into a + sign·b and b − sign·a."""
    width, factor = array.shape[1], pairs(sign, sign)
    for column in range(0, columns, LANES):
        for row in range(rows // 2):
            low, high = row * width + column, (rows - 1 - row) * width + column
            a, b = load(array, low), load(array, high)
            store(array, low, a + factor * b)
            store(array, high, b - factor * a)


@inner
def _product(
    out: Field, a: Reals, b: Field, shape: tuple[int, int, int], mirror: int, lower: bool
) -> None:
    """``out = aᵀ · b``, or its `lower` half. `shape` is (rows, terms, columns). `b` is spoilt."""
    rows, terms, columns = shape
    if mirror == SOURCE:  # even rows take the sums of mirror images, and odd ones the differences
        _butterflies(b, terms, columns, mirror)
    for part in range(2 if mirror else 1):
        first, end, _ = _half(rows, part) if mirror else (0, rows, 1)
        to, apart, some_terms = first, 1, (part, terms, 2 if mirror else 1)
        if mirror == SOURCE:
            to, apart, some_terms = part, 2, _half(terms, part)
        for row in range(first, end, TILE_ROWS):
            longest = max(to + (TILE_ROWS - 1) * apart + 1, rows - to if mirror == TARGET else 0)
            needed = min(longest, columns) if lower else columns
            _four_rows(out, (to, apart), a, row, b, needed, some_terms)
            to += TILE_ROWS * apart
    if mirror == TARGET:  # the even terms are the same for mirror images, and the odd ones opposite
        _butterflies(out, rows, columns, mirror)


@inlined
def _half(count: int, part: int) -> Span:
    middle = (count + 1) // 2
    return (middle, count, 1) if part else (0, middle, 1)


@inlined
def _turn(out: Field, matrix: Field, rows: int, columns: int) -> None:
    """``out = matrixᵀ``."""
    width = out.shape[1]
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            transpose(matrix, i * width + j, out, j * width + i, width)


@inlined
def _symmetrise(square: Field, spare: Field, rows: int) -> None:
    """Fill the upper half of `square` from the lower."""
    width = square.shape[1]
    for i in range(0, rows, LANES):
        for j in range(0, i, LANES):
            transpose(square, i * width + j, square, j * width + i, width)
        transpose(square, i * width + i, spare, 0, width)
        for n in range(LANES):
            at = (i + n) * width + i
            store(square, at, spliced(load(square, at), load(spare, n * width), n + 1))


@kernel
def scratch_for(plan: Transform) -> Field:
    width = -(-plan.source_rows.shape[1] // LANES) * LANES
    height = width + 2 * TILE_ROWS  # a tile may run past the last row
    return zeros(2 * height * width).reshape(2, height, width)


@inner
def transform(plan: Transform, source: Field, target: Field, scratch: Field) -> None:
    """Apply `plan`. `scratch` comes from `scratch_for`."""
    given, made, width = scratch[0], scratch[1], scratch.shape[2]
    for block in range(2):
        shape = plan.shapes[block]
        rows, columns, new_rows, new_columns = shape[0], shape[1], shape[2], shape[3]
        square = given if plan.triangular else made
        for i in range(rows):
            start = plan.source_rows[block, i]
            for j in range(0, plan.source_lengths[block, i], LANES):
                store(square, i * width + j, load(source, start + j))
        if plan.triangular:
            _symmetrise(given, made, rows)
        else:
            _turn(given, made, rows, columns)
        x, y = plan.waves[block, 0], plan.waves[block, 0 if plan.triangular else 1]
        _product(made, y, given, (new_columns, columns, rows), plan.mirrors[1], False)
        _turn(given, made, new_columns, rows)
        _product(made, x, given, (new_rows, rows, new_columns), plan.mirrors[0], plan.triangular)
        for i in range(new_rows):
            start, length = plan.target_rows[block, i], plan.target_lengths[block, i]
            _copy(target, start, made, i * width, length)


@inlined
def _copy(target: Field, to: int, source: Field, start: int, count: int) -> None:
    """Copy exactly `count` numbers."""
    if count < LANES:
        for j in range(count):
            store_first(target, to + j, broadcast(source, start + j))
    else:
        for j in range(0, count - LANES, LANES):
            store(target, to + j, load(source, start + j))
        store(target, to + count - LANES, load(source, start + count - LANES))


@inner
def to_row(plan: Transform, source: Field, row: Field, blocks: Field, scratch: Field) -> None:
    """Take a field on the pure sites to its values P and Q at the points."""
    transform(plan, source, blocks, scratch)
    half = len(row) // 2
    for p in range(0, half, LANES):
        even, odd = load(blocks, p), load(blocks, half + p)
        store(row, p, even + odd)
        store(row, half + p, even - odd)


@inner
def add_hop(stencil: Stencil, source: Field, base: Field, target: Field) -> None:
    """``target = base + γ · source``, on the other sublattice from `source`."""
    runs, edges, weights = stencil
    quarter = pairs(0.25, 0.25)
    for run in range(len(runs)):
        around = load(source, runs[run, 1]) + load(source, runs[run, 2])
        around = around + (load(source, runs[run, 3]) + load(source, runs[run, 4]))
        store(target, runs[run, 0], load(base, runs[run, 0]) + quarter * around)
    for edge in range(len(edges)):
        total = broadcast(base, edges[edge, 0])
        for n in range(4):
            total = total + spread(weights, 4 * edge + n) * broadcast(source, edges[edge, n + 1])
        store_first(target, edges[edge, 0], total)
