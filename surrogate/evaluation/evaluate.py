"""Score models on rows that none of them has seen."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any

import numpy as np

from scba import InputError
from scba.support.outputs import atomic_output
from surrogate import metrics
from surrogate.data import PARAMETERS, Array, Dataset, Split
from surrogate.loading import load_data
from surrogate.models.base import Model

SWAP_DISTANCE = 0.5  # a dominant peak that is this far off, in units of t, counts as a swap
_PHYSICS = ("k_mesh", "q_mesh", "eta", "final_eta")
_SINGLE_CALLS = 5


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
    scans
        For each inverse model's name, its `scan_t` results on some test spectra.
    """

    test: Dataset
    inverse: bool
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    predictions: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    scans: dict[str, list[Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        from .score_tables import summary

        return "\n\n".join([summary(self).markdown(), *self.notes])

    def write_json(self, path: str | PathLike[str]) -> None:
        """Write every score."""
        document = {"test_rows": len(self.test), "k": self.test.k, "notes": self.notes}
        with atomic_output(path) as temporary:
            temporary.write_text(json.dumps(document | {"models": self.scores}, indent=2) + "\n")

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write the tables and the figures as one HTML file."""
        from .html import html

        with atomic_output(path) as temporary:
            temporary.write_text(html(self), encoding="utf-8")


def evaluate(
    data: Dataset | Split | str | PathLike[str],
    models: Any,
    *,
    test_only: bool = False,
    scans: int = 0,
) -> Evaluation:
    """Score one model, or a dictionary of them, on the same test rows.

    On the data that a model was fitted on, those are its test split; on other data, every row.
    Rows that any of the models was trained or validated on are always left out.

    Parameters
    ----------
    models
        Any object with ``predict`` will do. One that is not a `Model` is taken to have been
        fitted on ``data.split()``, unless `data` is a `Split`.
    test_only
        Skip the scores on the training and validation rows.
    scans
        For inverse models, the number of test spectra on which to try the scan over t.
    """
    if not isinstance(models, Mapping):
        models = {getattr(models, "name", type(models).__name__): models}
    own = {name: model for name, model in models.items() if isinstance(model, Model)}
    inverse = _direction(models)
    if not isinstance(data, Dataset | Split):
        data = load_data(data, next((model.info.k for model in own.values()), None) or "dos")
    if inverse and isinstance(data, Dataset):
        data = next(iter(own.values())).select(data)
    candidates = _candidate_rows(data, list(models.values()))
    test = _unseen(candidates, list(own.values()))
    result = Evaluation(test, inverse)
    if seen_count := len(candidates) - len(test):
        result.notes.append(
            f"{seen_count:,} of {len(candidates):,} rows are left out of the test, "
            "because a model was trained or validated on them."
        )
    for name, model in own.items():
        result.notes.extend(_compare_with_data(name, model, test))
    for name, model in models.items():
        scores, result.predictions[name] = _score(name, model, test)
        seen = {} if test_only else _seen_rows(data, model)
        splits = {split: _errors(name, model, rows) for split, rows in seen.items() if len(rows)}
        result.scores[name] = _describe(model) | splits | scores
        if inverse and scans:
            from surrogate.models.inverse.scan import try_scans

            result.scans[name], result.scores[name]["scan"] = try_scans(model, test[:scans])
    return result


def _direction(models: Mapping[str, Any]) -> bool:
    if not models:
        raise InputError("there is no model to evaluate")
    for name, model in models.items():
        if not hasattr(model, "predict"):
            raise InputError(f"{name} has no predict method; open model files with surrogate.load")
        if isinstance(model, Model):
            model.require_fitted()
    directions = {isinstance(model, Model) and model.inverse for model in models.values()}
    if len(directions) > 1:
        raise InputError("forward and inverse models share no scores; evaluate them separately")
    return directions.pop()


def _candidate_rows(data: Dataset | Split, models: list[Any]) -> Dataset:
    own = [model.info for model in models if isinstance(model, Model)]
    if isinstance(data, Split):
        rows = data.test
    else:
        digest = data.digest
        seeds = {info.seed for info in own if info.data_digest == digest}
        if len(own) < len(models):
            rows = data.split().test
        elif seeds:
            rows = data[np.isin(data.keys, [data.split(seed).test.keys for seed in seeds])]
        else:
            rows = data
    _, first = np.unique(rows.keys, return_index=True)  # an order that is as good as random
    return rows[first]


def _unseen(rows: Dataset, models: list[Model]) -> Dataset:
    for model in models:
        rows = rows[~np.isin(rows.keys, np.r_[model.info.train_keys, model.info.validation_keys])]
    if not len(rows):
        raise InputError(
            "no test rows are left: the models were trained or validated on all of them; "
            "make new points with scba-generate --sobol"
        )
    return rows


def _seen_rows(data: Dataset | Split, model: Any) -> dict[str, Dataset]:
    if isinstance(data, Split):
        train, validation, _ = data
    elif isinstance(model, Model):
        train = data[np.isin(data.keys, model.info.train_keys)]
        validation = data[np.isin(data.keys, model.info.validation_keys)]
    else:
        train, validation, _ = data.split()
    return {"train": train, "validation": validation}


def _compare_with_data(name: str, model: Model, test: Dataset) -> list[str]:
    """Refuse a model of something else, and note what else sets it apart from the data."""
    info, notes = model.info, []
    if info.k != test.k:
        raise InputError(f"{name} is for {target_name(info.k)}, not {target_name(test.k)}")
    if not (model.continuous or model.inverse or _same_grid(info.omega, test.omega)):
        grids = [f"{len(w)} energies from {w[0]:g} to {w[-1]:g}" for w in (info.omega, test.omega)]
        raise InputError(f"{name} predicts on {grids[0]}, but the data have {grids[1]}")
    if info.settings and test.settings:
        ours, theirs = asdict(info.settings), asdict(test.settings)
        if changes := [f"{k} {ours[k]} → {theirs[k]}" for k in _PHYSICS if ours[k] != theirs[k]]:
            notes.append(f"The data's solver settings differ from {name}'s: {', '.join(changes)}.")
    if not model.inverse and (count := model.outside(test.params).any(axis=1).sum()):
        notes.append(f"{count:,} test points lie outside the box of {name}, which extrapolates.")
    return notes


def target_name(k: tuple[float, float] | None) -> str:
    """Name the DOS, or the spectral function at `k`."""
    return "the DOS" if k is None else f"A(k,ω) at k = ({k[0]:g}, {k[1]:g})π"


def _same_grid(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-5)


def _describe(model: Any) -> dict[str, Any]:
    if not isinstance(model, Model):
        return {"model": type(model).__name__}
    return {
        "model": model.name,
        "options": asdict(model.options),
        "training_rows": len(model.info.train_keys),
        "training_seconds": model.info.training_seconds,
    }


def _task(model: Any, data: Dataset) -> tuple[Array, Array, dict[str, Any]]:
    """Return the inputs, the true outputs, and the keywords for ``predict``."""
    if not isinstance(model, Model):
        return data.params, data.spectra, {}
    regrid = model.continuous and not _same_grid(model.omega, data.omega)
    return *model.pairs(data), {"extrapolate": True, "omega": data.omega if regrid else None}


def _checked(name: str, predicted: Any, truth: Array) -> Array:
    predicted = np.asarray(predicted)
    if predicted.shape != truth.shape:
        raise InputError(f"{name} predicted shape {predicted.shape}; expected {truth.shape}")
    if not np.isfinite(predicted).all():
        raise InputError(f"{name} predicted NaN or infinity")
    return predicted


def _errors(name: str, model: Any, data: Dataset) -> dict[str, float]:
    x, truth, keywords = _task(model, data)
    return metrics.error_scores(truth, _checked(name, model.predict(x, **keywords), truth))


def _score(name: str, model: Any, test: Dataset) -> tuple[dict[str, Any], Array]:
    x, truth, keywords = _task(model, test)

    def timed(rows: Array) -> tuple[Any, float]:
        started = time.perf_counter()
        return model.predict(rows, **keywords), time.perf_counter() - started

    single = np.median([timed(x[:1])[1] for _ in range(_SINGLE_CALLS)])
    predicted, seconds = timed(x)
    predicted = _checked(name, predicted, truth)
    scores: dict[str, Any] = {"test": metrics.error_scores(truth, predicted)}
    if isinstance(model, Model) and model.inverse:
        columns = zip(PARAMETERS, truth.T, predicted.T, strict=True)
        scores["parameters"] = {key: metrics.agreement(a, b) for key, a, b in columns}
    else:
        scores["peaks"] = _peak_scores(test, predicted)
    if getattr(model, "has_std", False):
        mean, std = model.predict(x, return_std=True, **keywords)
        scores["intervals"] = metrics.interval_scores(truth, mean, std)
    scores["seconds_per_spectrum"] = {"batch": seconds / len(x), "single": float(single)}
    return scores, predicted


def _peak_scores(test: Dataset, predicted: Array) -> dict[str, Any]:
    true, found = metrics.compared_peaks(test.spectra, predicted, test.omega)
    scores: dict[str, Any] = {
        kind: {
            "height": metrics.agreement(true.height, peaks.height),
            "position": metrics.agreement(true.position, peaks.position),
        }
        for kind, peaks in found.items()
    }
    return scores | {"swaps": len(swapped_rows(test, predicted))}


def swapped_rows(test: Dataset, predicted: Array) -> Array:
    """Return the rows whose predicted dominant peak is another peak, the farthest first."""
    true, found = (metrics.dominant_peaks(y, test.omega) for y in (test.spectra, predicted))
    distance = np.abs(found.position - true.position)
    rows = np.flatnonzero(distance >= SWAP_DISTANCE - 1e-9)
    return rows[np.argsort(-distance[rows], kind="stable")]
