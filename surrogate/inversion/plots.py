"""The picture of a fit."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .result import FittedCurve, Inversion
from .verdict import MAIN

_AXIS_LABELS = {"binding": "Binding energy", "e-ef": "E − E_F", "hole": "Hole energy"}
_SYMBOLS = {"tp": "t′", "tpp": "t″"}


def plot_fit(result: Inversion) -> Figure:
    """Return the data, the fit with its 95% band, and the residuals, for each curve."""
    columns = min(len(result.curves), 3)
    rows = math.ceil(len(result.curves) / columns)
    figure = Figure(figsize=(3.5 + 4 * columns, 0.5 + 4.5 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    for i, curve in enumerate(result.curves):
        row, column = divmod(i, columns)
        top = figure.add_subplot(grid[2 * row, column])
        bottom = figure.add_subplot(grid[2 * row + 1, column], sharex=top)
        _draw(curve, top, bottom)
        bottom.set_xlabel(f"{_AXIS_LABELS[result.axis]} ({result.unit})", parse_math=False)
    figure.axes[0].legend(frameon=False)
    values = (f"{_SYMBOLS.get(name, name)} = {result.parameters[name].value:.3g}" for name in MAIN)
    figure.suptitle(f"{result.verdict}:  {',  '.join(values)} {result.unit}", parse_math=False)
    return figure


def _draw(curve: FittedCurve, top: Axes, bottom: Axes) -> None:
    x, fit, band = curve.energy, curve.fit, curve.band
    dots: dict[str, Any] = {
        "marker": ".",
        "ls": "",
        "ms": 3,
        "color": "0.3",
        "rasterized": len(x) > 5000,
    }
    top.plot(x, curve.intensity, label="data", **dots)
    top.plot(x, fit, color="C3", lw=1.2, label="fit")
    top.fill_between(x, fit - band, fit + band, color="C3", alpha=0.3, lw=0, label="95% band")
    top.set_ylabel("Intensity")
    top.tick_params(labelbottom=False)
    if curve.k is not None:
        top.set_title(f"k = ({curve.k[0]:g}, {curve.k[1]:g}) π", fontsize="medium")
    bottom.plot(x, (curve.intensity - fit) / curve.noise, **dots)
    bottom.fill_between(x, -band / curve.noise, band / curve.noise, color="C3", alpha=0.3, lw=0)
    bottom.axhline(0, color="C3", lw=0.8)
    bottom.set_ylabel("Residual / noise")
