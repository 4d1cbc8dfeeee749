"""The figure of some predictions, and the layout that all figures of spectra share."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import labels
from .data import Array, Dataset
from .metrics import Z
from .models.base import Model
from .models.info import Info
from .prediction import model_design
from .space import is_hamiltonian

MAX_PANELS = 6
_CHARACTERS_AN_INCH = 11


def plot_predictions(model: Model, points: Any, **view: Any) -> Figure:
    """Draw up to six spectra, spread over `points`, with their 95% intervals if there are any."""
    design = model_design(model, points)
    wanted = np.unique(np.linspace(0, len(design) - 1, MAX_PANELS).round().astype(int))
    chosen = []
    for chunk in design.chunks():
        chosen.extend(chunk[wanted[(wanted >= 0) & (wanted < len(chunk))]])
        wanted -= len(chunk)
    seen = model.view(**{name: value for name, value in view.items() if name != "extrapolate"})
    figure, axes_list = panels(len(chosen), 2.9 + 0.16 * (len(model.names) // 2))
    for axes, point in zip(axes_list, chosen, strict=True):
        axes.plot(seen.omega, model.predict(point, **view), lw=1.2, label=plain(model.name))
        if model.has_std:
            _draw_interval(axes, seen.omega, *model.predict(point, True, **view))
        set_point_title(axes, model.names, point)
    return finish_spectra(figure, model.info, seen.extra_eta, seen.resolution)


def panels(count: int, height: float = 2.9, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes in rows."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((3.6 * columns + 1.2 * (count == 1), height * rows + 0.9), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def finish_spectra(figure: Figure, source: Dataset | Info, *broadening: float) -> Figure:
    """Label the axes, and say which particle and which broadening the spectra have."""
    quantity = "A(ω)" if source.k is None else "A(k, ω)"
    ours = is_hamiltonian(source.names)
    x_label, y_label = ("hole energy ω / t", f"t · {quantity}") if ours else ("ω", "spectrum")
    return finish(figure, x_label, y_label, labels.described(source, *broadening))


def finish(figure: Figure, x_label: str, y_label: str, title: str = "") -> Figure:
    """Add the labels that all panels share, and the legend of the first one under a `title`."""
    drawn = [*figure.axes[0].lines, *figure.axes[0].collections]
    labelled = [item for item in drawn if not str(item.get_label()).startswith("_child")]
    width = int(figure.get_figwidth() * _CHARACTERS_AN_INCH)
    legend = figure.legend(
        labelled,
        [str(item.get_label()) for item in labelled],
        loc="outside upper center",
        ncols=5,
        frameon=False,
        title=_wrapped(title[:1].upper() + title[1:], width),
    )
    legend.get_title().set_multialignment("center")
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(y_label, fontsize="medium")
    return figure


def set_point_title(axes: Axes, names: tuple[str, ...], values: Array, heading: str = "") -> None:
    """Name one point above a panel, on as many lines as it needs."""
    lines = _wrapped(", ".join(labels.point(names, values)), 40)
    size = "medium" if len(names) <= 3 else "small"
    axes.set_title(f"{heading}\n{lines}".strip(), fontsize=size)


def plain(text: str) -> str:
    """Keep a user's text from being read as mathtext."""
    return text.replace("$", r"\$")


def _wrapped(text: str, width: int) -> str:
    """Break a line only between the items of a list, or before a remark."""
    lines = [""]
    for part in re.split(r"(?<=,) (?![-\d])| (?=\(not)", text):
        if lines[-1] and len(lines[-1]) + len(part) >= width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {part}".strip()
    return plain("\n".join(lines))


def _draw_interval(axes: Axes, omega: Array, mean: Array, std: Array) -> None:
    band = mean - Z * std, mean + Z * std
    axes.fill_between(omega, *band, color="C1", alpha=0.5, lw=0, label="95% interval")
    note = f"widest interval ±{Z * std.max():.2g}"
    axes.text(0.97, 0.96, note, transform=axes.transAxes, ha="right", va="top", size="small")
