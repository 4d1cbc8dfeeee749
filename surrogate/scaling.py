"""Standardise the columns of an array."""

import numpy as np

from .data import Array


def standardiser(x: Array) -> tuple[Array, Array]:
    """Return the mean and the deviation of each column; a constant column gets a deviation of 1."""
    mean, deviation = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
    return mean, np.where(deviation > 1e-9, deviation, 1.0)
