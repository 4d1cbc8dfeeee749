"""The picture of a fit."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .fitted_curve import FittedCurve

_AXIS_LABELS = {"binding": "Binding energy", "e-ef": "E − E_F", "hole": "Hole energy"}


def plot_fit(curves: Sequence[FittedCurve], axis: str, unit: str, title: str) -> Figure:
    """Return the data, the fit with its 95% band, and the residuals, for each curve."""
    columns = min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(3.5 + 4 * columns, 0.5 + 4.5 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    for i, curve in enumerate(curves):
        row, column = divmod(i, columns)
        top = figure.add_subplot(grid[2 * row, column])
        bottom = figure.add_subplot(grid[2 * row + 1, column], sharex=top)
        _draw(curve, top, bottom)
        bottom.set_xlabel(f"{_AXIS_LABELS[axis]} ({unit})", parse_math=False)
    figure.axes[0].legend(frameon=False)
    figure.suptitle(title, parse_math=False)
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
