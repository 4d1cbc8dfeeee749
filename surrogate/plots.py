"""Figures of predictions and of an evaluation. Each function returns a matplotlib `Figure`."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

import scba

from . import metrics
from .data import Array
from .evaluation.evaluate import Evaluation, swapped_rows
from .models.base import Model
from .models.calibration import Z

if TYPE_CHECKING:
    from .models.inverse.scan import Scan

WORST_PERCENTILES = (0, 2, 4, 6, 8, 10)
MAX_SWAPS = 12
_MAX_PREDICTIONS = 6
_PARAMETER_LABELS = ("t′/t", "t″/t", "J/t")


def plot_predictions(model: Model, points: scba.Design | ArrayLike, **view: Any) -> Figure:
    """Draw up to six spectra, spread over `points`, with their 95% intervals if there are any."""
    design = scba.as_design(points)
    wanted = np.unique(np.linspace(0, len(design) - 1, _MAX_PREDICTIONS).round().astype(int))
    chosen = []
    for chunk in design.chunks():
        chosen.extend(chunk[wanted[(wanted >= 0) & (wanted < len(chunk))]])
        wanted -= len(chunk)
    omega = model.omega if view.get("omega") is None else view["omega"]
    figure, panels = _panels(len(chosen))
    for axes, point in zip(panels, chosen, strict=True):
        axes.plot(omega, model.predict(point, **view), lw=1.2, label=model.name)
        if model.has_std:
            mean, std = model.predict(point, True, **view)
            band = mean - Z * std, mean + Z * std
            axes.fill_between(omega, *band, color="C1", alpha=0.5, lw=0, label="95% interval")
            note = f"widest interval ±{Z * std.max():.2g}"
            axes.text(
                0.97, 0.96, note, transform=axes.transAxes, ha="right", va="top", size="small"
            )
        axes.set_title(_point(point), fontsize="medium")
    return _finish_spectra(figure, model.info.k)


def worst_tail(result: Evaluation) -> Figure:
    """Draw the spectra at the worst percentiles of the first model's row-RMSE."""
    test = result.test
    errors = metrics.row_rmse(test.spectra, next(iter(result.predictions.values())))
    ranked = np.argsort(-errors, kind="stable")
    figure, panels = _panels(len(WORST_PERCENTILES))
    for axes, percentile in zip(panels, WORST_PERCENTILES, strict=True):
        row = ranked[len(ranked) * percentile // 100]
        _overlay(axes, result, row, list(result.predictions))
        title = f"{percentile}%: row-RMSE {errors[row]:.2g}\n{_point(test.params[row])}"
        axes.set_title(title, fontsize="medium")
    return _finish_spectra(figure, test.k)


def peak_scatter(result: Evaluation, kind: str) -> Figure:
    """Draw predicted against true peak height and position; `kind` is strict or matched."""
    figure = Figure((3.4 * len(result.scores) + 0.4, 6.8), layout="constrained")
    grid = figure.subplots(2, len(result.scores), squeeze=False, sharex="row", sharey="row")
    for column, (name, predicted) in enumerate(result.predictions.items()):
        true, found = metrics.compared_peaks(result.test.spectra, predicted, result.test.omega)
        for axes, quantity in zip(grid[:, column], ("height", "position"), strict=True):
            values = getattr(true, quantity), getattr(found[kind], quantity)
            _parity(axes, *values, f"peak {quantity}", _colour(result, name))
        grid[0, column].set_title(_plain(name))
    return figure


def peak_swaps(result: Evaluation, name: str) -> Figure:
    """Draw the spectra whose dominant peak the model puts farthest from the true one."""
    test, predicted = result.test, result.predictions[name]
    rows = swapped_rows(test, predicted)[:MAX_SWAPS]
    figure, panels = _panels(len(rows))
    for axes, row in zip(panels, rows, strict=True):
        _overlay(axes, result, row, [name])
        peaks = [test.omega[spectra[row].argmax()] for spectra in (test.spectra, predicted)]
        for position, colour in zip(peaks, ("black", _colour(result, name)), strict=True):
            axes.axvline(position, color=colour, ls="--", lw=0.8)
        title = f"|Δω| = {abs(peaks[1] - peaks[0]):.2f}\n{_point(test.params[row])}"
        axes.set_title(title, fontsize="medium")
    return _finish_spectra(figure, test.k)


def parity(result: Evaluation) -> Figure:
    """Draw each inverse model's parameters against the true ones."""
    figure = Figure((10.6, 3.5 * len(result.scores)), layout="constrained")
    grid = figure.subplots(len(result.scores), 3, squeeze=False)
    for row, (name, predicted) in zip(grid, result.predictions.items(), strict=True):
        for axis, (axes, label) in enumerate(zip(row, _PARAMETER_LABELS, strict=True)):
            values = result.test.params[:, axis], predicted[:, axis]
            _parity(axes, *values, label, _colour(result, name))
        row[1].set_title(_plain(name))
    return figure


def scans(curves: Mapping[str, Sequence["Scan"]], true_t: Sequence[float]) -> Figure:
    """Draw the misfit against the guess of t, with one panel for each of up to six spectra."""
    true_t = true_t[:_MAX_PREDICTIONS]
    figure, panels = _panels(len(true_t))
    for index, (axes, t) in enumerate(zip(panels, true_t, strict=True)):
        for name, results in curves.items():
            scan = results[index]
            axes.semilogy(scan.guesses, scan.misfit, ".-", ms=3, lw=1, label=_plain(name))
        axes.axvline(t, color="black", ls="--", lw=0.8, label="true t")
        axes.set_title(f"true t = {t:.4f}", fontsize="medium")
    return _finish(figure, "guess of t", "misfit of the rebuilt curve")


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure((3.6 * columns + 1.2 * (count == 1), 2.9 * rows + 0.6), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _finish_spectra(figure: Figure, k: tuple[float, float] | None) -> Figure:
    quantity = "A(ω)" if k is None else f"A(k, ω) at k = ({k[0]:g}, {k[1]:g})π"
    return _finish(figure, "hole energy ω / t", f"t · {quantity}")


def _finish(figure: Figure, x_label: str, y_label: str) -> Figure:
    lines = [*figure.axes[0].lines, *figure.axes[0].collections]
    labelled = [line for line in lines if not str(line.get_label()).startswith("_child")]
    labels = [str(line.get_label()) for line in labelled]
    figure.legend(labelled, labels, loc="outside upper center", ncols=5, frameon=False)
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(y_label, fontsize="medium")
    return figure


def _overlay(axes: Axes, result: Evaluation, row: int, names: list[str]) -> None:
    omega = result.test.omega
    axes.plot(omega, result.test.spectra[row], color="black", lw=1.8, label="SCBA")
    for name in names:
        spectrum = result.predictions[name][row]
        axes.plot(omega, spectrum, color=_colour(result, name), lw=1, label=_plain(name))


def _parity(axes: Axes, truth: Array, predicted: Array, quantity: str, colour: str) -> None:
    axes.scatter(truth, predicted, s=6, color=colour, alpha=0.4, lw=0)
    axes.axline((truth[0], truth[0]), slope=1, color="black", lw=0.6)
    scores = metrics.agreement(truth, predicted)
    lines = [f"RMSE {scores['rmse']:.3g}", f"MAE {scores['mae']:.3g}"]
    if scores["correlation"] is not None:
        lines.append(f"r {scores['correlation']:.4f}")
    axes.text(0.04, 0.96, "\n".join(lines), transform=axes.transAxes, va="top", fontsize="small")
    axes.set(xlabel=f"true {quantity}", ylabel=f"predicted {quantity}")


def _colour(result: Evaluation, name: str) -> str:
    return f"C{list(result.scores).index(name)}"


def _point(params: Array) -> str:
    return "t′ = {:.3g}, t″ = {:.3g}, J = {:.3g}".format(*params.round(9) + 0.0)


def _plain(text: str) -> str:
    """Keep a user's name for a model from being read as mathtext."""
    return text.replace("$", r"\$")
