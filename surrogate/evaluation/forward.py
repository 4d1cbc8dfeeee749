"""Score models that predict spectra."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scba import InputError
from surrogate import metrics
from surrogate.data import Array, Dataset
from surrogate.models.base import Model
from surrogate.space import columns_for, is_hamiltonian

from .result import Evaluation, Task, checked
from .score_tables import MISSING, PARTS, Column, Table, number, tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ForwardEvaluation(Evaluation):
    """The papers' errors of spectra and of their peaks, and the coverage of intervals."""

    @property
    def swap_distance(self) -> float:
        """A dominant peak that is this far off counts as a swap: 0.5 t, or 1/24 of any window."""
        return 0.5 if is_hamiltonian(self.test.names) else float(np.ptp(self.test.omega)) / 24

    def task(self, name: str, model: Any) -> Task:
        """Return how to get the data's spectra from a model, or say why it cannot give them."""
        if not isinstance(model, Model):
            return Task(partial(_foreign_pairs, model), model.predict)
        view = {"extra_eta": self.compare(name, model, model.continuous)} | self._grid(name, model)
        if count := model.outside(model.info.aligned(self.test).params).any(axis=1).sum():
            self.notes.append(
                f"{count:,} test points lie outside the box of {name}, which extrapolates."
            )
        predict = partial(model.predict_pairs, extrapolate=True, **view)
        return Task(lambda rows: model.pairs(model.info.aligned(rows)), predict)

    def add(self, name: str, model: Any, task: Task, seen: dict[str, Dataset]) -> None:
        """Add the scores of the peaks and of the intervals."""
        super().add(name, model, task, seen)
        self.scores[name]["peaks"] = self._peak_scores(self.predictions[name])
        if _gives_deviations(model):
            x, truth = task.pairs(self.test)
            mean, std = map(np.asarray, task.predict(x, return_std=True))
            if std.shape == truth.shape[:1]:  # one deviation for a whole spectrum
                std = np.broadcast_to(std[:, None], truth.shape)
            given = truth, checked(name, mean, truth), checked(f"{name} (its std)", std, truth)
            self.scores[name]["intervals"] = metrics.interval_scores(*given)
            self.scores[name]["calibration"] = metrics.calibration_curve(*given)
        elif isinstance(model, Model) and type(model).has_std:
            self.notes.append(f"{name} gives no intervals: {model.no_std_reason}.")

    def summary(self) -> Table:
        """Return the errors on the test rows."""
        power = self._power()
        headings = {"mean row-RMSE": "mean", "median": "median", "worst": "worst"}
        headings["overall RMSE"] = "overall"
        columns = {head: _scaled(f"test.{key}_rmse", power) for head, key in headings.items()}
        columns["mean NRMSE" + " (1e-3)" * (power != -3)] = _scaled("test.mean_nrmse", -3)
        columns["95% coverage"] = number("intervals.coverage", "{:.1%}")
        columns["spectra seen"] = number("spectra_seen", "{:,}")
        title = f"Errors on {len(self.test):,} test spectra, in units of 1e{power}"
        return tabulated(title, self.scores, columns)

    def details(self) -> list[Table]:
        """Return the papers' tables, and those of the intervals and the cost."""
        power, layout = self._power(), "{:.4f}" if is_hamiltonian(self.test.names) else "{:.4g}"
        swaps = {"swaps": number("peaks.swaps", "{:,}")}
        tables = {
            f"Table 1. Row-RMSE in units of 1e{power}: mean (median)": _by_part("rmse", power),
            "Table 2. NRMSE in units of 1e-3: mean (median)": _by_part("nrmse", -3),
            "Dominant peak, matched among the five highest": _peaks("matched", layout),
            "Dominant peak, strict": _peaks("strict", layout) | swaps,
            "95% intervals": {
                "coverage": number("intervals.coverage", "{:.1%}"),
                "at the main peak": number("intervals.coverage_at_peak", "{:.1%}"),
                "Spearman, deviation against error": number("intervals.spearman", "{:.2f}"),
            },
        }
        built = [tabulated(title, self.scores, columns) for title, columns in tables.items()]
        return built + super().details()

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Yield each figure of the report with its caption."""
        from . import plots

        first, given = next(iter(self.scores)), (self.test, self.predictions)
        yield f"The worst tail, ranked by the row-RMSE of {first}", plots.worst_tail(*given)
        yield "Row-RMSE over each parameter, with its running median", plots.error_map(*given)
        if any("calibration" in scores for scores in self.scores.values()):
            yield "Calibration of the intervals", plots.calibration(self.scores)
        for kind, caption in (("matched", "matched among the five highest"), ("strict", "strict")):
            yield f"Dominant peaks, {caption}", plots.peak_scatter(*given, kind)
        for name, predicted in self.predictions.items():
            if len(rows := self._swapped(predicted)):
                shown = f"{min(len(rows), plots.MAX_SWAPS)} of {len(rows):,} spectra"
                caption = f"Peak swaps of {name}: {shown} with |Δω| ≥ {self.swap_distance:.3g}"
                yield caption, plots.peak_swaps(*given, name, rows)

    def _grid(self, name: str, model: Model) -> dict[str, Any]:
        own, other = model.omega, self.test.omega
        slack = 1e-6 * np.ptp(own)
        if own.shape == other.shape and np.allclose(own, other, rtol=0, atol=slack):
            return {}
        grids = [f"{len(w)} energies from {w[0]:g} to {w[-1]:g}" for w in (own, other)]
        if not model.continuous:
            raise InputError(f"{name} predicts on {grids[0]}, but the data have {grids[1]}")
        if other[0] < own[0] - slack or other[-1] > own[-1] + slack:
            self.notes.append(f"{name} was trained on {grids[0]}, and extrapolates to {grids[1]}.")
        return {"omega": other}

    def _power(self) -> int:
        """Return the power of ten in which errors are shown: −3 for the solver's spectra."""
        top = float(np.abs(self.test.spectra).max()) or 1.0
        return -3 if self.test.settings else 3 * round(np.log10(top) / 3) - 3

    def _peak_scores(self, predicted: Array) -> dict[str, Any]:
        true, found = metrics.compared_peaks(self.test.spectra, predicted, self.test.omega)
        scores: dict[str, Any] = {
            kind: {
                "height": metrics.agreement(true.height, peaks.height),
                "position": metrics.agreement(true.position, peaks.position),
            }
            for kind, peaks in found.items()
        }
        return scores | {"swaps": len(self._swapped(predicted))}

    def _swapped(self, predicted: Array) -> Array:
        """Return the rows whose predicted dominant peak is another peak, the farthest first."""
        test = self.test
        true, found = (metrics.dominant_peaks(y, test.omega) for y in (test.spectra, predicted))
        distance = np.abs(found.position - true.position)
        rows = np.flatnonzero(distance >= self.swap_distance * (1 - 1e-9))
        return rows[np.argsort(-distance[rows], kind="stable")]


