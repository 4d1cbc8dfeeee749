"""An evaluation as one HTML page, with its figures inside it."""

import base64
import io
from collections.abc import Iterator
from html import escape

from matplotlib.figure import Figure

from surrogate import plots

from . import score_tables as tables
from .evaluate import SWAP_DISTANCE, Evaluation, target_name

_STYLE = """
body { font: 15px/1.5 sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin-top: 2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #ccc }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% }
"""


def html(result: Evaluation) -> str:
    """Return the whole report."""
    title = (
        f"{'Inverse models' if result.inverse else 'Surrogates'} of {target_name(result.test.k)}"
    )
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>",
        *(f"<p><strong>{escape(note)}</strong></p>" for note in result.notes),
        *map(_table, [tables.summary(result), *tables.details(result)]),
        *(_figure(*item) for item in figures(result)),
    ]
    return "\n".join([*parts, "</html>\n"])


def figures(result: Evaluation) -> Iterator[tuple[str, Figure]]:
    """Yield each figure of the report with its caption."""
    first = next(iter(result.scores))
    if result.inverse:
        yield "Predicted against true parameters", plots.parity(result)
        if result.scans:
            true_t = result.scores[first]["scan"]["true_t"]
            yield "The scan over t", plots.scans(result.scans, true_t)
        return
    yield f"The worst tail, ranked by the row-RMSE of {first}", plots.worst_tail(result)
    yield "Dominant peaks, matched among the five highest", plots.peak_scatter(result, "matched")
    yield "Dominant peaks, strict", plots.peak_scatter(result, "strict")
    for name, scores in result.scores.items():
        if count := scores["peaks"]["swaps"]:
            shown = f"{min(count, plots.MAX_SWAPS)} of {count:,}"
            caption = f"Peak swaps of {name}: {shown} spectra with |Δω| ≥ {SWAP_DISTANCE}"
            yield caption, plots.peak_swaps(result, name)


def _table(table: tables.Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join([row(table.rows[0], "th"), *(row(cells, "td") for cells in table.rows[1:])])
    return f"<h2>{escape(table.title)}</h2>\n<table>{body}</table>"


def _figure(caption: str, figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'<h2>{escape(caption)}</h2>\n<img alt="{escape(caption)}" src="{source}">'
