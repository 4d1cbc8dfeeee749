"""The SCBA equations as they are written: slow, obvious, and sharing no code with scba.

Energies are in units of t. A momentum is a row (kx, ky), and a mesh is a flat list of them.
"""

from typing import NamedTuple

import numpy as np
from numpy import cos, pi, sqrt

NODES = 6


class Model(NamedTuple):
    tp: float
    tpp: float
    J: float
    Jp: float = 0
    Jpp: float = 0
    Jc: float = 0
    Zc: float = 1
    ising: float = 0
    three_site: float = 0
    phonon_coupling: float = 0
    phonon_energy: float = 0


class Solved(NamedTuple):
    bare: np.ndarray  # ε(k)
    sigma: np.ndarray  # Σ(ω, k)
    phonon: np.ndarray  # Σ_ph(ω)
    incoherent: np.ndarray  # the electron's G is incoherent + amplitude² G
    amplitude: np.ndarray


def gamma(k):
    return (cos(k[..., 0]) + cos(k[..., 1])) / 2


def dispersion(m, k):
    x, y = k.T
    hops = 4 * m.tp * cos(x) * cos(y) + 2 * m.tpp * (cos(2 * x) + cos(2 * y))
    return hops + m.three_site * m.J * (4 * gamma(k) ** 2 - 1)


def spin_waves(m, q):
    x, y = q.T
    second = (m.Jp - m.Jc / 4) * (1 - cos(x) * cos(y))
    third = m.Jpp * (1 - (cos(2 * x) + cos(2 * y)) / 2)
    A = 2 * m.Zc * (m.J - m.Jc / 2 - second - third)
    B = 2 * m.Zc * (m.J - m.Jc / 2) * (1 - m.ising) * gamma(q)
    return A, B


def mesh(size):
    return np.array([(i, j) for i in range(size) for j in range(size)])


def look_back(energies, step):
    """How many steps back the nodes of f(ω − energy) lie, and their Lagrange weights."""
    back = energies / step
    nodes = np.maximum(np.floor(back).astype(int) - NODES // 2 + 1, 1)[:, None] + np.arange(NODES)
    weights = np.ones(nodes.shape)
    for a in range(NODES):
        for b in set(range(NODES)) - {a}:
            weights[:, a] *= (back - nodes[:, b]) / (a - b)
    return nodes, weights


def march(m, k_mesh, q_mesh, eta, energies, through=(0, 0), phonon=None):
    """Solve upward along the even grid `energies`, on the mesh that starts at π · `through`."""
    step = energies[1] - energies[0]
    k_steps, q_steps = mesh(k_mesh), mesh(q_mesh) * (k_mesh // q_mesh)
    if m.ising == 0:  # then the modes at 0 and (π,π) have no energy
        q_steps = q_steps[abs(gamma(2 * pi * q_steps / k_mesh)) < 1 - 1e-12]
    k, q = 2 * pi * k_steps / k_mesh + pi * np.array(through), 2 * pi * q_steps / k_mesh
    k_minus_q = (k_steps - q_steps[:, None]) % k_mesh @ [k_mesh, 1]  # indices, (q, k)

    A, B = spin_waves(m, q)
    omega_q = sqrt(A**2 - B**2)
    u = sqrt((A / omega_q + 1) / 2)[:, None]
    v = (-np.sign(B) * sqrt(np.maximum(A / omega_q - 1, 0) / 2))[:, None]
    M = 4 * (u * gamma(k)[k_minus_q] + v * gamma(k))
    shaken = (abs(gamma(q)) < 1 - 1e-12)[:, None]  # the modes that the electron may shake
    bare, N = dispersion(m, k), q_mesh**2

    g, levels = m.phonon_coupling, 0
    if g and phonon is None:
        levels = int((2 * g / m.phonon_energy + 6) ** 2)
    nodes, weights = look_back(omega_q, step)
    rungs, rung_weights = look_back(m.phonon_energy * np.arange(1, levels + 1), step)
    past = max(nodes.max(), rungs.max(initial=0))
    z = np.r_[energies[0] + step * np.arange(-past, 0), energies] + 1j * eta
    G, F = 1 / (z[:, None] - bare), z.copy()  # below the start, both are bare
    sigma, S0, S1 = np.zeros((3, len(energies), len(k)), complex)
    phonon = np.zeros(len(energies), complex) if phonon is None else phonon

    for n in range(len(energies)):
        now = past + n
        earlier = np.einsum("qa,qak->qk", weights, G[now - nodes])  # G(k, ω − ω_q)
        G_prime = np.take_along_axis(earlier, k_minus_q, axis=1)  # G(k − q, ω − ω_q)
        S0[n] = (shaken * v**2 * G_prime).sum(axis=0) / N
        S1[n] = (shaken * 2 * u * v * gamma(k)[k_minus_q] * G_prime).sum(axis=0) / N
        if levels:
            below, fraction = (rung_weights * F[now - rungs]).sum(axis=1).tolist(), 0
            for level in range(levels, 0, -1):
                fraction = level * g**2 / (below[level - 1] - fraction)
            phonon[n] = fraction
        sigma[n] = (M**2 * G_prime).sum(axis=0) / N + phonon[n]
        G[now] = 1 / (z[now] - bare - sigma[n])
        F[now] = 1 / G[now].mean() + phonon[n]
    amplitude = sqrt(1 - (shaken * v**2).sum() / N) + 4 * gamma(k) * S0 + 2 * S1
    return Solved(bare, sigma, phonon, S0, amplitude)


def spectra(m, k_mesh, q_mesh, eta, omega, *, step, final_eta=None, through=(0, 0)):
    """A(k, ω) of the ``holon`` and the ``electron``; the energies `omega` must lie on the steps."""
    places = np.rint((omega - omega[0]) / step).astype(int)
    assert np.allclose(omega[0] + places * step, omega)
    g = m.phonon_coupling
    run_up = 3 + 6 * m.J + 6 * m.ising + (g and 4 * g**2 / m.phonon_energy + 10 * g)
    below = int(run_up / step)
    energies = omega[0] + step * np.arange(-below, places[-1] + 1)
    phonon = march(m, k_mesh, q_mesh, eta, energies).phonon if g and any(through) else None
    solved = march(m, k_mesh, q_mesh, eta, energies, through, phonon)
    rows = below + places
    holon = 1 / (omega[:, None] + 1j * (final_eta or eta) - solved.bare - solved.sigma[rows])
    electron = solved.incoherent[rows] + solved.amplitude[rows] ** 2 * holon
    return {"holon": -holon.imag.T / pi, "electron": -electron.imag.T / pi}
