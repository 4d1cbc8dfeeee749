"""Sums over poles, fused so that no (spectra, poles, energies) array is ever formed.

``poles`` is (N, 4, M): for each of N spectra, the positions e, half-widths Γ and the two
amplitudes a, b of M poles. With x = ω − e,

    A(ω) = Σ (a Γ + b x) / (x² + Γ²).

``omega`` is (P,). The loops run along it, in buffers padded to whole SIMD blocks.
"""

import numpy as np

from scba.support.jit import kernel
from surrogate.data import Array

_BLOCK = 64


@kernel
def _padded(size: int, like: Array) -> Array:
    return np.zeros(-(-size // _BLOCK) * _BLOCK, like.dtype)


@kernel
def pole_sum(poles: Array, omega: Array) -> Array:
    """Return A, of shape (N, P)."""
    n_rows, _, n_poles = poles.shape
    size = len(omega)
    out = np.empty((n_rows, size), poles.dtype)
    energy, total = _padded(size, poles), _padded(size, poles)
    for i in range(size):
        energy[i] = omega[i]
    for row in range(n_rows):
        total[:] = 0
        for j in range(n_poles):
            e, width = poles[row, 0, j], poles[row, 1, j]
            a_width, b = poles[row, 2, j] * width, poles[row, 3, j]
            for i in range(len(energy)):
                x = energy[i] - e
                total[i] += (a_width + b * x) / (x * x + width * width)
        for i in range(size):
            out[row, i] = total[i]
    return out


@kernel
def pole_moments(poles: Array, omega: Array, weights: Array) -> Array:
    """Return the sums over ω of `weights` (N, P) times u, xu, u² and xu², u = 1/(x² + Γ²).

    The gradient of A is a combination of these four. All is float32; the result is (N, 4, M).
    """
    n_rows, _, n_poles = poles.shape
    size = len(omega)
    out = np.empty_like(poles)
    energy, weight = _padded(size, poles), _padded(size, poles)
    for i in range(size):
        energy[i] = omega[i]
    for row in range(n_rows):
        for i in range(size):
            weight[i] = weights[row, i]
        for j in range(n_poles):
            e, width = poles[row, 0, j], poles[row, 1, j]
            m0 = m1 = m2 = m3 = np.float32(0)
            for i in range(len(energy)):
                x = energy[i] - e
                u = np.float32(1) / (x * x + width * width)
                term = weight[i] * u
                m0 += term
                m1 += term * x
                m2 += term * u
                m3 += term * u * x
            out[row, 0, j], out[row, 1, j], out[row, 2, j], out[row, 3, j] = m0, m1, m2, m3
    return out


@kernel
def pole_changes(poles: Array, changes: Array, omega: Array) -> Array:
    """Return the first-order change of A, (N, D, P), for D changes (N, D, 4, M) of the poles."""
    n_rows, n_changes, _, n_poles = changes.shape
    size = len(omega)
    out = np.zeros((n_rows, n_changes, size))
    slope = np.empty((4, size))
    for row in range(n_rows):
        for j in range(n_poles):
            e, width = poles[row, 0, j], poles[row, 1, j]
            a, b = poles[row, 2, j], poles[row, 3, j]
            for i in range(size):
                x = omega[i] - e
                u = 1 / (x * x + width * width)
                twice = 2 * (a * width + b * x) * u
                slope[0, i] = (twice * x - b) * u
                slope[1, i] = (a - twice * width) * u
                slope[2, i] = width * u
                slope[3, i] = x * u
            for d in range(n_changes):
                de, dw = changes[row, d, 0, j], changes[row, d, 1, j]
                da, db = changes[row, d, 2, j], changes[row, d, 3, j]
                for i in range(size):
                    out[row, d, i] += (
                        de * slope[0, i] + dw * slope[1, i] + da * slope[2, i] + db * slope[3, i]
                    )
    return out
