"""Read tables of numbers as instruments, spreadsheets and people save them.

docs/tables.md has the rules. Where a file can be read in two ways, it is refused with the reason.
"""

import math
import re
from array import array
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scba.errors import InputError
from scba.support.outputs import PathLike

from .blocks import Block, find_blocks, headers
from .cells import Dialect, comment_text, find_dialect

MAX_CHARACTERS = 100_000_000
MAX_LINES = 2_000_000
MAX_CELLS = 20_000_000

_LAST_UNIT = re.compile(r"(.+?)\s*(?:[(\[（]([^()\[\]]*)[)\]）]|(?:/|_|\s)\s*([mkM]?e?V|t))")


@dataclass(frozen=True, eq=False)
class Table:
    """One block of rows from a text file. Columns go by name, or by number from 1.

    Attributes
    ----------
    names
        One for each column; empty where the file gives none.
    values
        The rows in the file's order. Missing values and text are NaN.
    lines
        The line of the file, from 1, on which each row stands.
    """

    path: Path
    names: tuple[str, ...]
    values: NDArray[np.float64] = field(repr=False)
    lines: NDArray[np.int64] = field(repr=False)
    dialect: Dialect
    faults: dict[int, str] = field(repr=False)
    other_names: list[tuple[str, ...]] = field(repr=False)

    @property
    def numeric(self) -> list[int]:
        """The numbers of the columns that hold any number."""
        return (np.flatnonzero(~np.isnan(self.values).all(axis=0)) + 1).tolist()

    @property
    def extent(self) -> str:
        """The rows' count and place, such as ``56 rows (lines 12 to 67)``."""
        if len(self.lines) == 1:
            return f"1 row (line {self.lines[0]})"
        return f"{len(self.lines):,} rows (lines {self.lines[0]} to {self.lines[-1]})"

    @property
    def summary(self) -> str:
        """One line that says what was read."""
        return f"{self.path}: {self.extent}, {self.dialect}; columns {self.listing}"

    @property
    def listing(self) -> str:
        """The columns' numbers and names."""
        shown = [f"{n} {name!r}" if name else str(n) for n, name in enumerate(self.names[:12], 1)]
        return ", ".join(shown) + (f", ... {len(self.names)}" if len(self.names) > 12 else "")

    def column(self, key: str | int) -> NDArray[np.float64]:
        """Return a column, with NaN for missing values. Text in it is an error."""
        index = self.number(key) - 1
        if index in self.faults:
            raise InputError(f"{self.path}, {self.label(key)}, {self.faults[index]}")
        return self.values[:, index].copy()

    def label(self, key: str | int) -> str:
        """Return a column's number and name, such as ``column 2 (counts)``."""
        index = self.number(key) - 1
        return f"column {index + 1}" + (f" ({self.names[index]})" if self.names[index] else "")

    def unit(self, key: str | int) -> str:
        """Return the unit in a column's name, as in ``E (eV)`` or ``BE/eV``; it may be empty."""
        return split_unit(self.names[self.number(key) - 1])[1]

    def number(self, key: str | int) -> int:
        """Return the number of a column. A name may be in any case, and without its unit."""
        wanted = str(key).strip()
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted)
        bare = [split_unit(name)[0] for name in self.names]
        for fold in (str, str.casefold):
            for names in (self.names, bare):
                found = [
                    n for n, name in enumerate(names, 1) if name and fold(name) == fold(wanted)
                ]
                if len(found) == 1:
                    return found[0]
                if found:
                    raise InputError(
                        f"{self.path} has several columns named {wanted!r}; "
                        f"give the number of one: {self.listing}"
                    )
        raise InputError(f"{self.path} has no column {wanted!r}; it has {self.listing}")


def read_table(path: PathLike, block: int | None = None) -> Table:
    """Read a text table. If the file has several blocks, `block` must choose one, from 1."""
    tables = read_tables(path)
    if block is None and len(tables) > 1:
        raise InputError(f"{path} has {list_blocks(tables)}. They are never merged: choose a block")
    if block is not None and not 1 <= block <= len(tables):
        raise InputError(f"{path} has no block {block}; it has {list_blocks(tables)}")
    return tables[(block or 1) - 1]


