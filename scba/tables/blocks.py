"""Find the blocks of rows in a text file."""

import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from scba.errors import InputError

from .cells import Dialect, comment_text, is_number, looks_like_numbers, numeric_width
from .headers import Header, headers

_TOTAL = re.compile(r"\W*(?:total|sum|mean|average)s?\W*[\s,;]", re.IGNORECASE)
_FILLED = re.compile(r"\w")
_SETTING = re.compile(r"[A-Za-z]\w*(?: \w+)+ ?=")  # as in "Dimension 1 size=61"
_NEARLY_NUMBER = re.compile(r"\W*\d.*|[^=:]*\d[.,]\d+\W*")
_AXIS_ROWS = 20


@dataclass
class Block:
    """Consecutive rows and the non-empty lines above them, all as indices of lines."""

    above: list[int] = field(default_factory=list)
    rows: array[int] = field(default_factory=lambda: array("q"))

    def headers(self, lines: list[str], dialect: Dialect) -> list[Header]:
        return headers(self.above, self.rows[0], lines, dialect)


def find_blocks(
    lines: list[str], dialect: Dialect, *, curves: bool, one_column: bool
) -> list[Block]:
    """Return the file's blocks. Text between two rows always starts a new block.

    So does a comment that repeats the column names. Between `curves`, so does a heading of
    several comments, or a comment or an empty line at which the axis breaks off.
    """
    blocks: list[Block] = []
    for run in _runs(lines, dialect, one_column):
        _move_headings(run, lines, dialect)
        if blocks and _continues(blocks[-1], run, lines, dialect, curves):
            blocks[-1].rows += run.rows
        else:
            blocks.append(run)
    blocks = _without_settings(blocks, lines, dialect)
    for block in blocks:
        _move_numeric_header(block, lines, dialect)
    return blocks


def _runs(lines: list[str], dialect: Dialect, one_column: bool) -> Iterator[Block]:
    """Yield each unbroken run of rows. Empty lines and rows that are commented out are left out."""
    run, header_width = Block(), 0
    for n, line in enumerate(lines):
        comment = comment_text(line)
        values = dialect.numbers(line if comment is None else comment)
        # Dashes alone under a header stand for no units, rather than for a missing point.
        expected = bool(run.rows) or (len(values) == header_width > 2 and _FILLED.search(line))
        expected = expected or (one_column and len(values) == 1 and is_number(values[0]))
        if comment is None and values and _is_row(values, line, dialect, bool(expected)):
            run.rows.append(n)
            continue
        if run.rows:
            yield run
            run = Block()
        if values and (comment is None or None in values):
            run.above.append(n)
            header_width = 0 if any(map(is_number, values)) else len(values)
    if run.rows:
        yield run


def _is_row(values: list[float | None], line: str, dialect: Dialect, expected: bool) -> bool:
    """Tell whether a line is a row, however damaged; such a row must not vanish in silence."""
    if len(values) > 1 and is_number(values[0]):
        return True
    count = sum(map(is_number, values))
    if values[0] is not None:
        return (expected and None not in values) or (count > 0 and len(values) > 1)
    if _TOTAL.match(line) or (dialect.separator == " " and _SETTING.match(line)):
        return False
    enough = 1 if expected or _NEARLY_NUMBER.fullmatch(dialect.split(line)[0]) else 2
    return count >= enough or looks_like_numbers(line)


def _move_headings(run: Block, lines: list[str], dialect: Dialect) -> None:
    """Move lines such as ``Range 0 10``, and a header that holds numbers, out of a run's top."""
    last = dialect.numbers(lines[run.rows[-1]])
    if last[0] is None:
        return

    def starts_with_word(n: int) -> bool:
        first = dialect.split(lines[n])[0]
        return dialect.number(first) is None and not _NEARLY_NUMBER.fullmatch(first)

    def is_setting(n: int) -> bool:
        return starts_with_word(n) and len(dialect.numbers(lines[n])) != len(last)

    count = next(i for i, n in enumerate(run.rows) if not is_setting(n))
    run.above, run.rows = [*run.above, *run.rows[:count]], run.rows[count:]
    if starts_with_word(run.rows[0]) and not run.headers(lines, dialect):
        run.above.append(run.rows.pop(0))


def _move_numeric_header(block: Block, lines: list[str], dialect: Dialect) -> None:
    """Move a matrix's axis, as in ``,-5,0,5``, or pandas' ``0,1``, out of a block's top."""
    if len(block.rows) < 3:
        return
    cells = dialect.split(lines[block.rows[0]])
    first, second, third = (dialect.numbers(lines[n])[0] for n in block.rows[:3])
    if first is None or second is None or third is None:
        return
    if block.rows[0] == 0 and cells == [str(n) for n in range(len(cells))]:
        if math.isclose(third, 2 * second, rel_tol=0.1) and second:
            raise InputError(
                "line 1 may be a point or the header that pandas writes; "
                "remove it, or name the columns on a line above it"
            )
    elif is_number(first) or not is_number(second) or block.headers(lines, dialect):
        return
    block.above.append(block.rows.pop(0))


def _continues(block: Block, run: Block, lines: list[str], dialect: Dialect, curves: bool) -> bool:
    """Tell whether `run` carries on `block` after nothing but empty lines and remarks."""
    comments = [comment_text(lines[n]) for n in run.above]
    if None in comments:
        return False
    if comments:
        known = [sorted(header.names) for header in block.headers(lines, dialect)]
        if any(sorted(header.names) in known for header in run.headers(lines, dialect)):
            return False
    if not curves:
        return True
    before, after = list(block.rows[-_AXIS_ROWS:]), list(run.rows[:_AXIS_ROWS])
    return len(comments) < 2 and not _axis_breaks(before, after, lines, dialect)


def _axis_breaks(before: list[int], after: list[int], lines: list[str], dialect: Dialect) -> bool:
    """Tell whether there are ordered columns, and all jump or turn between two runs of rows."""
    if min(len(before), len(after)) < 3:
        return False
    rows = [dialect.numbers(lines[n]) for n in before + after]
    width = min(map(len, rows))
    with np.errstate(invalid="ignore"):
        steps = np.diff(np.array([row[:width] for row in rows], float), axis=0)
    early, jump, late = steps[: len(before) - 1], steps[len(before) - 1], steps[len(before) :]
    way, new_way = np.sign(early).mean(axis=0), np.sign(late).mean(axis=0)
    ordered = (abs(way) > 0.7) & (abs(new_way) > 0.7)
    step = np.maximum(abs(early).max(axis=0), abs(late).max(axis=0))
    breaks = (way * new_way < 0) | (abs(jump) > 3 * step) | (jump * np.sign(way) < -step)
    return bool(ordered.any() and breaks[ordered].all())


def _without_settings(blocks: list[Block], lines: list[str], dialect: Dialect) -> list[Block]:
    """Drop the blocks of a line or two that look unlike the main one, such as ``Size 801 1``.

    Below the main block, a line must also start with a word to count as a setting.
    """

    def shape(block: Block) -> tuple[int, bool]:
        values = dialect.numbers(lines[block.rows[0]])
        return numeric_width(values), values[0] is None

    def is_setting(block: Block) -> bool:
        placed = block.rows[0] < main.rows[0] or lines[block.rows[0]].lstrip(' \t"')[:1].isalpha()
        return len(block.rows) <= 2 and placed and shape(block) != main_shape

    if not blocks:
        return []
    main = max(reversed(blocks), key=lambda block: len(block.rows))
    main_shape = shape(main)
    return [block for block in blocks if not is_setting(block)]
