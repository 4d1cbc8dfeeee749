"""Take a cut, or a table of peak positions, from a file."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import scba
from scba import InputError
from scba.tables.cells import is_number
from scba.tables.headers import split_unit

from . import labels
from .cut import Cut
from .netcdf import is_netcdf, read_netcdf
from .peaks import Peaks
from .reading import Key, dimension, energy_unit, named, only

_POSITION = re.compile(rf"{labels.ENERGY.pattern}|peak|position|cent(er|re)", re.IGNORECASE)
_ERROR = re.compile(rf"{labels.ERROR.pattern}|^(d|δ|∆|delta)[\s_]?e_?[bk]?(?![a-z])", re.IGNORECASE)
_RELATIVE = re.compile(r"%|percent|pct|(?<![a-z])rel(ative)?(?![a-z])|/\s?e(?![a-z])", re.I)


def read_cut(
    path: str | Path,
    cut: Any = None,
    *,
    intensity: str | None = None,
    error: str | None = None,
    block: int | None = None,
) -> Cut:
    """Read a cut that follows the line `cut`, from netCDF or from a text matrix.

    In netCDF, `intensity` and `error` choose among several variables. A matrix has its energies in
    the first column and its momenta in the first row, unless its corner names them otherwise.
    """
    if is_netcdf(path):
        result = read_netcdf(path, intensity, error, others=[block])
        if not isinstance(result, Cut):
            raise InputError(f"{path} is a curve, not a cut; give an EDC's momentum with --k")
        return replace(result, path=cut)
    if intensity is not None or error is not None:
        raise InputError(f"{path} is a matrix, so there are no columns to choose")
    return replace(_matrix(scba.read_table(path, block)), path=cut)


def _matrix(table: scba.Table) -> Cut:
    values = np.column_stack([table.column(n + 1) for n in range(len(table.names))])
    if second := dimension(table, 2):
        names, header = [dimension(table, 1), second], dimension(table, 2, "scale").split()
    else:
        names, header = [*table.names[0].split("\\", 1), ""][:2], list(table.names[1:])
    across = [table.dialect.number(cell) for cell in header]
    if not any(table.names) and not second and _is_axis_after_zero(values[0]):
        across, values = values[0, 1:].tolist(), values[1:]
    if len(across) != values.shape[1] - 1 or len(across) < 2 or not all(map(is_number, across)):
        raise InputError(
            f"{table.summary}. That is no cut: a matrix needs its energies in the first column, "
            "and its momenta in the first row, after a first cell that is empty, 0 or a name"
        )
    energy, distance, intensity = values[:, 0], np.array(across, float), values[:, 1:].T
    names = [name.strip() for name in names]
    if labels.is_momentum(names[0], split_unit(names[0])[1]):
        energy, distance, intensity, names = distance, energy, intensity.T, names[::-1]
        order = "momenta down the first column, energies along the first row"
    else:
        order = "energies down the first column, momenta along the first row"
    unit = split_unit(names[1])[1]
    labels.check_momentum(names[1], unit, None)
    origin = f"{table.path}: {table.extent}, {table.dialect}; {order}"
    about = energy_unit(names[0]), origin, names[0], names[1], unit
    return Cut(energy, distance, intensity, None, None, *about)


def _is_axis_after_zero(row: np.ndarray) -> bool:
    """Return whether a first row is a corner of 0 and an axis, as NumPy and MATLAB users write."""
    steps = np.diff(row[1:])
    return bool(row[0] == 0 and ((steps > 0).all() or (steps < 0).all()))


def read_peaks(
    path: str | Path,
    *,
    energy: Key | None = None,
    error: Key | None = None,
    block: int | None = None,
) -> Peaks:
    """Read a table of ``kx`` and ``ky`` in units of π/a, an energy and perhaps its error.

    Columns go by their names, or in that order if there is no header. ``error="none"`` ignores
    an error column.
    """
    tables = scba.read_tables(path, curves=False)
    table = tables[0] if len(tables) == 1 and block is None else scba.read_table(path, block)
    has_names, left = any(table.names), table.numeric
    found = [named(table, left, re.compile(rf"(?i)^k_?{axis}(?![a-z_])")) for axis in "xy"]
    if not has_names and len(left) in (3, 4):
        found = [left[:1], left[1:2]]
    if [len(each) for each in found] != [1, 1]:
        raise InputError(
            f"{table.summary}. A table of peaks needs the columns kx, ky and an energy"
        )
    (kx,), (ky,) = found
    for n in (kx, ky):
        labels.check_peak_momentum(table.names[n - 1], table.unit(n))
    left = [n for n in left if n not in (kx, ky)]
    errors = named(table, left, _ERROR) if has_names else left[1:]
    left = [n for n in left if n not in errors]
    errors = [n for n in errors if not re.search(r"(?i)k_?[xy]|width|intens", table.names[n - 1])]
    e = only(table, named(table, left, _POSITION) or left, "energy") if energy is None else energy
    name, deviations = table.names[table.number(e) - 1], None
    used = f"energy from {table.label(e)}"
    if str(error).lower() != "none" if error is not None else errors:
        column = only(table, errors, "error") if error is None else error
        _check_error_unit(table.names[table.number(column) - 1], name)
        deviations, used = table.column(column), f"{used}, error from {table.label(column)}"
    k = np.column_stack([table.column(kx), table.column(ky)])
    return Peaks(
        k, table.column(e), deviations, energy_unit(name), f"{table.summary}\n{used}", name
    )


def _check_error_unit(error: str, energy: str) -> None:
    """Refuse a column of errors whose name leaves doubt that they are in the energies' unit."""
    if _RELATIVE.search(error):
        raise InputError(
            f"the column {error!r} is no standard deviation in the energies' unit; convert it, "
            "or ignore it with --error-column none (in Python, error='none')"
        )
    ours, theirs = energy_unit(energy), energy_unit(error)
    if labels.known_unit(theirs) and not labels.known_unit(ours):
        raise InputError(
            f"the column {error!r} is in {theirs}, but {energy!r} states no unit of energy; "
            f"give both in one unit, and name it in both headers, as in 'energy ({theirs})'"
        )
    labels.common_unit([ours, theirs], None)
