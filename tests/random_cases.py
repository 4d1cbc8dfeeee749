"""Random Hamiltonians and settings over all that the solver accepts, and its error on them."""

from dataclasses import replace
from unittest import mock

import numpy as np

import scba


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def further_terms(rng, J):
    """Each group of terms half of the time, anywhere in its range but for g ≤ 3 and Ω ≤ 3."""
    energy = log_uniform(rng, 0.05, 3)
    exchanges = J * rng.uniform(-1, [0.4, 0.3, 2]) * rng.integers(2, size=3)
    groups = [
        dict(zip(("Jp", "Jpp", "Jc"), exchanges.tolist(), strict=True)),
        {"Zc": log_uniform(rng, 0.5, 2), "three_site": rng.uniform(0, 2)},
        {"ising": float(rng.choice([rng.random(), log_uniform(rng, 1e-7, 1), 1]))},
        {"phonon_energy": energy, "phonon_coupling": min(energy * log_uniform(rng, 0.2, 10), 3)},
    ]
    return {name: value for group in groups if rng.random() < 0.5 for name, value in group.items()}


def case(seed, extended):
    """|t′|, |t″| ≤ 3, J from 0.02 to 2, meshes from 4 to 32, and η from 0.005 to 0.1."""
    rng = np.random.default_rng([seed, extended])
    tp, tpp = rng.uniform(-1, 1, 2) * rng.choice([3, 3, 0.6])
    J, eta, size = log_uniform(rng, 0.02, 2), log_uniform(rng, 0.005, 0.1), 2 * rng.integers(2, 17)
    while True:
        hamiltonian = scba.Hamiltonian(tp, tpp, J, **(further_terms(rng, J) if extended else {}))
        try:
            hamiltonian.check()
            break
        except scba.InputError:
            continue
    margin = 1 + 3 * hamiltonian.phonon_coupling
    low, high = hamiltonian.bounds[0] - margin, hamiltonian.bounds[1] + margin + 4 * J
    particle = "electron" if extended and seed % 2 else "holon"
    return hamiltonian, scba.Settings(size, size, eta, eta, low, high, 3001, particle=particle)


def step_error(hamiltonian, settings, k=((0, 0), (1, 0), (0.5, 0.5))):
    """The largest errors of the DOS and of A over their peaks, and the least value of either.

    The reference has 2.5 times as many steps, and takes a long one only where it adds no noise.
    """

    def curves(settings):
        result = scba.spectra(hamiltonian, settings, k)
        return np.vstack([result.dos, result.spectral_function[0]])

    own = curves(settings)
    with mock.patch("scba.solver.steps.noise_limits", return_value=(1e-5, 1e-5)):
        fine = curves(replace(settings, refine=2.5))
    errors = np.abs(own - fine).max(axis=1) / fine.max(axis=1)
    return errors[0], errors[1:].max(), own.min()
