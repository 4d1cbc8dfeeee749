"""Find the names and units of a block's columns in the lines above it."""

import re
from typing import NamedTuple

from .cells import Dialect, comment_text, numeric_width

_HEADER_LINES = 5
_ENERGY_UNIT = re.compile(r"[(\[]?(?:[mkµ]?eV|mV)[)\]]?", re.IGNORECASE)
_UNIT = re.compile(
    r"[-–—]*|1|t|%|[(\[].*[)\]]|[mkµ]?e?V|[munpµ]?[AS]|K|Ry|Ha|[GT]?Hz|cm\W{0,2}[1¹]|1/\w+|deg\w*|°"
    r"|a\.? ?u\.?|arb.*|counts.*|cps|.*/s",
    re.IGNORECASE,
)
# A word, with any unit in brackets that follows it.
_NAME = re.compile(r"[^\s(\[]+(?:\s*[(\[][^)\]]*[)\]])*")
_LAST_UNIT = re.compile(r"(.+?)\s*(?:[(\[（]([^()\[\]]*)[)\]）]|(?:/|_|\s)\s*([mkM]?e?[Vv]|t))")


class Header(NamedTuple):
    """The columns' names, each with any unit in brackets, and the lines that give them."""

    names: list[str]
    lines: tuple[int, ...]


def headers(above: list[int], first_row: int, lines: list[str], dialect: Dialect) -> list[Header]:
    """Return each header that the lines `above` a row could hold, the likeliest first."""
    values = dialect.numbers(lines[first_row])
    near, found = above[-_HEADER_LINES:], list[Header]()
    for n in near:
        if found and found[-1].lines == (n - 1,) and (units := _units(lines[n], dialect, values)):
            found[-1] = Header(_with_units(found[-1].names, units), (n - 1, n))
        elif names := _names(_text(lines[n]), dialect, numeric_width(values), len(values)):
            found.append(Header(names, (n,)))

    def rank(header: Header) -> tuple[bool, bool, int]:
        commented = comment_text(lines[header.lines[0]]) is not None and dialect.separator != " "
        return not commented, len(header.lines) > 1, header.lines[0]

    return sorted(found, key=rank, reverse=True)


def split_unit(name: str) -> tuple[str, str]:
    """Return a column's bare name and its unit."""
    match = _LAST_UNIT.fullmatch(name[:200])
    return (match[1], (match[2] or match[3] or "").strip()) if match else (name, "")


def _text(line: str) -> str:
    comment = comment_text(line)
    return line if comment is None else comment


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


def _units(line: str, dialect: Dialect, row: list[float | None]) -> list[str] | None:
    """Return the cells of a row of units. It starts with one, unlike the setting ``Scale eV``."""
    text = _text(line)
    cells = _names(text, dialect, numeric_width(row), len(row)) or dialect.split(text)
    known = [bool(_UNIT.fullmatch(cell)) for cell in cells]
    return cells if all(known) or (known[0] and any(map(_ENERGY_UNIT.fullmatch, cells))) else None


def _with_units(names: list[str], units: list[str]) -> list[str]:
    return [
        f"{name} ({unit.strip('()[]')})" if unit.strip("-–—") else name
        for name, unit in zip(names, units + [""] * len(names), strict=False)
    ]
