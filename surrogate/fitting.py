"""A whole fit: read, split, tune, train, save."""

import itertools
import math
from contextlib import suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from scba import InputError
from scba.support.outputs import check_output

from .data import Dataset
from .loading import Target, load_data
from .metrics import error_scores
from .models import modelfile
from .models.base import Model
from .models.registry import create
from .training.log import Progress
from .training.run import Run

_CHECKPOINTS = "[0-9a-f]" * 16  # the folders that `Model.fit` names


def fit(
    data: Dataset | str | PathLike[str],
    model: str = "poles",
    *,
    target: Target = "dos",
    inverse: bool = False,
    config: str = "default",
    tune: bool = False,
    seed: int = 0,
    train_fraction: float = 1.0,
    device: str = "auto",
    time_budget: float | None = None,
    output: str | PathLike[str] | None = None,
    progress: bool = False,
    **options: Any,
) -> Model:
    """Split the data 80/10/10 and fit a model. The test part is left for `evaluate`.

    Parameters
    ----------
    data, target
        A `Dataset`, or the arguments of `load_data`.
    model, config, **options
        The arguments of `create`.
    inverse
        Learn the parameters from the spectrum, with ``ffnn`` or ``knn``.
    tune
        Try the model's ``tuning_grid``, and keep the best on the validation split. Options that
        are given stay fixed, and the trials share the time budget.
    seed, train_fraction
        The arguments of `Dataset.split`. The seed also fixes the training.
    output
        Save the model there, and its epoch log beside it. If the fit is killed, the same call
        resumes it.
    """
    if inverse and model not in ("ffnn", "knn"):
        raise InputError(f"the inverse models are ffnn and knn; got {model}")
    candidates = _candidates(f"inverse-{model}" if inverse else model, config, options, tune)
    run = Run(seed, device, time_budget and time_budget / len(candidates))
    log, checkpoint = _companions(output, None if isinstance(data, Dataset) else data)
    if not isinstance(data, Dataset):
        data = load_data(data, target)
    elif target != "dos":
        raise InputError("a Dataset already has its target; give target to load_data")
    data = candidates[0].select(data)
    train, validation, test = data.split(seed, train_fraction)
    with Progress(progress, log) as display:
        name = candidates[0].name
        display.say(
            f"Fitting {name} on {len(train):,} spectra, with {len(validation):,} for validation "
            f"and {len(test):,} for the test"
        )
        if not candidates[0].iterative and (time_budget or device not in ("auto", "cpu")):
            display.say(f"{name} is fitted in one step on the CPU: no budget or device applies")
        run = replace(run, checkpoint=checkpoint, on_epoch=display.epoch)
        if len(candidates) == 1:
            best = candidates[0].fit(train, validation=validation, run=run)
        else:
            best = _best_of(candidates, train, validation, run, display)
    best.info = replace(best.info, data_digest=data.digest)
    if output and checkpoint:
        best.save(output)
        _remove_checkpoints(checkpoint)
    return best


def _candidates(name: str, config: str, options: dict[str, Any], tune: bool) -> list[Model]:
    model = create(name, config, **options)
    if not tune:
        return [model]
    if not model.tuning_grid:
        raise InputError(f"{name} has no grid to tune over")
    grid = {key: values for key, values in model.tuning_grid.items() if key not in options}
    trials = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [create(name, config, **options, **trial) for trial in trials]


def _best_of(
    candidates: list[Model], train: Dataset, validation: Dataset, run: Run, display: Progress
) -> Model:
    best, lowest, seconds = candidates[0], math.inf, 0.0
    while candidates:  # popped, so that only the best so far stays in memory
        model = candidates.pop(0).fit(train, validation=validation, run=run)
        inputs, truth = model.pairs(validation)
        error = error_scores(truth, model.predict(inputs, extrapolate=True))["mean_rmse"]
        display.say(f"{_trial(model)}: validation mean row-RMSE {error:.4g}")
        seconds += model.info.training_seconds
        if error < lowest:
            best, lowest = model, error
    display.say(f"Best: {_trial(best)}")
    best.info = replace(best.info, training_seconds=seconds)
    return best


def _trial(model: Model) -> str:
    return ", ".join(f"{key}={asdict(model.options)[key]}" for key in model.tuning_grid)


def _companions(
    output: str | PathLike[str] | None, source: str | PathLike[str] | None
) -> tuple[Path | None, Path | None]:
    """Check the output before any work, and name its epoch log and its checkpoint folder."""
    if output is None:
        return None, None
    path = check_output(output, [source])
    if path.exists() and path.stat().st_size and not modelfile.is_model(path):
        raise InputError(f"{path} exists and is not a model file; choose another output name")
    return check_output(f"{path}.log.jsonl", [source]), Path(f"{path}.checkpoints")


def _remove_checkpoints(folder: Path) -> None:
    for file in folder.glob(f"{_CHECKPOINTS}/*.pt"):
        file.unlink()
    for emptied in [*folder.glob(_CHECKPOINTS), folder]:
        with suppress(OSError):
            emptied.rmdir()
