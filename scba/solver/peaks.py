"""Peaks of the holon's A(k, ω) at one η, for many momenta at once. Energies are in units of t."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import fourier
from .kernels.simd import Floats, Integers
from .self_energy import SelfEnergy


class Peaks(NamedTuple):
    """One peak for each momentum, without the broadening that it was found with."""

    maximum: Floats  # where A is highest
    pole: Floats  # the energy of the pole that G has there
    weight: Floats
    half_width: Floats


class Lines:
    """G at the packed `points` of a solved mesh, or else interpolated to the momenta `k`."""

    def __init__(
        self, solved: SelfEnergy, points: Integers | None, k: Floats | None = None
    ) -> None:
        self._solved, self.eta, self._k = solved, solved.settings.eta, k
        if points is not None:
            self._columns, self._bare = points, solved.bare[points]
        elif k is not None:
            self._columns = np.arange(len(k))
            self._bare = solved.hamiltonian.dispersion(np.cos(np.pi * k.T))

    def green(self, omega: Floats) -> NDArray[np.complex128]:
        """G at ascending energies, or at each momentum's own row of energies."""
        self._solved.extend(omega.max())
        sigma = self._solved.sigma
        if self._k is not None:
            sigma = fourier.interpolated(sigma, fourier.weights(self._solved.mesh, self._k))
        values = (sigma.at if omega.ndim == 1 else sigma.at_each)(omega, self._columns)
        return 1 / (omega + 1j * self.eta - self._bare[:, None] - values)

    def profile(self, low: float, high: float, blur: float = 0.0) -> tuple[Floats, Floats]:
        """Even energies that resolve A, and A on them, convolved with a Gaussian of σ = `blur`."""
        step = self.eta / 2
        margin = math.ceil(5 * blur / step)
        fine = low + step * np.arange(-margin, math.ceil((high - low) / step) + margin + 1)
        values = -self.green(fine).imag / np.pi
        if not blur:
            return fine, values
        omega = fine[margin : -margin : max(1, int(blur / step / 2))]
        gaussians = np.exp(-0.5 * ((fine[:, None] - omega) / blur) ** 2)
        return omega, values @ (gaussians / gaussians.sum(axis=0))

    def first_maxima(self, low: float, high: float, weights: Iterable[float]) -> list[Floats]:
        """For each weight, the lowest maximum of each A that is as tall as a pole with it."""
        omega, values = self.profile(low, high)
        return [_first_above(omega, values, weight / (np.pi * self.eta)) for weight in weights]

    def guided_maxima(self, low: float, high: float, guide: Floats) -> Floats:
        """The lowest maximum of each A that reaches half of what A does up to its `guide`."""
        omega, values = self.profile(low, high)
        tallest = (values * (omega < guide[:, None] + self.eta)).max(axis=1, keepdims=True)
        return _first_above(omega, values, tallest / 2)

    def first_humps(self, low: float, high: float, blur: float) -> Peaks:
        """The lowest maximum of each blurred A, with the weight and width of a Gaussian like it."""
        omega, values = self.profile(low, high, blur)
        energy, log, curvature = _vertex(omega, np.log(values.clip(1e-30)), _first_maximum(values))
        variance = -1 / curvature
        weight = np.minimum(np.exp(log) * np.sqrt(2 * np.pi * variance), 1)
        return Peaks(energy, energy, weight, np.sqrt(math.log(4) * (variance - blur**2).clip(0)))

    def peaks_near(self, guess: Floats, reach: float) -> Peaks:
        """The highest maximum within `reach` of each guess, and the pole of G behind it.

        G = Z/(ω − z) + c is put through three energies around the maximum, so that neither η nor a
        smooth background enters Z and z.
        """
        count = math.ceil(2 * reach / self.eta)
        offsets: np.ndarray = self.eta / 2 * np.arange(-count - 1, count + 2)
        values: Floats = -self.green(guess[:, None] + offsets).imag
        tallest = np.where(_is_maximum(values), values[:, 1:-1], 0)
        index = np.where(tallest.any(axis=1), tallest.argmax(axis=1) + 1, -1)
        move = _vertex(offsets, -1 / np.maximum(values, 1e-30), index)[0]
        maximum = guess + np.where(index < 0, 0, move)
        h = self.eta / 2
        below, middle, above = self.green(maximum[:, None] + [-h, 0, h]).T
        distance = h * (below - above) / (above + below - 2 * middle)  # from z to the maximum
        # A faint bump on a large background gives a far pole, which is the background's.
        distance = np.where(np.abs(distance.real) < np.abs(distance.imag), distance, 1j * self.eta)
        weight = np.abs((middle - above) * distance * (distance + h) / h)
        return Peaks(
            maximum,
            maximum - distance.real.clip(-2 * h, 2 * h),
            weight,
            (distance.imag - self.eta).clip(0),
        )


def _first_above(omega: Floats, values: Floats, least: Floats | float) -> Floats:
    """The energy of each row's first maximum above `least`, or NaN."""
    index = _first_maximum(np.maximum(values, least))
    return _vertex(omega, -1 / np.maximum(values, 1e-30), index)[0]


def _is_maximum(values: Floats) -> np.ndarray:
    return (values[:, 1:-1] > values[:, :-2]) & (values[:, 1:-1] >= values[:, 2:])


def _first_maximum(values: Floats) -> Integers:
    """The index of each row's first local maximum, or −1."""
    maxima = _is_maximum(values)
    return np.where(maxima.any(axis=1), maxima.argmax(axis=1) + 1, -1)


def _vertex(omega: Floats, values: np.ndarray, index: Integers) -> tuple[Floats, Floats, Floats]:
    """The place, height and curvature of the parabola through each row's maximum; NaN for −1."""
    around = np.take_along_axis(values, index.clip(1)[:, None] + [-1, 0, 1], axis=1)
    below, middle, above = around.T
    bend = np.where(index < 0, np.nan, np.minimum(below - 2 * middle + above, -1e-300))
    move, step = (below - above) / (2 * bend), omega[1] - omega[0]
    return omega[index] + move * step, middle - bend * move**2 / 2, bend / step**2
