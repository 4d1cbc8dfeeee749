"""Split the lines of a text table into cells, and read cells as numbers."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from unicodedata import normalize

from scba.errors import InputError

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SAMPLE_LINES = 400
_SHEET_ERROR = r"(?:DIV/0!|N/A|VALUE!|REF!|NUM!|NAME\?|NULL!)"
_COMMENT = re.compile(rf'\s*"?(?:#(?!{_SHEET_ERROR})|%|!|//)+')
_END_COMMENT = re.compile(rf"\s#(?!{_SHEET_ERROR})[^\"]*$")
_MISSING = re.compile(rf"|n/?a|null|none|-{{1,2}}|–|—|#{_SHEET_ERROR}", re.IGNORECASE)
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d+$)")
_COMMA_NUMBER = re.compile(r"[-+−]?(?:\d*|\d{1,3}(?:[.\u00a0\u202f]\d{3})+),\d+(?:[eE][-+−]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+−]?(?:\d*|\d{1,3}(?:,\d{3})+)\.\d+(?:[eE][-+−]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_NUMBER_START = re.compile(r"\W*\d")
_NO_LETTERS = re.compile(r"\W*\d(?:[\W\d]|[eEdD](?=[-+−]?\d))*")
_SIGNS = str.maketrans({"−": "-", "–": "-", "\u00a0": None, "\u202f": None})


@dataclass(frozen=True)
class Dialect:
    """How a file separates its cells (a space stands for any run of blanks) and its decimals."""

    separator: str
    decimal: str = "."

    def __str__(self) -> str:
        commas = ", with decimal commas" if self.decimal == "," else ""
        return f"separated by {_SEPARATORS[self.separator]}{commas}"

    def split(self, line: str) -> list[str]:
        """Return the cells of a line, without quotes, a closing comment or empty last cells."""
        if "#" in line:
            line = _END_COMMENT.sub("", line)
        if '"' in line:
            text = line[: csv.field_size_limit()].replace("\n", " ").rstrip()
            cells = next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        elif self.separator == " ":
            return line.split()
        else:
            cells = line.split(self.separator)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float | None:
        """Return the value of a cell: NaN if it is missing, and None if it is text."""
        if _MISSING.fullmatch(cell):
            return math.nan
        grouping, decimals = (".", _COMMA_NUMBER) if self.decimal == "," else (",", _POINT_NUMBER)
        if "_" in cell or (grouping in cell and not decimals.fullmatch(cell)):
            return None
        plain = cell.translate(_SIGNS).replace(grouping, "").replace(self.decimal, ".")
        try:
            return float(_FORTRAN_EXPONENT.sub("e", plain))
        except ValueError:
            return None

    def fault(self, cell: str) -> str:
        """Say why a cell has no `number`."""
        if _COMMA_NUMBER.fullmatch(cell) or _POINT_NUMBER.fullmatch(cell):
            return f"{cell[:40]!r} lacks the decimal mark {self.decimal!r} of the other numbers"
        return f"{cell[:40]!r} is not a number"

    def numbers(self, line: str) -> list[float | None]:
        """Return the `number` of each cell of a line."""
        if "_" not in line and (self.decimal == "." or "." not in line):  # the usual, quick case
            plain = line.rstrip(self.separator).replace(self.decimal, ".")
            cells = plain.split(self.separator.strip(" ") or None)
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        return [self.number(cell) for cell in self.split(line)]


def comment_text(line: str) -> str | None:
    """Return a comment line without its marker, and None for any other line."""
    marker = _COMMENT.match(line)
    return marker and line[marker.end() :].strip(" \n")


def is_number(value: float | None) -> bool:
    """Tell a number from text and from a missing value."""
    return value is not None and not math.isnan(value)


def numeric_width(values: list[float | None]) -> int:
    """Return the number of the last column that holds no text."""
    return max((n + 1 for n, value in enumerate(values) if value is not None), default=0)


def looks_like_numbers(line: str) -> bool:
    """Tell whether a line is mostly numbers, however they are written and separated."""
    words = re.findall(r'[^\s,;|"]+', _END_COMMENT.sub("", normalize("NFKC", line[:1000])))
    if len(words) < 2 or "=" in line:
        return False
    plain = sum(bool(_NO_LETTERS.fullmatch(word)) for word in words)
    return 2 * plain > len(words) or all(map(_NUMBER_START.match, words))


def has_digits(line: str) -> bool:
    """Tell whether a line that is no comment holds a digit."""
    return comment_text(line) is None and re.search(r"\d", line) is not None


def find_dialect(lines: list[str]) -> Dialect:
    """Return the dialect that gives most lines the same number of numeric columns."""
    filled = [n for n in range(0, len(lines), len(lines) // 20_000 + 1) if has_digits(lines[n])]
    sample = [lines[n] for n in filled[:: len(filled) // _SAMPLE_LINES + 1]]
    scores = {separator: _regular_lines(sample, separator) for separator in _SEPARATORS}
    # A later separator often half works inside the cells of an earlier one, so it must win clearly.
    separator = next(key for key, score in scores.items() if score >= 0.8 * max(scores.values()))
    return Dialect(separator, _decimal_mark(sample, separator))


def _regular_lines(sample: list[str], separator: str) -> int:
    dialect, widths = Dialect(separator), Counter[int]()

    def numeric(cell: str) -> bool:
        return is_number(dialect.number(cell)) or bool(_COMMA_NUMBER.fullmatch(cell))

    def unsplit(cell: str) -> bool:
        words = cell.split(" ")
        return len(words) > 1 and numeric(words[0]) and numeric(words[-1])

    for line in sample:
        cells = dialect.split(line[:10_000])
        columns = [n for n, cell in enumerate(cells) if numeric(cell)]
        if len(columns) >= 2 and not any(map(unsplit, cells)):
            widths[columns[-1]] += 1
    return max(widths.values(), default=0)


def _decimal_mark(sample: list[str], separator: str) -> str:
    rows = [Dialect(separator).split(line[:10_000]) for line in sample]
    commas = [cell for row in rows for cell in row if _COMMA_NUMBER.fullmatch(cell)]
    if len(commas) <= sum(bool(_POINT_NUMBER.fullmatch(cell)) for row in rows for cell in row):
        return "."
    if all(_THOUSANDS.fullmatch(cell) for cell in commas):
        raise InputError(
            f"the comma in {commas[0]} may mark decimals or thousands; "
            "save the file with decimal points and no thousands separators"
        )
    return ","
