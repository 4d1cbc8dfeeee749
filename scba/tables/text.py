"""Read a file's lines, unless it is too large or of a kind that holds no plain table."""

import re
from pathlib import Path

from scba.errors import InputError

MAX_CHARACTERS = 100_000_000
MAX_LINES = 2_000_000
MAX_LINE_CHARACTERS = 200_000

_AS_CSV = "save the table as CSV (UTF-8)"
_FROM_IGOR = "in Igor, list the wave beside its axis (Edit wave.id) and use Save Table Copy as CSV"
_IGOR_SUFFIXES = (".ibw", ".pxp", ".pxt")
# How a file starts, what it then is, and how to get a table out of it.
_OTHER_FORMATS = (
    (r"IGOR\n", "an Igor text file", _FROM_IGOR),
    (r"\s*VAMAS Surface", "a VAMAS file", "export the region as text columns, as CasaXPS can"),
    (
        "\ufffdHDF|CDF[\1\2\5]",
        "an HDF5 or netCDF file",
        "in Python, xarray.open_dataarray(file).to_pandas().to_csv('table.csv') converts one array",
    ),
    ("\ufffdNUMPY", "a NumPy file", "load it, and write its columns with numpy.savetxt"),
    (r"MATLAB \d\.\d MAT", "a MATLAB file", "load it, and write its columns with writematrix"),
    ("CPYU?A ", "an Origin project", "export the worksheet as ASCII"),
    ("PK\3\4", "a ZIP archive, such as an Excel workbook or an NPZ file", _AS_CSV),
    ("\x1f\ufffd", "a gzip archive", "unpack it first"),
    ("\ufffd{0,2}\0{0,3}(?:[^\0]\0{1,3}){8}", "not UTF-8 text", _AS_CSV),
    ("(?:[^\1-\10]*[\1-\10]){4}", "a binary file", "export it as text from its own program"),
)


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file. A quoted cell's line breaks do not end a line."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    too_large = InputError(
        f"{path} is too large: a table may have {MAX_LINES:,} lines "
        f"and {MAX_CHARACTERS // 10**6} MB"
    )
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if path.stat().st_size > MAX_CHARACTERS:
            raise too_large
        text = file.read(MAX_CHARACTERS + 1)
    _refuse_other_formats(path, text[:4000])
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise too_large
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    lines = text.split("\n")
    if len(longest := max(lines, key=len)) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{path}, line {lines.index(longest) + 1} has {len(longest):,} characters, and a line "
            f"may have {MAX_LINE_CHARACTERS:,}; write one point on each line"
        )
    return _joined(lines) if '"' in text else lines


def _refuse_other_formats(path: Path, start: str) -> None:
    if path.suffix.lower() in _IGOR_SUFFIXES:
        raise InputError(f"{path} is an Igor binary file; {_FROM_IGOR}")
    for signature, kind, remedy in _OTHER_FORMATS:
        if re.match(signature, start):
            raise InputError(f"{path} is {kind}; {remedy}")


def _joined(lines: list[str]) -> list[str]:
    """Rejoin quoted cells that hold line breaks, leaving empty lines so that numbers stay."""
    for n, line in enumerate(lines):
        if line.count('"') % 2 and re.search(r'[,;\t]"[^"]*$|^"[^"]*$', line):
            last = next((m for m in range(n + 1, min(n + 10, len(lines))) if '"' in lines[m]), None)
            if last and re.match(r'[^"]*"(?:[,;\t]|$)', lines[last]):
                lines[n : last + 1] = [" ".join(lines[n : last + 1])] + [""] * (last - n)
    return lines
