"""Kernels that move one packed field between momenta and sites, and multiply it by γ."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scba.support.jit import kernel

from .simd import (
    LANES,
    Field,
    Floats,
    Indices,
    Integers,
    broadcast,
    load,
    padded,
    pairs,
    store,
    store_first,
    zeros,
)

TILE_ROWS = 4
SOURCE, TARGET = 1, -1
Span = tuple[int, int, int]  # start, stop and step
Rows = tuple[Integers, Integers]  # where each packed row starts, and its length


class Transform(NamedTuple):
    """``target = left · (weight * source) · right`` for each of two blocks.

    Mirroring the sites about the middle of an axis changes the sign of every other wave. Where
    `mirror` is not 0, the product with `left` uses that to halve its work.
    """

    source_rows: Integers  # (2, rows): where each packed row starts
    source_lengths: Integers  # (2, rows)
    target_rows: Integers
    target_lengths: Integers
    weight: Field  # real numbers, each doubled into a (re, im) pair
    left: Field
    right: Field
    triangular: bool
    mirror: int  # SOURCE or TARGET, for the side that has the sites; or 0

    @classmethod
    def blank(cls, rows: int, triangular: bool, mirror: int) -> "Transform":
        """Return a transform of zeros, for matrices of up to `rows` rows and columns."""
        a, b, c, d = np.zeros((4, 2, rows), np.int64)
        height, width = rows + 2 * TILE_ROWS, padded(rows)  # a tile may run past the last row
        weight, left, right = zeros(6 * height * width).reshape(3, 2, height, width)
        return cls(a, b, c, d, weight, left, right, triangular, mirror)

    def fill(self, block: int, source: Rows, target: Rows, *matrices: Floats) -> None:
        """Set one block: where its rows lie, and its weight, left and right matrices."""
        tables = self.source_rows, self.source_lengths, self.target_rows, self.target_lengths
        for table, values in zip(tables, (*source, *target), strict=True):
            table[block, : len(values)] = values
        for stack, matrix in zip((self.weight, self.left, self.right), matrices, strict=True):
            stack[block, : len(matrix), : matrix.shape[1]] = (1 + 1j) * matrix


class Stencil(NamedTuple):
    """Multiplication by γ in real space: the mean of four neighbours."""

    runs: Integers  # (rows, 6): start, length, and where the four runs of neighbours start
    edges: Indices  # (edge sites, 5): the site and its four neighbours
    edge_weights: NDArray[np.float32]  # (edge sites, 4)


class Lattice(NamedTuple):
    """The ways from momenta to the pure sites and back, and between the two sublattices."""

    to_sites: Transform
    to_points: Transform
    to_pure: Stencil
    to_mixed: Stencil


@kernel
def _tile(
    out: Field, a: Field, b: Field, row: int, apart: int, column: int, terms: Span, vectors: int
) -> None:
    """Four rows `apart` and up to three vectors of ``out = a · b``, all in registers."""
    width = out.shape[1]
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = s30 = s31 = s32 = pairs(0, 0)
    at, down = row * width, apart * width
    for j in range(terms[0], terms[1], terms[2]):
        a0, a1 = broadcast(a, at + j), broadcast(a, at + down + j)
        a2, a3 = broadcast(a, at + 2 * down + j), broadcast(a, at + 3 * down + j)
        v = load(b, j * width + column)
        s00, s10, s20, s30 = s00 + a0 * v, s10 + a1 * v, s20 + a2 * v, s30 + a3 * v
        if vectors > 1:
            v = load(b, j * width + column + LANES)
            s01, s11, s21, s31 = s01 + a0 * v, s11 + a1 * v, s21 + a2 * v, s31 + a3 * v
        if vectors > 2:
            v = load(b, j * width + column + 2 * LANES)
            s02, s12, s22, s32 = s02 + a0 * v, s12 + a1 * v, s22 + a2 * v, s32 + a3 * v
    at += column
    for sums in ((s00, s01, s02), (s10, s11, s12), (s20, s21, s22), (s30, s31, s32)):
        store(out, at, sums[0])
        if vectors > 1:
            store(out, at + LANES, sums[1])
        if vectors > 2:
            store(out, at + 2 * LANES, sums[2])
        at += down


@kernel
def _product(
    out: Field, a: Field, b: Field, rows: Span, columns: int, terms: Span, lower: bool
) -> None:
    """Some rows and terms of ``out = a · b``. One is real; `lower` says that `a` is triangular."""
    for row in range(rows[0], rows[1], TILE_ROWS * rows[2]):
        reach = terms[0], (min(terms[1], row + TILE_ROWS) if lower else terms[1]), terms[2]
        column = np.int64(0)  # for a literal 0, Numba would compile each tile once more
        while column < columns:
            left = (columns - column + LANES - 1) // LANES
            if left == 1:
                _tile(out, a, b, row, rows[2], column, reach, 1)
                column += LANES
            elif left in (2, 4):
                _tile(out, a, b, row, rows[2], column, reach, 2)
                column += 2 * LANES
            else:
                _tile(out, a, b, row, rows[2], column, reach, 3)
                column += 3 * LANES


@kernel
def _butterflies(array: Field, rows: int, sign: int) -> None:
    """Turn each row a and its mirror image b into a + sign·b and b − sign·a."""
    width, factor = array.shape[1], pairs(sign, sign)
    for row in range(rows // 2):
        for column in range(0, width, LANES):
            low, high = row * width + column, (rows - 1 - row) * width + column
            a, b = load(array, low), load(array, high)
            store(array, low, a + factor * b)
            store(array, high, b - factor * a)


@kernel
def _left_product(
    out: Field, left: Field, half: Field, shape: tuple[int, int, int], mirror: int
) -> None:
    """``out = left · half``, of the `shape` (rows, terms, columns). It may overwrite `half`."""
    rows, terms, columns = shape
    if mirror == SOURCE:  # even rows take the sums of mirror images, and odd ones the differences
        _butterflies(half, terms, mirror)
    for part in range(2 if mirror else 1):
        some_rows, some_terms = _all(rows), _all(terms)
        if mirror == SOURCE:
            some_rows, some_terms = (part, rows, 2), _half(terms, part)
        elif mirror == TARGET:
            some_rows, some_terms = _half(rows, part), (part, terms, 2)
        _product(out, left, half, some_rows, columns, some_terms, np.bool_(False))
    if mirror == TARGET:  # the even terms are the same for mirror images, and the odd ones opposite
        _butterflies(out, rows, mirror)


@kernel
def _all(count: int) -> Span:
    return 0, count, 1


@kernel
def _half(count: int, part: int) -> Span:
    middle = (count + 1) // 2
    return (middle, count, 1) if part else (0, middle, 1)


@kernel
def scratch_for(plan: Transform) -> Field:
    _, rows, width = plan.weight.shape
    return zeros(3 * rows * width).reshape(3, rows, width)


@kernel
def transform(plan: Transform, source: Field, target: Field, scratch: Field) -> None:
    """Apply `plan`. `scratch` comes from `scratch_for`."""
    square, half, full = scratch[0], scratch[1], scratch[2]
    width = square.shape[1]
    for block in range(2):
        lengths, new_lengths = plan.source_lengths[block], plan.target_lengths[block]
        rows, new_rows = np.count_nonzero(lengths), np.count_nonzero(new_lengths)
        columns, new_columns = lengths[rows - 1], new_lengths[new_rows - 1]
        weight = plan.weight[block]
        for i in range(rows):
            start = plan.source_rows[block, i]
            for j in range(0, lengths[i], LANES):
                store(square, i * width + j, load(source, start + j) * load(weight, i * width + j))
        _product(
            half,
            square,
            plan.right[block],
            _all(rows),
            new_columns,
            _all(columns),
            plan.triangular,
        )
        _left_product(full, plan.left[block], half, (new_rows, rows, new_columns), plan.mirror)
        for i in range(new_rows):
            start = plan.target_rows[block, i]
            if plan.triangular:
                for j in range(i + 1):
                    total = broadcast(full, i * width + j) + broadcast(full, j * width + i)
                    store_first(target, start + j, total)
            else:
                for j in range(new_columns):
                    store_first(target, start + j, broadcast(full, i * width + j))


@kernel
def to_row(plan: Transform, source: Field, row: Field, blocks: Field, scratch: Field) -> None:
    """Take a field on the pure sites to its values P and Q at the points."""
    transform(plan, source, blocks, scratch)
    half = len(row) // 2
    for p in range(0, half, LANES):
        even, odd = load(blocks, p), load(blocks, half + p)
        store(row, p, even + odd)
        store(row, half + p, even - odd)


@kernel
def add_hop(stencil: Stencil, source: Field, base: Field, target: Field) -> None:
    """``target = base + γ · source``, on the other sublattice from `source`."""
    runs, edges, weights = stencil
    quarter = pairs(0.25, 0.25)
    for row in range(len(runs)):
        start, a, b, c, d = runs[row, 0], runs[row, 2], runs[row, 3], runs[row, 4], runs[row, 5]
        for j in range(0, runs[row, 1], LANES):
            around = load(source, a + j) + load(source, b + j)
            around = around + (load(source, c + j) + load(source, d + j))
            store(target, start + j, load(base, start + j) + quarter * around)
    for edge in range(len(edges)):
        total = broadcast(base, edges[edge, 0])
        for n in range(4):
            weight = pairs(weights[edge, n], weights[edge, n])
            total = total + weight * broadcast(source, edges[edge, n + 1])
        store_first(target, edges[edge, 0], total)
