"""Read tables of numbers as instruments, spreadsheets and people save them.

docs/tables.md has the rules. Where a file can be read in two ways, it is refused with the reason.
"""

import math
from array import array
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scba.errors import InputError
from scba.support.outputs import PathLike

from .blocks import Block, find_blocks
from .cells import Dialect, comment_text, find_dialect, has_digits, looks_like_numbers
from .headers import split_unit as split_unit
from .text import read_lines

MAX_CELLS = 20_000_000
_QUOTED_LINES = 3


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
    text
        By number, the lines around the rows, except empty ones and comments.
    headers
        The names that those lines could give, the likeliest first, and the lines that do.
    """

    path: Path
    names: tuple[str, ...]
    values: NDArray[np.float64] = field(repr=False)
    lines: NDArray[np.int64] = field(repr=False)
    dialect: Dialect
    faults: dict[int, str] = field(repr=False)
    text: dict[int, str] = field(repr=False)
    headers: dict[tuple[str, ...], list[int]] = field(repr=False)

    @property
    def other_names(self) -> list[tuple[str, ...]]:
        """The names that other lines above the rows would give."""
        return [names for names in self.headers if names != self.names]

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
        """One line that says what was read, and which lines with numbers were not."""
        read = f"{self.path}: {self.extent}, {self.dialect}; columns {self.listing}"
        header = self.headers.get(self.names, [])
        others = [n for n, line in self.text.items() if has_digits(line) and n not in header]
        if not others:
            return read
        quoted = [f"line {n} {self.text[n][:40]!r}" for n in others[-_QUOTED_LINES:]]
        earlier = [f"{len(others) - len(quoted):,} earlier"] * (len(others) > len(quoted))
        return f"{read}; other lines with digits were left out: {', '.join(quoted + earlier)}"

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


def read_tables(path: PathLike, *, curves: bool = True, one_column: bool = False) -> list[Table]:
    """Read every block of a text file.

    With ``curves=False`` the rows have no axis, so remarks and empty lines only group them.
    With `one_column`, a number alone on its line is a row.
    """
    path = Path(path)
    lines = read_lines(path)
    try:
        dialect = find_dialect(lines)
        blocks = find_blocks(lines, dialect, curves=curves, one_column=one_column)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not blocks:
        raise InputError(f"{path} has no rows of numbers; expected two or more columns of them")
    # Each block answers for the lines above it, and the last one also for those below.
    ends = [block.rows[-1] + 1 for block in blocks[:-1]] + [len(lines)]
    spans = map(range, [0, *ends[:-1]], ends, strict=True)
    return [_table(path, b, span, lines, dialect) for b, span in zip(blocks, spans, strict=True)]


def list_blocks(tables: list[Table]) -> str:
    """Describe a file's blocks for a message."""
    shown = [f"block {n}, {table.extent}" for n, table in enumerate(tables[:8], 1)]
    count = "1 block" if len(tables) == 1 else f"{len(tables):,} blocks"
    return f"{count} of rows: " + "; ".join(shown + ["..."] * (len(tables) > 8))


def _table(path: Path, block: Block, span: range, lines: list[str], dialect: Dialect) -> Table:
    cells, widths, faults = array("d"), array("q"), dict[int, str]()
    for n in block.rows:
        row = dialect.numbers(lines[n])
        if None in row:
            faults = _faults(path, n, lines[n], row, dialect) | faults
            row = [math.nan if value is None else value for value in row]
        cells.extend(row)  # type: ignore[arg-type]
        widths.append(len(row))
    candidates = block.headers(lines, dialect)
    width = max(max(widths), len(candidates[0].names) if candidates else 0)
    if len(widths) * width > MAX_CELLS:
        raise InputError(f"{path} is too large: a table may have {MAX_CELLS:,} cells")
    values = np.full((len(widths), width), np.nan)
    values[np.arange(width) < np.array(widths)[:, None]] = cells
    _check_rows(path, block, lines, dialect, values, np.array(widths))
    headers: dict[tuple[str, ...], list[int]] = {}
    for header in candidates:
        names = tuple((header.names + [""] * width)[:width])
        headers.setdefault(names, [n + 1 for n in header.lines])
    around = [*range(span.start, block.rows[0]), *range(block.rows[-1] + 1, span.stop)]
    text = {n + 1: s for n in around if (s := lines[n].strip()) and comment_text(s) is None}
    names = next(iter(headers), ("",) * width)
    return Table(path, names, values, np.array(block.rows) + 1, dialect, faults, text, headers)


def _faults(
    path: Path, n: int, line: str, row: list[float | None], dialect: Dialect
) -> dict[int, str]:
    """Return, by column, why the cells of line `n` that hold text are no numbers."""
    cells = dialect.split(line)
    if len(cells) == 1 and looks_like_numbers(line):
        raise InputError(
            f"{path}, line {n + 1}: {line.strip()[:40]!r} looks like a row, but the others are "
            f"{dialect}; write it like them, or put # before it"
        )
    return {i: f"line {n + 1}: {dialect.fault(cells[i])}" for i, v in enumerate(row) if v is None}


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
    if dialect.separator == " " and not np.isnan(values).all():
        odd |= widths < min(usual, np.flatnonzero(~np.isnan(values).all(axis=0))[-1] + 1)
    if odd.any():
        row = odd.argmax()
        raise InputError(
            f"{path}, line {block.rows[row] + 1}: {widths[row]} values, where other rows have "
            f"{usual}; mend or remove the line, and write a missing value as NaN"
        )
