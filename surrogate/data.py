"""Spectra with their parameters, the identity of a row, and the split into three parts.

``params`` is (N, 3), holding (t', t'', J) in units of t, and ``spectra`` is (N, P) on the hole
energies ``omega``. A ``box`` is (3, 2): the lowest and highest value of each parameter.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba import InputError, Settings

Array = NDArray[Any]

PARAMETERS = ("tp", "tpp", "J")
MIN_ROWS = 20
MIN_TRAINING_ROWS = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """Spectra to learn from or to test on. `Dataset.from_arrays` checks and completes them.

    Attributes
    ----------
    box, extent
        The region that the points were drawn from. Where that is not known, ``extent`` is the
        range of the points, and ``box`` is a little wider.
    settings
        The solver's settings, where the data state them.
    k
        The momentum of A(k,ω) in units of π, or None for the DOS.
    qp_energy
        E(π/2,π/2) of each row, where the data hold it.
    """

    params: Array
    spectra: Array
    omega: Array
    box: Array
    extent: Array
    settings: Settings | None = None
    k: tuple[float, float] | None = None
    qp_energy: Array | None = None

    @classmethod
    def from_arrays(
        cls,
        params: ArrayLike,
        spectra: ArrayLike,
        omega: ArrayLike | None = None,
        *,
        box: ArrayLike | None = None,
        settings: Settings | None = None,
        k: tuple[float, float] | None = None,
        qp_energy: ArrayLike | None = None,
    ) -> "Dataset":
        """Check the arrays. ``omega`` defaults to the papers' window, ``box`` to `infer_box`."""
        x, y = as_rows(params, 3, "params"), as_real(spectra, "the spectra", np.float32)
        if y.ndim != 2 or len(y) != len(x) or y.shape[1] < 2:
            raise InputError(
                f"expected one spectrum for each of the {len(x):,} rows of params; "
                f"the spectra have shape {y.shape}"
            )
        if len(x) == 0:
            raise InputError("the data hold no finished spectra")
        w = np.linspace(-6, 6, y.shape[1]) if omega is None else as_real(omega, "the energy grid")
        if w.shape != y.shape[1:] or not np.all(np.diff(w) > 0):
            raise InputError(
                f"the energy grid must be {y.shape[1]} increasing values, one for each column of "
                f"the spectra; it has shape {w.shape}, from {w.flat[:1]} to {w.flat[-1:]}"
            )
        energy = None if qp_energy is None else as_real(qp_energy, "qp_energy", finite=False)
        if energy is not None and energy.shape != (len(x),):
            raise InputError(f"qp_energy must have shape ({len(x)},); got {energy.shape}")
        if box is None:
            extent = np.stack([x.min(axis=0), x.max(axis=0)], axis=1)
            return cls(x, y, w, infer_box(x), extent, settings, k, energy)
        extent = as_rows(box, 2, "box")
        if len(extent) != 3:
            raise InputError(f"box must hold (low, high) for tp, tpp and J; got {extent.tolist()}")
        return cls(x, y, w, extent, extent, settings, k, energy)

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self, rows: Array | slice) -> "Dataset":
        energy = None if self.qp_energy is None else self.qp_energy[rows]
        return replace(self, params=self.params[rows], spectra=self.spectra[rows], qp_energy=energy)

    @cached_property
    def keys(self) -> Array:
        """The identity of each row, which is the same in whichever file holds that point."""
        return row_keys(self.params)

    @property
    def digest(self) -> str:
        """The identity of the whole set of points."""
        return hashlib.sha256(np.unique(self.keys).tobytes()).hexdigest()[:16]

    def split(self, seed: int = 0, train_fraction: float = 1.0) -> "Split":
        """Split 80/10/10 at random, and keep ``train_fraction`` of the training part.

        The result depends on the set of points and not on their order. A repeated point counts
        once. Smaller fractions are subsets of larger ones, with the same validation and test rows.
        """
        if not 0 < train_fraction <= 1:
            raise InputError(f"the train fraction must be in (0, 1]; got {train_fraction}")
        rows = self.shuffled_rows(seed)
        n_pool, n_seen = len(rows) * 8 // 10, len(rows) * 9 // 10
        n_train = int(n_pool * train_fraction + 1e-9)
        if n_train < MIN_TRAINING_ROWS:
            raise InputError(
                f"a train fraction of {train_fraction} leaves {n_train} of {n_pool:,} training "
                f"spectra; at least {MIN_TRAINING_ROWS} are needed"
            )
        return Split(self[rows[:n_train]], self[rows[n_pool:n_seen]], self[rows[n_seen:]])

    def shuffled_rows(self, seed: int) -> Array:
        """Return the row of each distinct point, in an order that later versions must keep."""
        keys, rows = np.unique(self.keys, return_index=True)
        if len(rows) < MIN_ROWS:
            raise InputError(
                f"too few spectra: {len(rows)} distinct points, and at least {MIN_ROWS} are needed"
            )
        return rows[np.argsort(_mix(keys ^ _mix(np.array([seed]).astype(np.uint64))))]


class Split(NamedTuple):
    """Rows to learn from, rows to tune, stop and calibrate on, and rows for the final score."""

    train: Dataset
    validation: Dataset
    test: Dataset


def row_keys(params: Array) -> Array:
    """Hash each point to 64 bits. Rounding makes float32, float64 and text copies agree."""
    millionths = np.rint(params.astype(np.float32).astype(np.float64) * 1e6).astype(np.int64)
    keys = np.zeros(len(params), np.uint64)
    for column in millionths.astype(np.uint64).T:
        keys = _mix(keys ^ column)
    return keys


def _mix(z: Array) -> Array:
    """SplitMix64 (Steele, Lea and Flood, 2014). NumPy's generators may change between versions."""
    z = z + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def infer_box(params: Array) -> Array:
    """Return the range of the points, widened on each side by their typical spacing.

    Along an axis that is the median gap between distinct values for points on a grid, and the
    range over the number of points along one side for scattered ones.
    """
    low, high = params.min(axis=0), params.max(axis=0)
    side = len(params) ** (1 / max(int(np.sum(high > low)), 1))
    spacing = (high - low) / side
    for axis, column in enumerate(params.T):
        values = np.unique(column.round(6))
        if 1 < len(values) <= len(params) / 2:
            spacing[axis] = np.median(np.diff(values))
    return np.stack([low - spacing, high + spacing], axis=1)


def as_real(values: ArrayLike, what: str, dtype: type = np.float64, finite: bool = True) -> Array:
    """Convert to a contiguous array of real numbers, or say why that cannot be done."""
    try:
        array: Array = np.asarray(values).astype(dtype, order="C", casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of real numbers ({error})") from error
    if finite and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"found NaN or infinity in {what}, first at index {row}")
    return array


def as_rows(values: ArrayLike, width: int, what: str, dtype: type = np.float64) -> Array:
    """Convert to a finite (N, width) array; one row may be given alone."""
    array = as_real(values, what, dtype)
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise InputError(f"{what} must have shape (N, {width}); got {array.shape}")
    return array.reshape(-1, width)
