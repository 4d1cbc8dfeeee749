"""The figure of some predictions, and the layout that all figures of spectra share."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from scba.momenta import KPath, label

from . import labels
from .data import Array, Dataset
from .metrics import Z
from .models.base import Model
from .models.info import Info
from .models.poles.zone import shared_momenta
from .prediction import model_design
from .space import is_hamiltonian

MAX_PANELS = 6
MAX_CURVES = 8
_CHARACTERS_AN_INCH = 11


def plot_predictions(model: Model, points: Any, **view: Any) -> Figure:
    """Draw up to six spectra, spread over `points`, with their 95% intervals if there are any.

    A model of the whole zone gives a map if ``k`` is a path, and else curves at up to eight of `k`.
    """
    design = model_design(model, points)
    wanted = np.unique(np.linspace(0, len(design) - 1, MAX_PANELS).round().astype(int))
    chosen = []
    for chunk in design.chunks():
        chosen.extend(chunk[wanted[(wanted >= 0) & (wanted < len(chunk))]])
        wanted -= len(chunk)
    seen = model.view(**{name: value for name, value in view.items() if name != "extrapolate"})
    path = view.get("k")
    figure, axes_list = panels(len(chosen), 2.9 + 0.16 * (len(model.names) // 2))
    for axes, point in zip(axes_list, chosen, strict=True):
        if isinstance(path, KPath):
            _draw_map(axes, path, seen.omega, model.predict(point, **view))
        else:
            _draw_curves(axes, model, point, seen.omega, view)
        set_point_title(axes, model.names, point)
    if isinstance(path, KPath):
        title = labels.described(model.info, seen.extra_eta, seen.resolution)
        return finish(figure, "momentum", "hole energy ω / t", title)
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
    width = int(figure.get_figwidth() * _CHARACTERS_AN_INCH)
    legend = figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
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
    """Keep a user's text from being read as mathtext, or left out of a legend for its ``_``."""
    text = text.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
    return " " * text.startswith("_") + text.replace("$", r"\$")


def _wrapped(text: str, width: int) -> str:
    """Break a line only between the items of a list, or before a remark."""
    lines = [""]
    for part in re.split(r"(?<=,) (?![-\d])| (?=\(not)", text):
        if lines[-1] and len(lines[-1]) + len(part) >= width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {part}".strip()
    return plain("\n".join(lines))


def _draw_map(axes: Axes, path: KPath, omega: Array, spectra: Array) -> None:
    """The square root of the intensity shows the weak continuum beside the sharp peak."""
    order = np.argsort(omega)
    style: dict[str, Any] = {"cmap": "magma", "norm": PowerNorm(0.5, vmin=0), "rasterized": True}
    image = axes.pcolormesh(path.distance, omega[order], spectra.T[order], **style)
    axes.figure.colorbar(image, ax=axes, label="t · A(k, ω)")
    for tick in path.ticks[1:-1]:
        axes.axvline(tick, color="white", lw=0.5, alpha=0.5)
    axes.set_xticks(path.ticks, path.labels)


def _draw_curves(axes: Axes, model: Model, point: Array, omega: Array, view: Any) -> None:
    names, shades = [plain(model.name)], ["C1"]
    if model.whole_zone:
        k = shared_momenta(view.get("k"))
        k = k[np.unique(np.linspace(0, len(k) - 1, MAX_CURVES).round().astype(int))]
        view, names, shades = view | {"k": k}, list(map(label, k)), [f"C{n}" for n in range(len(k))]
    axes.plot(omega, np.atleast_2d(model.predict(point, **view)).T, lw=1.2, label=names)
    if model.has_std:
        _draw_intervals(axes, omega, *np.atleast_2d(*model.predict(point, True, **view)), shades)


def _draw_intervals(axes: Axes, omega: Array, mean: Array, std: Array, shades: list[str]) -> None:
    bands = zip(mean - Z * std, mean + Z * std, shades, strict=True)
    for index, (low, high, shade) in enumerate(bands):
        name = None if index else "95% interval"
        axes.fill_between(omega, low, high, color=shade, alpha=0.5, lw=0, label=name)
    note = f"widest interval ±{Z * std.max():.2g}"
    axes.text(0.97, 0.96, note, transform=axes.transAxes, ha="right", va="top", size="small")
