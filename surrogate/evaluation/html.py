"""An evaluation as one HTML page, with its figures inside it."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from .score_tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OPENING = '<!doctype html><html lang="en"><meta charset="utf-8"><title>'
_STYLE = """
body { font: 15px/1.5 sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em }
h2 { font-size: 1.1em; margin-top: 2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #ccc }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% }
"""


def page(
    title: str, notes: list[str], tables: list[Table], figures: Iterable[tuple[str, "Figure"]]
) -> str:
    """Return the whole report. A table that has only the models' names is left out."""
    parts = [
        f"{OPENING}{escape(title)}</title>",
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>",
        *(f"<p><strong>{escape(note)}</strong></p>" for note in notes),
        *(_table(table) for table in tables if len(table.rows[0]) > 1),
        *(_figure(*item) for item in figures),
    ]
    return "\n".join([*parts, "</html>\n"])


def _table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join([row(table.rows[0], "th"), *(row(cells, "td") for cells in table.rows[1:])])
    return f"<h2>{escape(table.title)}</h2>\n<table>{body}</table>"


def _figure(caption: str, figure: "Figure") -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f'<h2>{escape(caption)}</h2>\n<img alt="{escape(caption)}" src="{source}">'
