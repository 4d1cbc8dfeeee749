"""The yardstick: the sum over q for every k, as fast as it can be made without our method."""

import numba
import numpy as np


def self_energy(params, k_mesh, q_mesh, eta, energies, through=(0, 0), nodes=6, real=np.float64):
    """ε(kx, ky) and Σ(ω, kx, ky), marching up the even grid `energies` from the bare G."""
    tp, tpp, J = params
    step = energies[1] - energies[0]
    axis = 2 * np.pi * np.arange(k_mesh) / k_mesh
    kx, ky = np.meshgrid(axis + np.pi * through[0], axis + np.pi * through[1], indexing="ij")
    bare = 4 * tp * np.cos(kx) * np.cos(ky) + 2 * tpp * (np.cos(2 * kx) + np.cos(2 * ky))
    gamma = (np.cos(kx) + np.cos(ky)) / 2

    on_q = range(0, k_mesh, k_mesh // q_mesh)
    left_out = {(0, 0), (k_mesh // 2, k_mesh // 2)}
    q = np.array([(i, j) for i in on_q for j in on_q if (i, j) not in left_out])
    gamma_q = np.cos(axis[q]).mean(axis=1)
    nu = np.sqrt(1 - gamma_q**2)
    u, v = np.sqrt((1 / nu + 1) / 2), -np.sign(gamma_q) * np.sqrt((1 / nu - 1) / 2)

    # Lagrange weights for G(ω − ω_q), on earlier steps only.
    back = 2 * J * nu / step
    first = np.maximum(np.floor(back).astype(int) - nodes // 2 + 1, 1)
    weights = np.ones((len(q), nodes)) / q_mesh**2
    for a in range(nodes):
        for b in set(range(nodes)) - {a}:
            weights[:, a] *= (back - first - b) / (a - b)

    depth = first.max() + nodes
    z = np.r_[energies[0] + step * np.arange(-depth, 0), energies] + 1j * eta
    floats = [x.astype(real) for x in (np.tile(gamma, 2), 4 * u, 4 * v, weights)]
    return bare, _march(z, depth, bare, q, first, *floats)[depth:]


@numba.njit(fastmath=True)
def _march(z, depth, bare, q, first, gamma, u, v, weights):
    size = len(bare)
    sigma = np.zeros((len(z), size, size), np.complex128)
    past = np.zeros((depth, 2, size, 2 * size), gamma.dtype)  # Re and Im G; each row twice
    total, vertex = np.zeros((2, size), gamma.dtype), np.zeros(size, gamma.dtype)
    for n in range(len(z)):
        for x in range(size * (n >= depth)):
            total[:] = 0
            for m in range(len(q)):
                from_x, from_y = (x - q[m, 0]) % size, size - q[m, 1]
                here, there = gamma[x], gamma[from_x, from_y:]
                for y in range(size):
                    vertex[y] = (u[m] * there[y] + v[m] * here[y]) ** 2
                for a in range(weights.shape[1]):
                    slot, weight = (n - first[m] - a) % depth, weights[m, a]
                    for part in range(2):
                        g = past[slot, part, from_x, from_y:]
                        for y in range(size):
                            total[part, y] += weight * vertex[y] * g[y]
            for y in range(size):
                sigma[n, x, y] = complex(total[0, y], total[1, y])
        for x in range(size):
            for y in range(size):
                g_now = 1 / (z[n] - bare[x, y] - sigma[n, x, y])
                for copy in (y, y + size):
                    past[n % depth, 0, x, copy] = g_now.real
                    past[n % depth, 1, x, copy] = g_now.imag
    return sigma
