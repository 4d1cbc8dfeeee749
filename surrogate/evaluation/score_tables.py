"""Scores as tables, with one row for each model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Column = Callable[[dict[str, Any]], str]
MISSING = "–"
PARTS = ("train", "validation", "test")


class Table(NamedTuple):
    """Cells of plain text; the first row is the header."""

    title: str
    rows: list[list[str]]

    def markdown(self) -> str:
        """Return the title and the table, aligned so that it also reads well as it is."""
        rows = [[cell.replace("|", r"\|") for cell in row] for row in self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in rows]
        return "\n".join([self.title, "", *lines])


def tabulated(title: str, scores: Mapping[str, Any], columns: dict[str, Column]) -> Table:
    """Return a table of the models' `scores`, without the columns that none has a figure for."""
    cells = [["model", *scores]]
    for heading, column in columns.items():
        values = [column(of_model) for of_model in scores.values()]
        if set(values) != {MISSING}:
            cells.append([heading, *values])
    return Table(title, [list(row) for row in zip(*cells, strict=True)])


def number(path: str, layout: str, factor: float = 1) -> Column:
    """Return the column that shows the score at a dotted `path`."""

    def cell(scores: Any) -> str:
        for key in path.split("."):
            scores = None if scores is None else scores.get(key)
        return MISSING if scores is None else layout.format(scores * factor)

    return cell


def cost_columns() -> dict[str, Column]:
    """Return what a model took to fit, and takes to run."""
    return {
        "spectra seen": number("spectra_seen", "{:,}"),
        "for training": number("training_rows", "{:,}"),
        "for validation": number("validation_rows", "{:,}"),
        "training (s)": number("training_seconds", "{:,.1f}"),
        "one call (µs)": number("seconds_per_spectrum.single", "{:,.0f}", 1e6),
        "a spectrum in a batch (µs)": number("seconds_per_spectrum.batch", "{:,.1f}", 1e6),
    }
