"""Turn the arguments of `invert` into checked curves or cuts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import scba
from scba import InputError

from . import labels
from .copies import distinct_curves, without_mirror_image
from .curve import MAX_CURVES, Curve, Data, numbers, prepare
from .cut import Cut, binned_with_noise, momentum_scale, prepare_cut


def as_curves(data: Any, intensity: Any, error: Any, k: Any, cut: Any = None) -> list[Any]:
    """Return the curves, or else the cuts, that the arguments mean."""
    if intensity is not None:
        rows = np.atleast_2d(numbers(intensity, "intensity"))
        if np.ndim(intensity) == 2 and rows.shape[1] != np.size(data):
            raise InputError(
                f"several curves need an intensity of shape (curves, {np.size(data)}); "
                f"got {rows.shape}"
            )
        data = [Curve(data, row) for row in rows]
    items = data if isinstance(data, list | tuple) else [data]
    if not 1 <= len(items) <= MAX_CURVES:
        raise InputError(f"expected 1 to {MAX_CURVES} curves; got {len(items)}")
    curves = as_curves_and_errors(items, error)
    cuts = [isinstance(curve, Cut) for curve in curves]
    if any(cuts) and (k is not None or not all(cuts)):
        raise InputError("cuts are fitted on their own, with --cut (in Python, cut=) and no k")
    if any(cuts):
        return _with_paths(curves, cut)
    if cut is not None:
        raise InputError("cut is for two-dimensional data; give an EDC's momentum as k")
    if k is not None:
        momenta = np.atleast_2d(scba.parse_momenta(k) if _is_named(k) else numbers(k, "k"))
        if len(momenta) != len(curves):
            raise InputError(f"expected one k for each of {len(curves)} curves; got {len(momenta)}")
        curves = [replace(c, k=row) for c, row in zip(curves, momenta, strict=True)]
    if len(curves) > 1 and any(curve.k is None for curve in curves):
        raise InputError("several curves are fitted jointly as EDCs, so each needs its own k")
    return curves


def as_curves_and_errors(items: Sequence[Any], error: Any) -> list[Any]:
    """Return each item as a curve or a cut, with its share of `error`."""
    curves = [item if isinstance(item, Curve | Cut) else _from_data_array(item) for item in items]
    if error is None:
        return curves
    errors = [error] * len(curves) if len(curves) == 1 or np.isscalar(error) else error
    if len(errors) != len(curves):
        raise InputError(f"expected errors for {len(curves)} curves; got {len(errors)}")
    trios = zip(curves, errors, items, strict=True)
    return [replace(curve, error=_like(each, item)) for curve, each, item in trios]


def prepared(
    given: list[Any], axis: str, window: Any, unit: str, lattice: float | None, k_unit: str | None
) -> list[Data]:
    """Check each curve or cut, keep what lies inside its window, and drop copies."""
    pairs = zip(given, _windows(window, len(given)), strict=True)
    if isinstance(given[0], Cut):
        scale = momentum_scale(lattice, k_unit)
        cuts = distinct_curves([prepare_cut(cut, axis, each, unit, scale) for cut, each in pairs])
        return [binned_with_noise(without_mirror_image(cut)) for cut in cuts]
    if lattice is not None or k_unit is not None:
        raise InputError("lattice and k_unit are for cuts; any other momentum is in units of π")
    return distinct_curves([prepare(curve, axis, each, unit) for curve, each in pairs])


def _from_data_array(array: Any) -> Curve | Cut:
    """Return the curve or the cut that a DataArray holds."""
    if not hasattr(array, "dims") or hasattr(array, "data_vars"):
        raise InputError(
            "expected energy and intensity arrays, a DataArray, a Curve, a Cut, or a list of "
            f"these; got only a {type(array).__name__}"
        )
    array = array.squeeze()
    if len(array.dims) not in (1, 2) or not set(array.dims) <= set(array.coords):
        raise InputError(
            "a DataArray must have one dimension, with the energy as its coordinate, or for a cut "
            f"a second with the momentum; got dimensions {tuple(array.dims)} and coordinates "
            f"{tuple(array.coords)}"
        )
    name = _energy_dimension(array)
    unit = _unit(array[name]) or labels.unit_in(str(name))
    if not unit and _unit(array) == labels.unit_in(_unit(array)):
        unit = _unit(array)  # no intensity is in electronvolts, so this is the axis' unit
    origin, axis_name = f"energy from coordinate {name!r}", _label(array[name])
    if array.ndim == 1:
        return Curve(_values(array[name]), _values(array), None, None, unit, origin, axis_name)
    array = array.transpose(..., name)
    across = array[array.dims[0]]
    names = str(across.attrs.get("long_name", "")), str(across.name)
    about = _label(across), _unit(across) or labels.momentum_unit_in(*names)
    labels.check_momentum(*about, None)
    origin += f", momentum from {across.name!r}"
    axes = _values(array[name]), _values(across)
    return Cut(*axes, _values(array), None, None, unit, origin, axis_name, *about)


def _energy_dimension(array: Any) -> Any:
    found = [name for name in array.dims if labels.is_energy(*_about(array[name]))]
    if len(found) > 1:  # such as "x" beside "energy"
        found = [name for name in found if _label(array[name]) != "x"]
    if len(found) == 1:
        return found[0]
    about = (_about(array[name]) for name in array.dims)
    along = " and ".join(f"{name!r}{f' in {unit}' * bool(unit)}" for name, unit in about)
    raise InputError(
        f"the DataArray runs along {along}, but needs exactly one axis that is named as an energy. "
        "An angle or a momentum alone cannot be fitted; rename an energy to 'energy'"
    )


def _about(coordinate: Any) -> tuple[str, str]:
    return _label(coordinate), _unit(coordinate) or labels.unit_in(str(coordinate.name))


def _label(coordinate: Any) -> str:
    return f"{coordinate.name} {coordinate.attrs.get('long_name', '')}".strip()


def _unit(array: Any) -> str:
    stated = (str(v) for key, v in array.attrs.items() if key.lower() in ("unit", "units"))
    return next(stated, "") or str(getattr(array.data, "units", ""))  # pint keeps it on the data


def _values(array: Any) -> np.ndarray:
    return np.asarray(getattr(array.data, "magnitude", array.data))


def _like(error: Any, item: Any) -> Any:
    """Return errors in the order that `_from_data_array` gives to the values of `item`."""
    if not hasattr(item, "dims") or not np.ndim(error):
        return error
    item, error = item.squeeze(), error.squeeze() if hasattr(error, "squeeze") else error
    if hasattr(error, "dims"):
        error = _aligned(error, item)
    return np.transpose(error) if item.dims[0] == _energy_dimension(item) else error


def _aligned(error: Any, item: Any) -> np.ndarray:
    """Return the values of the DataArray `error` at the coordinates of `item`, if it has any."""
    if set(error.dims) != set(item.dims):
        if set(error.dims) & set(error.coords):
            raise InputError(f"the errors run along {error.dims}, but the data along {item.dims}")
        return _values(error)
    for name in (name for name in item.dims if name in error.coords):
        ours, theirs = (numbers(_values(each[name]), f"{name!r}") for each in (item, error))
        if np.array_equal(ours, theirs, equal_nan=True):
            continue
        is_unique = len(np.unique(ours)) == len(ours) == len(theirs)
        if not (is_unique and np.allclose(np.sort(ours), np.sort(theirs), rtol=1e-6)):
            raise InputError(f"the errors and the data have different coordinates along {name!r}")
        error = error.isel({name: theirs.argsort()[ours.argsort().argsort()]})
    return _values(error.transpose(*item.dims))


def _is_named(k: Any) -> bool:
    return isinstance(k, str) or (isinstance(k, list | tuple) and str in map(type, k))


def _with_paths(cuts: list[Cut], paths: Any) -> list[Cut]:
    if paths is None:
        return cuts
    is_list = isinstance(paths, list | tuple | np.ndarray)
    each = list(paths) if is_list and (len(cuts) > 1 or len(paths) == 1) else [paths]
    if len(each) != len(cuts):
        raise InputError(f"expected one line for each of {len(cuts)} cuts; got {len(each)}")
    return [replace(cut, path=path) for cut, path in zip(cuts, each, strict=True)]


def _windows(window: Any, count: int) -> list[Any]:
    """Return a window, or None, for each curve."""
    if window is None:
        return [None] * count
    is_one = not np.iterable(window) or all(map(np.isscalar, window))
    windows = [window] if is_one else list(window)
    for each in (numbers(w, "window") for w in windows if w is not None):
        if each.shape != (2,) or np.isnan(each).any():
            raise InputError(f"a window is two energies; got {each.tolist()}")
    if len(windows) not in (1, count):
        raise InputError(f"give one window, or one for each of {count} curves; got {len(windows)}")
    return windows * (count // len(windows))
