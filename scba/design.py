"""The points of a sweep: rows of (t′, t″, J) in units of t.

A design makes its rows a chunk at a time, so its memory does not grow with its size.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.support.hashing import mix
from scba.support.resources import require_memory

from .errors import InputError

NAMES = ("tp", "tpp", "J")
MAX_POINTS = 10**9
MAX_AXIS = 10**6
CHUNK = 2**16

Params = NDArray[np.float64]


@dataclass(frozen=True)
class Box:
    """The lowest and highest t′, t″ and J. Equal ends fix a parameter."""

    tp: tuple[float, float] = (-0.5, 0.5)
    tpp: tuple[float, float] = (-0.5, 0.5)
    J: tuple[float, float] = (0.2, 1.0)

    def __post_init__(self) -> None:
        for name, (low, high) in zip(NAMES, astuple(self), strict=True):
            if not -math.inf < low <= high < math.inf:
                raise InputError(
                    f"the range of {name} must run from a lower to a higher finite value; "
                    f"got {low} to {high}"
                )
        if not self.J[0] > 0:
            raise InputError(f"J must be positive; its range starts at {self.J[0]}")

    def __str__(self) -> str:
        return ", ".join(
            f"{name} = {low:.12g}" if low == high else f"{name} {low:.12g} to {high:.12g}"
            for name, (low, high) in zip(NAMES, astuple(self), strict=True)
        )


@dataclass(frozen=True)
class Design:
    """An ordered set of points. ``chunks()`` yields them as consecutive (n, 3) arrays.

    `box` is the range from which they were drawn, and None for listed points.
    """

    description: str
    size: int
    chunks: Callable[[], Iterator[Params]] = field(repr=False)
    box: Box | None = None

    def __len__(self) -> int:
        return self.size

    @property
    def params(self) -> Params:
        """All the points, as an (N, 3) array."""
        require_memory(48 * self.size, f"a list of {self.size:,} points", "use its chunks()")
        return np.concatenate(list(self.chunks()))


def grid(n: int = 51, box: Box = Box()) -> Design:  # noqa: B008
    """Return `n` evenly spaced values of each parameter, with t′ varying fastest and J slowest."""
    axes = _axes(n, box)
    size = math.prod(map(len, axes))
    _check_count(size, "the number of grid points", MAX_POINTS)
    return _indexed(f"grid of {n} a side; {box}", size, lambda rows: _grid_points(axes, rows), box)


def sample(count: int, seed: int = 0, n: int = 51, box: Box = Box()) -> Design:  # noqa: B008
    """Return `count` distinct points of ``grid(n, box)``, in random order.

    A larger sample with the same seed starts with the smaller one.
    """
    axes = _axes(n, box)
    total = math.prod(map(len, axes))
    _check_count(count, f"a sample of a grid of {total:,} points", min(total, MAX_POINTS))
    _check_seed(seed)
    return _indexed(
        f"sample (seed {seed}) of a grid of {n} a side; {box}",
        count,
        lambda rows: _grid_points(axes, _shuffled(rows, total, seed)),
        box,
    )


def sobol(count: int, seed: int = 0, box: Box = Box()) -> Design:  # noqa: B008
    """Return the first `count` points of a scrambled Sobol sequence, which fills `box` evenly."""
    _check_count(count, "the number of Sobol points", MAX_POINTS)
    _check_seed(seed)
    low, high = np.array(astuple(box), float).T

    def chunks() -> Iterator[Params]:
        from scipy.stats import qmc

        engine = qmc.Sobol(3, rng=seed)
        for start in range(0, count, CHUNK):
            # SciPy warns of draws that are not a power of two, so draw a whole chunk.
            yield low + (high - low) * engine.random(CHUNK)[: count - start]

    return Design(f"Sobol sequence (seed {seed}); {box}", count, chunks, box)


def as_design(points: Design | ArrayLike, description: str = "listed points") -> Design:
    """Return a design for an array of shape (N, 3) or (3,). A design is returned as it is."""
    if isinstance(points, Design):
        return points
    params = np.atleast_2d(np.asarray(points, float))
    if params.ndim != 2 or params.shape[1] != 3 or not len(params):
        raise InputError(f"expected rows of (tp, tpp, J); got an array of shape {params.shape}")
    return _indexed(description, len(params), params.__getitem__)


def _indexed(
    description: str, size: int, points: Callable[[NDArray], Params], box: Box | None = None
) -> Design:
    def chunks() -> Iterator[Params]:
        for start in range(0, size, CHUNK):
            yield points(np.arange(start, min(start + CHUNK, size)))

    return Design(description, size, chunks, box)


def _check_count(count: int, what: str, most: int) -> None:
    if not (isinstance(count, Integral) and 1 <= count <= most):
        raise InputError(f"{what} must be from 1 to {most:,}; got {count:,}")


def _check_seed(seed: int) -> None:
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed must be a whole number, 0 or more; got {seed}")


def _axes(n: int, box: Box) -> list[Params]:
    _check_count(n, "the number of grid points along an axis", MAX_AXIS)
    # Rounding makes the values the ones that people type: 0.02, not 0.020000000000000018.
    return [
        np.linspace(low, high, n if low < high else 1).round(14) + 0.0 for low, high in astuple(box)
    ]


def _grid_points(axes: list[Params], rows: NDArray) -> Params:
    indices = np.unravel_index(rows, [len(axis) for axis in axes], order="F")
    return np.column_stack([axis[index] for axis, index in zip(axes, indices, strict=True)])


def _shuffled(rows: NDArray, total: int, seed: int) -> NDArray[np.int64]:
    """Return the entries `rows` of a random permutation of ``range(total)``, without storing it.

    A Feistel network permutes the integers below a power of four, and is applied again to any
    result that is too large. No library's random stream enters, so a sweep resumes after upgrades.
    """
    half = ((total - 1).bit_length() + 1) // 2
    mask = (1 << half) - 1
    keys = np.frombuffer(hashlib.sha512(str(seed).encode()).digest(), "<u8")
    values, todo = rows.astype(np.uint64), np.arange(len(rows))
    while len(todo):
        left, right = values[todo] >> half, values[todo] & mask
        for key in keys:
            left, right = right, left ^ (mix(right + key) & mask)
        values[todo] = (left << half) | right
        todo = todo[values[todo] >= total]
    return values.astype(np.int64)
