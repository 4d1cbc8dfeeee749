"""The band of a fitted Hamiltonian, solved when it is first asked for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

import scba

from . import terms
from .fitted import Estimate
from .intervals import Z95
from .parameters import Array

_MESH = 96
_STEP = 0.005


@dataclass(frozen=True)
class FittedBand:
    """The quasiparticle's band on the data's axis, at the centre of any envelope.

    Attributes
    ----------
    values, covariance
        Of t, the offset, and then the Hamiltonian's parameters `names` in units of t.
    """

    names: tuple[str, ...]
    values: Array = field(repr=False)
    covariance: Array = field(repr=False)
    sign: int

    @cached_property
    def top(self) -> Estimate:
        """The energy of the top of the valence band."""
        energy, by_terms = self._solved.band_minimum.energy, self._slopes[0]
        t, offset = self.values[:2]
        slopes = np.r_[self.sign * energy, 1, self.sign * t * by_terms]
        return self._estimate(offset + self.sign * t * energy, slopes)

    @cached_property
    def top_k(self) -> tuple[float, ...]:
        """One of the equivalent momenta of the top, in units of π."""
        return tuple(self._solved.band_minimum.k.tolist())

    @cached_property
    def width(self) -> Estimate:
        """The width over the whole zone; a lower bound if the band has `faded` somewhere."""
        width, t = self._solved.bandwidth, self.values[0]
        return self._estimate(t * width, np.r_[width, 0, t * self._slopes[1]])

    @cached_property
    def faded(self) -> bool:
        return bool(self._solved.band().faded.any())

    def at(self, k: Array) -> Array:
        """Return the band's energy at some momenta; NaN where it has faded."""
        return self.values[1] + self.sign * self.values[0] * self._solved.band(k).energy

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solved"}

    @cached_property
    def _solved(self) -> scba.Solution:
        return _solve(self.names, self.values[2:])

    @cached_property
    def _slopes(self) -> Array:
        """The derivatives of the band's minimum and of its width by each name."""
        names, at = terms.reduced_names(self.names), terms.reduce(self.names, self.values[2:])
        points, steps = terms.neighbours(at[None], _STEP)
        points = np.where(terms.valid(names, points[0])[:, None], points[0], at)
        solved = [self._solved, *(_solve(names, point) for point in points[1:])]
        results = np.array([(each.band_minimum.energy, each.bandwidth) for each in solved])
        by_reduced = (results[1:] - results[0]) / steps.T
        return (terms.slopes(self.names, self.values[None, 2:])[0] @ by_reduced).T

    def _estimate(self, value: float, slopes: Array) -> Estimate:
        value, deviation = float(value), float(np.sqrt(abs(slopes @ self.covariance @ slopes)))
        reach = Z95 * deviation
        return Estimate(value, value - reach, value + reach, deviation, not deviation, False)


def _solve(names: Any, values: Array) -> scba.Solution:
    hamiltonian = scba.Hamiltonian(**dict(zip(names, values.tolist(), strict=True)))
    return scba.solve(hamiltonian, k_mesh=_MESH, eta=0.5, n_omega=2)  # the band has its own η
