"""Take a curve from a text table, choosing its columns where only one choice makes sense."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import scba

from .curve import MIN_POINTS, Curve, scatter

Key = str | int

_ERROR = re.compile(
    r"err|sigma|σ|std|uncert|±|\+/?-|deviation|^(s\.?d|s\.?e|esd|sem|dy|sy|δ\s?[iy])\b", re.I
)
_ENERGY = re.compile(r"energ|omega|ω|^(e|e_?b|b\.?e|k\.?e|e_?kin|w|x|bias|e\s*[-−]\s*e_?f)\b", re.I)
_INTENSITY = re.compile(r"intens|count|signal|^(y|i|dos|cps)\b", re.I)


def read_curve(
    path: str | Path,
    *,
    energy: Key | None = None,
    intensity: Key | None = None,
    error: Key | None = None,
    block: int | None = None,
    k: ArrayLike | None = None,
) -> Curve:
    """Read one curve with `scba.read_table`.

    Columns go by name, or by number from 1; ``error="none"`` ignores an error column. Those not
    given are found by their names or their order, and a table that leaves doubt is refused.
    """
    table = scba.read_table(path, block)
    ignore_errors = isinstance(error, str) and error.lower() == "none"
    keys = (energy, intensity, None if ignore_errors else error)
    x, y, e = (None if key is None else table.number(key) for key in keys)
    if len({x, y, e} - {None}) < sum(key is not None for key in keys):
        raise scba.InputError("the energy, the intensity and the error need different columns")
    x, y, e = _choose(table, x, y, e, ignore_errors)
    roles = {"energy": x, "intensity": y} | ({} if e is None else {"error": e})
    used = ", ".join(f"{role} from {table.label(number)}" for role, number in roles.items())
    return Curve(
        table.column(x),
        table.column(y),
        None if e is None else table.column(e),
        k,
        unit=table.unit(x),
        origin=f"{table.summary}\n{used}",
    )


def _choose(
    table: scba.Table, x: int | None, y: int | None, e: int | None, ignore_errors: bool
) -> tuple[int, int, int | None]:
    """Fill in the numbers of the energy, intensity and error columns."""
    left = [n for n in table.numeric if n not in (x, y, e)]
    if any(table.names):
        left = [
            n for n in left if len(left) < 3 or table.names[n - 1] or not _counts_rows(table, n)
        ]
    errors = _named(table, left, _ERROR)
    left = [n for n in left if n not in errors]
    if x is None:
        named = [n for n in left if "eV" in table.unit(n) and not _named(table, [n], _INTENSITY)]
        options = _named(table, left, _ENERGY) or named or left
        in_order = options is left and not (len(left) > 2 and _counts_rows(table, left[0]))
        x = _only(table, options[:1] if in_order else options, "energy")
        left.remove(x)
    unnamed_pair = y is None and e is None and len(left) == 2 and not any(table.names)
    if unnamed_pair and (ignore_errors or _like_errors(table, x, *left)):
        errors = [left.pop()]
    if y is None:
        y = _only(table, _named(table, left, _INTENSITY) or left, "intensity")
        left.remove(y)
    if e is None and errors and not ignore_errors:
        # Beside several curves, one error column could belong to any of them.
        e = _only(table, [n for n in errors if n == y + 1 or not left], "error")
    return x, y, e


def _named(table: scba.Table, columns: list[int], pattern: re.Pattern[str]) -> list[int]:
    return [n for n in columns if pattern.search(table.names[n - 1][:200])]


def _only(table: scba.Table, options: list[int], role: str) -> int:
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
