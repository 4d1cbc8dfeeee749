"""Find data that were given more than once. Counted again, they would narrow every interval."""

from dataclasses import replace

import numpy as np

from .curve import Data
from .parameters import Array


def distinct_peaks(k: Array, energy: Array, error: Array) -> Array:
    """Return the rows to keep, in order: of equal energies at equivalent momenta, the surest."""
    order = np.argsort(error, kind="stable")
    rows = np.column_stack([_folded(k), energy])[order]
    return np.sort(order[np.unique(rows, axis=0, return_index=True)[1]])


def distinct_curves(curves: list[Data]) -> list[Data]:
    """Keep the first of the curves, or cuts, that have the same points at equivalent momenta."""
    if len(curves) == 1:
        return curves
    groups: dict[bytes, list[Data]] = {}
    for curve in curves:
        groups.setdefault(_points(curve), []).append(curve)
    return [
        replace(first, description=f"{first.description}; given {len(rest) + 1} times, counts once")
        if rest
        else first
        for first, *rest in groups.values()
    ]


def _points(curve: Data) -> bytes:
    assert curve.k is not None
    rows = np.column_stack([_folded(curve.k), np.atleast_2d(curve.intensity)])
    return curve.energy.tobytes() + b"".join(sorted(row.tobytes() for row in rows))


def _folded(k: Array) -> Array:
    """Return each momentum's image with 0 ≤ kx ≤ ky ≤ 1, without the rounding of the way there."""
    return np.sort(abs((k + 1) % 2 - 1), axis=1).round(6)
