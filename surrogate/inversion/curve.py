"""A measured curve as the user gives it, and as the fit needs it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from scba import InputError
from scba.axes import SIGNS

from . import labels
from .counting import Counting, find_counting
from .parameters import Array

MIN_POINTS = 20
MAX_POINTS = 1_000_000
MAX_CURVES = 32
# Nothing is trusted to better than this fraction of a curve's height, however clean the curve.
NOISE_FLOOR = 1e-3
_SMOOTHING = 15  # points, whose mean stands for the expected counts until there is a fit


@dataclass(frozen=True)
class Curve:
    """A DOS, or with `k` an energy distribution curve (EDC).

    Attributes
    ----------
    energy, intensity
        One value for each point, in any order. Points with a NaN are left out.
    error
        The standard deviation of each intensity, or one for all; ``None`` to have it estimated.
    k
        The momentum (kx, ky) in units of π.
    unit
        The energies' unit, if known.
    origin
        Where it came from, for the report.
    axis_name
        What its source calls the energies, such as ``Kinetic Energy (eV)``.
    """

    energy: ArrayLike
    intensity: ArrayLike
    error: ArrayLike | None = None
    k: ArrayLike | None = None
    unit: str = ""
    origin: str = ""
    axis_name: str = ""


@dataclass(frozen=True)
class Data:
    """A curve that has been checked, cut to the window and sorted by the hole's energy."""

    energy: Array
    intensity: Array
    noise: Array
    has_errors: bool
    sign: int
    centre: float
    floor: float
    description: str
    counting: Counting | None = None

    @property
    def from_centre(self) -> Array:
        return self.energy - self.centre

    def split_off_line(self) -> tuple[Array, Array]:
        """Return an orthonormal basis of straight lines, and the rest of the data, over noise."""
        lines = np.column_stack([np.ones_like(self.energy), self.from_centre])
        basis = np.linalg.qr(lines / self.noise[:, None])[0]
        data = self.intensity / self.noise
        return basis, data - basis @ (basis.T @ data)

    def binned(self, most: int) -> "Data":
        """Return the curve with neighbours averaged, to at most `most` points."""
        group = np.arange(len(self.energy)) // math.ceil(len(self.energy) / most)
        weight = (self.noise.min() / self.noise) ** 2
        total = np.bincount(group, weight)
        return replace(
            self,
            energy=np.bincount(group, weight * self.energy) / total,
            intensity=np.bincount(group, weight * self.intensity) / total,
            noise=np.maximum(self.noise.min() / np.sqrt(total), self.floor),
            counting=self.counting if len(total) == len(group) else None,
        )


def joined(curves: Sequence[Data], field: str) -> Array:
    """Return one field of all curves, end to end."""
    return np.concatenate([getattr(curve, field) for curve in curves])


def split(curves: Sequence[Data], values: Array) -> list[Array]:
    """Undo `joined`."""
    return np.split(values, np.cumsum([len(curve.energy) for curve in curves[:-1]], dtype=int))


def scatter(intensity: Array) -> float:
    """Return a first guess at the noise of a sorted curve, from its second differences."""
    return float(np.median(abs(np.diff(intensity, 2)))) / (0.6745 * math.sqrt(6))


def as_curves(data: Any, intensity: Any, error: Any, k: Any) -> list[Curve]:
    """Return the curves meant by the arguments of `invert`."""
    if intensity is not None:
        rows = np.atleast_2d(_numbers(intensity, "intensity"))
        if np.ndim(intensity) == 2 and rows.shape[1] != np.size(data):
            raise InputError(
                f"several curves need an intensity of shape (curves, {np.size(data)}); "
                f"got {rows.shape}"
            )
        data = [Curve(data, row) for row in rows]
    items = data if isinstance(data, list | tuple) else [data]
    curves = [item if isinstance(item, Curve) else _from_data_array(item) for item in items]
    if not 1 <= len(curves) <= MAX_CURVES:
        raise InputError(f"expected 1 to {MAX_CURVES} curves; got {len(curves)}")
    if error is not None:
        errors = [error] * len(curves) if len(curves) == 1 or np.isscalar(error) else error
        if len(errors) != len(curves):
            raise InputError(f"expected errors for {len(curves)} curves; got {len(errors)}")
        curves = [replace(c, error=e) for c, e in zip(curves, errors, strict=True)]
    if k is not None:
        momenta = np.atleast_2d(_numbers(k, "k"))
        if len(momenta) != len(curves):
            raise InputError(f"expected one k for each of {len(curves)} curves; got {len(momenta)}")
        curves = [replace(c, k=row) for c, row in zip(curves, momenta, strict=True)]
    return curves


def momenta(curves: Sequence[Curve]) -> Array | None:
    """Return the k of each EDC, or ``None`` for a DOS."""
    if len(curves) == 1 and curves[0].k is None:
        return None
    if any(curve.k is None for curve in curves):
        raise InputError("several curves are fitted jointly as EDCs, so each needs its own k")
    rows = [_numbers(curve.k, "k") for curve in curves]
    for row in rows:
        if row.shape != (2,) or not np.isfinite(row).all():
            raise InputError(f"k must be two finite numbers in units of π; got {row.tolist()}")
    return np.array(rows)


