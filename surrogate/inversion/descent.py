"""Gauss–Newton descent in a trust region, from many starts at once.

SciPy's solvers take one start at a time and fixed bounds. Here one batched call to the source
serves every start, and a ratio's limits may move with t.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from .limits import Limits
from .parameters import RATIOS, Array, Mask, T
from .quadratic import minimise, times
from .sources import Source

_STRIDE_COST = 0.02  # in χ², of a step as long as the trust region: no drift where χ² is flat
_SMALLEST_RADIUS = 1e-3
# Above this χ² for each point, a costly step must remove a share of the excess.
_POOR, _SHARE_OF_EXCESS = 3.0, 0.2
# A start is given up if it trails the best by this much χ², and by this many of its own gains.
_LAG, _LAG_IN_GAINS = 100.0, 30.0


@dataclass(frozen=True)
class Minima:
    """Vectors with their χ², gradient JᵀWr and curvature JᵀWJ, one row each."""

    x: Array
    chi2: Array
    gradient: Array
    curvature: Array

    def __getitem__(self, rows: Any) -> Minima:
        return Minima(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Any, other: Minima) -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs

    def __len__(self) -> int:
        return len(self.x)

    def sorted(self) -> Minima:
        return self[np.argsort(self.chi2)]


class Problem(Protocol):
    """Data with a model of them."""

    source: Source
    limits: Limits
    points: int

    def measure(self, x: Array) -> Minima:
        """Return the data's χ² and its derivatives at each vector."""

    def fits(self, x: Array) -> list[Array]:
        """Return the prediction of one vector for each part of the data."""

    def using(self, source: Source) -> Self:
        """Return this problem with another source."""

    def shifted(self, changes: list[Array]) -> Self:
        """Return this problem with `changes` added to the parts of its data."""


def measure(problem: Problem, x: Array) -> Minima:
    """Return χ² and its derivatives at each vector, with the priors."""
    return with_priors(problem.measure(x), problem.limits)


def with_priors(at: Minima, limits: Limits) -> Minima:
    """Count each prior as one more point."""
    residuals, slopes = limits.penalties(at.x)
    chi2, gradient = at.chi2 + (residuals**2).sum(axis=1), at.gradient + times(slopes.mT, residuals)
    return Minima(at.x, chi2, gradient, at.curvature + slopes.mT @ slopes)


def descend(
    problem: Problem,
    starts: Array,
    steps: int,
    gain: float,
    pinned: Mask | None = None,
    costly: bool = False,
    race: bool = False,
) -> Minima:
    """Descend from each start until a step would lower χ² by less than `gain`.

    Entries that are `pinned` keep their values, in the data's unit. If steps are `costly`, a fit
    that will stay poor is not refined. In a `race`, neither is one that trails far behind, and a
    poor one gets no shorter steps after a failed one.
    """
    limits = problem.limits.inside(problem.source.box)
    best = measure(problem, limits.clip(starts))
    pinned = np.zeros(best.x.shape, bool) if pinned is None else pinned
    radius, moving = np.ones(len(best)), np.arange(len(best))
    for _ in range(steps):
        # A poor fit cannot tell a gain from its own misfit.
        misfit = np.maximum(best.chi2 / problem.points, 1)
        x, expected = advance(best[moving], limits, radius[moving], misfit[moving], pinned[moving])
        least = gain * misfit
        if costly:
            excess = best.chi2 - _POOR * problem.points
            least = np.maximum(least, _SHARE_OF_EXCESS * excess / (radius if race else 1))
        if race:
            least = np.maximum(least, (best.chi2 - best.chi2.min() - _LAG) / _LAG_IN_GAINS)
        go = (expected > (least * radius)[moving]) & (radius[moving] > _SMALLEST_RADIUS)
        moving, expected = moving[go], expected[go]
        if not moving.size:
            break
        trial = measure(problem, x[go])
        # A step along a curved valley ends on its wall; a short second one leads back down.
        if (missed := best.chi2[moving] - trial.chi2 < expected / 4).any():
            rows = moving[missed]
            x = advance(trial[missed], limits, radius[rows] / 3, misfit[rows], pinned[rows])[0]
            second = measure(problem, x)
            better = second.chi2 < trial.chi2[missed]
            trial[np.flatnonzero(missed)[better]] = second[better]
        share = (best.chi2[moving] - trial.chi2) / expected
        best[moving[share > 0]] = trial[share > 0]
        growth = np.select([share <= 0, share < 0.25, missed | (share < 0.6)], [0.25, 0.5, 1], 2)
        radius[moving] = np.minimum(radius[moving] * growth, 1)
    return best


def advance(
    at: Minima, limits: Limits, radius: Any = 1.0, misfit: Any = 1.0, pinned: Any = False
) -> tuple[Array, Array]:
    """Return the best vectors within `radius` strides by the quadratic model, and their gains."""
    x, layout = at.x, limits.layout
    in_unit = limits.in_unit(x) | (pinned & layout.over_t)
    moves = np.flatnonzero(~(limits.fixed | layout.linear))
    size = layout.strides(x) * np.reshape(radius, (-1, 1))
    basis = (following_t(x, in_unit) * size[:, None, :])[:, :, moves]
    curvature, gradient = basis.mT @ at.curvature @ basis, times(basis.mT, at.gradient)
    low, high = (np.clip((end - x) / size, -1, 1) * (1 - pinned) for end in limits.at(x[:, T]))
    ridge = _STRIDE_COST * np.reshape(misfit, (-1, 1, 1)) + 1e-12 * curvature
    step = np.zeros_like(x)
    if moves.size:
        matrix = curvature + ridge * np.eye(len(moves))
        step[:, moves] = minimise(matrix, gradient, low[:, moves], high[:, moves])
    gain = np.sum(step[:, moves] * (2 * gradient - times(curvature, step[:, moves])), axis=1)
    moved = x + step * size
    return limits.clip(np.where(in_unit, moved * x[:, [T]] / moved[:, [T]], moved)), gain


def following_t(x: Array, in_unit: Mask) -> Array:
    """Return d(vector)/d(entries) if the ratios `in_unit` keep their energies as t moves."""
    basis = np.tile(np.eye(x.shape[1]), (len(x), 1, 1))
    basis[:, :, T] -= in_unit * x / x[:, [T]]
    return basis


def distinct(x: Array, distance: float, most: int) -> list[int]:
    """Return the first rows of `x` that lie `distance` apart in the ratios or in log t."""
    place = np.column_stack([np.log(x[:, T]), x[:, RATIOS]])
    left, chosen = np.ones(len(x), bool), list[int]()
    while left.any() and len(chosen) < most:
        chosen.append(int(left.argmax()))
        left &= abs(place - place[chosen[-1]]).max(axis=1) > distance
    return chosen
