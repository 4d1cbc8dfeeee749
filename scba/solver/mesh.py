"""Momentum meshes, reduced by symmetry, and the tables that take them to real space.

Every function X here repeats under k → k + (π,π), so it is fixed by two blocks, P = X(kx, ky) and
Q = X(kx + π, ky), on half of each axis. In real space P + Q gives the sites with x and y both
even, and P − Q those with both odd; γX lives on the other, mixed, sublattice. An unshifted axis
halves again by k → −k, and two equal axes leave only a triangle of each block.

Points and sites are packed row by row into flat arrays.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from .kernels.filters import GROUP
from .kernels.simd import LANES, Floats, Integers, padded
from .kernels.transforms import SOURCE, TARGET, Lattice, Stencil, Transform


@dataclass(frozen=True)
class Axis:
    """The momenta 2πn/size + shift, and a real basis of waves on them."""

    size: int
    shift: float

    @cached_property
    def k(self) -> Floats:
        """The momenta kept: half of the axis, or a quarter if it is unshifted."""
        count = self.size // 2 if self.shift else self.size // 4 + 1
        return 2 * np.pi * np.arange(count) / self.size + self.shift

    @cached_property
    def x(self) -> Integers:
        return np.arange(1 - self.size // 2 if self.shift else 0, self.size // 2 + 1)

    @cached_property
    def k_count(self) -> Floats:
        """How many momenta each kept one stands for."""
        on_mirror = 4 * np.arange(len(self.k)) % self.size == 0
        return np.where(on_mirror | bool(self.shift), 1.0, 2.0)

    @cached_property
    def x_count(self) -> Floats:
        return np.where((2 * self.x % self.size == 0) | bool(self.shift), 1.0, 2.0)

    def fold(self, n: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """The kept momentum that stands for momentum `n`, and whether it lies π away."""
        half = self.size // 2
        if self.shift:
            return n % half, n % self.size >= half
        n = np.abs((n + half) % self.size - half)
        return np.minimum(n, half - n), 2 * n > half

    @cached_property
    def waves(self) -> Floats:
        """Cosines, or Hartley's cos + sin if shifted: any even convolution is diagonal in them."""
        phase = np.outer(self.x, self.k)
        if not self.shift:
            return np.cos(phase)
        waves = np.cos(phase) + np.sin(phase)
        waves[-1] = (-1.0) ** np.arange(len(self.k))
        return waves

    def to_sites(self, parity: int) -> Floats:
        """The matrix from the momenta to the even (0) or the odd (1) sites."""
        return self.waves[self.x % 2 == parity] * self.k_count * np.sqrt(2) / self.size

    def to_points(self, parity: int) -> Floats:
        """The matrix from those sites to the momenta."""
        return (self.waves.T * self.x_count)[:, self.x % 2 == parity]

    @cached_property
    def hops(self) -> tuple[Integers, Floats]:
        """The two waves that make up cos(k) times each wave, and their coefficients."""
        last = len(self.x) - 1
        to = np.arange(last + 1)[:, None] + np.array([-1, 1])
        to[0, 0], to[last, 1] = (last, 0) if self.shift else (1, last - 1)
        weighted = self.waves * self.k_count * np.cos(self.k)
        overlap = np.einsum("xk,xnk->xn", weighted, self.waves[to]) * self.x_count[to]
        return to, overlap * 2 / self.size / np.where(to[:, :1] == to[:, 1:], 2, 1)


