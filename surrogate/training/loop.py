"""The epoch loop of every torch model: time budget, log, best epoch, rollback and resume.

A model supplies what happens in one epoch, and a validation score. Its schedules are functions of
`Epoch.progress` or `Epoch.index`, so they hold no state and survive a rollback or a resume.
"""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from scba import InputError

from . import checkpoint
from .devices import describe
from .run import Record, Run

CHECKPOINT_SECONDS = 10.0
MAX_FAILURES = 8


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, to build a module, and leave the caller's stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@dataclass
class Epoch:
    """What a model is told of the epoch that it is to run.

    Attributes
    ----------
    index
        Counts from 0.
    damping
        Multiply the learning rates by this: it starts at 1 and halves at each rollback.
    rng
        Depends only on the seed, the index and the number of rollbacks.
    notes
        Numbers that the model wants in this epoch's line of the log.
    preliminary
        The model sets this while a part of it is still frozen. Such an epoch cannot be the best,
        and does not count against the patience.
    """

    index: int
    epochs: int
    damping: float
    rng: np.random.Generator
    budget_used: Callable[[], float]
    notes: dict[str, float] = field(default_factory=dict)
    preliminary: bool = False
    _part_done: float = 0.0

    @property
    def progress(self) -> float:
        """From 0 to 1: the share of the epochs, or of the time budget if that is larger."""
        return min(1.0, max((self.index + self._part_done) / self.epochs, self.budget_used()))

    def batches(self, n: int, size: int, device: Any = "cpu") -> Iterator[torch.Tensor]:
        """Yield shuffled indices in nearly equal batches of at most `size`, until time is up."""
        order = torch.from_numpy(self.rng.permutation(n)).to(device)
        batches = order.tensor_split(math.ceil(n / size))
        for count, batch in enumerate(batches):
            self._part_done = count / len(batches)
            yield batch
            if self.budget_used() >= 1:
                return


@dataclass
class _State:
    """All that a resume needs; ``good`` is the module and the optimisers after ``epoch`` epochs."""

    good: list[Any]
    best: Any = None
    best_score: float = math.inf
    best_epoch: int = 0
    epoch: int = 0
    failures: int = 0
    seconds: float = 0.0
    finished: bool = False
    log: list[Record] = field(default_factory=list)


def train(
    module: torch.nn.Module,
    optimizers: Sequence[Any],
    run_epoch: Callable[[Epoch], float | torch.Tensor],
    validate: Callable[[], float | torch.Tensor],
    run: Run,
    *,
    epochs: int,
    patience: int | None = None,
    validate_every: int = 1,
    stage: str = "train",
    share: float = 1.0,
) -> float:
    """Train, leave `module` at its best epoch, and return that epoch's validation score.

    A NaN or a `torch.linalg.LinAlgError` returns to the last good state.

    Parameters
    ----------
    optimizers
        Objects with ``state_dict`` and ``load_state_dict``, which hold tensors and plain Python.
    run_epoch
        Takes the steps of one epoch, and returns the training loss.
    validate
        Returns a score to minimise. It runs without gradients, with `module` in eval mode.
    patience
        Stop after this many epochs with no better score.
    stage, share
        For a fit that trains several times: a distinct name, and this call's part of the budget.
    """
    parts = [module, *optimizers]
    path = run.checkpoint / f"{stage}.safetensors" if run.checkpoint else None
    state = _resume(path, parts, run)
    device = describe(next(module.parameters()).device)
    budget = share * (run.time_budget or math.inf)
    saved = time.perf_counter()
    started, index = saved - state.seconds, state.epoch

    def budget_used() -> float:
        return (time.perf_counter() - started) / budget

    while not state.finished:
        rng = np.random.default_rng([run.seed, index, state.failures, *stage.encode()])
        epoch = Epoch(index, epochs, 0.5**state.failures, rng, budget_used)
        index += 1
        try:
            loss = _finite(run_epoch(epoch), "training loss")
            last = index >= epochs or budget_used() >= 1
            if index % validate_every and not last:
                continue
            score = _score(module, validate)
        except (FloatingPointError, torch.linalg.LinAlgError) as error:
            _roll_back(state, parts, error)
            index = state.epoch
            continue
        except torch.OutOfMemoryError:
            if path:
                checkpoint.write(path, vars(state))
            raise
        _accept(state, parts, epoch, score)
        state.seconds = time.perf_counter() - started
        state.finished = last or index - state.best_epoch >= (patience or math.inf)
        record = {"stage": stage, "epoch": index, "seconds": state.seconds, "loss": loss}
        record |= {"validation": score, "rollbacks": state.failures, "device": device}
        record["progress"] = 1.0 if state.finished else max(index / epochs, budget_used())
        state.log.append(record | {name: float(value) for name, value in epoch.notes.items()})
        if path and (state.finished or time.perf_counter() - saved >= CHECKPOINT_SECONDS):
            checkpoint.write(path, vars(state))
            saved = time.perf_counter()
        run.report(state.log[-1])
    if state.best is None:
        raise InputError("the time budget ended before the whole model was trained; raise it")
    module.load_state_dict(state.best)
    module.eval()
    return state.best_score


def _finite(value: float | torch.Tensor, what: str) -> float:
    number = value.item() if isinstance(value, torch.Tensor) else float(value)
    if not math.isfinite(number):
        raise FloatingPointError(f"the {what} is {number}")
    return number


def _score(module: torch.nn.Module, validate: Callable[[], float | torch.Tensor]) -> float:
    module.eval()
    try:
        with torch.no_grad():
            return _finite(validate(), "validation score")
    finally:
        module.train()


def _snapshot(parts: Sequence[Any]) -> list[Any]:
    return [copy.deepcopy(part.state_dict()) for part in parts]


def _restore(parts: Sequence[Any], snapshot: list[Any]) -> None:
    for part, saved in zip(parts, snapshot, strict=True):
        part.load_state_dict(copy.deepcopy(saved))  # an optimiser keeps the tensors it is given
    parts[0].zero_grad()
    parts[0].train()


def _accept(state: _State, parts: Sequence[Any], epoch: Epoch, score: float) -> None:
    state.good, state.epoch = _snapshot(parts), epoch.index + 1
    if epoch.preliminary:
        state.best_epoch = state.epoch
    elif score < state.best_score:
        state.best, state.best_score, state.best_epoch = state.good[0], score, state.epoch


def _roll_back(state: _State, parts: Sequence[Any], error: Exception) -> None:
    state.failures += 1
    if state.failures >= MAX_FAILURES:
        if state.best is None:
            raise InputError(
                f"training failed {MAX_FAILURES} times before it had learned anything ({error}); "
                "try a lower learning rate"
            ) from error
        state.finished = True
    _restore(parts, state.good)


def _resume(path: Path | None, parts: Sequence[Any], run: Run) -> _State:
    parts[0].train()
    if path is None or not path.exists():
        return _State(_snapshot(parts))
    try:
        state = _State(**checkpoint.read(path))
        _restore(parts, state.good)
    except torch.OutOfMemoryError:
        raise
    except (SafetensorError, RuntimeError, OSError, TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"the checkpoint {path} cannot be read; delete it to start anew"
        ) from error
    for record in state.log:
        run.report(record | {"resumed": True})
    return state
