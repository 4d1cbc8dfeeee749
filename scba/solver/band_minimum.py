"""The bottom of a band on the mesh, refined with a paraboloid through its neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .kernels.simd import Floats

_FLAT = 2e-6  # a rise of the energy that single precision cannot tell from none


@dataclass(frozen=True)
class BandMinimum:
    """The bottom of the hole's band, which is the top of the valence band.

    Attributes
    ----------
    k, energy, weight
        One of the equivalent momenta, with E and Z there. A flat band has no such momentum: NaN.
    masses
        The light and the heavy effective mass, in units of ħ²/(t a²). A flat direction has an
        infinite mass; they are NaN if the band has faded beside the minimum.
    directions : (2, 2)
        The unit vector of each mass, as rows.
    energy_error, weight_error, mass_errors
        What is left from taking η to 0, and for the masses from the mesh's spacing too.
    """

    k: Floats
    energy: float
    weight: float
    masses: Floats
    directions: Floats
    energy_error: float
    weight_error: float
    mass_errors: Floats


class Paraboloid(NamedTuple):
    """A band around one point of the mesh."""

    move: Floats  # from that point to the minimum, in units of π
    energy: float
    masses: Floats
    directions: Floats


def lowest_point(energy: Floats, k: Floats) -> tuple[int, int]:
    """Where a band on the mesh is lowest; of equivalent points, that with ky ≤ kx ≤ π − ky."""
    kx, ky = np.abs(k[..., 0]), k[..., 1]
    wedge = (ky >= 0) & (ky <= kx) & (kx + ky <= 1 + 1e-9)
    wedge &= (k[..., 0] >= 0) | (kx == 1)
    i, j = np.unravel_index(np.nanargmin(np.where(wedge, energy, np.nan)), wedge.shape)
    return int(i), int(j)


def around(values: np.ndarray, at: tuple[int, int], stride: int) -> np.ndarray:
    """The 5 × 5 values around a point of the mesh, `stride` points apart."""
    return values[np.ix_(*((i + stride * np.arange(-2, 3)) % len(values) for i in at))]


def paraboloid(e: Floats, spacing: float) -> Paraboloid:
    """Fit 3 × 3 energies whose momenta lie `spacing` apart."""
    if np.isnan(e).any():
        return Paraboloid(np.zeros(2), float(e[1, 1]), np.full(2, np.nan), np.eye(2))
    slope = np.array([e[2, 1] - e[0, 1], e[1, 2] - e[1, 0]]) / 2
    mixed = (e[2, 2] + e[0, 0] - e[2, 0] - e[0, 2]) / 4
    curvature = np.diag([np.diff(e[:, 1], 2)[0], np.diff(e[1], 2)[0]]) + mixed * (1 - np.eye(2))
    values, vectors = np.linalg.eigh(curvature)
    masses = np.divide((np.pi * spacing) ** 2, values, out=np.full(2, np.inf), where=values > _FLAT)
    move = np.clip(-np.linalg.solve(curvature, slope), -1, 1) if values[0] > _FLAT else np.zeros(2)
    lowest = e[1, 1] + slope @ move + move @ curvature @ move / 2
    directions = vectors.T[::-1] * np.where(vectors[0, ::-1] < 0, -1, 1)[:, None]
    return Paraboloid(move * spacing, float(lowest), masses[::-1], directions)
