"""Take a curve from a text table, choosing its columns where only one choice makes sense."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import scba
from scba.tables.cells import is_number
from scba.tables.headers import split_unit

from .curve import MIN_POINTS, Curve, scatter
from .labels import ENERGY, ERROR, INTENSITY, known_unit, unit_in
from .netcdf import is_netcdf, read_netcdf
from .parameters import Array

Key = str | int

_AS_CUT = "To fit it whole, give its line with --cut (in Python, read it with read_cut)"
# Words that say nothing about whose error a column holds.
_FILLER = re.compile(r"\b(?:standard|dev|stat\w*|abs\w*|bars?|of|in|on|1)\b")


def read_curve(
    path: str | Path,
    *,
    energy: Key | None = None,
    intensity: Key | None = None,
    error: Key | None = None,
    block: int | None = None,
    k: ArrayLike | None = None,
) -> Curve:
    """Read one curve with `scba.read_table`, or from a netCDF file.

    Columns go by name, or by number from 1; ``error="none"`` ignores an error column. Those not
    given are found by their names or their order, and a table that leaves doubt is refused.
    """
    if is_netcdf(path):
        curve = read_netcdf(path, intensity, error, others=[energy, block])
        if not isinstance(curve, Curve):
            raise scba.InputError(f"{path} is a cut, not a curve. {_AS_CUT}")
        return replace(curve, k=k)
    table = scba.read_table(path, block)
    ignore_errors = isinstance(error, str) and error.lower() == "none"
    keys = (energy, intensity, None if ignore_errors else error)
    x, y, e = (None if key is None else table.number(key) for key in keys)
    if len({x, y, e} - {None}) < sum(key is not None for key in keys):
        raise scba.InputError("the energy, the intensity and the error need different columns")
    if y is None:
        _refuse_cut(table)
    x, y, e = _choose(table, x, y, e, ignore_errors)
    roles = {"energy": x, "intensity": y} | ({} if e is None else {"error": e})
    used = ", ".join(f"{role} from {table.label(number)}" for role, number in roles.items())
    name = table.names[x - 1] or (dimension(table, 1) if x == 1 else "")
    return Curve(
        table.column(x),
        table.column(y),
        None if e is None else _deviations(table, e, y),
        k,
        unit=energy_unit(name),
        origin=f"{table.summary}\n{used}",
        axis_name=name,
    )


def energy_unit(name: str) -> str:
    """Return the unit in the name of a column of energies, or ''."""
    unit = split_unit(name)[1]
    return unit if known_unit(unit) else unit_in(name) or unit


def dimension(table: scba.Table, number: int, what: str = "name") -> str:
    """Return what a Scienta header says of one of the axes, or ''."""
    key = f"Dimension {number} {what}="
    lines = (text for n, text in reversed(table.text.items()) if n < table.lines[0])
    return next((text.removeprefix(key).strip("\0") for text in lines if text.startswith(key)), "")


def _refuse_cut(table: scba.Table) -> None:
    """Refuse a matrix of intensities, whose columns lie along a second axis."""
    columns, second = table.names[1:], dimension(table, 2)
    if len(columns) < 2 or _counts_rows(table, 1):
        return
    if second:
        across = f"the angle axis {second!r}" if "deg" in second else f"the axis {second!r}"
    elif all(is_number(table.dialect.number(name)) for name in columns):
        across = f"an axis from {columns[0]} to {columns[-1]}"
    else:
        return
    raise scba.InputError(
        f"{table.path} is a {len(table.lines):,} × {len(columns):,} cut on {across}, not a curve. "
        f"{_AS_CUT}, once its axis is a momentum. To fit one of its EDCs, give that column's "
        "number with --intensity-column, and its momentum with --k (in Python, intensity= and k=)"
    )


def _deviations(table: scba.Table, e: int, y: int) -> Array:
    """Return the errors in the intensity's unit."""
    in_percent = re.search(r"%|percent|pct", table.names[e - 1], re.IGNORECASE)
    if in_percent and "%" not in table.names[y - 1]:
        return table.column(e) / 100 * abs(table.column(y))
    return table.column(e)


