"""The picture of a fit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .band import FittedBand
from .fitted import FittedCurve, FittedCut, FittedPeaks

_AXIS_LABELS = {"binding": "Binding energy", "e-ef": "E − E_F", "hole": "Hole energy"}
_RESIDUAL = "Residual / noise"


def plot_fit(
    curves: Sequence[Any], band: FittedBand | None, axis: str, unit: str, title: str
) -> Figure:
    """Return the data, the fit and the residuals of each curve or cut, or of a table of peaks."""
    label = f"{_AXIS_LABELS[axis]} ({unit})"
    if isinstance(curves[0], FittedCut):
        figure = Figure(figsize=(12, 0.5 + 3.8 * len(curves)), layout="constrained")
        rows = figure.subplots(len(curves), 3, sharex="row", sharey="row", squeeze=False)
        for cut, row in zip(curves, rows, strict=True):
            _draw_cut(cut, band, row)
            row[0].set_ylabel(label, parse_math=False)
            row[0].yaxis.set_inverted(axis == "binding")
    elif isinstance(curves[0], FittedPeaks):
        figure = Figure(figsize=(7.5, 5), layout="constrained")
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        _draw_peaks(curves[0], top, bottom)
        top.set_ylabel(label, parse_math=False)
        top.yaxis.set_inverted(axis == "binding")
    else:
        figure = _plot_curves(curves, label)
    figure.suptitle(title, parse_math=False)
    return figure


def _plot_curves(curves: Sequence[FittedCurve], label: str) -> Figure:
    columns = min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(3.5 + 4 * columns, 0.5 + 4.5 * rows), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    for i, curve in enumerate(curves):
        row, column = divmod(i, columns)
        top = figure.add_subplot(grid[2 * row, column])
        bottom = figure.add_subplot(grid[2 * row + 1, column], sharex=top)
        _draw(curve, top, bottom)
        bottom.set_xlabel(label, parse_math=False)
    figure.axes[0].legend(frameon=False)
    return figure


def _draw_cut(cut: FittedCut, band: FittedBand | None, row: Sequence[Axes]) -> None:
    figure, shared = row[0].figure, {"vmin": cut.fit.min(), "vmax": cut.fit.max(), "cmap": "magma"}
    residual = (cut.intensity - cut.fit) / cut.noise
    reach = max(3.0, float(np.nanquantile(abs(residual), 0.99)))
    panels: list[tuple[str, Any, dict[str, Any]]] = [
        ("Data", cut.intensity, shared),
        ("Fit", cut.fit, shared),
        ("Residual", residual, {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}),
    ]
    meshes = []
    for axes, (name, values, colours) in zip(row, panels, strict=True):
        meshes.append(
            axes.pcolormesh(cut.distance, cut.energy, values.T, rasterized=True, **colours)
        )
        axes.set(title=name, xlabel=f"k along {cut.path} ({cut.distance_unit})")
    figure.colorbar(meshes[1], ax=row[1], label="Intensity")
    figure.colorbar(meshes[2], ax=row[2], label=_RESIDUAL)
    if band:
        row[0].set_ylim(row[0].get_ylim())  # the band may leave the data
        for axes in row[:2]:
            axes.plot(cut.distance, band.at(cut.k) + cut.shift, color="c", lw=1.5, label="band")
        row[1].legend()


def _draw_peaks(peaks: FittedPeaks, top: Axes, bottom: Axes) -> None:
    x = np.arange(len(peaks.k))
    top.errorbar(x, peaks.energy, peaks.noise, fmt="o", ms=4, color="0.3", label="data")
    top.plot(x, peaks.fit, "x", color="C3", label="fit", zorder=3)
    top.legend(frameon=False)
    bottom.plot(x, (peaks.energy - peaks.fit) / peaks.noise, "o", ms=4, color="0.3")
    bottom.axhline(0, color="C3", lw=0.8)
    ticks = x[:: math.ceil(len(x) / 20)]
    names = [f"{kx:.2f}, {ky:.2f}" for kx, ky in peaks.k[ticks]]
    bottom.set_xticks(ticks, names, rotation=60, ha="right", rotation_mode="anchor")
    bottom.set(xlabel="kx, ky (π/a), in the table's order", ylabel=_RESIDUAL)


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
    top.plot(x, curve.background, color="C0", lw=1, ls="--", label="background")
    for n, spike in enumerate(curve.spikes):
        top.axvline(spike["energy"], color="0.6", lw=0.8, ls=":", label="_" * n + "spike, left out")
    top.set_ylabel("Intensity")
    top.tick_params(labelbottom=False)
    if curve.k is not None:
        top.set_title(f"k = ({curve.k[0]:g}, {curve.k[1]:g}) π", fontsize="medium")
    bottom.plot(x, (curve.intensity - fit) / curve.noise, **dots)
    bottom.fill_between(x, -band / curve.noise, band / curve.noise, color="C3", alpha=0.3, lw=0)
    bottom.axhline(0, color="C3", lw=0.8)
    bottom.set_ylabel(_RESIDUAL)
