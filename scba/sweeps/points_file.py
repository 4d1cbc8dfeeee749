"""Read the points of a sweep, or of a prediction, from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scba.column_names import check_unit, names_t, read_label
from scba.design import Design, as_design
from scba.errors import InputError
from scba.hamiltonian import DEFAULTS, PAPERS, PARAMETERS, Hamiltonian
from scba.points import Points
from scba.support.outputs import PathLike
from scba.tables.table import Table, list_blocks, read_tables


def read_points(
    path: PathLike,
    names: Sequence[str] | None = None,
    defaults: Mapping[str, float] | None = None,
) -> Design:
    """Read points by the names of a table's columns, keeping the order of the rows.

    The names may be in any case and order, with primes for ``p``. Columns that name no parameter
    are ignored. The Hamiltonian's parameters are in units of t.

    Parameters
    ----------
    names
        A model's parameters, each of which needs a column. By default they are tp, tpp and J, any
        other parameter of the Hamiltonian may have a column too, and its rules are checked.
    defaults
        With `names`: further parameters that are read if they have a column.
    """
    needed, further = (PAPERS, DEFAULTS) if names is None else (tuple(names), defaults or {})
    known = list(dict.fromkeys([*needed, *further]))
    ours = needed[:3] == PAPERS and set(needed) <= PARAMETERS.keys()  # else no unit is known
    tables = read_tables(path, curves=False, one_column=len(needed) == 1)
    if len(tables) > 1:
        raise InputError(f"{path} has {list_blocks(tables)}. Give one table under one header")
    table = _with_header(tables[0], needed, known)
    columns = [_parameter(label, known) for label in table.names]
    found = tuple(name for name in known if name in columns)
    values = [_values(table, name, columns, ours) for name in found]
    points = Points(np.column_stack(values), found)
    if ours:
        _check_t(table, found)
    if names is None:
        _check_physics(table, points)
    unused = [
        repr(label) for label, name in zip(table.names, columns, strict=True) if label and not name
    ]
    return as_design(points, table.summary + f"; ignored: {', '.join(unused[:12])}" * bool(unused))


def _parameter(label: str, known: Sequence[str]) -> str | None:
    return read_label(label, known, PARAMETERS)[0]


def _with_header(table: Table, needed: Sequence[str], known: Sequence[str]) -> Table:
    def missing(labels: Sequence[str]) -> list[str]:
        present = {_parameter(label, known) for label in labels}
        return [name for name in needed if name not in present]

    for labels in (table.names, *table.other_names):
        if not missing(labels):
            return replace(table, names=labels)
    if not any(table.names):
        raise InputError(
            f"{table.path} has no header that fits its {len(table.names)} columns; "
            f"name them on a line above the rows, as in {','.join(needed)}"
        )
    raise InputError(
        f"{table.path} has no column {' or '.join(missing(table.names))}; "
        f"expected {_listed(needed)}, and found {table.listing}"
    )


def _values(table: Table, name: str, columns: list[str | None], ours: bool) -> np.ndarray:
    if columns.count(name) > 1:
        raise InputError(f"{table.path} has several columns for {name}: {table.listing}")
    number = columns.index(name) + 1
    if ours:
        try:
            check_unit(
                name, read_label(table.names[number - 1], [name], PARAMETERS)[1], PARAMETERS[name]
            )
        except InputError as error:
            raise InputError(f"{table.path}, {table.label(number)}: {error}") from None
    values = table.column(number)
    if (bad := ~np.isfinite(values)).any():
        raise InputError(
            f"{table.path}, line {table.lines[bad.argmax()]}: {name} is missing, NaN or infinite"
        )
    return values


def _check_t(table: Table, names: Sequence[str]) -> None:
    for number, label in enumerate(table.names, 1):
        if names_t(label) and (table.column(number) != 1).any():
            energies = _listed([name for name in names if PARAMETERS[name].is_energy])
            raise InputError(
                f"{table.path} has a column t that is not 1; divide {energies} by t first"
            )


def _check_physics(table: Table, points: Points) -> None:
    """Refuse the first row that the Hamiltonian refuses, by its line, which bisection finds."""
    pending = [range(len(points))]
    while pending:
        rows = pending.pop()
        try:
            Hamiltonian.points(points[rows.start : rows.stop])
        except InputError as error:
            if len(rows) == 1:
                raise InputError(f"{table.path}, line {table.lines[rows[0]]}: {error}") from None
            pending += [rows[len(rows) // 2 :], rows[: len(rows) // 2]]


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
