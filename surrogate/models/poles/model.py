"""The ``poles`` model. Predicting needs NumPy and Numba only; torch is imported to fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surrogate.data import Array, Dataset
from surrogate.models.base import Model, View
from surrogate.models.options import require_positive
from surrogate.training.run import Run

from . import sums
from .deviation import envelope_poles
from .network import Network
from .poleset import PoleSet, broadened


class Poles(Model):
    """A network that maps (t', t'', J) to the poles of the Green's function."""

    @dataclass(frozen=True)
    class Options:
        """An option left at None is chosen from the number of training spectra.

        Attributes
        ----------
        poles
            The number of poles in each spectrum.
        width, depth
            The size and the number of the hidden layers.
        """

        poles: int | None = None
        width: int | None = None
        depth: int = 4
        epochs: int | None = None
        batch_size: int | None = None
        learning_rate: float | None = None

        def __post_init__(self) -> None:
            require_positive(self)

        def sized_for(self, n_spectra: int) -> "Poles.Options":
            """Return these options with every None replaced."""
            # Power laws through settings that were tuned at 1,061 and at 10,612 spectra.
            size = min(n_spectra / 1061, 100)
            width = self.width or 16 * round(6 * size**0.21)
            batch_size = self.batch_size or round(133 * size**0.28)
            steps = 10_000 * size**0.43
            return replace(
                self,
                poles=self.poles or (128 if size > 0.5 else 64),
                width=width,
                batch_size=batch_size,
                epochs=self.epochs or math.ceil(steps / math.ceil(n_spectra / batch_size)),
                learning_rate=self.learning_rate or 0.1 / math.sqrt(max(width, 100)),
            )

    name = "poles"
    has_std = True
    continuous = True
    block_rows = 512  # the activations stay in the cache

    def poles(self, X: ArrayLike, extrapolate: bool = False) -> PoleSet:
        """Return the positions and residues, each (N, M), or (M,) for one point.

        They are a fit to the spectrum: a single pole need not be a physical excitation.
        """
        x = self.check(X, extrapolate)
        poles = np.empty((len(x), 4, len(self._exact.head[1]) // 4))
        for rows in self._blocks(len(x)):
            poles[rows] = self._exact.poles(self._exact.features(x[rows]))
        return PoleSet.from_real(poles[0] if np.ndim(X) == 1 else poles)

    def derivatives(self, X: ArrayLike, extrapolate: bool = False, **view: Any) -> Array:
        """Return ∂A/∂(t', t'', J) in float64: (N, P, 3), or (P, 3) for one point.

        Takes ``omega``, ``extra_eta`` and ``resolution`` as `predict` does.
        """
        x, (omega, eta, resolution) = self.check(X, extrapolate), self.view(**view)
        result = np.empty((len(x), len(omega), 3))
        for rows in self._blocks(len(x)):
            poles, slopes = self._exact.poles_and_slopes(x[rows])
            poles = broadened(poles, eta, resolution)
            slopes = broadened(slopes, eta, resolution, shift=False)
            changes = sums.pole_changes(poles, slopes, omega).swapaxes(1, 2)
            result[rows] = changes * (sums.pole_sum(poles, omega) > 0)[..., None]
        return result[0] if np.ndim(X) == 1 else result

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        from .deviation_trainer import fit_deviation
        from .trainer import fit_poles

        options = self.options.sized_for(len(train))
        arrays = fit_poles(train, validation, options, run)
        return arrays | fit_deviation(Network(arrays), train, validation, options.epochs, run)

    def _prepare(self) -> None:
        self._network = Network(self.arrays)
        vars(self).pop("_exact", None)

    @cached_property
    def _exact(self) -> Network:
        return Network(self.arrays, np.float64)

    def _predict(self, x: Array, view: View) -> Array:
        return _spectra(self._network.poles(self._network.features(x)), view)

    def _predict_std(self, x: Array, view: View) -> tuple[Array, Array]:
        features = self._network.features(x)
        poles = self._network.poles(features)
        return _spectra(poles, view), _spectra(envelope_poles(self.arrays, features, poles), view)

    def _blocks(self, n_rows: int) -> list[slice]:
        return [slice(i, i + self.block_rows) for i in range(0, n_rows, self.block_rows)]


def _spectra(poles: Array, view: View) -> Array:
    poles = broadened(poles, view.extra_eta, view.resolution)
    spectra = sums.pole_sum(poles, view.omega.astype(poles.dtype))
    # The dispersive terms can overshoot where the spectrum is all but zero.
    return np.maximum(spectra, 0, out=spectra)
