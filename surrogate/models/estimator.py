"""What forward and inverse models share: options, the course of a fit, and the file.

A subclass supplies its options, `_fit`, which returns all that was learned as NumPy arrays, and a
prediction from those arrays alone. A reloaded model therefore equals a fitted one.
"""

import hashlib
import time
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Self, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from scba import Box, InputError
from scba.support.resources import threads_within_quota
from surrogate.data import ZONE, Array, Dataset
from surrogate.training.run import Run

from . import modelfile
from .catalogue import model_class
from .info import Info
from .options import as_declared


class Estimator:
    """Something that is fitted to spectra and their parameters, in the style of scikit-learn.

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

    name: ClassVar[str] = "unnamed"
    configs: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}
    tuning_grid: ClassVar[dict[str, tuple[Any, ...]]] = {}
    iterative: ClassVar[bool] = True  # whether a time budget and a device apply
    whole_zone: ClassVar[bool] = False  # whether the momentum is among its inputs
    block_rows: ClassVar[int] = 4096  # the most rows that are predicted at once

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
        self._given = {"config": config} | options

    def __repr__(self) -> str:
        return f"<{self.name} {asdict(self.options)}>"

    @threads_within_quota()
    def fit(
        self,
        X: Dataset | Any,
        y: ArrayLike | None = None,
        *,
        validation: Dataset | None = None,
        run: Run | None = None,
    ) -> Self:
        """Learn from a `Dataset`, or from parameters X (N, D) and spectra y (N, P).

        X may be a table with named columns. Without ``validation``, a ninth of the rows is held
        back to stop and calibrate on.
        """
        started, run = time.perf_counter(), replace(run or Run(), history=[])
        train, validation = self._training_data(X, y, validation, run.seed)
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

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the one file from which `surrogate.load` restores this model.

        It replaces an earlier model, and with `overwrite` any file but a solver's store.
        """
        self.require_fitted()
        if model_class(self.name).__qualname__ != type(self).__qualname__:
            raise InputError(
                f"{type(self).__name__} would be loaded as another class; give it a name of its "
                "own, and pass it to surrogate.register"
            )
        contents = modelfile.Contents(self.name, asdict(self.options), self.info, self.arrays)
        modelfile.write(path, contents, overwrite)

    @classmethod
    def restore(cls, contents: modelfile.Contents) -> Self:
        """Rebuild a model from what its file holds."""
        model = cls(**contents.options)
        model.info, model.arrays = contents.info, contents.arrays
        model._prepare()
        return model

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in the order of a bare row."""
        return self.info.names

    @property
    def fixed(self) -> dict[str, float]:
        """The values that further parameters had throughout the training data."""
        return dict(self.info.fixed)

    @property
    def omega(self) -> Array:
        """The energies of the training spectra: for the Hamiltonian, the hole's in units of t."""
        return self.info.omega

    @property
    def box(self) -> Box:
        """The region that the training points fill, as `scba.grid` and `scba.sobol` take it."""
        return Box.named(dict(zip(self.names, self.info.extent, strict=True)), self.fixed)

    @classmethod
    def select(cls, data: Dataset) -> Dataset:
        """Return the rows that this kind of model is for."""
        return data

    @classmethod
    def left_out(cls, data: Dataset) -> list[str]:
        """Count, in sentences, the rows that `select` drops."""
        return []

    def pairs(self, data: Dataset) -> tuple[Array, Array]:
        """Return the input of ``predict`` for each row, and the true output."""
        raise NotImplementedError

    def predict_anywhere(self, X: Any) -> Array:
        """Predict for inputs that are known to be fair, such as validation rows, with no box."""
        raise NotImplementedError

    def trial(self) -> Array:
        """Return a prediction that uses every array, for some input that the model accepts."""
        raise NotImplementedError

    @classmethod
    def require_target(cls, zone: bool) -> None:
        """Refuse the whole `zone` for a model of one spectrum a point, and the reverse."""
        if zone and not cls.whole_zone:
            raise InputError(
                f"{cls.name} learns one spectrum a point; the whole zone needs the model poles-zone"
            )
        if cls.whole_zone and not zone:
            raise InputError(f"{cls.name} needs the target zone, from scba-generate --zone")

    def require_fitted(self) -> None:
        """Refuse to go on with a model that has learned nothing."""
        if not self.__sklearn_is_fitted__():
            raise InputError(f"this {self.name} model has not been fitted; call fit first")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments of the constructor, for scikit-learn."""
        return self._given | vars(self.options)

    def set_params(self, **params: Any) -> Self:
        """Change arguments of the constructor, and forget any fit."""
        self.__dict__ = type(self)(**self._given | params).__dict__
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self._given)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "arrays")

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        """Train, and return every array that prediction needs."""
        raise NotImplementedError

    def _regress(self, x: Array) -> Array:
        """Map a block of inputs to outputs, for a method that serves in either direction."""
        raise NotImplementedError

    def _prepare(self) -> None:
        """Derive from ``self.arrays`` what makes prediction fast; runs after a fit and a load."""

    def _calibrate(self, train: Dataset, validation: Dataset) -> None:
        """Learn what the deviations need, into ``self.arrays`` or ``self.info.calibration``."""

    def _identity(self, train: Dataset, validation: Dataset, run: Run) -> str:
        """Name this fit, so that it never resumes from the checkpoint of another."""
        digest = hashlib.sha256(f"{self!r} {run.seed}".encode())
        for array in (train.params, train.spectra, train.omega, validation.params):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def _training_data(
        self, X: Any, y: ArrayLike | None, validation: Dataset | None, seed: int
    ) -> tuple[Dataset, Dataset]:
        if isinstance(X, Dataset) == (y is not None):
            raise InputError("fit takes either a Dataset alone, or parameters X and spectra y")
        train = X if y is None else Dataset.from_arrays(X, y)
        self.require_target(train.k == ZONE)
        train = self.select(train)
        if validation is None:
            rows = train.shuffled_rows(seed)
            return train[rows[len(rows) // 9 :]], train[rows[: len(rows) // 9]]
        train.require_like(validation, "the training and validation spectra")
        return train, self.select(replace(validation, fine_keys=train.fine_keys))
