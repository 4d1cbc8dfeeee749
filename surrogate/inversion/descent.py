"""Bounded Levenberg–Marquardt from many starts at once.

SciPy's solvers take one start at a time and fixed bounds. Here one batched call to the source
serves every start, and a ratio's limits may move with t.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .curve import joined
from .forward import Forward
from .parameters import BROADENING, RATIOS, Array, Limits, Mask, T

# Steps are shortened to this in each ratio, and relative to t: further, the spectrum is another.
_LONGEST_STEP = 0.15


@dataclass(frozen=True)
class Minima:
    """Vectors with their χ², gradient JᵀWr and curvature JᵀWJ, one row each."""

    x: Array
    chi2: Array
    gradient: Array
    curvature: Array

    def __getitem__(self, rows: Any) -> "Minima":
        return Minima(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Any, other: "Minima") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[rows] = theirs

    def __len__(self) -> int:
        return len(self.x)


def measure(forward: Forward, x: Array) -> Minima:
    """Return χ² and its derivatives at each vector."""
    values, derivatives = forward(x)
    noise = joined(forward.curves, "noise")
    residuals = (joined(forward.curves, "intensity") - values) / noise
    derivatives /= noise
    gradient = (derivatives @ residuals[..., None])[..., 0]
    return Minima(x, (residuals**2).sum(axis=1), gradient, derivatives @ derivatives.mT)


def descend(forward: Forward, limits: Limits, starts: Array, steps: int, gain: float) -> Minima:
    """Descend from each start until a step would lower χ² by less than `gain`; best first."""
    limits = limits.inside(forward.source.box)
    best = measure(forward, limits.clip(starts))
    damping = np.full(len(best), 1e-4)
    for _ in range(steps):
        expected = (newton_step(best, limits, 1e-9) * best.gradient).sum(axis=1)
        # A poor fit cannot tell a gain from its own misfit.
        misfit = np.maximum(best.chi2 / sum(len(curve.energy) for curve in forward.curves), 1)
        (moving,) = np.nonzero((expected > gain * misfit) & (damping < 1e3))
        if not moving.size:
            break
        trial = measure(forward, _advance(best[moving], limits, damping[moving]))
        better = trial.chi2 < best.chi2[moving]
        best[moving[better]] = trial[better]
        damping[moving] *= np.where(better, 0.2, 10)
    return best[np.argsort(best.chi2)]


def newton_step(at: Minima, limits: Limits, damping: Array | float) -> Array:
    """Return the damped Gauss–Newton step that leaves blocked entries at their limits."""
    low, high = limits.touching(at.x)
    held = np.broadcast_to(limits.fixed, at.x.shape)
    for _ in range(2):
        step = free_step(at, limits, held, damping)
        held = held | low & (step < 0) & (at.gradient < 0) | high & (step > 0) & (at.gradient > 0)
    step = free_step(at, limits, held, damping)
    return free_step(at, limits, held | low & (step < 0) | high & (step > 0), damping)


def free_step(at: Minima, limits: Limits, held: Mask, damping: Array | float) -> Array:
    """Return the damped Gauss–Newton step of the entries that are not `held`."""
    basis = limits.basis(at.x, held)
    inverse = damped_inverse(basis.mT @ at.curvature @ basis, damping)
    return (basis @ inverse @ basis.mT @ at.gradient[..., None])[..., 0]


def damped_inverse(curvature: Array, damping: Array | float) -> Array:
    """Invert matrices after scaling their diagonal to 1 + `damping`, whatever the units."""
    size = np.sqrt(np.abs(np.diagonal(curvature, axis1=1, axis2=2)))
    size = np.where(size > 0, size, 1)
    scale = size[:, :, None] * size[:, None, :]
    ridge = np.reshape(damping, (-1, 1, 1)) * np.eye(size.shape[1])
    return np.linalg.inv(curvature / scale + ridge) / scale


def _advance(at: Minima, limits: Limits, damping: Array) -> Array:
    step = newton_step(at, limits, damping)
    lengths = [*abs(step[:, RATIOS].T), abs(step[:, T]) / at.x[:, T], abs(step[:, BROADENING]) / 3]
    step *= _LONGEST_STEP / np.maximum(np.max(lengths, axis=0), _LONGEST_STEP)[:, None]
    x = limits.clip(at.x + step)
    # An entry that slides along a limit in the data's unit does so only to first order.
    for before, bound in zip(limits.touching(at.x), limits.at(x[:, T]), strict=True):
        sliding = before & np.isclose(step, -at.x * step[:, [T]] / at.x[:, [T]], rtol=1e-9, atol=0)
        sliding[:, T] = False
        x = np.where(sliding, bound, x)
    return x


def distinct(x: Array, distance: float, most: int) -> list[int]:
    """Return the first rows of `x` that lie `distance` apart in the ratios or in log t."""
    place = np.column_stack([np.log(x[:, T]), x[:, RATIOS]])
    left, chosen = np.ones(len(x), bool), list[int]()
    while left.any() and len(chosen) < most:
        chosen.append(int(left.argmax()))
        left &= abs(place - place[chosen[-1]]).max(axis=1) > distance
    return chosen