class Mesh:
    """A square mesh of `size` × `size` momenta, moved by `shift` (in radians).

    Attributes
    ----------
    block, field
        The padded lengths of one block of points, and of the sites of one sublattice.
    cos, weight
        For each packed point, (cos kx, cos ky) and its share of the mesh; padding has no share.
    site_count
        How many sites of the pure sublattice each packed one stands for.
    lattice
        What the kernels need to move between points and sites, and to multiply by γ.
    """

    def __init__(self, size: int, shift: tuple[float, float]) -> None:
        self.size = size
        self.axes = ax, ay = Axis(size, shift[0]), Axis(size, shift[1])
        self.triangular = ax == ay
        kept = self._kept(len(ax.k), len(ay.k))
        self._point_index = self._numbered(kept)
        i, j = np.nonzero(kept)
        self.block = padded(len(i))  # P fills [0, block), and Q the rest
        self.cos = np.zeros((2, 2 * self.block))
        self.nodes = i, j  # where each point of a block lies on the two axes
        self.weight = np.zeros(2 * self.block)
        share = ax.k_count[i] * ay.k_count[j] * np.where(self.triangular & (i != j), 4, 2) / size**2
        for start, sign in ((0, 1), (self.block, -1)):
            self.cos[:, start : start + len(i)] = sign * np.cos(ax.k[i]), np.cos(ay.k[j])
            self.weight[start : start + len(i)] = share

        mixed = (ax.x[:, None] + ay.x) % 2 == 1
        in_reach = self._kept(len(ax.x), len(ay.x))
        self._has_site = in_reach & ~mixed, in_reach & mixed
        self._site_index = np.where(
            mixed, self._numbered(self._has_site[1]), self._numbered(self._has_site[0])
        )
        # One length for both sublattices, with room for a vector that runs past the last site.
        self.field = padded(max(int(has.sum()) for has in self._has_site) + LANES, GROUP)
        i, j = np.nonzero(self._has_site[0])
        self.site_count = np.zeros(self.field)
        twice = np.where(self.triangular & (i != j), 2, 1)
        self.site_count[: len(i)] = ax.x_count[i] * ay.x_count[j] * twice
        self.lattice = Lattice(*self._transforms(kept), self._stencil(0), self._stencil(1))

    def point_index(self, nx: Integers, ny: Integers) -> Integers:
        """Where the momentum 2π(nx, ny)/size + shift is kept."""
        (i, across_x), (j, across_y) = self.axes[0].fold(nx), self.axes[1].fold(ny)
        return self._point_index[i, j] + self.block * (across_x != across_y)

    def sites(self, sublattice: int) -> tuple[Integers, Integers]:
        """The x and y of the packed sites of the pure (0) or the mixed (1) sublattice."""
        i, j = np.nonzero(self._has_site[sublattice])
        return self.axes[0].x[i], self.axes[1].x[j]

    def site_index(self, x: Integers, y: Integers) -> Integers:
        """Where any site of the periodic lattice of an unshifted mesh is kept."""
        half = self.size // 2
        x, y = (np.abs((n + half) % self.size - half) for n in (x, y))
        return self._site_index[x, y]

    def _kept(self, rows: int, columns: int) -> NDArray[np.bool_]:
        return np.tri(rows, columns, 0 if self.triangular else columns, dtype=bool)

    def _numbered(self, kept: NDArray[np.bool_]) -> Integers:
        index = np.where(kept, np.cumsum(kept).reshape(kept.shape) - 1, 0)
        return np.maximum(index, index.T) if self.triangular else index

    def _transforms(self, kept: NDArray[np.bool_]) -> tuple[Transform, Transform]:
        """The transforms from points to pure sites, and back."""
        ax, ay = self.axes
        longest = max(len(ax.k), len(ay.k), (len(ax.x) + 1) // 2, (len(ay.x) + 1) // 2)
        x, y = (not axis.shift and self.size % 4 == 0 for axis in self.axes)
        to_sites, to_points = (
            Transform.blank(longest, self.triangular, (side * x, side * y))
            for side in (TARGET, SOURCE)
        )
        point_rows, site_rows = kept.sum(axis=1), self._has_site[0].sum(axis=1)
        for block in range(2):  # of the sites with even, and with odd, x and y
            xs = ax.x % 2 == block
            points = block * self.block + np.cumsum(point_rows) - point_rows, point_rows
            sites = (np.cumsum(site_rows) - site_rows)[xs], site_rows[xs]
            to_sites.fill(block, points, sites, [axis.to_sites(block) for axis in self.axes])
            to_points.fill(block, sites, points, [axis.to_points(block) for axis in self.axes])
        return to_sites, to_points

    def _stencil(self, target: int) -> Stencil:
        (x_to, x_weight), (y_to, y_weight) = (axis.hops for axis in self.axes)
        i, j = np.nonzero(self._has_site[target])
        index = self._site_index
        neighbours = np.hstack([index[x_to[i], j[:, None]], index[i[:, None], y_to[j]]])
        weights = np.hstack([x_weight[i], y_weight[j]]) / 2
        _, starts, row, lengths = np.unique_all(i)
        # Along a row the neighbours advance in step with the site, except at the edges.
        place = np.arange(len(i)) - starts[row]
        middle = starts + lengths // 2
        first = np.clip(neighbours[middle] - place[middle, None], 0, None)
        first = np.minimum(first, (self.field - LANES - lengths)[:, None])
        regular = (neighbours == first[row] + place[:, None]) & np.isclose(weights, 0.25)
        (edge,) = np.nonzero(~regular.all(axis=1))
        runs = np.column_stack([starts, first])[row] + place[:, None]
        return Stencil(
            runs[place % LANES == 0].astype(np.uint64),
            np.column_stack([edge, neighbours[edge]]).astype(np.uint64),
            weights[edge].astype(np.float32),
        )


@lru_cache(maxsize=32)
def mesh(size: int, shift: tuple[float, float]) -> Mesh:
    """Return the `Mesh`, built once."""
    return Mesh(size, shift)
