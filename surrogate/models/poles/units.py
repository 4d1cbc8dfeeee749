"""The units in which the network works, so that data of any scale suit float32 and its limits.

They are coarse: data of about the solver's scale are left exactly as they are.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from surrogate.data import Array, Dataset
from surrogate.models.base import View

_STEP = 256.0  # units are powers of this
_FAR = 16  # an origin moves in steps of this many ranges
_USUAL_WINDOW, _USUAL_INTENSITY = 12.0, 0.1
_PREFIX = "units."


class Units(NamedTuple):
    """The network sees (x − x_origin) / x_unit, (ω − origin) / energy and A / intensity."""

    x_origin: Array | float = 0.0
    x_unit: Array | float = 1.0
    origin: float = 0.0
    energy: float = 1.0
    intensity: float = 1.0

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Choose the units for `data`, whose mean is positive."""
        span, window = np.ptp(data.params, axis=0), np.ptp(data.omega)
        size = np.where(span > 0, span, np.abs(data.params[0]))
        x_unit = _coarse(np.where(size > 0, size, 1.0))
        x_origin = _origin(data.params.mean(axis=0), np.where(span > 0, span, x_unit))
        intensity = _coarse(data.spectra.mean(dtype=float) / _USUAL_INTENSITY)
        origin, energy = _origin(data.omega.mean(), window), _coarse(window / _USUAL_WINDOW)
        return cls(x_origin, x_unit, float(origin), float(energy), float(intensity))

    @classmethod
    def stored(cls, arrays: dict[str, Array]) -> Self:
        """Read what `arrays` wrote. A file of format 1 has none, and works in the data's units."""
        found: dict[str, Any] = {name: arrays.get(_PREFIX + name) for name in cls._fields}
        return cls(**{n: a if a.ndim else a.item() for n, a in found.items() if a is not None})

    def arrays(self) -> dict[str, Array]:
        """Return the units as arrays of a model file."""
        return {_PREFIX + name: np.asarray(value) for name, value in self._asdict().items()}

    def inputs(self, x: Array) -> Array:
        """Convert parameters (N, D)."""
        return (x - self.x_origin) / self.x_unit

    def energies(self, omega: Array) -> Array:
        """Convert energies (P,)."""
        return (omega - self.origin) / self.energy

    def view(self, view: View) -> View:
        """Convert energies and widths."""
        omega = self.energies(view.omega)
        return View(omega, view.extra_eta / self.energy, view.resolution / self.energy)

    def dataset(self, data: Dataset) -> Dataset:
        """Convert the parameters, the energies and the spectra."""
        spectra = data.spectra if self.intensity == 1 else data.spectra / np.float32(self.intensity)
        omega = self.energies(data.omega)
        return replace(data, params=self.inputs(data.params), spectra=spectra, omega=omega)

    def restored(self, poles: Array) -> Array:
        """Return `poles` (N, 4, M) in the data's units."""
        weight = self.energy * self.intensity
        scales = np.array([self.energy, self.energy, weight, weight])
        return poles * scales[:, None] + np.array([self.origin, 0, 0, 0])[:, None]


def _coarse(size: Array) -> Array:
    return _STEP ** np.round(np.log(size) / np.log(_STEP))


def _origin(centre: Array | float, span: Array) -> Array:
    return _FAR * span * np.round(centre / (_FAR * span))
