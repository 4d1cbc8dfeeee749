"""Draw what a store holds for each point over one parameter or two."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import NDArray

from scba.column_names import match_name
from scba.errors import InputError

from .plots import parameter_label, parameter_values
from .reader import SOLVER, Store

Columns = dict[str, NDArray[np.float64]]

MAX_PANELS = 12
_LABELS = {
    "qp_energy": r"$E/t$ at $(\pi/2,\pi/2)$",
    "qp_weight": r"$Z$ at $(\pi/2,\pi/2)$",
    "qp_damping": r"$-\mathrm{Im}\,\Sigma/t$ at $(\pi/2,\pi/2)$",
    "band_kx": r"$k_x/\pi$ of the band minimum",
    "band_ky": r"$k_y/\pi$ of the band minimum",
    "band_energy": "$E/t$ at the band minimum",
    "band_weight": "$Z$ at the band minimum",
    "band_mass_light": r"light mass $m\,t$",
    "band_mass_heavy": r"heavy mass $m\,t$",
    "bandwidth": "bandwidth $W/t$",
    "band_faded": "1 where the band fades",
}
_UNDEFINED = "0.82"


def plot_quantities(
    store: Store,
    quantities: str | Sequence[str],
    over: str | Sequence[str] | None = None,
    where: Mapping[str, float] | None = None,
) -> Figure:
    """Plot each of `quantities` (see `Store.quantities`) as a curve, or as a map.

    Parameters
    ----------
    over
        One parameter or two; by default those that vary.
    where
        Keep only the rows with these values of other parameters, which cuts a slice from a grid.
    """
    shown = _matched(quantities, store.quantities, f"quantity of {store.path}")
    if not 1 <= len(shown) <= MAX_PANELS:
        raise InputError(f"a plot holds 1 to {MAX_PANELS} quantities; got {len(shown)}")
    params, values = _slice(store, shown, where or {})
    varying = [name for name, column in params.items() if np.ptp(column) > 0]
    axes = _matched(over, store.names, "parameter") if over else varying
    if len(axes) not in (1, 2) or not set(axes) <= set(varying):
        raise InputError(
            "choose one or two parameters that vary with --over, and fix others with --where; "
            f"in these rows {', '.join(varying) or 'none'} vary"
        )
    others = [name for name in varying if name not in axes]
    if len(axes) == 2 and others and _repeats(*(params[name] for name in axes)):
        example = f"--where {others[0]}={params[others[0]][0]:.6g}"
        raise InputError(
            f"rows that differ only in {', '.join(others)} would hide each other in a map; "
            f"choose a slice, as in {example}"
        )
    columns = 2 if len(shown) == 4 else min(len(shown), 3)
    rows = -(-len(shown) // columns)
    figure = Figure((4.6 * columns, 3.7 * rows + 0.3), layout=ConstrainedLayoutEngine(wspace=0.06))
    for n, name in enumerate(shown, 1):
        panel = figure.add_subplot(rows, columns, n)
        bound = (
            values["band_faded"] == 1 if name == "bandwidth" and "band_faded" in values else None
        )
        # A mass diverges wherever the minimum changes its place.
        scale = "log" if name.startswith("band_mass") and _is_positive(values[name]) else "linear"
        if len(axes) == 2:
            image = _draw_map(panel, params, axes, values[name], scale, bound)
            figure.colorbar(image, ax=panel, label=_LABELS.get(name, name))
        else:
            _draw_curve(panel, params, axes[0], others, values[name], bound)
            panel.set(ylabel=_LABELS.get(name, name), yscale=scale)
        panel.set_xlabel(parameter_label(axes[0]))
        if panel.get_legend_handles_labels()[0]:
            place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}
            panel.legend(**place, frameon=False, fontsize="small", borderaxespad=0)
    held = {name: column[0] for name, column in params.items() if name not in varying}
    free = f"varying too: {', '.join(map(parameter_label, others))}" * bool(others)
    whose = "Holon" * (store.source == SOLVER)  # also in a store of the electron's spectra
    title = "; ".join(filter(None, [whose, parameter_values(held | dict(store.fixed)), free]))
    figure.suptitle(title, fontsize="medium")
    return figure


def _matched(labels: str | Sequence[str], names: Sequence[str], what: str) -> list[str]:
    found = []
    for label in [labels] if isinstance(labels, str) else labels:
        if (name := match_name(label, names)) is None:
            hint = "; the band's need scba-generate --band" * (label in _LABELS)
            raise InputError(f"{label!r} is no {what}; choose from {', '.join(names)}{hint}")
        found.append(name)
    return list(dict.fromkeys(found))


def _slice(store: Store, shown: list[str], where: Mapping[str, float]) -> tuple[Columns, Columns]:
    """Return the parameters and the quantities of the finished rows that match `where`."""
    values = store.columns(["params", *shown, *{"band_faded"} & set(store.quantities)])
    params = dict(zip(store.names, values.pop("params").T, strict=True))
    keep = np.ones(len(store.rows), bool)
    if not len(keep):
        raise InputError(f"{store.path} has no finished row to plot")
    for label, value in where.items():
        column = params[name := _matched(label, store.names, "parameter")[0]]
        nearest = column[keep][np.abs(column[keep] - value).argmin()]
        if not abs(nearest - value) <= 1e-5 * np.abs(column).max():
            raise InputError(f"no row has {name} = {value:g}; the nearest is {nearest:.6g}")
        keep &= column == nearest
    return {n: c[keep] for n, c in params.items()}, {n: c[keep] for n, c in values.items()}


def _is_positive(values: NDArray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(len(finite) and finite.min() > 0)


def _repeats(x: NDArray, y: NDArray) -> bool:
    return len(np.unique(x + 1j * y)) < len(x)


def _draw_curve(
    panel: Axes, params: Columns, axis: str, others: list[str], y: NDArray, bound: NDArray | None
) -> None:
    x, size = params[axis], np.clip(4000 / len(y), 2, 16)
    if not others:
        order = np.argsort(x)
        panel.plot(x[order], y[order], "o-", markersize=size**0.5, linewidth=1.2)
    elif len(others) == 1:
        dots = panel.scatter(x, y, size, params[others[0]], linewidths=0, rasterized=True)
        panel.figure.colorbar(dots, ax=panel, label=parameter_label(others[0]))
    else:
        panel.scatter(x, y, size, linewidths=0, rasterized=True)
    if bound is not None and bound.any():
        style: dict[str, Any] = {"facecolors": "none", "edgecolors": "k", "linewidths": 0.5}
        panel.scatter(x[bound], y[bound], 4 * size, marker="^", label="a lower bound", **style)
    if undefined := int((~np.isfinite(y)).sum()):
        panel.plot([], [], " ", label=f"undefined at {undefined:,} of {len(y):,} points")


def _draw_map(
    panel: Axes, params: Columns, axes: list[str], z: NDArray, scale: str, bound: NDArray | None
) -> Any:
    x, y = (params[name] for name in axes)
    (xs, column), (ys, row) = (np.unique(values, return_inverse=True) for values in (x, y))
    defined, size = np.isfinite(z), np.clip(25_000 / len(z), 2, 60)
    if len(xs) * len(ys) <= 2 * len(z):  # a grid, or most of one
        cells = np.full((2, len(ys), len(xs)), np.nan)
        cells[:, row, column] = np.where(defined, z, np.nan), np.where(defined, np.nan, 0)
        panel.pcolormesh(xs, ys, cells[1], cmap=ListedColormap([_UNDEFINED]), rasterized=True)
        image: Any = panel.pcolormesh(xs, ys, cells[0], norm=scale, rasterized=True)
    else:
        panel.scatter(x[~defined], y[~defined], size, _UNDEFINED, linewidths=0, rasterized=True)
        image = panel.scatter(x, y, size, z, norm=scale, linewidths=0, rasterized=True)
    if not defined.all():
        panel.plot([], [], "s", color=_UNDEFINED, label="undefined")
    if bound is not None and bound.any():
        style: dict[str, Any] = {"edgecolors": "w", "linewidths": size / 150, "rasterized": True}
        panel.scatter(x[bound], y[bound], size / 5, "k", label="a lower bound", **style)
    panel.set_ylabel(parameter_label(axes[1]))
    return image
