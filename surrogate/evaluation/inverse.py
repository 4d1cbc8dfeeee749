"""Score models that predict parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from scba import InputError
from surrogate import labels, metrics
from surrogate.data import Dataset
from surrogate.models.inverse.scan import Scan, try_scans

from .result import Evaluation, Task
from .score_tables import PARTS, Table, number, tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class InverseEvaluation(Evaluation):
    """The errors of the parameters, and for each model its `scans` of `n_scans` test spectra."""

    n_scans: int = 0
    scans: dict[str, list[Scan]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """What the parameters are found from."""
        return f"Inverse models of {labels.described(self.test)}"

    def task(self, name: str, model: Any) -> Task:
        """Return how to get the data's parameters from a model, or say why it cannot give them."""
        self.compare(name, model)
        if model.names != self.test.names:
            both = (", ".join(names) for names in (model.names, self.test.names))
            raise InputError("{} predicts {}, but the data vary {}".format(name, *both))
        if model.omega[[0, -1]].tolist() != self.test.omega[[0, -1]].tolist():
            self.notes.append(f"{name} was trained on another window, and so on other padding.")
        return Task(model.pairs, model.predict)

    def add(self, name: str, model: Any, task: Task, seen: dict[str, Dataset]) -> None:
        """Add each parameter's errors, and the scans over t."""
        super().add(name, model, task, seen)
        columns = zip(self.test.names, self.test.params.T, self.predictions[name].T, strict=True)
        self.scores[name]["parameters"] = {key: metrics.agreement(a, b) for key, a, b in columns}
        if self.n_scans:
            self.scans[name], self.scores[name]["scan"] = try_scans(
                model, self.test[: self.n_scans]
            )

    def summary(self) -> Table:
        """Return the errors on the test rows."""
        columns = {"MSE": number("test.mse", "{:.3g}")}
        for measure in ("RMSE", "MAE"):
            for name in self.test.names:
                path = f"parameters.{name}.{measure.lower()}"
                columns[f"{measure} {name}"] = number(path, "{:.3g}")
        columns["scan: median error in t"] = number("scan.median_error", "{:.3%}")
        columns["spectra seen"] = number("spectra_seen", "{:,}")
        title = f"Errors of the parameters on {len(self.test):,} test spectra, in units of t"
        return tabulated(title, self.scores, columns)

    def details(self) -> list[Table]:
        """Return the MSE of each part of the split, and the cost."""
        columns = {part: number(f"{part}.mse", "{:.3g}") for part in PARTS}
        return [tabulated("MSE by split", self.scores, columns), *super().details()]

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Yield each figure of the report with its caption."""
        from . import plots

        yield "Predicted against true parameters", plots.parity(self.test, self.predictions)
        if self.scans:
            true_t = next(iter(self.scores.values()))["scan"]["true_t"]
            yield "The scan over t", plots.scans(self.scans, true_t)
