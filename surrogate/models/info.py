"""What a fitted model knows of its data and its training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from scba import Settings
from scba.hamiltonian import PAPERS
from surrogate.data import ZONE, Array, Dataset, Where
from surrogate.space import checked_names, columns_for, default_names, other_fixed_value

_TOLERANCE = 1e-6  # lets a float32 copy of a point on a face count as inside


@dataclass(frozen=True, eq=False)
class Info:
    """The part of a model that is the same for every kind.

    Attributes
    ----------
    omega, box, extent, settings, k, names, fixed, fine_keys
        As in the `Dataset` that it was fitted on.
    train_keys, validation_keys
        `Dataset.keys` of the rows that it has seen.
    calibration
        The table that scales its deviations; empty if it has none.
    seed, split_seed
        The seeds of the training and of the split.
    data_digest
        `Dataset.digest` of the set that was split, if the split was made by `surrogate.fit`.
    """

    omega: Array
    box: Array
    extent: Array
    settings: Settings | None
    k: Where
    train_keys: Array
    validation_keys: Array
    calibration: Array
    seed: int
    split_seed: int
    training_seconds: float = 0.0
    data_digest: str | None = None
    names: tuple[str, ...] = PAPERS
    fixed: Mapping[str, float] = field(default_factory=dict)
    fine_keys: bool = False

    @classmethod
    def describing(cls, train: Dataset, validation: Dataset, seed: int) -> Info:
        """Return what is known before training."""
        shared = ("omega", "box", "extent", "settings", "k", "names", "fixed", "fine_keys")
        return cls(
            **{name: getattr(train, name) for name in shared},
            train_keys=np.sort(train.keys),
            validation_keys=np.sort(validation.keys),
            calibration=np.empty((2, 0)),
            seed=seed,
            split_seed=seed,
        )

    @property
    def spectra_seen(self) -> int:
        """The number of spectra that the fit used, for training or for validation."""
        return len(np.union1d(self.train_keys, self.validation_keys))

    @cached_property
    def scale(self) -> Array:
        """The size of each parameter, against which a difference is small or large."""
        size = np.abs(self.box).max(axis=1)
        return np.where(self.fine_keys & (size > 0), size, 1.0)

    @cached_property
    def varies(self) -> Array:
        """Tell for each of `names` whether the data held more than one value of it."""
        return self.box[:, 1] - self.box[:, 0] > _TOLERANCE * self.scale

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        return self.box[:, 0] - _TOLERANCE * self.scale, self.box[:, 1] + _TOLERANCE * self.scale

    def outside(self, x: Array) -> Array:
        """Tell, for each entry of (N, D) parameters, whether it lies outside the box."""
        return (x < self._limits[0]) | (x > self._limits[1])

    def require_fixed_columns(self, x: Array) -> None:
        """Refuse another value in a column that never varied in training."""
        for row, axis in np.argwhere(self.outside(x) & ~self.varies)[:1]:
            raise other_fixed_value(self.names[axis], self.box[axis].mean(), x[row, axis])

    def aligned(self, data: Dataset) -> Dataset:
        """Return `data` with this model's columns and keys, or say why it is of something else."""
        if all(getattr(data, n) == getattr(self, n) for n in ("names", "fixed", "fine_keys")):
            result = data
        else:
            nameless = data.names != PAPERS and data.names == default_names(len(self.names))
            x = columns_for(data.params if nameless else data.points, self.names, self.fixed)
            space = {n: getattr(self, n) for n in ("box", "extent", "names", "fixed", "fine_keys")}
            result = replace(data, params=x, **space)
        self.require_fixed_columns(result.params)
        return result

    def faults(self) -> list[str]:
        """Name the fields that no fit can have produced."""
        boxes, keys = (self.box, self.extent), (self.train_keys, self.validation_keys)
        omega, seeds = self.omega, (self.seed, self.split_seed)
        sound = {
            "names": checked_names(self.names) == self.names,
            "fixed values": all(map(math.isfinite, self.fixed.values())),
            "energies": _is(omega, "f", 1) and len(omega) > 1 and (np.diff(omega) > 0).all(),
            "box": all(
                _is(box, "f", 2) and box.shape == (len(self.names), 2) and (np.diff(box) >= 0).all()
                for box in boxes
            ),
            "row keys": all(_is(array, "u", 1) for array in keys),
            "calibration": _is(self.calibration, "f", 2) and len(self.calibration) == 2,
            "momentum": self.k in (None, ZONE) or _is_momentum(self.k),
            "seed": all(isinstance(seed, Integral) and 0 <= seed < 2**32 for seed in seeds),
            "training time": 0 <= self.training_seconds < math.inf,
            "digest": isinstance(self.data_digest, str | None),
        }
        return [name for name, holds in sound.items() if not holds]


def _is_momentum(k: Any) -> bool:
    return len(k) == 2 and all(map(math.isfinite, k))


def _is(array: Array, kind: str, ndim: int) -> bool:
    return (array.dtype.kind, array.dtype.itemsize, array.ndim) == (kind, 8, ndim)
