"""The points of a sweep: rows of named parameters, which need not be the Hamiltonian's.

A design makes its rows a chunk at a time, so its memory does not grow with its size.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scba.support.hashing import mix
from scba.support.resources import require_memory

from .errors import InputError
from .hamiltonian import DEFAULTS, PAPERS, PARAMETERS
from .points import Points, as_points

MAX_POINTS = 10**9
MAX_WIDE_GRID = 10**7  # points of a grid over more than three parameters
MAX_AXIS = 10**6
CHUNK = 2**16

Params = NDArray[np.float64]
Range = tuple[float, float]


class Box:
    """The lowest and highest value of each parameter, as in ``Box(J=(0.3, 0.5), Jp=(0, 0.05))``.

    Equal ends fix a parameter. If all the names are the Hamiltonian's, t′, t″ and J come first, and
    span the papers' ranges unless they are given.

    Attributes
    ----------
    ranges
        The ends for each column of a design, by name. Each is also an attribute, such as ``J``.
    fixed
        The Hamiltonian's further parameters that have one value, other than their default.
    """

    ranges: dict[str, Range]
    fixed: dict[str, float]

    def __init__(self, /, *papers: Range, **named: Range) -> None:
        if len(papers) > len(PAPERS) or named.keys() & PAPERS[: len(papers)]:
            raise InputError(
                f"a box takes one range each for {', '.join(PAPERS)}, and more by name"
            )
        given = dict(zip(PAPERS, papers, strict=False)) | named
        self.ranges, self.fixed = {name: _range(name, ends) for name, ends in given.items()}, {}
        if given.keys() <= PARAMETERS.keys():
            asked, self.ranges = self.ranges, {}
            for name, declared in PARAMETERS.items():
                low, high = asked.get(name) or declared.sweep or (declared.default,) * 2
                if declared.sweep or low < high:
                    self.ranges[name] = low, high
                elif low != declared.default:
                    self.fixed[name] = low

    @classmethod
    def named(cls, ranges: Mapping[str, Any], fixed: Mapping[str, float] | None = None) -> Self:
        """Return a box of just these parameters, in this order, whatever their names."""
        box = cls()
        box.ranges = {name: _range(name, ends) for name, ends in ranges.items()}
        box.fixed = dict(fixed or {})
        return box

    @property
    def names(self) -> tuple[str, ...]:
        """The names of a design's columns."""
        return tuple(self.ranges)

    @property
    def ends(self) -> Params:
        """The ranges as a (D, 2) array."""
        return np.array(list(self.ranges.values()))

    def __getattr__(self, name: str) -> Range:
        if "ranges" in vars(self) and name in (every := self._all()):
            return every[name]
        raise AttributeError(f"the box has no parameter {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and (self.names, self._all()) == (other.names, other._all())

    def __hash__(self) -> int:
        return hash(frozenset(self._all().items()))

    def __repr__(self) -> str:
        return f"Box({', '.join(f'{name}={ends}' for name, ends in self._all().items())})"

    def __str__(self) -> str:
        return ", ".join(
            f"{name} = {low:.12g}" if low == high else f"{name} {low:.12g} to {high:.12g}"
            for name, (low, high) in self._all().items()
        )

    def _all(self) -> dict[str, Range]:
        return self.ranges | {name: (value, value) for name, value in self.fixed.items()}


def _range(name: str, ends: Any) -> Range:
    try:
        low, high = map(float, ends)
    except TypeError, ValueError:
        raise InputError(f"the range of {name} must be two numbers; got {ends!r}") from None
    if not 0 <= high - low < math.inf:
        raise InputError(
            f"the range of {name} must run from a lower to a higher finite value; "
            f"got {low} to {high}"
        )
    return low, high


@dataclass(frozen=True)
class Design:
    """An ordered set of points. ``chunks()`` yields them as consecutive (n, D) arrays.

    Attributes
    ----------
    box
        The range from which they were drawn, and None for listed points.
    names, fixed
        The parameter of each column, and the values of others that are not at their defaults.
    """

    description: str
    size: int
    chunks: Callable[[], Iterator[Params]] = field(repr=False)
    box: Box | None = None
    names: tuple[str, ...] = PAPERS
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.size

    @property
    def params(self) -> Params:
        """All the points, as an (N, D) array."""
        n_bytes = 16 * len(self.names) * self.size
        require_memory(n_bytes, f"a list of {self.size:,} points", "use its chunks()")
        return np.concatenate(list(self.chunks()))

    @property
    def points(self) -> Points:
        """All the points, with their names."""
        return Points(self.params, self.names, self.fixed)

    def numbered_chunks(self) -> Iterator[tuple[int, Params]]:
        """Yield each chunk after the number of its first row."""
        start = 0
        for params in self.chunks():
            yield start, params
            start += len(params)


def grid(n: int = 51, box: Box = Box()) -> Design:  # noqa: B008
    """Return `n` evenly spaced values of each parameter. The first one varies fastest."""
    axes = _axes(n, box)
    size, varying = math.prod(map(len, axes)), sum(len(axis) > 1 for axis in axes)
    if size > (most := MAX_POINTS if varying <= 3 else MAX_WIDE_GRID):
        raise InputError(
            f"a grid of {n:,} a side over {varying} parameters has {size:,} points, and the limit "
            f"is {most:,}; fill the ranges with --sobol N (scba.sobol), or use a smaller --grid"
        )
    description = f"grid of {n} a side; {box}"
    chunks = _indexed(size, lambda rows: _grid_points(axes, rows))
    return Design(description, size, chunks, box, box.names, box.fixed)


def sample(count: int, seed: int = 0, n: int = 51, box: Box = Box()) -> Design:  # noqa: B008
    """Return `count` distinct points of ``grid(n, box)``, in random order.

    A larger sample with the same seed starts with the smaller one.
    """
    axes = _axes(n, box)
    if (total := math.prod(map(len, axes))) > np.iinfo(np.int64).max:
        raise InputError(
            f"a grid of {n:,} a side over these parameters is too large to sample; "
            "use --sobol N (scba.sobol), or a smaller --grid"
        )
    _check_count(count, f"a sample of a grid of {total:,} points", min(total, MAX_POINTS))
    _check_seed(seed)
    description = f"sample (seed {seed}) of a grid of {n} a side; {box}"
    chunks = _indexed(count, lambda rows: _grid_points(axes, _shuffled(rows, total, seed)))
    return Design(description, count, chunks, box, box.names, box.fixed)


def sobol(count: int, seed: int = 0, box: Box = Box()) -> Design:  # noqa: B008
    """Return the first `count` points of a scrambled Sobol sequence, which fills `box` evenly."""
    _check_count(count, "the number of Sobol points", MAX_POINTS)
    _check_seed(seed)
    low, high = box.ends.T

    def chunks() -> Iterator[Params]:
        from scipy.stats import qmc

        engine = qmc.Sobol(len(low), rng=seed)
        for start in range(0, count, CHUNK):
            # SciPy warns of draws that are not a power of two, so draw a whole chunk.
            yield low + (high - low) * engine.random(CHUNK)[: count - start]

    return Design(f"Sobol sequence (seed {seed}); {box}", count, chunks, box, box.names, box.fixed)


def as_design(points: Any, description: str = "listed points") -> Design:
    """Return a design of listed points. A design is returned as it is.

    They may be rows of (t′, t″, J), the Hamiltonian's parameters by name, or `Points` of any names.
    """
    if isinstance(points, Design):
        return points
    if not isinstance(points, Points):
        points = as_points(points, PAPERS, DEFAULTS, PARAMETERS)
    if not len(points):
        raise InputError(f"expected at least one point; got shape {points.values.shape}")
    chunks = _indexed(len(points), points.values.__getitem__)
    return Design(description, len(points), chunks, None, points.names, points.fixed)


def _indexed(size: int, points: Callable[[NDArray], Params]) -> Callable[[], Iterator[Params]]:
    def chunks() -> Iterator[Params]:
        for start in range(0, size, CHUNK):
            yield points(np.arange(start, min(start + CHUNK, size)))

    return chunks


def _check_count(count: int, what: str, most: int) -> None:
    if not (isinstance(count, Integral) and 1 <= count <= most):
        raise InputError(f"{what} must be from 1 to {most:,}; got {count:,}")


def _check_seed(seed: int) -> None:
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed must be a whole number, 0 or more; got {seed}")


def _axes(n: int, box: Box) -> list[Params]:
    _check_count(n, "the number of grid points along an axis", MAX_AXIS)
    return [_axis(low, high, n if low < high else 1) for low, high in box.ranges.values()]


def _axis(low: float, high: float, n: int) -> Params:
    values = np.linspace(low, high, n)
    # Rounding makes the values the ones that people type: 0.02, not 0.020000000000000018.
    return (values.round(14) if 1e-6 <= max(-low, high) <= 1e6 else values) + 0.0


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
