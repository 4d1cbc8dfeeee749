"""Turn a model's own deviations into those of a 95% interval, near its data and far from them.

    std² = (factor(mean) × own)² + (remoteness / BLIND_DISTANCE)² × blind²,    std ≤ ceiling
    blind² = (mean − average)² + spread²

``factor`` is the table of `calibration`. ``blind`` is the error of the mean if the truth were any
one of the training spectra, which have that ``average`` and ``spread`` at each energy.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from scba.support.jit import kernel
from surrogate.data import Array, Dataset

from .base import Model, View
from .calibration import calibrate
from .remoteness import Neighbourhood, Remoteness

#: The remoteness at which a model is taken to know nothing, in units of a parameter's range.
BLIND_DISTANCE = 0.3
_LEAST_SPREAD = 0.25  # of the RMS spread: a peak may move to where no training spectrum has one
_PROBES = 256
_LEAST_PEAK = 12  # times the mean intensity: a poor model's own peaks are lower than the true ones
_PREFIX = "bars."


class Scale(NamedTuple):
    """The `average` and `spread` (P,) of spectra, and the largest deviation that means anything."""

    average: Array
    spread: Array
    ceiling: Array

    @classmethod
    def of(cls, spectra: Array) -> Self:
        """Measure (N, P) spectra. No quantity within their range deviates by more than half it."""
        average = spectra.mean(axis=0, dtype=float)
        squares = np.einsum("ij,ij->j", spectra, spectra, dtype=float) / len(spectra)
        variance = (squares - average**2).clip(0)
        spread = np.sqrt(variance + _LEAST_SPREAD**2 * variance.mean())
        return cls(average, spread, np.array(np.ptp(spectra) / 2, float))


class ModelWithErrorBars(Model):
    """A model whose `_predict_std` says where it errs most. The size of the error is found here."""

    has_std = True

    def _prepare(self) -> None:
        for derived in ("_scale", "_remoteness"):
            vars(self).pop(derived, None)
        self.has_std = self.info.calibration.size > 0
        self.no_std_reason = "it was trained on all of its validation rows, so none shows its error"

    def _calibrate(self, train: Dataset, validation: Dataset) -> None:
        keys, rows = np.unique(
            replace(validation, fine_keys=train.fine_keys).keys, return_index=True
        )
        unseen = validation[rows[~np.isin(keys, train.keys)]]
        if len(unseen):
            x, truth = unseen.pairs()
            mean, std = self._in_blocks(x, View(self.omega), True)
            self.info = replace(self.info, calibration=calibrate(mean, std, truth, len(unseen)))
            scale = Scale.of(train.flat().spectra)
            parts = scale._asdict() | Neighbourhood.of(train.params)._asdict()
            self.arrays |= {_PREFIX + name: array for name, array in parts.items()}
        ModelWithErrorBars._prepare(self)

    def _deviations(self, x: Array, mean: Array, std: Array, view: View) -> Array:
        average, spread, ceiling = self._scale
        if view.omega is not self.omega:
            average, spread = (np.interp(view.omega, self.omega, a) for a in (average, spread))
        blindness = self._remoteness(x) / BLIND_DISTANCE
        _widen(std, mean, self.info.calibration, blindness, average, spread, float(ceiling))
        return std

    @cached_property
    def _scale(self) -> Scale:
        """A file of format 1 says nothing of its spectra, so its own predictions stand in."""
        if stored := self._stored(average=self.omega.shape, spread=self.omega.shape, ceiling=()):
            return Scale(*stored)
        low, high = self.info.extent.T
        probes = np.random.RandomState(0).uniform(low, high, (_PROBES, len(low)))  # never changes
        scale = Scale.of(self._in_blocks(probes, View(self.omega), False)[0])
        return scale._replace(ceiling=np.maximum(scale.ceiling, _LEAST_PEAK * scale.average.mean()))

    @cached_property
    def _remoteness(self) -> Remoteness:
        n_axes = len(self.names)
        stored = self._stored(points=(-1, n_axes), reach=(n_axes + 1,))
        return Remoteness(self.info.box, Neighbourhood(*stored) if stored else None)

    def _stored(self, **shapes: tuple[int, ...]) -> list[Array]:
        """Return these arrays, or none from format 1. The kernels trust the shapes; −1 is any."""
        if not any(name.startswith(_PREFIX) for name in self.arrays):
            return []
        for name, shape in shapes.items():
            found = self.arrays[_PREFIX + name].shape
            if len(found) != len(shape) or any(
                n not in (m, -1) for n, m in zip(shape, found, strict=True)
            ):
                raise ValueError(f"{_PREFIX}{name} has shape {found}")
        return [self.arrays[_PREFIX + name] for name in shapes]


@kernel
def _widen(
    std: Array,
    mean: Array,
    table: Array,
    blindness: Array,
    average: Array,
    spread: Array,
    ceiling: float,
) -> None:
    """Apply the module's formula to `std` (N, P), in place."""
    n_rows, size = std.shape
    factor = np.empty(size)
    for row in range(n_rows):
        # np.interp(mean[row], *table) as a sum of ramps, which needs no search.
        factor[:] = table[1, 0]
        for knot in range(table.shape[1] - 1):
            start, length = table[0, knot], table[0, knot + 1] - table[0, knot]
            slope = (table[1, knot + 1] - table[1, knot]) / length
            for i in range(size):
                factor[i] += slope * min(max(mean[row, i] - start, 0.0), length)
        for i in range(size):
            blind = (mean[row, i] - average[i]) ** 2 + spread[i] ** 2
            total = math.sqrt((factor[i] * std[row, i]) ** 2 + blindness[row] ** 2 * blind)
            std[row, i] = total if total < ceiling else ceiling  # also where `std` overflowed
