"""The interface that every model shares.

A subclass supplies its options, `_fit`, which returns all that was learned as NumPy arrays, and
`_predict`, which works from those arrays alone. A reloaded model therefore equals a fitted one.
"""

import hashlib
import math
import time
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_type_hints, overload

import numpy as np
from numpy.typing import ArrayLike

from scba import Box, InputError
from surrogate.data import PARAMETERS, Array, Dataset, as_real, as_rows
from surrogate.training.run import Run

from . import modelfile
from .calibration import calibrate, calibrated
from .modelfile import Info
from .options import as_declared

_BOX_TOLERANCE = 1e-6  # lets a float32 copy of a point on a face count as inside
_FARTHEST = 1000.0
_MAX_BLOCK_VALUES = 2**21


class View(NamedTuple):
    """The energies to predict on, a further Lorentzian half-width, and a Gaussian FWHM."""

    omega: Array
    extra_eta: float = 0.0
    resolution: float = 0.0


class Model:
    """A map from (t', t'', J) to a spectrum, in the style of scikit-learn.

    Parameters
    ----------
    config
        A named set of options from ``configs``.
    **options
        Fields of the model's ``Options``, which take precedence over the config.
    """

    @dataclass(frozen=True)
    class Options:
        """Hyperparameters, each of a type that JSON holds."""

    name: ClassVar[str]
    configs: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}
    tuning_grid: ClassVar[dict[str, tuple[Any, ...]]] = {}
    inverse: ClassVar[bool] = False
    iterative: ClassVar[bool] = True  # whether a time budget and a device apply
    has_std: bool = False  # a fit whose data cannot support intervals may withdraw it
    no_std_reason: str = "only poles and dkl-svgp do"
    continuous: ClassVar[bool] = False  # whether it honours a View
    block_rows: ClassVar[int] = 4096  # the most rows that `_predict` is given at once

    options: Any
    info: Info
    arrays: dict[str, Array]

    def __init__(self, config: str = "default", **options: Any) -> None:
        if config not in self.configs:
            raise InputError(
                f"{self.name} has no config {config!r}; choose from {', '.join(self.configs)}"
            )
        known = get_type_hints(self.Options)
        if unknown := [name for name in options if name not in known]:
            raise InputError(
                f"{self.name} has no option {unknown[0]!r}; choose from {', '.join(known)}"
            )
        options = {name: as_declared(name, value, known[name]) for name, value in options.items()}
        self.options = self.Options(**self.configs[config] | options)

    def __repr__(self) -> str:
        return f"<{self.name} {asdict(self.options)}>"

    def fit(
        self,
        X: Dataset | ArrayLike,
        y: ArrayLike | None = None,
        *,
        validation: Dataset | None = None,
        run: Run | None = None,
    ) -> Self:
        """Learn from a `Dataset`, or from parameters X (N, 3) and spectra y (N, P).

        Without ``validation``, a ninth of the rows is held back to stop and calibrate on.
        """
        started, run = time.perf_counter(), replace(run or Run(), history=[])
        train, validation = _training_data(X, y, validation, run.seed)
        if run.checkpoint:
            run = replace(run, checkpoint=run.checkpoint / self._identity(train, validation, run))
        self.info = Info.describing(train, validation, run.seed)
        self.arrays = {k: np.asarray(v) for k, v in self._fit(train, validation, run).items()}
        modelfile.require_finite(self.arrays)
        self._prepare()
        self._calibrate(train, validation)
        seconds = time.perf_counter() - started + run.resumed_seconds
        self.info = replace(self.info, training_seconds=seconds)
        return self

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = ..., **view: Any) -> Array: ...
    @overload
    def predict(
        self, X: ArrayLike, return_std: Literal[True], **view: Any
    ) -> tuple[Array, Array]: ...
    def predict(self, X: ArrayLike, return_std: bool = False, **view: Any) -> Any:
        """Return float32 spectra (N, P) for parameters (N, 3), or one spectrum for one point.

        Parameters
        ----------
        return_std
            Also return the deviations: mean ± 1.96 std is a 95% interval.
        extrapolate : bool
            Accept points outside the box that the training data were drawn from.
        omega : array
            Energies other than ``self.omega``, for a continuous model.
        extra_eta, resolution : float
            Further broadening, for a continuous model: a Lorentzian half-width and a Gaussian
            FWHM, in units of t.
        """
        if return_std and not self.has_std:
            raise InputError(f"this {self.name} model predicts no deviations: {self.no_std_reason}")
        extrapolate = view.pop("extrapolate", False)
        x, seen = self.check(X, extrapolate), self.view(**view)
        results = self._in_blocks(x, seen, return_std)
        if return_std:
            results[1] = self._deviations(x, results[0], results[1], seen)
        if extrapolate and not all(np.isfinite(result).all() for result in results):
            raise InputError(f"{self.name} gives no finite result this far from its training data")
        if np.ndim(X) == 1:
            results = [result[0] for result in results]
        return tuple(results) if return_std else results[0]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the one file from which `surrogate.load` restores this model."""
        self.require_fitted()
        contents = modelfile.Contents(self.name, asdict(self.options), self.info, self.arrays)
        modelfile.write(path, contents)

    @classmethod
    def restore(cls, contents: modelfile.Contents) -> Self:
        """Rebuild a model from what its file holds."""
        model = cls(**contents.options)
        model.info, model.arrays = contents.info, contents.arrays
        model._prepare()
        return model

    @property
    def omega(self) -> Array:
        """The hole energies of the training spectra, in units of t."""
        return self.info.omega

    @property
    def box(self) -> Box:
        """The region that the training points fill, as `scba.grid` and `scba.sobol` take it."""
        return Box(*(tuple(ends) for ends in self.info.extent.tolist()))

    @classmethod
    def select(cls, data: Dataset) -> Dataset:
        """Return the rows that this kind of model is for."""
        return data

    def pairs(self, data: Dataset) -> tuple[Array, Array]:
        """Return the input of `predict` for each row, and the true output."""
        return data.params, data.spectra

    def outside(self, params: Array) -> Array:
        """Tell, for each entry of (N, 3) parameters, whether it lies outside the model's box."""
        low, high = self.info.box.T
        return (params < low - _BOX_TOLERANCE) | (params > high + _BOX_TOLERANCE)

    def check(self, X: ArrayLike, extrapolate: bool = False) -> Array:
        """Return X as (N, 3) float64, or say why the model cannot predict there."""
        self.require_fitted()
        x = as_rows(X, 3, "the parameters (tp, tpp, J)")
        if not extrapolate and (outside := self.outside(x)).any():
            row, axis = np.argwhere(outside)[0]
            low, high = self.info.box[axis]
            raise InputError(
                f"{outside.any(axis=1).sum():,} of {len(x):,} points lie outside the model's box: "
                f"point {row + 1} has {PARAMETERS[axis]} = {x[row, axis]:g}, not in "
                f"[{low:g}, {high:g}]. Use --extrapolate (extrapolate=True) to predict there anyway"
            )
        if extrapolate and np.abs(x).max(initial=0) > _FARTHEST:
            raise InputError(
                f"parameters are in units of t, and at most ±{_FARTHEST:g} even to "
                f"extrapolate; got {np.abs(x).max():g}"
            )
        if not (x[:, 2] > 0).all():
            raise InputError(f"J must be positive; got {x[:, 2].min():g}")
        return x

    def view(
        self, omega: ArrayLike | None = None, extra_eta: float = 0.0, resolution: float = 0.0
    ) -> View:
        """Check a request for other energies or further broadening."""
        if omega is None and extra_eta == 0 and resolution == 0:
            return View(self.omega)
        if not self.continuous:
            raise InputError(
                f"{self.name} predicts only on the energies of its training data, with no further "
                "broadening; poles offers both"
            )
        if not (0 <= extra_eta < math.inf and 0 <= resolution < math.inf):
            raise InputError(f"a broadening must be 0 or more; got {extra_eta} and {resolution}")
        energies = self.omega if omega is None else as_real(omega, "the energies")
        if energies.ndim != 1 or len(energies) == 0:
            raise InputError(f"the energies must be a list of values; got shape {energies.shape}")
        return View(energies, float(extra_eta), float(resolution))

    def require_fitted(self) -> None:
        """Refuse to go on with a model that has learned nothing."""
        if not hasattr(self, "arrays"):
            raise InputError(f"this {self.name} model has not been fitted; call fit first")

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        """Train, and return every array that prediction needs."""
        raise NotImplementedError

    def _prepare(self) -> None:
        """Derive from ``self.arrays`` what makes prediction fast; runs after a fit and a load."""

    def _predict(self, x: Array, view: View) -> Array:
        """Return the mean for a block of checked inputs."""
        raise NotImplementedError

    def _predict_std(self, x: Array, view: View) -> tuple[Array, Array]:
        """Return the mean and its deviation before calibration, both in physical units."""
        raise NotImplementedError

    def _calibrate(self, train: Dataset, validation: Dataset) -> None:
        """Learn what `_deviations` needs, into ``self.arrays`` or ``self.info.calibration``."""
        if self.has_std:
            mean, std = self._in_blocks(validation.params, View(self.omega), True)
            self.info = replace(self.info, calibration=calibrate(mean, std, validation.spectra))

    def _deviations(self, x: Array, mean: Array, std: Array, view: View) -> Array:
        """Turn the deviations of `_predict_std` into those of a 95% interval."""
        return calibrated(mean, std, self.info.calibration)

    def _n_outputs(self, view: View) -> int:
        return len(view.omega)

    def _in_blocks(self, x: Array, view: View, with_std: bool) -> list[Array]:
        width = self._n_outputs(view)
        results = [np.empty((len(x), width), np.float32) for _ in range(1 + with_std)]
        size = max(1, min(self.block_rows, _MAX_BLOCK_VALUES // width))
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            if with_std:
                results[0][rows], results[1][rows] = self._predict_std(x[rows], view)
            else:
                results[0][rows] = self._predict(x[rows], view)
        return results

    def _identity(self, train: Dataset, validation: Dataset, run: Run) -> str:
        """Name this fit, so that it never resumes from the checkpoint of another."""
        digest = hashlib.sha256(f"{self!r} {run.seed}".encode())
        for array in (train.params, train.spectra, train.omega, validation.params):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def _training_data(
    X: Dataset | ArrayLike, y: ArrayLike | None, validation: Dataset | None, seed: int
) -> tuple[Dataset, Dataset]:
    if isinstance(X, Dataset) and y is None:
        train = X
    elif not isinstance(X, Dataset) and y is not None:
        train = Dataset.from_arrays(X, y)
    else:
        raise InputError("fit takes either a Dataset alone, or parameters X and spectra y")
    if validation is None:
        rows = train.shuffled_rows(seed)
        return train[rows[len(rows) // 9 :]], train[rows[: len(rows) // 9]]
    if not np.array_equal(train.omega, validation.omega):
        raise InputError("the training and validation spectra have different energy grids")
    return train, validation