def _choose(
    table: scba.Table, x: int | None, y: int | None, e: int | None, ignore_errors: bool
) -> tuple[int, int, int | None]:
    """Fill in the numbers of the energy, intensity and error columns."""
    left = [n for n in table.numeric if n not in (x, y, e)]
    if any(table.names):
        left = [
            n for n in left if len(left) < 3 or table.names[n - 1] or not _counts_rows(table, n)
        ]
    errors = named(table, left, ERROR)
    left = [n for n in left if n not in errors]
    if x is None:
        x = only(table, _energies(table, left), "energy")
        left.remove(x)
    unnamed_pair = y is None and e is None and len(left) == 2 and not any(table.names)
    if unnamed_pair and (ignore_errors or _like_errors(table, x, *left)):
        errors = [left.pop()]
    if y is None:
        y = only(table, named(table, left, INTENSITY) or left, "intensity")
    if e is None and not ignore_errors:
        owners = {n: _owner(table, n, x, y) for n in errors}
        if y in owners.values() or None in owners.values():
            e = only(table, [n for n in errors if owners[n] == y], "error")
    return x, y, e


def _energies(table: scba.Table, columns: list[int]) -> list[int]:
    """Return the columns named like an energy, or else the first, unless it is something else."""
    others = [n for n in columns if not named(table, [n], INTENSITY)]
    found = named(table, others, ENERGY) or [n for n in others if "eV" in table.unit(n)]
    if found or not others:
        return found
    is_index = len(columns) > 2 and _counts_rows(table, columns[0])
    return [] if is_index or others[0] != columns[0] else others[:1]


def _owner(table: scba.Table, e: int, x: int, y: int) -> int | None:
    """Return the column whose standard deviations column `e` holds, or None if that is unclear."""
    names = [_words(split_unit(name)[0]) for name in table.names]
    name, unit = split_unit(table.names[e - 1])
    subject = _words(ERROR.sub(" ", name))
    same_unit = unit.lower() in ("", "%", table.unit(y).lower(), names[y - 1])
    if ENERGY.search(subject) or name.lower() in ("xerr", "eerr"):
        return x
    if known_unit(unit) and not same_unit:
        return x
    if subject and subject != names[y - 1] and subject in names:
        return names.index(subject) + 1
    is_named = subject in (names[y - 1], "intensity", "counts", "y", "i")
    is_beside = not subject and (e == y + 1 or (e, y) == (1, 2))
    return y if (is_named or is_beside) and same_unit else None


def _words(name: str) -> str:
    return " ".join(_FILLER.sub(" ", re.sub(r"[\W_]+", " ", name.casefold())).split())


def named(table: scba.Table, columns: list[int], pattern: re.Pattern[str]) -> list[int]:
    return [n for n in columns if pattern.search(table.names[n - 1][:200])]


def only(table: scba.Table, options: list[int], role: str) -> int:
    if len(options) != 1:
        raise scba.InputError(
            f"{table.summary}. Which column holds the {role}? "
            f"Give its name or number{', or none,' * (role == 'error')} with --{role}-column "
            f"(in Python, {role}=)"
        )
    return options[0]


def _counts_rows(table: scba.Table, column: int) -> bool:
    values = table.values[:, column - 1]
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _like_errors(table: scba.Table, x: int, y: int, e: int) -> bool:
    """Return whether an unnamed third column is about as large as the second one's scatter."""
    rows = table.values[:, [x - 1, y - 1, e - 1]]
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < MIN_POINTS or rows[:, 2].min() < 0:
        return False
    noise = scatter(rows[np.argsort(rows[:, 0]), 1])
    return bool(noise / 3 <= np.median(rows[:, 2]) <= 3 * noise)
