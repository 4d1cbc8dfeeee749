"""Which mesh holds a momentum. Momenta are rows of (kx, ky) in units of π.

The equations close on any shifted copy of the q mesh, so a momentum off the k mesh is solved on
the copy that passes through it.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

NO_SHIFT = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Coset:
    """The momenta numbered `which` are equivalent to 2π·steps/size + shift."""

    size: int
    shift: tuple[float, float]
    which: NDArray[np.int64]
    steps: NDArray[np.int64]


def cosets(
    k: NDArray[np.float64], k_mesh: int, q_mesh: int, *, shifted: bool = True
) -> list[Coset]:
    """Sort momenta by the mesh that holds them. Without `shifted`, only the k mesh counts."""
    return _cosets(k.tobytes(), k_mesh, q_mesh, shifted)  # a sweep asks the same for every point


@lru_cache(maxsize=8)
def _cosets(key: bytes, k_mesh: int, q_mesh: int, shifted: bool) -> list[Coset]:
    k = (np.frombuffer(key).reshape(-1, 2) + 1) % 2 - 1
    n = k * k_mesh / 2
    off_mesh = (np.abs(n - n.round()) > 1e-6).any(axis=1)
    (on,), (off,) = np.nonzero(~off_mesh), np.nonzero(off_mesh)
    result = [Coset(k_mesh, NO_SHIFT, on, n[on].round().astype(int))] if len(on) else []
    if not shifted:
        return result
    # Mirror and swap the axes so that equivalent momenta share a shift.
    n = k[off] * q_mesh / 2
    n = np.where(n >= n.round(), n, -n)
    n = np.take_along_axis(n, np.argsort(n - n.round(), axis=1), axis=1)
    whole = np.floor(n + 1e-7).astype(int)
    shifts, group = np.unique(np.abs(n - whole).round(8), axis=0, return_inverse=True)
    for i, (sx, sy) in enumerate((shifts * 2 * np.pi / q_mesh).tolist()):
        members = group.ravel() == i
        result.append(Coset(q_mesh, (sx, sy), off[members], whole[members]))
    return result
