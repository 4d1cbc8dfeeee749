"""The scores of some models on one set of test rows, whatever the models predict."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from scba import InputError
from scba.support.outputs import atomic_output, json_kind, text_kind
from surrogate import labels, metrics
from surrogate.data import Array, Dataset
from surrogate.models.estimator import Estimator

from . import html
from .score_tables import Table, cost_columns, tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT = text_kind(
    "a report of surrogate-evaluate", re.escape(html.OPENING) + "(Surrogates|Inverse models) of "
)
SCORES = json_kind("a file of scores", "test_rows", "notes", "models")
_MESHES = ("k_mesh", "q_mesh")
_SINGLE_CALLS = 5


@dataclass(frozen=True)
class Task:
    """How to call one model: `pairs` gives the inputs and the true outputs of some rows."""

    pairs: Callable[[Dataset], tuple[Array, Array]]
    predict: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of some models on one set of test rows.

    Attributes
    ----------
    scores
        For each model's name, the nested dictionary that the JSON holds.
    predictions
        For each name, its output on the test rows.
    notes
        What a reader should know before comparing the scores.
    """

    test: Dataset
    notes: list[str] = field(default_factory=list)
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    predictions: dict[str, Array] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n\n".join([self.title, self.summary().markdown(), "\n".join(self.notes)])

    @property
    def title(self) -> str:
        """What was scored: the quantity, the particle and the broadening."""
        return f"Surrogates of {labels.described(self.test)}"

    def summary(self) -> Table:
        """Return the headline figures."""
        raise NotImplementedError

    def details(self) -> list[Table]:
        """Return the other tables."""
        return [tabulated("Cost", self.scores, cost_columns())]

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Yield each figure of the report with its caption."""
        raise NotImplementedError

    def write_json(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write every score."""
        test = self.test
        document = {
            "test_rows": len(test),
            "k": test.k,
            "names": test.names,
            "fixed": dict(test.fixed),
            "settings": test.settings and asdict(test.settings),
            "notes": self.notes,
            "models": self.scores,
        }
        text = json.dumps(document, indent=2, default=lambda scalar: scalar.item())
        with atomic_output(path, kind=SCORES, overwrite=overwrite) as temporary:
            temporary.write_text(text + "\n")

    def write_report(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the tables and the figures as one HTML file."""
        tables = [self.summary(), *self.details()]
        with atomic_output(path, kind=REPORT, overwrite=overwrite) as temporary:
            page = html.page(self.title, self.notes, tables, self.figures())
            temporary.write_text(page, encoding="utf-8", errors="backslashreplace")

    def task(self, name: str, model: Any) -> Task:
        """Return how to call a model on the data, or say why it cannot be scored on them."""
        raise NotImplementedError

    def add(self, name: str, model: Any, task: Task, seen: dict[str, Dataset]) -> None:
        """Score a model on the test rows, and on the rows that it has `seen`."""
        scores = self.scores[name] = _facts(model)
        for part, rows in seen.items():
            x, truth = task.pairs(rows)
            scores[part] = metrics.error_scores(truth, checked(name, task.predict(x), truth))
        x, truth = task.pairs(self.test)
        single = np.median([_timed(task, x[:1])[1] for _ in range(_SINGLE_CALLS)])
        predicted, seconds = _timed(task, x)
        self.predictions[name] = checked(name, predicted, truth)
        scores["test"] = metrics.error_scores(truth, self.predictions[name])
        scores["seconds_per_spectrum"] = {"batch": seconds / len(x), "single": float(single)}

    def compare(self, name: str, model: Estimator, can_broaden: bool = False) -> float:
        """Refuse a model of other spectra; return the Lorentzian half-width that it lacks."""
        info, ours, theirs = model.info, model.info.settings, self.test.settings
        if info.k != self.test.k or (ours and theirs and ours.particle != theirs.particle):
            raise InputError(
                f"{name} is for {labels.quantity(info)}, not {labels.quantity(self.test)}"
            )
        if not (ours and theirs):
            if ours or theirs:
                self.notes.append(
                    f"{name} is for {labels.described(info)}; whether the data match is not known."
                )
            return 0.0
        for mesh in _MESHES:
            if (own := getattr(ours, mesh)) != (other := getattr(theirs, mesh)):
                self.notes.append(f"{name} was trained with {mesh} {own}; the data have {other}.")
        # G depends on ω + iη alone, so a Lorentzian adds its half-width to both broadenings.
        extra, final = (
            round(getattr(theirs, n) - getattr(ours, n), 12) for n in ("eta", "final_eta")
        )
        if extra != final or extra < 0 or (extra and not can_broaden):
            raise InputError(
                f"{name} has {labels.broadening(ours)}, and the data have "
                f"{labels.broadening(theirs)}. Only poles can be broadened to match, and only by "
                "a further Lorentzian; solve the data with the model's settings"
            )
        if extra:
            self.notes.append(
                f"{name} has {labels.broadening(ours)}, and is broadened exactly by a further "
                f"Lorentzian of {extra:g} t to match the data."
            )
        return extra


def checked(name: str, predicted: Any, truth: Array) -> Array:
    """Refuse an output that cannot be compared with the truth."""
    predicted = np.asarray(predicted)
    if predicted.shape != truth.shape:
        raise InputError(f"{name} predicted shape {predicted.shape}; expected {truth.shape}")
    if not np.isfinite(predicted).all():
        raise InputError(f"{name} predicted NaN or infinity")
    return predicted


def _timed(task: Task, x: Array) -> tuple[Any, float]:
    started = time.perf_counter()
    return task.predict(x), time.perf_counter() - started


def _facts(model: Any) -> dict[str, Any]:
    if not isinstance(model, Estimator):
        return {"model": type(model).__name__}
    return {
        "model": model.name,
        "options": asdict(model.options),
        "spectra_seen": model.info.spectra_seen,
        "training_rows": len(model.info.train_keys),
        "validation_rows": len(model.info.validation_keys),
        "training_seconds": model.info.training_seconds,
    }
