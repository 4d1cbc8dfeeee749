"""The Holstein phonon, summed to all orders in the local (dynamical mean-field) approximation."""

import math

import numpy as np

from scba.hamiltonian import Hamiltonian

from .kernels.interpolation import weights
from .kernels.ladders import Phonon
from .kernels.simd import NO_ROW, NO_ROWS, Field, Floats
from .piecewise import Piecewise, Stretch

NO_PHONON = Phonon(0.0, np.empty(0, np.int64), NO_ROWS, NO_ROW, NO_ROW)
_SIGMA, _BATH = np.array([0]), np.array([1])


def level_count(hamiltonian: Hamiltonian) -> int:
    """The depth at which the continued fraction has converged, even for the trapped hole."""
    return math.ceil((2 * hamiltonian.phonon_ratio + 5) ** 2)


class PhononLadder:
    """Σ_ph and F of one solve, which other meshes take over."""

    def __init__(self, hamiltonian: Hamiltonian, eta: float) -> None:
        self._g2, self._eta = float(hamiltonian.phonon_coupling) ** 2, eta
        self._below = hamiltonian.phonon_energy * np.arange(1.0, level_count(hamiltonian) + 1)
        self._table = Piecewise()  # Σ_ph, and F − ω − iη

    def sigma(self, omega: Floats) -> Field:
        return self._table.at(omega, _SIGMA)[0]

    def given(self, omega: Floats) -> Phonon:
        """The input of a march over `omega` that takes Σ_ph as it is."""
        return NO_PHONON._replace(sigma=self.sigma(omega))

    def to_solve(self, omega: Floats, known: int, step: float, depth: float) -> Phonon:
        """The input of a march over `omega` that goes on from its first `known` energies."""
        firsts, shares = weights(-self._below / step, -(2**62), -1, depth)
        past = omega[0] + step * np.arange(firsts.min(), known)
        bath, sigma = np.zeros(len(omega) - firsts.min(), "c8"), np.zeros(len(omega), "c8")
        bath[: len(past)] = past + 1j * self._eta + self._table.at(past, _BATH)[0]
        sigma[:known] = self.sigma(omega[:known])
        return Phonon(self._g2, firsts, shares, bath, sigma)

    def keep(self, solved: Phonon, omega: Floats, stretch: Stretch) -> None:
        """Record what the march of `stretch` has found."""
        bath = solved.bath[-len(omega) :] - (omega + 1j * self._eta)
        rows = np.column_stack([solved.sigma, bath])[: len(stretch.rows)].astype(np.complex64)
        self._table.append(
            Stretch(stretch.start, stretch.step, stretch.depth, stretch.lowest, rows)
        )

    def real_sigma(self, omega: float) -> float:
        """Σ_ph on the real axis below the spectrum; −∞ once it has passed a pole."""
        energies = (omega - self._below)[::-1]
        bath = energies + self._table.at(energies, _BATH)[0].real
        fraction = 0.0
        for level, value in zip(range(len(bath), 0, -1), bath.tolist(), strict=True):
            if value >= fraction:
                return -math.inf
            fraction = level * self._g2 / (value - fraction)
        return fraction
