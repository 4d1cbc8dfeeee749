"""Fourier interpolation of functions on an unshifted mesh to any momenta, in units of π.

It equals a solve on the shifted mesh if Σ has decayed before the edge of the mesh's lattice, and G
before it has gone once around. Both are measured, to give the error.
"""

import numpy as np
from numpy.typing import NDArray

from .kernels.simd import Field, Floats
from .mesh import Mesh
from .piecewise import Piecewise
from .self_energy import SelfEnergy

Matrix = NDArray[np.float32]
# Factors on the two measures, with which no error in a trial against exact solves was missed.
_BY_SHELL, _BY_WINDING = 2.0, 14.0


def weights(mesh: Mesh, k: Floats, *, odd: bool = False, reach: int | None = None) -> Matrix:
    """The weight of each packed point in the value at each momentum: (momenta, points).

    Parameters
    ----------
    odd
        Whether the function changes sign under k → k + (π,π), rather than repeats.
    reach
        Keep only the sites with |x| and |y| up to this.
    """
    axis, (i, j) = mesh.axes[0], mesh.nodes
    kept = axis.x <= (mesh.size if reach is None else reach)
    waves = np.cos(np.pi * k.T[..., None] * axis.x) * (axis.x_count * kept)
    # Dirichlet's kernel for kx and for ky, from the even and from the odd distances.
    even, uneven = ((waves[..., n::2] @ axis.waves[n::2]).astype(np.float32) for n in range(2))

    def product(first: Matrix, second: Matrix) -> Matrix:
        return first[0][:, i] * second[1][:, j] + first[1][:, i] * second[0][:, j]

    a, b = product(even, uneven if odd else even), product(uneven, even if odd else uneven)
    result = np.zeros((len(k), 2, mesh.block), np.float32)
    result[:, 0, : len(i)], result[:, 1, : len(i)] = a + b, a - b
    return result.reshape(len(k), -1) * (mesh.weight / 2).astype(np.float32)


def outer_weights(mesh: Mesh, k: Floats, whole: Matrix) -> Matrix:
    """The part of the weights `whole` that comes from the lattice's outer shell of sites."""
    return whole - weights(mesh, k, reach=mesh.size // 2 - max(2, mesh.size // 32))


def interpolated(function: Piecewise, matrix: Matrix) -> Piecewise:
    """The function with a column for each row of weights."""

    def apply(rows: Field) -> Field:
        result = np.empty((len(rows), len(matrix)), np.complex64)
        result.real, result.imag = np.stack([rows.real, rows.imag]) @ matrix.T
        return result

    return function.mapped(apply)


def error(solved: SelfEnergy, outer: Field, omega: Floats) -> Matrix:
    """Estimate the error of Σ, given the part of it that comes from the outer shell."""
    return _BY_SHELL * np.abs(outer) + _BY_WINDING * _winding(solved, omega).astype(np.float32)


def _winding(solved: SelfEnergy, omega: Floats) -> Floats:
    """The part of Σ from paths that go once around the lattice, to within a constant factor.

    A mesh cannot tell that site from the origin, so G's decay and phase are carried on from a
    quarter and a half of the way, along an axis and along the diagonal.
    """
    mesh, step = solved.mesh, solved.settings.eta
    shed = solved.magnons.histogram(step)
    energies = np.arange(omega[0] - (len(shed) + 4) * step, omega[-1] + step, step)
    x, y = np.cos(np.arccos(mesh.cos)[..., None] * 2 * (mesh.size // np.array([8, 4])))
    to_sites = (mesh.weight[:, None] * np.hstack([(x + y) / 2, x * y])).astype(np.complex64)
    green = np.empty((len(energies), len(solved.bare)), np.complex64)
    solved.sigma.fill(energies, green)
    green += solved.bare.astype(np.float32)
    green -= (energies + 1j * step).astype(np.complex64)[:, None]
    size = np.zeros(len(energies))
    for quarter, half in (np.reciprocal(green, out=green) @ to_sites).T.reshape(2, 2, -1):
        decay = np.minimum(_local_power(half) / _local_power(quarter), 1)
        around = decay * half**2 / (np.abs(half) + 1e-30)
        size += np.sqrt(_local_power(np.convolve(around, shed)[: len(around)]))
    return np.interp(omega, energies, size)


def _local_power(values: np.ndarray) -> Floats:
    """The mean square over nine neighbours, which evens out interference."""
    return np.convolve(np.abs(values) ** 2, np.full(9, 1 / 9))[4:-4] + 1e-30
