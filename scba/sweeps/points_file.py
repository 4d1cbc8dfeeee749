"""Read the points of a sweep from a table."""

import re
from dataclasses import replace

import numpy as np

from scba.design import NAMES, Design, as_design
from scba.errors import InputError
from scba.support.outputs import PathLike
from scba.tables.table import Table, list_blocks, read_tables, split_unit

_PRIMES = str.maketrans({"'": "p", "′": "p", "’": "p", "″": "pp", '"': "pp", "”": "pp"})
_SPELLINGS = {"tprime": "tp", "tprimeprime": "tpp", "tdoubleprime": "tpp", "j": "J"}


def read_points(path: PathLike) -> Design:
    """Read the columns ``tp``, ``tpp`` and ``J``, in units of t, keeping the order of the rows.

    The names may be in any case and order, and may be written t' and t''. Other columns are
    ignored.
    """
    tables = read_tables(path, curves=False)
    if len(tables) > 1:
        raise InputError(f"{path} has {list_blocks(tables)}. Give one table under one header")
    table = _with_header(tables[0])
    columns = [_parameter(name) for name in table.names]
    params = np.column_stack([_values(table, name, columns) for name in NAMES])
    if (bad := params[:, 2] <= 0).any():
        row = bad.argmax()
        raise InputError(
            f"{path}, line {table.lines[row]}: J must be positive; got {params[row, 2]}"
        )
    if "t" in columns and (table.column(columns.index("t") + 1) != 1).any():
        raise InputError(f"{path} has a column t that is not 1; divide tp, tpp and J by t first")
    return as_design(params, table.summary)


def _parameter(name: str) -> str:
    plain = re.sub(r"[\s_-]", "", split_unit(name)[0].translate(_PRIMES).casefold())
    return _SPELLINGS.get(plain, plain)


def _with_header(table: Table) -> Table:
    for names in (table.names, *table.other_names):
        if set(NAMES) <= set(map(_parameter, names)):
            return replace(table, names=names)
    if not any(table.names):
        raise InputError(
            f"{table.path} has no header that fits its {len(table.names)} columns; "
            "name them on a line above the rows, as in tp,tpp,J"
        )
    missing = [name for name in NAMES if name not in map(_parameter, table.names)]
    raise InputError(
        f"{table.path} has no column {' or '.join(missing)}; "
        f"expected tp, tpp and J, and found {table.listing}"
    )


def _values(table: Table, name: str, columns: list[str]) -> np.ndarray:
    if columns.count(name) > 1:
        raise InputError(f"{table.path} has several columns for {name}: {table.listing}")
    number = columns.index(name) + 1
    if table.unit(number).lower().endswith("ev"):
        raise InputError(
            f"{table.path}, {table.label(number)}: points are in units of t, "
            f"not {table.unit(number)}; divide them by t first"
        )
    values = table.column(number)
    if (bad := ~np.isfinite(values)).any():
        raise InputError(
            f"{table.path}, line {table.lines[bad.argmax()]}: {name} is missing, NaN or infinite"
        )
    return values
