"""Error bars that were computed from the counts themselves, as √N is.

Such a bar is small wherever a count happened to be low, so weights 1/σ² pull a fit down, by about
one count. With the variance that the fit expects in their place, least squares gives the Poisson
likelihood's maximum.
"""

from dataclasses import dataclass

import numpy as np

from .parameters import Array

_CORRELATION = 0.9
_LEAST_COUNTS = 0.2  # keeps the weight finite where a fit reaches zero


@dataclass(frozen=True)
class Counting:
    """The variance ``base + gain · intensity`` of each point, where one count is `gain`."""

    base: Array
    gain: float

    def noise(self, expected: Array) -> Array:
        """Return the standard deviations of points whose mean intensity is `expected`."""
        return np.sqrt(np.maximum(self.base + self.gain * expected, _LEAST_COUNTS * self.gain**2))


def find_counting(intensity: Array, error: Array) -> Counting | None:
    """Return the law of a sorted curve's errors, if their squares follow its every step."""
    # People write 0, 1 or something else for the error of no counts.
    counted = np.flatnonzero(intensity)
    y, variance = intensity.flat[counted], error.flat[counted] ** 2
    steps, changes = np.diff(y), np.diff(variance)
    if not steps @ changes > _CORRELATION * np.linalg.norm(steps) * np.linalg.norm(changes):
        return None
    gain = float(steps @ changes / (steps @ steps))
    base = variance - gain * y
    if (base < -variance / 2).any():
        return None  # another law, such as a fixed percentage of the intensity
    base = np.interp(np.arange(intensity.size), counted, base)
    return Counting(base.reshape(intensity.shape), gain)
