"""The Hamiltonian's parameters, reduced to those that a spectrum depends on.

``three_site``, ``Zc`` and ``Jc`` only move the others. Differences of solved spectra would lift
those degeneracies by their rounding, and so seem to measure them; the chain rule does not.
"""

from collections.abc import Sequence

import numpy as np

from scba import InputError
from scba.hamiltonian import DEFAULTS, Hamiltonian

from .parameters import Array, Mask


def reduced_names(names: Sequence[str]) -> list[str]:
    """Return the columns of `reduce`."""
    kept = [name for name in names if name not in ("three_site", "Zc", "Jc")]
    return kept + ["Jp"] * ("Jc" in names and "Jp" not in names)


def reduce(names: Sequence[str], values: Array) -> Array:
    """Return the Hamiltonians without those three that have the same spectra as `values`."""
    h = DEFAULTS | dict(zip(names, np.moveaxis(values, -1, 0), strict=True))
    h |= {
        "tp": h["tp"] + h["three_site"] * h["J"] / 2,
        "tpp": h["tpp"] + h["three_site"] * h["J"] / 4,
        "J": h["Zc"] * (h["J"] - h["Jc"] / 2),
        "Jp": h["Zc"] * (h["Jp"] - h["Jc"] / 4),
        "Jpp": h["Zc"] * h["Jpp"],
    }
    return np.stack([h[name] for name in reduced_names(names)], axis=-1)


def slopes(names: Sequence[str], values: Array) -> Array:
    """Return the derivatives (N, names, reduced names). `reduce` is linear in each name."""
    return reduce(names, values[:, None] + np.eye(len(names))) - reduce(names, values[:, None])


def neighbours(reduced: Array, step: float) -> tuple[Array, Array]:
    """Return each Hamiltonian and then one a step away in each column, and those steps."""
    steps, size = np.where(reduced < 0.9, step, -step), reduced.shape[1]  # `ising` ends at 1
    return reduced[:, None] + np.eye(size + 1, size, -1) * steps[:, None], steps


def valid(names: Sequence[str], values: Array) -> Mask:
    """Return which Hamiltonians the solver takes. If it takes none, say why."""
    result, reason = np.ones(len(values), bool), None
    for row, point in enumerate(values.tolist()):
        try:
            Hamiltonian(**dict(zip(names, point, strict=True))).check()
        except InputError as error:
            result[row], reason = False, error
    if not result.any():
        raise InputError(f"no Hamiltonian suits the values given; in units of t, {reason}")
    return result
