"""Retarded functions of the energy, sampled on stretches that each have their own even step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .kernels.interpolation import resample_columns, resample_each, resample_rows, weights
from .kernels.simd import Field, Floats, Integers


@dataclass(frozen=True)
class Stretch:
    """Rows at the energies ``start + n · step``, which serve from `lowest` to the next stretch."""

    start: float
    step: float
    depth: float
    lowest: float
    rows: Field

    def weights(self, omega: Floats) -> tuple[Integers, Field]:
        return weights((omega - self.start) / self.step, 0, len(self.rows) - 1, self.depth)


@dataclass
class Piecewise:
    """One function of the energy for each column. All are zero below the first stretch."""

    stretches: list[Stretch] = field(default_factory=list)

    def append(self, stretch: Stretch) -> None:
        """Add a stretch, in place of those that start to serve at its energy or above."""
        self.stretches = [s for s in self.stretches if s.lowest < stretch.lowest] + [stretch]

    def mapped(self, function: Callable[[Field], Field]) -> Piecewise:
        """Return the functions that a linear map of the columns gives."""
        return Piecewise([replace(s, rows=function(s.rows)) for s in self.stretches])

    def pieces(self, omega: Floats) -> Iterator[tuple[slice, int]]:
        """For ascending energies: those that a stretch serves, and its number."""
        ends = omega.searchsorted([stretch.lowest for stretch in self.stretches] + [np.inf])
        for n, (low, high) in enumerate(zip(ends, ends[1:], strict=False)):
            if low < high:
                yield slice(low, high), n

    def fill(self, omega: Floats, out: Field) -> None:
        """Write all columns at ascending energies to the first rows of `out`."""
        out[: omega.searchsorted(self.stretches[0].lowest if self.stretches else np.inf)] = 0
        for part, n in self.pieces(omega):
            stretch = self.stretches[n]
            resample_rows(stretch.rows, *stretch.weights(omega[part]), out[part])

    def at(self, omega: Floats, columns: Integers) -> Field:
        """Some columns at ascending energies, with shape (columns, energies)."""
        result = np.zeros((len(columns), len(omega)), np.complex64)
        for part, n in self.pieces(omega):
            stretch = self.stretches[n]
            resample_columns(stretch.rows, *stretch.weights(omega[part]), columns, result[:, part])
        return result

    def at_each(self, omega: Floats, columns: Integers) -> Field:
        """Each column at its own row of energies."""
        result = np.zeros(omega.shape, np.complex64)
        serving = np.searchsorted([s.lowest for s in self.stretches], omega, "right") - 1
        columns = np.broadcast_to(columns[:, None], omega.shape)
        for n, stretch in enumerate(self.stretches):
            own = serving == n
            result[own] = resample_each(stretch.rows, *stretch.weights(omega[own]), columns[own])
        return result