def prepare(curve: Curve, axis: str, window: tuple[float, float] | None, unit: str) -> Data:
    """Check a curve, and keep its usable points inside `window`."""
    if axis not in SIGNS:
        raise InputError(f"axis must be one of {', '.join(SIGNS)}; got {axis!r}")
    labels.check_axis(curve.axis_name, curve.unit, axis)
    table, notes = _usable_rows(_columns(curve), window, unit)
    energy, intensity, error = _in_order(table, SIGNS[axis], notes)
    floor = NOISE_FLOOR * (np.ptp(intensity) or abs(intensity[0]) or 1.0)
    counting = None
    if curve.error is None:
        error = np.full_like(error, scatter(intensity))
        notes.append("noise estimated")
    elif error.min() < 0 or error.max() == 0:
        raise InputError(f"errors must be positive standard deviations; got {error.min():g}")
    elif counting := find_counting(intensity, error):
        error = counting.noise(ndimage.uniform_filter1d(intensity, _SMOOTHING))
        notes.append("the errors follow the counts, as √N does, so they are taken at the fit")
    else:
        if zeros := np.count_nonzero(error == 0):
            error = np.maximum(error, error[error > 0].min())
            notes.append(f"{zeros} errors of zero raised to the smallest other one")
        notes.append("errors as given")
    return Data(
        energy=energy,
        intensity=intensity,
        noise=np.maximum(error, floor),
        has_errors=curve.error is not None,
        sign=SIGNS[axis],
        centre=(energy[0] + energy[-1]) / 2,
        floor=floor,
        description="\n".join(filter(None, [curve.origin, "; ".join(notes)])),
        counting=counting,
    )


def _in_order(table: Array, sign: int, notes: list[str]) -> Array:
    """Sort the points by the hole's energy, and keep one copy of a curve that was duplicated.

    Points of one energy are shuffled, the same way whatever order they came in: sorted by
    intensity, their residuals would look like a misfit.
    """
    table = table[:, np.lexsort([table[2], table[1], sign * table[0]])]
    (starts,) = np.nonzero(np.diff(table).any(axis=0))
    if (copies := np.gcd.reduce(starts + 1, initial=table.shape[1])) > 1:
        table = table[:, ::copies]
        notes.append(f"every point is there {copies} times, and counts once")
    return table[:, np.lexsort([np.random.default_rng(0).random(table.shape[1]), sign * table[0]])]


def _numbers(values: Any, name: str) -> Array:
    """Return real numbers. Unlike `scba.points.as_real`, take masks and None as missing values."""
    try:
        if not np.iscomplexobj(values):
            return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be an array of real numbers")


def _from_data_array(array: Any) -> Curve:
    if not hasattr(array, "dims"):
        raise InputError(
            "expected energy and intensity arrays, a DataArray, a Curve, or a list of either; "
            f"got only a {type(array).__name__}"
        )
    array = array.squeeze()
    if len(array.dims) != 1 or next(iter(array.dims)) not in array.coords:
        raise InputError(
            "a DataArray must have one dimension, with the energy as its coordinate; "
            f"got dimensions {tuple(array.dims)} and coordinates {tuple(array.coords)}"
        )
    (name,) = array.dims
    unit = _unit(array[name]) or labels.unit_in(str(name))
    label = " ".join([str(name), str(array[name].attrs.get("long_name", ""))]).strip()
    if not (labels.ENERGY.search(label) or labels.known_unit(unit)):
        raise InputError(
            f"the DataArray runs along {label!r}{f' in {unit}' * bool(unit)}, which is not named "
            "as an energy. An angle or a momentum cannot be fitted; rename an energy to 'energy'"
        )
    if not unit and _unit(array) == labels.unit_in(_unit(array)):
        unit = _unit(array)  # no intensity is in electronvolts, so this is the axis' unit
    origin = f"energy from coordinate {name!r}"
    return Curve(array[name].values, array.values, unit=unit, origin=origin, axis_name=label)


def _unit(array: Any) -> str:
    return next((str(v) for key, v in array.attrs.items() if key.lower() in ("unit", "units")), "")


def _columns(curve: Curve) -> Array:
    """Return the rows energy, intensity and error."""
    energy, intensity = _numbers(curve.energy, "energy"), _numbers(curve.intensity, "intensity")
    error = _numbers(1 if curve.error is None else curve.error, "error")
    if energy.ndim != 1 or intensity.shape != energy.shape or error.shape not in (energy.shape, ()):
        raise InputError(
            "energy, intensity and error must be one-dimensional and equally long; got shapes "
            f"{energy.shape}, {intensity.shape} and {None if curve.error is None else error.shape}"
        )
    return np.array(np.broadcast_arrays(energy, intensity, error))


def _usable_rows(
    table: Array, window: tuple[float, float] | None, unit: str
) -> tuple[Array, list[str]]:
    """Return the finite points inside the window, and an account of them."""
    finite = np.isfinite(table).all(axis=0)
    table = table[:, finite]
    extent = f" from {table[0].min():g} to {table[0].max():g} {unit}" if finite.any() else ""
    notes = [f"{table.shape[1]:,} points{extent}"]
    if not finite.all():
        notes.append(f"{np.count_nonzero(~finite):,} more left out for a missing value")
    if window is not None:
        low, high = np.sort(window)
        table = table[:, (table[0] >= low) & (table[0] <= high)]
        notes.append(f"{table.shape[1]:,} inside the window from {low:g} to {high:g}")
    if len(np.unique(table[0])) < MIN_POINTS or table.shape[1] > MAX_POINTS:
        raise InputError(
            f"a curve needs {MIN_POINTS} to {MAX_POINTS:,} different energies; "
            f"got {'; '.join(notes)}"
        )
    return table, notes
