"""Standardise the columns of an array."""

import numpy as np

from surrogate.data import Array


def standardiser(x: Array, each: bool = True) -> tuple[Array, Array]:
    """Return the mean and the scale of the columns: `each` one's deviation, or else the largest.

    A column that is constant, to the precision of float32, gives a scale of 1.
    """
    mean, deviation = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
    deviation = np.where(deviation > 1e-7 * np.abs(mean), deviation, 0.0)
    scale = deviation if each else np.full_like(deviation, deviation.max())
    return mean, np.where(scale > 0, scale, 1.0)
