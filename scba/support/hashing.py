"""A hash of integers that is the same on every machine and in every version of NumPy."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]


def mix(z: Words) -> Words:
    """Scramble each integer with the finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def splitmix(state: Words) -> Words:
    """Return the number that SplitMix64 draws next from each state."""
    return mix(state + np.uint64(0x9E3779B97F4A7C15))