def _foreign_pairs(model: Any, rows: Dataset) -> tuple[Array, Array]:
    """A scikit-learn model that was fitted on a table gets the columns in that table's order."""
    if (names := getattr(model, "feature_names_in_", None)) is None:
        return rows.pairs()
    table = dict(zip(rows.names, rows.params.T, strict=True))
    return columns_for(table, tuple(names), {}), rows.spectra


def _gives_deviations(model: Any) -> bool:
    last = model.steps[-1][1] if hasattr(model, "steps") else model  # a Pipeline passes it on
    return getattr(last, "has_std", "return_std" in inspect.signature(last.predict).parameters)


def _scaled(path: str, power: int) -> Column:
    return number(path, "{:.3f}", 10.0**-power)


def _by_part(measure: str, power: int) -> dict[str, Column]:
    def column(part: str) -> Column:
        mean, median = (_scaled(f"{part}.{key}_{measure}", power) for key in ("mean", "median"))
        return lambda scores: f"{mean(scores)} ({median(scores)})" if part in scores else MISSING

    return {part: column(part) for part in PARTS}


def _peaks(kind: str, layout: str) -> dict[str, Column]:
    return {
        f"{quantity} {heading}": number(f"peaks.{kind}.{quantity}.{key}", layout)
        for quantity in ("height", "position")
        for heading, key in (("RMSE", "rmse"), ("MAE", "mae"), ("correlation", "correlation"))
    }
