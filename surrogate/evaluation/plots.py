"""The figures of a report. `predictions` maps each model's name to its output on the test rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from surrogate import labels, metrics
from surrogate.data import Array, Dataset
from surrogate.plots import MAX_PANELS, finish, finish_spectra, panels, plain, set_point_title

Predictions = Mapping[str, Array]

WORST_PERCENTILES = (0, 2, 4, 6, 8, 10)
MAX_SWAPS = 12
_MAX_DOTS = 2000
_BINS = 10


def worst_tail(test: Dataset, predictions: Predictions) -> Figure:
    """Draw the spectra at the worst percentiles of the first model's row-RMSE."""
    errors = metrics.row_rmse(test.spectra, next(iter(predictions.values())))
    ranked = np.argsort(-errors, kind="stable")
    percentiles = {ranked[len(ranked) * p // 100]: p for p in reversed(WORST_PERCENTILES)}
    titles = {row: f"{p}%: row-RMSE {errors[row]:.2g}" for row, p in reversed(percentiles.items())}
    return _spectra_with_residuals(test, predictions, list(predictions), titles)


def peak_swaps(test: Dataset, predictions: Predictions, name: str, rows: Array) -> Figure:
    """Draw the first of the `rows`, with the true dominant peak and that of one model."""
    rows = rows[:MAX_SWAPS]
    true, found = (test.omega[y[rows].argmax(axis=1)] for y in (test.spectra, predictions[name]))
    titles = {row: f"|Δω| = {gap:.3g}" for row, gap in zip(rows, abs(found - true), strict=True)}
    figure = _spectra_with_residuals(test, predictions, [name], titles)
    for axes, *positions in zip(figure.axes[::2], true, found, strict=True):
        for position, colour in zip(positions, ("black", _colour(predictions, name)), strict=True):
            axes.axvline(position, color=colour, ls="--", lw=0.8)
    return figure


def error_map(test: Dataset, predictions: Predictions) -> Figure:
    """Draw each spectrum's error against each parameter that varies."""
    inputs, symbols = test.pairs()[0], [*labels.symbols(test.names), "kx/π", "ky/π"]
    varying = np.flatnonzero(np.ptp(inputs, axis=0)).tolist() or [0]
    dots = slice(None, None, math.ceil(len(test) / _MAX_DOTS))
    figure, axes_list = panels(len(varying), 2.6)
    errors = {name: metrics.row_rmse(test.spectra, y) for name, y in predictions.items()}
    for axes, column in zip(axes_list, varying, strict=True):
        x = inputs[:, column]
        groups = np.array_split(np.argsort(x), min(_BINS, math.ceil(len(x) / 8)))
        for name, error in errors.items():
            colour = _colour(predictions, name)
            axes.scatter(x[dots], error[dots], s=8, color=colour, alpha=0.4, lw=0)
            medians = [[np.median(values[group]) for group in groups] for values in (x, error)]
            axes.plot(*medians, ".-", color=colour, label=plain(name))
        axes.set_xlabel(plain(symbols[column]))
        axes.set_yscale("log" if all(error.all() for error in errors.values()) else "linear")
        axes.ticklabel_format(axis="x", scilimits=(-2, 4))
    return finish(figure, "", "row-RMSE")


def calibration(scores: Mapping[str, Any]) -> Figure:
    """Draw the share of values that each interval holds against the share that it should."""
    figure, [axes] = panels(1, 3.8)
    axes.plot([0, 1], [0, 1], color="black", lw=0.6, label="ideal")
    for name, of_model in scores.items():
        if curve := of_model.get("calibration"):
            colour = _colour(scores, name)
            axes.plot(curve["level"], curve["coverage"], ".-", color=colour, label=plain(name))
    axes.axvline(0.95, color="grey", ls=":", lw=0.8)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    return finish(figure, "level of the Gaussian interval", "share of values inside")


def peak_scatter(test: Dataset, predictions: Predictions, kind: str) -> Figure:
    """Draw predicted against true peak height and position; `kind` is strict or matched."""
    figure = Figure((3.4 * len(predictions) + 0.4, 6.8), layout="constrained")
    grid = figure.subplots(2, len(predictions), squeeze=False, sharex="row", sharey="row")
    for column, (name, predicted) in enumerate(predictions.items()):
        true, found = metrics.compared_peaks(test.spectra, predicted, test.omega)
        for axes, quantity in zip(grid[:, column], ("height", "position"), strict=True):
            values = getattr(true, quantity), getattr(found[kind], quantity)
            _parity(axes, *values, f"peak {quantity}", _colour(predictions, name))
        grid[0, column].set_title(plain(name))
    return figure


def parity(test: Dataset, predictions: Predictions) -> Figure:
    """Draw each inverse model's parameters against the true ones."""
    symbols = labels.symbols(test.names)
    figure, axes_list = panels(len(predictions) * len(symbols), 3.2, min(len(symbols), 4))
    free = iter(axes_list)
    for name, predicted in predictions.items():
        for symbol, truth, found in zip(symbols, test.params.T, predicted.T, strict=True):
            axes = next(free)
            _parity(axes, truth, found, symbol, _colour(predictions, name))
            axes.set_title(plain(name), fontsize="medium")
    return figure


def scans(curves: Mapping[str, Sequence[Any]], true_t: Sequence[float]) -> Figure:
    """Draw the misfit against the guess of t, with one panel for each of up to six spectra."""
    true_t = true_t[:MAX_PANELS]
    figure, axes_list = panels(len(true_t))
    for index, (axes, t) in enumerate(zip(axes_list, true_t, strict=True)):
        for name, results in curves.items():
            scan = results[index]
            axes.semilogy(scan.guesses, scan.misfit, ".-", ms=3, lw=1, label=plain(name))
        axes.axvline(t, color="black", ls="--", lw=0.8, label="true t")
        axes.set_title(f"true t = {t:.4f}", fontsize="medium")
    return finish(figure, "guess of t", "misfit of the rebuilt curve")


def _spectra_with_residuals(
    test: Dataset, predictions: Predictions, names: list[str], titles: Mapping[Any, str]
) -> Figure:
    """Draw the rows that are the keys of `titles`, each above its residuals."""
    columns = min(len(titles), 3)
    lines, height = math.ceil(len(titles) / columns), 3.5 + 0.16 * (len(test.names) // 2)
    size = 3.6 * columns + 1.2 * (columns == 1), height * lines + 0.9
    figure = Figure(size, layout="constrained")
    grid = figure.add_gridspec(2 * lines, columns, height_ratios=[3, 1] * lines)
    for index, (row, title) in enumerate(titles.items()):
        line, column = divmod(index, columns)
        top = figure.add_subplot(grid[2 * line, column])
        below = figure.add_subplot(grid[2 * line + 1, column], sharex=top)
        top.plot(test.omega, test.spectra[row], color="black", lw=1.8, label="true")
        below.axhline(0, color="black", lw=0.6)
        for name in names:
            spectrum, colour = predictions[name][row], _colour(predictions, name)
            top.plot(test.omega, spectrum, color=colour, lw=1, label=plain(name))
            below.plot(test.omega, spectrum - test.spectra[row], color=colour, lw=0.8)
        if test.momenta is not None:
            title += "\nk = ({:.3g}, {:.3g})π".format(*test.momenta[row])
        set_point_title(top, test.names, test.params[row], title)
        top.tick_params(labelbottom=False)
        below.set_ylabel("residual" * (column == 0), fontsize="small")
    return finish_spectra(figure, test)


def _parity(axes: Axes, truth: Array, predicted: Array, quantity: str, colour: str) -> None:
    axes.scatter(truth, predicted, s=6, color=colour, alpha=0.4, lw=0)
    axes.axline((truth[0], truth[0]), slope=1, color="black", lw=0.6)
    scores = metrics.agreement(truth, predicted)
    lines = [f"RMSE {scores['rmse']:.3g}", f"MAE {scores['mae']:.3g}"]
    if scores["correlation"] is not None:
        lines.append(f"r {scores['correlation']:.4f}")
    axes.text(0.04, 0.96, "\n".join(lines), transform=axes.transAxes, va="top", fontsize="small")
    axes.set(xlabel=f"true {quantity}", ylabel=f"predicted {quantity}")


def _colour(models: Mapping[str, Any], name: str) -> str:
    return f"C{list(models).index(name)}"
