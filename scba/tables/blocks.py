"""Find the blocks of rows in a text file, and the header above each."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .cells import Dialect, comment_text, is_number

_TOTAL = re.compile(r"\W*(?:total|sum|mean|average)s?\W*[\s,;]", re.IGNORECASE)
_UNIT = re.compile(
    r"|-|1|t|[(\[].*[)\]]|[mkµ]?e?V|[munpµ]?[AS]|a\.? ?u\.?|arb.*|counts|cps", re.IGNORECASE
)
# A word, with any unit in brackets that follows it.
_NAME = re.compile(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])*")
_NEARLY_NUMBER = re.compile(r"\W*\d.*|[^=:]*\d[.,]\d+\W*")
_HEADER_LINES = 5
_AXIS_ROWS = 20


@dataclass
class Block:
    """Consecutive rows and the non-empty lines above them, all as indices of lines."""

    above: list[int] = field(default_factory=list)
    rows: "array[int]" = field(default_factory=lambda: array("q"))


def find_blocks(lines: list[str], dialect: Dialect, *, curves: bool) -> list[Block]:
    """Return the file's blocks. Text between two rows always starts a new block.

    So does a comment that repeats the column names. Between `curves`, so does a heading of
    several comments, or a comment or an empty line at which the axis breaks off.
    """
    blocks: list[Block] = []
    for run in _runs(lines, dialect):
        _move_headings(run, lines, dialect)
        if blocks and _continues(blocks[-1], run, lines, dialect, curves):
            blocks[-1].rows += run.rows
        else:
            blocks.append(run)
    return _without_metadata(blocks, lines, dialect)


def headers(block: Block, lines: list[str], dialect: Dialect) -> list[list[str]]:
    """Return each line above a block that could name its columns, the likeliest first."""
    first = dialect.numbers(lines[block.rows[0]])
    width = _numeric_width(first)
    found = []
    for n in reversed(block.above[-_HEADER_LINES:]):
        comment = comment_text(lines[n])
        names = _names(lines[n] if comment is None else comment, dialect, width, len(first))
        if names:
            found.append((comment is not None and dialect.separator != " ", names))
    candidates = [names for _, names in sorted(found, key=lambda item: item[0])]
    if len(candidates) > 1 and all(_UNIT.fullmatch(cell) for cell in candidates[0]):
        units = candidates.pop(0) + [""] * len(candidates[0])
        candidates[0] = [
            name if unit in ("", "-") else f"{name} ({unit.strip('()[]')})"
            for name, unit in zip(candidates[0], units, strict=False)
        ]
    return candidates


def _names(text: str, dialect: Dialect, least: int, most: int) -> list[str] | None:
    """Return the names in `text`, if there is one for each column of numbers."""
    if dialect.separator != " " and len(cells := dialect.split(text)) >= least:
        return cells
    if "=" in text or re.fullmatch(r"\s*\[[^\]]*\]\s*", text):
        return None
    text = re.sub(r"^[\w ]+:\s", "", text).strip()  # as in "Columns: energy counts"
    readings = [Dialect(" ").split(text)] if '"' in text else []
    readings += [re.split(r"\s*[,;\t]\s*", text), re.split(r"\s{2,}|\t", text), _NAME.findall(text)]
    return next((names for names in readings if least <= len(names) <= most), None)


def _numeric_width(values: list[float | None]) -> int:
    return max((n + 1 for n, value in enumerate(values) if value is not None), default=0)


def _runs(lines: list[str], dialect: Dialect) -> Iterator[Block]:
    """Yield each unbroken run of rows. Empty lines and rows that are commented out are left out."""
    run, header_width = Block(), 0
    for n, line in enumerate(lines):
        comment = comment_text(line)
        values = dialect.numbers(line if comment is None else comment)
        expected = bool(run.rows) or len(values) == header_width > 2
        if comment is None and values and _is_row(values, line, dialect, expected):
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
    if _TOTAL.match(line):
        return False
    return count >= (1 if expected or _NEARLY_NUMBER.fullmatch(dialect.split(line)[0]) else 2)


def _move_headings(run: Block, lines: list[str], dialect: Dialect) -> None:
    """Move lines such as ``Range 0 10``, or a header of angles, from a run's top to above it."""
    last = dialect.numbers(lines[run.rows[-1]])
    if last[0] is None:
        return
    rows = (dialect.numbers(lines[n]) for n in run.rows)
    count = next(n for n, row in enumerate(rows) if row[0] is not None or len(row) == len(last))
    run.above, run.rows = [*run.above, *run.rows[:count]], run.rows[count:]
    first = dialect.split(lines[run.rows[0]])[0]
    named = dialect.number(first) is None and not _NEARLY_NUMBER.fullmatch(first)
    if named and not headers(run, lines, dialect):
        run.above.append(run.rows.pop(0))


def _continues(block: Block, run: Block, lines: list[str], dialect: Dialect, curves: bool) -> bool:
    """Tell whether `run` carries on `block` after nothing but empty lines and remarks."""
    comments = [comment_text(lines[n]) for n in run.above]
    if None in comments:
        return False
    if comments:
        known = [sorted(names) for names in headers(block, lines, dialect)]
        if any(sorted(names) in known for names in headers(run, lines, dialect)):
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


def _without_metadata(blocks: list[Block], lines: list[str], dialect: Dialect) -> list[Block]:
    """Drop the blocks of a line or two that look unlike the main one, such as ``Size 801 1``."""

    def shape(block: Block) -> tuple[int, bool]:
        values = dialect.numbers(lines[block.rows[0]])
        return _numeric_width(values), values[0] is None

    if not blocks:
        return []
    main = shape(max(reversed(blocks), key=lambda block: len(block.rows)))
    return [block for block in blocks if len(block.rows) > 2 or shape(block) == main]
