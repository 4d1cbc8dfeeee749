"""Score models on rows that none of them has seen."""

from collections.abc import Mapping
from typing import Any

from scba import InputError
from surrogate.data import Dataset, Split
from surrogate.loading import Sources, load_data
from surrogate.models.base import Model
from surrogate.models.estimator import Estimator

from .forward import ForwardEvaluation
from .result import Evaluation
from .rows import seen_rows, unseen_rows


def evaluate(
    data: Dataset | Split | Sources,
    models: Any,
    *,
    unseen: bool = False,
    test_only: bool = False,
    scans: int = 0,
) -> Evaluation:
    """Score one model, or a dictionary of them, on the same test rows.

    On the data that a model was fitted on, those are its test split; on other data, every row.
    Rows that any of this package's models was trained or validated on are always left out.

    Parameters
    ----------
    models
        Any object with ``predict`` will do, and its intervals are scored if that takes
        ``return_std``. One from another library does not record its training rows: pass as `data`
        the `Split` that it was fitted on, or set `unseen`.
    unseen
        State that no model from another library has seen any of `data`.
    test_only
        Skip the scores on the training and validation rows.
    scans
        For inverse models, the number of test spectra on which to try the scan over t.
    """
    if not isinstance(models, Mapping):
        models = {getattr(models, "name", type(models).__name__): models}
    own = _own_models(models, unseen or isinstance(data, Split))
    if not isinstance(data, Dataset | Split):
        data = load_data(data, (own and own[0].info.k) or "dos")
    kind = own[0] if own else Model
    left_out = kind.left_out(data.test if isinstance(data, Split) else data)
    data = Split(*map(kind.select, data)) if isinstance(data, Split) else kind.select(data)
    test, notes = unseen_rows(data, [model.info for model in own])
    result = _empty_result(list(models.values()), test, left_out + notes, scans)
    tasks = {name: result.task(name, model) for name, model in models.items()}
    for name, model in models.items():
        seen = {} if test_only else seen_rows(data, model.info if model in own else None)
        result.add(name, model, tasks[name], seen)
    return result


def _own_models(models: Mapping[str, Any], rows_are_known: bool) -> list[Estimator]:
    if not models:
        raise InputError("there is no model to evaluate")
    for name, model in models.items():
        if not hasattr(model, "predict"):
            raise InputError(f"{name} has no predict method; open model files with surrogate.load")
        if isinstance(model, Estimator):
            model.require_fitted()
        elif not rows_are_known:
            raise InputError(
                f"{name} does not record which rows it was trained on. Pass the split that it was "
                "fitted on, as in evaluate(data.split(seed), model), or unseen=True if it has "
                "seen none of these data"
            )
    return [model for model in models.values() if isinstance(model, Estimator)]


def _empty_result(models: list[Any], test: Dataset, notes: list[str], scans: int) -> Evaluation:
    inverse = [isinstance(model, Estimator) and not isinstance(model, Model) for model in models]
    if test.momenta is not None:
        notes.append(
            f"Each point is scored at {test.spectra.shape[1]} momenta. What a model has seen is "
            "counted in points."
        )
    if not any(inverse):
        return ForwardEvaluation(test.flat(), notes)
    if not all(inverse):
        raise InputError("forward and inverse models share no scores; evaluate them separately")
    from .inverse import InverseEvaluation  # SciPy's splines and optimisers are slow to import

    return InverseEvaluation(test, notes, n_scans=scans)
