"""A whole fit: read, split, tune, train, save."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from scba import InputError
from scba.support.lock import hold_output
from scba.support.outputs import check_output, text_kind

from . import labels
from .data import ZONE, Dataset, Split
from .loading import Sources, Target, as_paths, is_zone, load_data
from .metrics import error_scores
from .models import catalogue, modelfile
from .models.estimator import Estimator
from .models.registry import create
from .training.log import Progress
from .training.run import Run

_CHECKPOINTS = "[0-9a-f]" * 16  # the folders that `Estimator.fit` names
_LOG = text_kind("the log of a fit", r'\{(?=[^\n]*"stage": )(?=[^\n]*"epoch": )')


def fit(
    data: Dataset | Sources,
    model: str = "poles",
    *,
    target: Target = "dos",
    inverse: bool = False,
    config: str = "default",
    tune: bool = False,
    seed: int = 0,
    split_seed: int | None = None,
    train_fraction: float = 1.0,
    device: str = "auto",
    time_budget: float | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Any:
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
    seed
        Fixes the training.
    split_seed, train_fraction
        The arguments of `Dataset.split`. The split's seed defaults to `seed`.
    output, overwrite
        Save the model there, and its epoch log beside it. If the fit is killed, the same call
        resumes it. They replace an earlier model and log, or with `overwrite` other files too.
    """
    if inverse and model not in catalogue.INVERSE:
        raise InputError(f"the inverse models are {' and '.join(catalogue.INVERSE)}; got {model}")
    if isinstance(data, Dataset) and target != "dos":
        raise InputError("a Dataset already has its target; give target to load_data")
    zone = data.k == ZONE if isinstance(data, Dataset) else is_zone(target)
    name = catalogue.OVER_ZONE.get(model, model) if zone else model
    candidates = _candidates(catalogue.INVERSE_PREFIX * inverse + name, config, options, tune)
    candidates[0].require_target(zone)
    run = Run(seed, device, time_budget and time_budget / len(candidates))
    split_seed = seed if split_seed is None else split_seed
    sources = [] if isinstance(data, Dataset) else as_paths(data)
    with (
        _companions(output, sources, overwrite, candidates[0].iterative) as (log, checkpoint),
        Progress(progress, log) as display,
    ):
        whole = data if isinstance(data, Dataset) else load_data(data, target)
        chosen = candidates[0].select(whole)
        split = chosen.split(split_seed, train_fraction)
        for line in candidates[0].left_out(whole) + _plan(candidates[0], split, run):
            display.say(line)
        run = replace(run, checkpoint=checkpoint, on_epoch=display.epoch)
        if len(candidates) == 1:
            best = candidates[0].fit(split.train, validation=split.validation, run=run)
        else:
            best = _best_of(candidates, split.train, split.validation, run, display)
        best.info = replace(best.info, data_digest=chosen.digest, split_seed=split_seed)
        if output:
            best.save(output, overwrite)
        if checkpoint:
            _remove_checkpoints(checkpoint)
    return best


def _plan(model: Estimator, split: Split, run: Run) -> list[str]:
    train, validation, test = map(len, split)
    counted = "spectra"
    if (momenta := split.train.momenta) is not None:
        counted = f"points, each at {momenta.shape[1]} momenta,"
    lines = [
        f"Fitting {model.name} to {labels.described(split.train)}",
        f"It sees {train + validation:,} {counted} over {', '.join(split.train.names)}: {train:,} "
        f"for training and {validation:,} for validation. {test:,} more are kept for the test",
    ]
    if not model.iterative and (run.time_budget or run.device not in ("auto", "cpu")):
        lines.append(f"{model.name} is fitted in one step on the CPU: no budget or device applies")
    return lines


def _candidates(name: str, config: str, options: dict[str, Any], tune: bool) -> list[Estimator]:
    model = create(name, config, **options)
    if not tune:
        return [model]
    if not model.tuning_grid:
        raise InputError(f"{name} has no grid to tune over")
    grid = {key: values for key, values in model.tuning_grid.items() if key not in options}
    trials = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [create(name, config, **options, **trial) for trial in trials]


def _best_of(
    candidates: list[Estimator], train: Dataset, validation: Dataset, run: Run, display: Progress
) -> Estimator:
    best, lowest, seconds = candidates[0], math.inf, 0.0
    while candidates:  # popped, so that only the best so far stays in memory
        model = candidates.pop(0).fit(train, validation=validation, run=run)
        inputs, truth = model.pairs(validation)
        error = error_scores(truth, model.predict_anywhere(inputs))["mean_rmse"]
        display.say(f"{_trial(model)}: validation mean row-RMSE {error:.4g}")
        seconds += model.info.training_seconds
        if error < lowest:
            best, lowest = model, error
    display.say(f"Best: {_trial(best)}")
    best.info = replace(best.info, training_seconds=seconds)
    return best


def _trial(model: Estimator) -> str:
    return ", ".join(f"{key}={asdict(model.options)[key]}" for key in model.tuning_grid)


@contextmanager
def _companions(
    output: str | PathLike[str] | None, sources: list[Path], overwrite: bool, iterative: bool
) -> Iterator[tuple[Path | None, Path | None]]:
    """Check and hold the output before any work, and yield its epoch log and checkpoint folder."""
    if output is None:
        yield None, None
        return
    with hold_output(output, sources, kind=modelfile.MODEL, overwrite=overwrite, run="fit") as path:
        if not iterative or (path.exists() and not path.is_file()):
            yield None, None
            return
        log = check_output(f"{path}.log.jsonl", sources, kind=_LOG, overwrite=overwrite)
        if (folder := Path(f"{path}.checkpoints")).exists() and not folder.is_dir():
            raise InputError(f"the fit needs the folder {folder}, which is a file; rename it")
        yield log, folder


def _remove_checkpoints(folder: Path) -> None:
    for file in folder.glob(f"{_CHECKPOINTS}/*"):
        file.unlink()
    for emptied in [*folder.glob(_CHECKPOINTS), folder]:
        with suppress(OSError):
            emptied.rmdir()
