"""The parameters of a data set or a model: the `names` that vary, and the `fixed` values of others.

They are the Hamiltonian's if they are t′, t″, J and any more of its own. Those three then come
first, and a parameter that is neither named nor fixed is at its default. Any other names mean
nothing to this package, and keep their order.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scba import InputError
from scba.column_names import match_name
from scba.hamiltonian import DEFAULTS, PAPERS, PARAMETERS
from scba.points import Points, as_points, as_real

MAX_PARAMETERS = 64
_MAX_NAME = 64


def is_hamiltonian(names: Sequence[str]) -> bool:
    """Tell whether these are the parameters of `scba.Hamiltonian`."""
    return tuple(names[:3]) == PAPERS and all(name in PARAMETERS for name in names)


def default_names(count: int) -> tuple[str, ...]:
    """Name columns that have no names: three are (t′, t″, J), and others x1, x2, …"""
    return PAPERS if count == len(PAPERS) else tuple(f"x{i + 1}" for i in range(count))


def named_columns(params: Any, names: Iterable[Any] | None = None) -> Points:
    """Return the parameters of some data as they are given: a table, or rows and their names."""
    labels = params.dtype.names if isinstance(params, np.ndarray) else _labels(params)
    if labels:
        given = checked_names(labels if names is None else names)
        return as_points(params, given)
    values = as_real(params, "params")
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not 1 <= values.shape[1] <= MAX_PARAMETERS:
        raise InputError(
            f"params must have one row a spectrum and 1 to {MAX_PARAMETERS} columns; "
            f"got shape {values.shape}"
        )
    given = default_names(values.shape[1]) if names is None else checked_names(names)
    if len(given) != values.shape[1]:
        raise InputError(f"got {len(given)} names for the {values.shape[1]} columns of params")
    return Points(values, given)


def checked_names(names: Iterable[Any]) -> tuple[str, ...]:
    """Return names that can head a column, and that differ from each other."""
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if not (isinstance(name, str) and name.isprintable() and name.strip()[:1].isalnum()):
            raise InputError(f"a parameter's name must start with a letter or digit; got {name!r}")
        if len(name) > _MAX_NAME:
            raise InputError(f"a parameter's name has at most {_MAX_NAME} characters; got {name!r}")
    result = tuple(str(name).strip() for name in listed)
    if len(set(result)) < len(result):
        raise InputError(f"each parameter needs a name of its own; got {', '.join(result)}")
    return result


def standard_order(names: Sequence[str]) -> tuple[tuple[str, ...], list[int]]:
    """Return the names with t′, t″ and J first if they are the Hamiltonian's, and their columns."""
    ours = [match_name(name, PARAMETERS) or "" for name in names]
    if not (all(ours) and set(PAPERS) <= set(ours) and len(set(ours)) == len(ours)):
        return tuple(names), list(range(len(names)))
    ordered = (*PAPERS, *(name for name in ours if name not in PAPERS))
    return ordered, [ours.index(name) for name in ordered]


def held_values(names: Sequence[str], fixed: Mapping[str, float]) -> Mapping[str, float]:
    """Return the value of each parameter that a point need not give."""
    return {**DEFAULTS, **fixed} if is_hamiltonian(names) else fixed


def _completed(points: Points) -> Points:
    """Spell out the Hamiltonian's parameters that `points` leave at their defaults."""
    if not is_hamiltonian(points.names):
        return points
    unnamed = {name: value for name, value in DEFAULTS.items() if name not in points.names}
    return Points(points.values, points.names, unnamed | dict(points.fixed))


def columns_for(
    points: Any, names: tuple[str, ...], fixed: Mapping[str, float]
) -> NDArray[np.float64]:
    """Return `points` as columns of `names`; refuse them if they contradict a `fixed` value."""
    held = held_values(names, fixed)
    points = _completed(points) if isinstance(points, Points) else points
    given = as_points(points, names, held, PARAMETERS if is_hamiltonian(names) else None)
    if len(given.names) == len(names) and not given.fixed:
        return given.values
    for name, values in given.columns.items():
        if name not in names and (differs := ~np.isclose(values, held[name], 1e-6, 0)).any():
            raise other_fixed_value(name, held[name], np.ravel(values)[differs.argmax()])
    return np.ascontiguousarray(given.values[:, : len(names)])


def other_fixed_value(name: str, own: float, given: float) -> InputError:
    """Return the refusal of a value that a model cannot know anything about."""
    return InputError(
        f"the model was trained with {name} fixed at {own:.7g}, and knows nothing of "
        f"{name} = {given:.7g}; fit a model on data in which {name} varies or has that value"
    )


def is_single(points: Any) -> bool:
    """Tell one point, such as a row or a mapping of numbers, from a list of points."""
    if isinstance(points, np.ndarray):
        return points.ndim == (0 if points.dtype.names else 1)
    if is_dataclass(points):
        points = vars(points)
    if isinstance(points, Mapping):
        return all(np.ndim(value) == 0 for value in points.values())
    if isinstance(points, Sequence):
        return len(points) > 0 and np.isscalar(points[0])
    return np.ndim(points) == 1


def _labels(params: Any) -> list[Any]:
    labels = getattr(params, "columns", params if isinstance(params, Mapping) else ())
    return list(labels) if any(isinstance(label, str) for label in labels) else []
