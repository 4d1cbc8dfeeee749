"""Points in a space of named parameters, from whatever form the user has them in.

Nothing here knows the physics: a surrogate's parameters may have any names.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .column_names import check_unit, names_t, read_label
from .errors import InputError
from .parameters import Parameter

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Points:
    """N points: `values` (N, D) of the parameters `names`, and the `fixed` values of others."""

    values: Floats
    names: tuple[str, ...]
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Points:
        return Points(np.atleast_2d(self.values[rows]), self.names, self.fixed)

    @property
    def columns(self) -> dict[str, Any]:
        """Each parameter by name: an array (N,), or one number if it is fixed."""
        return {**dict(zip(self.names, self.values.T, strict=True)), **self.fixed}


def as_points(
    points: Any,
    names: Sequence[str],
    defaults: Mapping[str, float] | None = None,
    declared: Mapping[str, Parameter] | None = None,
) -> Points:
    """Return finite points whose first columns are `names`.

    Parameters
    ----------
    points
        Bare rows of numbers, which mean `names` in that order. Or anything that has names, in any
        order: a mapping, a list of mappings, a dataclass, `Points`, or a table (a DataFrame or a
        record array). A table may have columns that name no parameter.
    defaults
        The parameters that may be left out, except that a table needs all of `names`. Those that
        are not in `names` become further columns, or are fixed if given as a single number other
        than their default.
    declared
        For the Hamiltonian's own parameters, their declarations: symbols then count as names, and
        units are checked.
    """
    names, defaults = tuple(names), defaults or {}
    points = list(points) if isinstance(points, Iterator) else points
    given, is_table = _by_name(points)
    if given is None:
        return Points(as_rows(points, len(names), f"parameters ({', '.join(names)})"), names)
    known = (*names, *(name for name in defaults if name not in names))
    columns = _known_columns(given, known, declared or {}, is_table)
    if missing := [n for n in names if n not in columns and (is_table or n not in defaults)]:
        raise InputError(f"the points lack {' and '.join(missing)}; they need {', '.join(names)}")
    further = [name for name in known[len(names) :] if name in columns]
    fixed = {name: float(columns[name]) for name in further if not columns[name].ndim}
    names += tuple(name for name in further if name not in fixed)
    arrays = [np.atleast_1d(columns[n] if n in columns else defaults[n]) for n in names]
    if any(a.ndim > 1 for a in arrays) or len({len(a) for a in arrays} - {1}) > 1:
        shapes = ", ".join(f"{name} {a.shape}" for name, a in zip(names, arrays, strict=True))
        raise InputError(f"each parameter needs one value, or one for each point; got {shapes}")
    values = np.column_stack(np.broadcast_arrays(*arrays)).astype(float, copy=False)
    return Points(values, names, {n: value for n, value in fixed.items() if value != defaults[n]})


def as_real(values: Any, what: str, dtype: type = np.float64, finite: bool = True) -> NDArray[Any]:
    """Convert to a contiguous array of real numbers, or say why that cannot be done."""
    try:
        array: NDArray[Any] = np.asarray(values).astype(
            dtype, order="C", casting="same_kind", copy=False
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers ({error})") from error
    if finite and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{what} must be finite; row {row + 1} holds NaN or infinity")
    return array


def as_rows(values: ArrayLike, width: int, what: str, dtype: type = np.float64) -> NDArray[Any]:
    """Convert to a finite (N, width) array; one row may be given alone."""
    try:
        array = as_real(values, what, dtype, finite=False)
    except InputError as error:
        raise InputError(f"expected rows of {width} numbers: {error}") from None
    if array.shape != (0,) and (array.ndim not in (1, 2) or array.shape[-1] != width):
        raise InputError(f"expected rows of {width} numbers as {what}; got shape {array.shape}")
    return as_real(array.reshape(-1, width), what, dtype)


def _known_columns(
    given: list[tuple[Any, Any]],
    known: Sequence[str],
    declared: Mapping[str, Parameter],
    is_table: bool,
) -> dict[str, Floats]:
    columns: dict[str, Floats] = {}
    for label, values in given:
        name, unit = read_label(str(label), known, declared)
        if name in columns:
            raise InputError(f"the parameter {name} is given twice")
        if name:
            columns[name] = as_real(values, name)
            if name in declared:
                check_unit(name, unit, declared[name])
        elif declared and names_t(str(label)):
            if (as_real(values, "t") != 1).any():
                raise InputError(
                    "the points have a t that is not 1; divide the energies by t first"
                )
        elif not is_table:
            raise InputError(f"unknown parameter {label!r}; choose from {', '.join(known)}")
    return columns


def _by_name(points: Any) -> tuple[list[tuple[Any, Any]] | None, bool]:
    """Return the labelled values, or None for bare rows, and whether they are a table's."""
    if isinstance(points, np.ndarray):
        labels = points.dtype.names
        return ([(label, points[label]) for label in labels] if labels else None), True
    if hasattr(points, "dims") and hasattr(points, "to_pandas") and 0 < np.ndim(points) <= 2:
        return _by_name(points.to_pandas())  # a DataArray
    if isinstance(points, Points):
        return list(points.columns.items()), False
    if record := _record(points):
        return list(record.items()), False
    if isinstance(points, Sequence) and points and _record(points[0]):
        records = [_record(point) for point in points]
        if any(record.keys() != records[0].keys() for record in records):
            raise InputError("each point of a list must name the same parameters")
        return [(label, [record[label] for record in records]) for label in records[0]], False
    labels = getattr(points, "columns", points.keys() if hasattr(points, "keys") else ())
    if any(isinstance(label, str) for label in labels):
        return [(label, points[label]) for label in labels], True
    return None, False


def _record(point: Any) -> Mapping[Any, Any]:
    if is_dataclass(point) and not isinstance(point, type):
        return asdict(point)
    if hasattr(point, "_asdict"):  # a named tuple
        return point._asdict()
    return point if isinstance(point, Mapping) else {}
