"""The identity of a row: a 64-bit hash of its parameters, the same in whichever file holds it.

Model files hold these keys, and the split follows from them, so they may never change.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from scba.hamiltonian import DEFAULTS, PAPERS
from scba.points import Floats, Points
from scba.support.hashing import splitmix

from .space import is_hamiltonian

Keys = NDArray[np.uint64]

_SMALL, _LARGE = 1e-3, 1e3
_ROUNDING = 1e-12  # a grid's zero may carry an error of this size, relative to the grid


def needs_fine_keys(points: Points, solved: bool) -> bool:
    """Tell whether six decimals, which suit the Hamiltonian, could merge distinct points.

    Columns that bear its names but were not `solved` here may be anything, as three unnamed are.
    """
    if not is_hamiltonian(points.names):
        return True
    if solved:
        return False
    size = np.abs(points.values)
    small = (size < _SMALL) & (size > _ROUNDING * size.max(axis=0))
    return bool(small.mean(axis=0).max() > 0.1 or size.max() > _LARGE)


def row_keys(points: Points, fine: bool = False) -> Keys:
    """Hash each point, rounded to six decimals or, if `fine`, only to the precision of float32.

    The order of the columns does not matter, and a further parameter of the Hamiltonian counts
    only where it is off its default.
    """
    code = _leading_bits if fine else _millionths
    columns = {name: code(np.atleast_1d(values)) for name, values in points.columns.items()}
    keys = np.zeros(len(points), np.uint64)
    for name in PAPERS if is_hamiltonian(points.names) else sorted(columns):
        keys = splitmix(keys ^ columns.pop(name))
    for name in sorted(columns):
        further = splitmix(splitmix(keys ^ np.uint64(zlib.crc32(name.encode()))) ^ columns[name])
        keys = np.where(columns[name] == code(np.array([DEFAULTS[name]])), keys, further)
    return keys


def shuffle(keys: Keys, seed: int) -> NDArray[np.intp]:
    """Return a random order of `keys`. NumPy's generators may change between versions."""
    return np.argsort(splitmix(keys ^ splitmix(np.array([seed]).astype(np.uint64))))


def _millionths(values: Floats) -> Keys:
    rounded = np.rint(values.astype(np.float32).astype(np.float64) * 1e6)
    return rounded.astype(np.int64).astype(np.uint64)


def _leading_bits(values: Floats) -> Keys:
    """Round as float32 does, but with no limit on the exponent."""
    mantissa, exponent = np.frexp(values)
    return (np.ldexp(np.rint(mantissa * 2**24), exponent - 24) + 0.0).view(np.uint64)
