"""The scores of an evaluation as tables, with one row for each model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from surrogate.data import PARAMETERS

from .evaluate import Evaluation

Column = Callable[[dict[str, Any]], str]
_MISSING = "–"


class Table(NamedTuple):
    """Cells of plain text; the first row is the header."""

    title: str
    rows: list[list[str]]

    def markdown(self) -> str:
        """Return the title and the table, aligned so that it also reads well as it is."""
        rows = [[cell.replace("|", r"\|") for cell in row] for row in self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
        return "\n".join([self.title, "", *lines])


def summary(result: Evaluation) -> Table:
    """Return the headline figures."""
    rows = f"{len(result.test):,} test spectra"
    if result.inverse:
        columns = {"MSE": _number("test.mse", "{:.3g}")}
        columns |= {f"RMSE {p}": _number(f"parameters.{p}.rmse", "{:.3g}") for p in PARAMETERS}
        columns |= {f"MAE {p}": _number(f"parameters.{p}.mae", "{:.3g}") for p in PARAMETERS}
        columns["scan: median error in t"] = _number("scan.median_error", "{:.3%}")
        return _table(f"Errors of the parameters on {rows}, in units of t", result, columns)
    columns = {
        "mean row-RMSE": _milli("test.mean_rmse"),
        "median": _milli("test.median_rmse"),
        "worst": _milli("test.worst_rmse"),
        "overall RMSE": _milli("test.overall_rmse"),
        "mean NRMSE": _milli("test.mean_nrmse"),
        "95% coverage": _number("intervals.coverage", "{:.1%}"),
    }
    return _table(f"Errors on {rows}, in units of 1e-3", result, columns)


def details(result: Evaluation) -> list[Table]:
    """Return the other tables; one that no model has figures for is left out."""
    splits = ("train", "validation", "test")
    if result.inverse:
        tables = {"MSE by split": {s: _number(f"{s}.mse", "{:.3g}") for s in splits}}
    else:
        tables = {
            "Table 1. Row-RMSE in units of 1e-3: mean (median)": _by_split(splits, "rmse"),
            "Table 2. NRMSE in units of 1e-3: mean (median)": _by_split(splits, "nrmse"),
            "Dominant peak, matched among the five highest": _peaks("matched"),
            "Dominant peak, strict": _peaks("strict") | {"swaps": _number("peaks.swaps", "{:,}")},
            "95% intervals": {
                "coverage": _number("intervals.coverage", "{:.1%}"),
                "at the main peak": _number("intervals.coverage_at_peak", "{:.1%}"),
                "Spearman, deviation against error": _number("intervals.spearman", "{:.2f}"),
            },
        }
    tables["Cost"] = {
        "training spectra": _number("training_rows", "{:,}"),
        "training (s)": _number("training_seconds", "{:,.1f}"),
        "one call (µs)": _number("seconds_per_spectrum.single", "{:,.0f}", 1e6),
        "a spectrum in a batch (µs)": _number("seconds_per_spectrum.batch", "{:,.1f}", 1e6),
    }
    built = [_table(title, result, columns) for title, columns in tables.items()]
    return [table for table in built if len(table.rows[0]) > 1]


def _table(title: str, result: Evaluation, columns: dict[str, Column]) -> Table:
    cells = [["model", *result.scores]]
    for heading, column in columns.items():
        values = [column(scores) for scores in result.scores.values()]
        if set(values) != {_MISSING}:
            cells.append([heading, *values])
    return Table(title, [list(row) for row in zip(*cells, strict=True)])


def _number(path: str, layout: str, factor: float = 1) -> Column:
    def cell(scores: Any) -> str:
        for key in path.split("."):
            scores = None if scores is None else scores.get(key)
        return _MISSING if scores is None else layout.format(scores * factor)

    return cell


def _milli(path: str) -> Column:
    return _number(path, "{:.3f}", 1e3)


def _by_split(splits: tuple[str, ...], measure: str) -> dict[str, Column]:
    def column(split: str) -> Column:
        mean, median = _milli(f"{split}.mean_{measure}"), _milli(f"{split}.median_{measure}")
        return lambda scores: f"{mean(scores)} ({median(scores)})" if split in scores else _MISSING

    return {split: column(split) for split in splits}


def _peaks(kind: str) -> dict[str, Column]:
    return {
        f"{quantity} {heading}": _number(f"peaks.{kind}.{quantity}.{key}", "{:.4f}")
        for quantity in ("height", "position")
        for heading, key in (("RMSE", "rmse"), ("MAE", "mae"), ("correlation", "correlation"))
    }
