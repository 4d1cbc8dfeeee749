"""The interface of every model that maps parameters to a spectrum."""

from typing import Any, ClassVar, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from scba import Hamiltonian, InputError
from scba.points import as_real
from surrogate.data import Array, Dataset
from surrogate.space import columns_for, is_hamiltonian, is_single

from .estimator import Estimator

_FARTHEST = 1000.0  # times the size of the box, or of the window of energies
_MAX_BLOCK_VALUES = 2**21


class View(NamedTuple):
    """The energies to predict on, a further Lorentzian half-width, and a Gaussian FWHM."""

    omega: Array
    extra_eta: float = 0.0
    resolution: float = 0.0


class Model(Estimator):
    """A map from named parameters, such as (t′, t″, J), to a spectrum.

    A subclass supplies ``name``, ``Options``, `_fit` and `_predict`.

    Parameters
    ----------
    config, **options
        A named set of options from ``configs``, and fields of ``Options`` that override it.
    extrapolate
        The default of that keyword of `predict`, for tools that cannot pass it. It is not saved.
    """

    has_std: bool = False  # a fit whose data cannot support intervals may withdraw it
    no_std_reason: str = "only poles and dkl-svgp do"
    continuous: ClassVar[bool] = False  # whether it honours a View

    is_single = staticmethod(is_single)

    def __init__(self, config: str = "default", extrapolate: bool = False, **options: Any) -> None:
        super().__init__(config, **options)
        self._given["extrapolate"] = extrapolate

    @overload
    def predict(self, X: Any, return_std: Literal[False] = ..., **view: Any) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True], **view: Any) -> tuple[Array, Array]: ...
    def predict(self, X: Any, return_std: bool = False, **view: Any) -> Any:
        """Return float32 spectra (N, P) for N points, or one spectrum for one point.

        Parameters
        ----------
        X
            Rows of the parameters `names`, or a mapping or table that names them in any order.
        return_std
            Also return the deviations: mean ± 1.96 std is a 95% interval.
        extrapolate : bool
            Accept points outside the box that the training data were drawn from.
        omega : array
            Energies other than ``self.omega``, for a continuous model.
        extra_eta, resolution : float
            Further broadening, for a continuous model: a Lorentzian half-width and a Gaussian
            FWHM, in the unit of ``omega``.
        """
        extrapolate = view.pop("extrapolate", self._given["extrapolate"])
        x, seen = self.check(X, extrapolate), self.view(**view)
        results = self._results(x, seen, return_std, extrapolate)
        if is_single(X):
            results = [result[0] for result in results]
        return tuple(results) if return_std else results[0]

    def score(self, X: Any, y: ArrayLike) -> float:
        """Return R² over all values, with each energy weighted by its variance."""
        truth, predicted = as_real(y, "the spectra"), self.predict_anywhere(X)
        if truth.shape != predicted.shape:
            raise InputError(f"expected spectra of shape {predicted.shape}; got {truth.shape}")
        return float(1 - np.mean((predicted - truth) ** 2) / truth.var(axis=0).mean())

    @property
    def varies(self) -> Array:
        """Tell for each of `names` whether the training data held more than one value of it."""
        return self.info.varies

    def pairs(self, data: Dataset) -> tuple[Array, Array]:
        """Return the parameters and the spectra."""
        return data.pairs()

    def predict_pairs(self, x: Array, /, **view: Any) -> Any:
        """Predict for the inputs that `pairs` gives."""
        return self.predict(x, **view)

    def predict_anywhere(self, X: Any) -> Array:
        """Predict, also outside the box."""
        return self.predict(X, extrapolate=True)

    def trial(self) -> Array:
        """Predict at the centre of the box."""
        centre = self.info.extent.mean(axis=1)
        return np.array(self.predict(centre, True) if self.has_std else self.predict(centre))

    def outside(self, params: Array) -> Array:
        """Tell, for each entry of (N, D) parameters, whether it lies outside the model's box."""
        return self.info.outside(params)

    def check(self, X: Any, extrapolate: bool = False) -> Array:
        """Return X as (N, D) float64, or say why the model cannot predict there."""
        self.require_fitted()
        info = self.info
        x = columns_for(X, info.names, info.fixed)
        if not ((x < info.extent[:, 0]) | (x > info.extent[:, 1])).any():
            return x
        info.require_fixed_columns(x)
        refused = np.abs(x) > _FARTHEST * info.scale if extrapolate else info.outside(x)
        if refused.any():
            raise InputError(self._why_refused(x, refused, extrapolate))
        if info.settings and is_hamiltonian(info.names):
            Hamiltonian(**dict(zip(info.names, x.T, strict=True)), **info.fixed).check()
        return x

    def view(
        self,
        omega: ArrayLike | None = None,
        extra_eta: float = 0.0,
        resolution: float = 0.0,
        k: Any = None,
    ) -> View:
        """Check a request for other energies or further broadening."""
        if k is not None and not self.whole_zone:
            raise InputError(
                f"this {self.name} model gives one spectrum a point, and takes no momenta; use "
                "the model arpes, or one fitted to the target zone"
            )
        if omega is None and extra_eta == 0 and resolution == 0:
            return View(self.omega)
        if not self.continuous:
            raise InputError(
                f"{self.name} predicts only on the energies of its training data, with no further "
                "broadening; poles offers both"
            )
        low, high = self.omega[0], self.omega[-1]
        reach = _FARTHEST * (high - low)
        if not (0 <= extra_eta <= reach and 0 <= resolution <= reach):
            raise InputError(
                f"a broadening must be from 0 to {reach:g}; got {extra_eta} and {resolution}"
            )
        energies = self.omega if omega is None else as_real(omega, "the energies")
        if energies.ndim != 1 or len(energies) == 0:
            raise InputError(f"the energies must be a list of values; got shape {energies.shape}")
        if energies.min() < low - reach or energies.max() > high + reach:
            raise InputError(
                f"the model was trained on energies from {low:g} to {high:g}, and takes none more "
                f"than {reach:g} beyond them; got {energies.min():g} to {energies.max():g}"
            )
        return View(energies, float(extra_eta), float(resolution))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags  # only scikit-learn calls this

        targets = TargetTags(required=True, multi_output=True, single_output=False)
        return Tags("regressor", targets, regressor_tags=RegressorTags())

    def _why_refused(self, x: Array, refused: Array, extrapolate: bool) -> str:
        row, axis = np.argwhere(refused)[0]
        low, high = self.info.box[axis]
        where = f"point {row + 1} has {self.names[axis]} = {x[row, axis]:g}"
        if extrapolate:
            return f"{where}; at most ±{_FARTHEST * self.info.scale[axis]:g}, even to extrapolate"
        return (
            f"{refused.any(axis=1).sum():,} of {len(x):,} points lie outside the model's box: "
            f"{where}, not in [{low:g}, {high:g}]. Use --extrapolate (extrapolate=True) to "
            "predict there anyway"
        )

    def _predict(self, x: Array, view: View) -> Array:
        """Return the mean for a block of checked inputs."""
        raise NotImplementedError

    def _predict_std(self, x: Array, view: View) -> tuple[Array, Array]:
        """Return the mean and its deviation before `_deviations`, both in physical units."""
        raise NotImplementedError

    def _deviations(self, x: Array, mean: Array, std: Array, view: View) -> Array:
        """Turn the deviations of `_predict_std` into those of a 95% interval, if they are not."""
        return std

    def _results(self, x: Array, view: View, with_std: bool, extrapolate: bool) -> list[Array]:
        """Return the mean, and perhaps the final deviations, for checked inputs."""
        if with_std and not self.has_std:
            raise InputError(f"this {self.name} model predicts no deviations: {self.no_std_reason}")
        results = self._in_blocks(x, view, with_std)
        if with_std:
            results[1] = self._deviations(x, results[0], results[1], view)
        if extrapolate and not all(np.isfinite(result).all() for result in results):
            raise InputError(f"{self.name} gives no finite result this far from its training data")
        return results

    def _in_blocks(self, x: Array, view: View, with_std: bool) -> list[Array]:
        width = len(view.omega)
        results = [np.empty((len(x), width), np.float32) for _ in range(1 + with_std)]
        size = max(1, min(self.block_rows, _MAX_BLOCK_VALUES // width))
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            if with_std:
                results[0][rows], results[1][rows] = self._predict_std(x[rows], view)
            else:
                results[0][rows] = self._predict(x[rows], view)
        return results
