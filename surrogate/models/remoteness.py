"""How much farther a point is from the training points than the validation rows can vouch for.

Each parameter is measured in units of its range. Distances are taken in the whole space, which
shows holes and missing corners, and along each axis, which shows a gap or the far side of a face
in any number of dimensions. Only what exceeds the usual spacing of the points counts.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from scba.support.jit import kernel
from surrogate.data import Array

MAX_POINTS = 2048
_USUAL = 0.95  # the quantile of the spacings that counts as usual
_MARGIN = 1.5  # points on a face or in a corner have neighbours on one side only


class Neighbourhood(NamedTuple):
    """Training `points` (L, D), and the `reach` (D + 1,) along each axis and in the whole space."""

    points: Array
    reach: Array

    @classmethod
    def of(cls, params: Array) -> Self:
        """Measure the spacing of a sample of `params`."""
        from scipy.spatial import KDTree

        points = np.random.default_rng(0).permutation(np.unique(params, axis=0))[:MAX_POINTS]
        scaled = points / _units(points)
        spacings = [np.diff(np.unique(column)) for column in scaled.T]
        spacings.append(KDTree(scaled).query(scaled, [2])[0][: len(points) * (len(points) > 1)])
        usual = [np.quantile(s, _USUAL, method="lower") if s.size else 0.0 for s in spacings]
        return cls(points, _MARGIN * np.array(usual))


class Remoteness:
    """The distance beyond a `box` (D, 2), and beyond the reach of the points if they are known."""

    def __init__(self, box: Array, near: Neighbourhood | None) -> None:
        self._units = _units(near.points if near else box.T)
        self._box = np.ascontiguousarray(box.T / self._units)
        self._points = near.points / self._units if near else np.empty((0, len(box)))
        self._reach = near.reach if near else np.empty(0)

    def __call__(self, x: Array) -> Array:
        """Return the distance (N,) for the points `x` (N, D)."""
        return _distances(x / self._units, self._box, self._points, self._reach)


def _units(points: Array) -> Array:
    """Return each parameter's range. One that does not vary is measured against its own size."""
    span, size = np.ptp(points, axis=0), np.abs(points[0])
    return np.where(span > 0, span, np.where(size > 0, size, 1.0))


@kernel
def _distances(x: Array, box: Array, points: Array, reach: Array) -> Array:
    n_rows, n_axes = x.shape
    out = np.empty(n_rows)
    for row in range(n_rows):
        worst = 0.0
        for axis in range(n_axes):
            worst = max(worst, box[0, axis] - x[row, axis], x[row, axis] - box[1, axis])
        for index in range(len(reach)):
            first, last = (index, index + 1) if index < n_axes else (0, n_axes)
            worst = max(worst, _beyond(x[row], points, first, last, reach[index]))
        out[row] = worst
    return out


@kernel
def _beyond(point: Array, points: Array, first: int, last: int, reach: float) -> float:
    """Return by how much the nearest of `points` is out of `reach`, on the axes in that range."""
    nearest = math.inf
    for other in range(len(points)):
        squared = 0.0
        for axis in range(first, last):
            squared += (point[axis] - points[other, axis]) ** 2
        if squared <= reach**2:
            return 0.0
        nearest = min(nearest, squared)
    return math.sqrt(nearest) - reach
