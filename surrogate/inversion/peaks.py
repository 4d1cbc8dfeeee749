"""A measured dispersion, and the positions that the model gives to its peaks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .broadening import Broadener, Transforms
from .descent import Minima
from .limits import Limits
from .parameters import OFFSET, Array, T
from .quadratic import times
from .sources import Source

#: A maximum is visible if the spectrum falls by this share of its tallest before it rises higher.
VISIBLE = 0.02
_NEWTON_STEPS = 2
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Peaks:
    """The energy of the lowest peak at some momenta.

    Attributes
    ----------
    k : (K, 2)
        In units of π.
    energy, error : (K,)
        Rows with a NaN are left out. Without errors, one for all is estimated.
    unit, origin, axis_name
        As in `Curve`.
    """

    k: ArrayLike
    energy: ArrayLike
    error: ArrayLike | None = None
    unit: str = ""
    origin: str = ""
    axis_name: str = ""


@dataclass
class Ridge:
    """The lowest visible maximum of the broadened spectrum at each of the momenta `k`."""

    source: Source
    limits: Limits
    k: Array
    energy: Array
    noise: Array
    sign: int

    def __post_init__(self) -> None:
        self.points, self._broadener = len(self.k), Broadener(self.source)

    def using(self, source: Source) -> Ridge:
        return replace(self, source=source)

    def shifted(self, changes: list[Array]) -> Ridge:
        return replace(self, energy=self.energy + changes[0])

    def fits(self, x: Array) -> list[Array]:
        return [x[OFFSET] + self.sign * x[T] * self.maxima(x[None])[0]]

    def maxima(self, x: Array) -> Array:
        """Return the positions (N, K) in units of t."""
        return np.vstack([self._solve(part, slopes=False)[0] for part in self._batches(x)])

    def measure(self, x: Array) -> Minima:
        parts = zip(*(self._solve(part, slopes=True) for part in self._batches(x)), strict=True)
        omega, slopes = map(np.concatenate, parts)
        slopes *= self.sign * x[:, T, None, None]
        slopes[:, T] += self.sign * omega
        slopes[:, OFFSET] = 1
        slopes /= self.noise
        residuals = (self.energy - x[:, [OFFSET]] - self.sign * x[:, [T]] * omega) / self.noise
        return Minima(x, (residuals**2).sum(axis=1), times(slopes, residuals), slopes @ slopes.mT)

    def _batches(self, x: Array) -> list[Array]:
        return np.array_split(x, min(len(x), 1 + len(x) * self.points // _ROWS_AT_ONCE))

    def _solve(self, x: Array, slopes: bool) -> tuple[Array, Array]:
        """Return the positions, and their derivatives (N, entries, K)."""
        layout, broadener = self.limits.layout, self._broadener
        values, kernel = x[:, list(layout.terms.values())], broadener.kernel(layout, x)
        solve = self.source.with_slopes if slopes else self.source.spectra
        spectra = solve(values, self.k).reshape(len(x), -1, self.points, len(self.source.omega))
        size = kernel.factor.shape[1]
        rows = broadener.transform(spectra)[..., :size] * kernel.factor[:, None, None]
        first, by_omega = rows[:, 0], 1j * broadener.time[:size]
        omega, step = self._on_grid(first), broadener.padded[1] - broadener.padded[0]
        for _ in range(_NEWTON_STEPS):
            waves = by_omega * np.exp((omega - broadener.padded[0])[..., None] * by_omega)
            bend = np.minimum((first * waves * by_omega).real.sum(axis=-1), -1e-12)
            omega = omega - np.clip((first * waves).real.sum(axis=-1) / bend, -step, step)
        result = np.zeros((*x.shape, self.points))
        if slopes:  # the slope of the spectrum stays zero as the maximum moves
            changes = dict(zip(layout.terms.values(), rows.swapaxes(0, 1)[1:], strict=True))
            changes |= {place: first * by[:, None] for place, by in kernel.by.items()}
            for place, change in changes.items():
                result[:, place] = -(change * waves).real.sum(axis=-1) / bend
        return omega, result

    def _on_grid(self, transforms: Transforms) -> Array:
        """Return the first visible maximum among the grid's points."""
        values = self._broadener.on_grid(transforms)
        highest = np.maximum.accumulate(values, axis=-1)
        fallen = (highest - values > VISIBLE * highest[..., -1:]).argmax(axis=-1)[..., None]
        top = np.take_along_axis(highest, fallen, axis=-1)
        return self._broadener.padded[(values == top).argmax(axis=-1)]