def read_tables(path: PathLike, *, curves: bool = True) -> list[Table]:
    """Read every block of a text file.

    With ``curves=False`` the rows have no axis, so remarks and empty lines only group them.
    """
    path = Path(path)
    lines = _read_lines(path)
    try:
        dialect = find_dialect(lines)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    blocks = find_blocks(lines, dialect, curves=curves)
    if not blocks:
        raise InputError(f"{path} has no rows of numbers; expected two or more columns of them")
    return [_table(path, block, lines, dialect) for block in blocks]


def list_blocks(tables: list[Table]) -> str:
    """Describe a file's blocks for a message."""
    shown = [f"block {n}, {table.extent}" for n, table in enumerate(tables[:8], 1)]
    count = "1 block" if len(tables) == 1 else f"{len(tables):,} blocks"
    return f"{count} of rows: " + "; ".join(shown + ["..."] * (len(tables) > 8))


def split_unit(name: str) -> tuple[str, str]:
    """Return a column's bare name and its unit."""
    match = _LAST_UNIT.fullmatch(name[:200])
    return (match[1], (match[2] or match[3] or "").strip()) if match else (name, "")


def _read_lines(path: Path) -> list[str]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    too_large = InputError(
        f"{path} is too large: a table may have {MAX_LINES:,} lines "
        f"and {MAX_CHARACTERS // 10**6} MB"
    )
    if path.stat().st_size > MAX_CHARACTERS:
        raise too_large
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise too_large
    if not text.strip():
        raise InputError(f"{path} is empty")
    if text.count("\0", 0, 1000) > 3:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV (UTF-8)")
    return _joined(text.split("\n")) if '"' in text else text.split("\n")


def _joined(lines: list[str]) -> list[str]:
    """Rejoin quoted cells that hold line breaks, leaving empty lines so that numbers stay."""
    for n, line in enumerate(lines):
        if line.count('"') % 2 and re.search(r'[,;\t]"[^"]*$|^"[^"]*$', line):
            last = next((m for m in range(n + 1, min(n + 10, len(lines))) if '"' in lines[m]), None)
            if last and re.match(r'[^"]*"(?:[,;\t]|$)', lines[last]):
                lines[n : last + 1] = [" ".join(lines[n : last + 1])] + [""] * (last - n)
    return lines


def _table(path: Path, block: Block, lines: list[str], dialect: Dialect) -> Table:
    cells, widths, faults = array("d"), array("q"), dict[int, str]()
    for n in block.rows:
        row = dialect.numbers(lines[n])
        while None in row:
            column = row.index(None)
            row[column] = math.nan
            if column not in faults:
                faults[column] = f"line {n + 1}: {dialect.fault(dialect.split(lines[n])[column])}"
        cells.extend(row)  # type: ignore[arg-type]
        widths.append(len(row))
    candidates = headers(block, lines, dialect)
    width = max(max(widths), len(candidates[0]) if candidates else 0)
    if len(widths) * width > MAX_CELLS:
        raise InputError(f"{path} is too large: a table may have {MAX_CELLS:,} cells")
    values = np.full((len(widths), width), np.nan)
    values[np.arange(width) < np.array(widths)[:, None]] = cells
    _check_rows(path, block, lines, dialect, values, np.array(widths))
    names = [tuple((names + [""] * width)[:width]) for names in candidates or [[]]]
    return Table(path, names[0], values, np.array(block.rows) + 1, dialect, faults, names[1:])


def _check_rows(
    path: Path, block: Block, lines: list[str], dialect: Dialect, values: NDArray, widths: NDArray
) -> None:
    """Refuse rows whose numbers may have slid into the wrong columns."""
    usual = int(np.bincount(widths).argmax())
    header = [n for n in block.above[-1:] if comment_text(lines[n]) is None]
    named = len(dialect.split(lines[header[0]])) if header else 0
    whole = np.mean(values[:100, :usual] == values[:100, :usual].round())
    if dialect == Dialect(",") and 1 < named < usual and whole > 0.8:
        raise InputError(
            f"{path}, line {block.rows[0] + 1}: {usual} values under {named} names; if commas "
            "mark decimals here, save the file with decimal points or with semicolons"
        )
    odd = ~np.isnan(values[:, max(usual, named) :]).all(axis=1)
    if dialect.separator == " ":
        odd |= widths < min(usual, np.flatnonzero(~np.isnan(values).all(axis=0))[-1] + 1)
    if odd.any():
        row = odd.argmax()
        raise InputError(
            f"{path}, line {block.rows[row] + 1}: {widths[row]} values, where other rows have "
            f"{usual}; mend or remove the line, and write a missing value as NaN"
        )
