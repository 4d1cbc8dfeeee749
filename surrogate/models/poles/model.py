"""The ``poles`` model. Predicting needs NumPy and Numba only; torch is imported to fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from scba import InputError
from surrogate.data import Array, Dataset
from surrogate.models.base import View
from surrogate.models.error_bars import ModelWithErrorBars
from surrogate.models.options import require_positive
from surrogate.training.run import Run

from . import sums
from .deviation import envelope_poles
from .inputs import Inputs
from .network import Network
from .poleset import PoleSet, broadened
from .units import Units

if TYPE_CHECKING:
    import torch


class Poles(ModelWithErrorBars):
    """A network that maps parameters to the poles of the Green's function."""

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

        def sized_for(self, n_spectra: int) -> Poles.Options:
            """Return these options with every None replaced."""
            # Power laws through settings that were tuned at 1,061 and at 10,612 spectra.
            size = min(n_spectra / 1061, 100)
            width = self.width or 16 * max(4, round(5 * size**0.21))
            batch_size = self.batch_size or round(71 * size**0.3)
            steps = 6000 * size**0.5
            return replace(
                self,
                poles=self.poles or (32 * round(4 * size**0.17) if size > 0.5 else 64),
                width=width,
                batch_size=batch_size,
                epochs=self.epochs or math.ceil(steps / math.ceil(n_spectra / batch_size)),
                learning_rate=self.learning_rate or 0.03 * (80 / max(width, 80)) ** 1.5,
            )

    name = "poles"
    continuous = True
    block_rows = 512  # the activations stay in the cache
    inputs: ClassVar[type[Inputs]] = Inputs

    def poles(self, X: Any, extrapolate: bool = False) -> PoleSet:
        """Return the positions and residues, each (N, M), or (M,) for one point.

        They are a fit to the spectrum: a single pole need not be a physical excitation.
        """
        poles = self._poles(self.check(X, extrapolate))
        return PoleSet.from_real(poles[0] if self.is_single(X) else poles)

    def derivatives(self, X: Any, extrapolate: bool = False, **view: Any) -> Array:
        """Return ∂A by each parameter in float64: (N, P, D), or (P, D) for one point.

        It is NaN for a parameter that had one value in all the training data. Takes ``omega``,
        ``extra_eta`` and ``resolution`` as `predict` does.
        """
        result = self._derivatives(self.check(X, extrapolate), self.view(**view))
        return result[0] if self.is_single(X) else result

    def to_torch(self) -> "torch.nn.Module":
        """Return the prediction as a differentiable module, from (..., D) to (..., P)."""
        from .differentiable import PolesForm

        self.require_fitted()
        return PolesForm(self.arrays, self.omega, self._inputs)

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        from .deviation_trainer import fit_deviation
        from .trainer import fit_poles

        if not train.spectra.mean() > 0:
            raise InputError("poles fits spectra, which are positive; these are not, on average")
        varied, inputs = np.ptp(train.params, axis=0) > 0, self.inputs(self.info)
        train, validation = (
            replace(part.flat(), params=inputs(part.pairs()[0])) for part in (train, validation)
        )
        options, units = self.options.sized_for(len(train)), Units.of(train)
        train, validation = units.dataset(train), units.dataset(validation)
        arrays = fit_poles(train, validation, units, options, run)
        arrays |= fit_deviation(Network(arrays), train, validation, options.epochs, run)
        return arrays | units.arrays() | {"varied": varied}

    def _prepare(self) -> None:
        super()._prepare()
        self._network, self._units = Network(self.arrays), Units.stored(self.arrays)
        self._varied, self._inputs = self.arrays.get("varied", self.varies), self.inputs(self.info)
        vars(self).pop("_exact", None)

    @cached_property
    def _exact(self) -> Network:
        return Network(self.arrays, np.float64)

    def _shown(self, x: Array) -> Array:
        return self._units.inputs(self._inputs(x))

    def _poles(self, x: Array) -> Array:
        poles = np.empty((len(x), 4, len(self._exact.head[1]) // 4))
        for rows in self._blocks(len(x)):
            features = self._exact.features(self._shown(x[rows]))
            poles[rows] = self._units.restored(self._exact.poles(features))
        return poles

    def _derivatives(self, x: Array, view: View) -> Array:
        omega, eta, resolution = self._units.view(view)
        factors = np.where(self._varied, self._units.intensity, np.nan)
        result = np.empty((len(x), len(omega), len(factors)))
        for rows in self._blocks(len(x)):
            slope = self._inputs.slopes(x[rows]) / self._units.x_unit
            poles, slopes = self._exact.poles_and_slopes(self._shown(x[rows]), slope)
            slopes *= factors[:, None, None]
            poles = broadened(poles, eta, resolution)
            slopes = broadened(slopes, eta, resolution, shift=False)
            changes = sums.pole_changes(poles, slopes, omega).swapaxes(1, 2)
            result[rows] = changes * (sums.pole_sum(poles, omega) > 0)[..., None]
        return result

    def _predict(self, x: Array, view: View) -> Array:
        features = self._network.features(self._shown(x))
        return self._spectra(self._network.poles(features), self._units.view(view))

    def _predict_std(self, x: Array, view: View) -> tuple[Array, Array]:
        features = self._network.features(self._shown(x))
        poles, view = self._network.poles(features), self._units.view(view)
        with np.errstate(over="ignore", invalid="ignore"):  # such a deviation becomes the ceiling
            std = self._spectra(envelope_poles(self.arrays, features, poles), view)
        return self._spectra(poles, view), std

    def _spectra(self, poles: Array, view: View) -> Array:
        poles = broadened(poles, view.extra_eta, view.resolution)
        spectra = sums.pole_sum(poles, view.omega.astype(poles.dtype))
        if self._units.intensity != 1:
            spectra *= self._units.intensity
        # The dispersive terms can overshoot where the spectrum is all but zero.
        return np.maximum(spectra, 0, out=spectra)

    def _blocks(self, n_rows: int) -> list[slice]:
        return [slice(i, i + self.block_rows) for i in range(0, n_rows, self.block_rows)]
