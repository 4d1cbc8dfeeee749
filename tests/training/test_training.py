"""The epoch loop, on one weight whose path is known, and a resume of a real fit."""

import json
import math
from types import SimpleNamespace

import pytest
import torch
import toy_spectra as toy
from numpy.testing import assert_array_equal

import surrogate
from scba import InputError
from surrogate.training import loop as training


def climb(step=lambda epoch: 1.0, run=None, **keywords):
    """Add `step` to a weight each epoch; the score is its distance from 3."""
    module, run = torch.nn.Linear(1, 1, bias=False), run or surrogate.Run()
    weight = module.weight.detach().zero_()

    def run_epoch(epoch):
        return weight.add_(step(epoch)).sum()

    training.train(module, [], run_epoch, lambda: (weight - 3).abs().sum(), run, **keywords)
    return weight.item(), run.history


def test_the_best_epoch_is_restored():
    weight, log = climb(epochs=6)
    assert weight == 3
    assert [record["validation"] for record in log] == [2, 1, 0, 1, 2, 3]


def test_patience_ends_training():
    assert len(climb(epochs=100, patience=4)[1]) == 7


def test_preliminary_epochs_are_never_the_best_and_use_no_patience():
    def step(epoch):
        epoch.preliminary = epoch.index < 6
        return 1.0

    weight, log = climb(step, epochs=100, patience=2)
    assert (weight, len(log)) == (7, 9)
    with pytest.raises(InputError, match="time budget ended"):
        climb(step, epochs=6)


def test_the_last_epoch_is_always_validated():
    assert [record["epoch"] for record in climb(epochs=7, validate_every=3)[1]] == [3, 6, 7]


@pytest.mark.parametrize("raises", [False, True])
def test_a_failure_returns_to_the_last_good_state_with_a_smaller_step(raises):
    def step(epoch):
        if epoch.index < 2 or epoch.damping < 1:
            return epoch.damping
        return torch.linalg.cholesky(-torch.eye(1)) if raises else math.nan

    weight, log = climb(step, epochs=5)
    assert [record["loss"] for record in log] == [1, 2, 2.5, 3, 3.5]
    assert (weight, log[-1]["rollbacks"]) == (3, 1)


def test_lasting_failure_keeps_the_best_epoch_or_else_is_an_error():
    assert climb(lambda epoch: 1.0 if epoch.index < 2 else math.nan, epochs=9)[0] == 2
    with pytest.raises(InputError, match="training loss is nan"):
        climb(lambda epoch: math.nan, epochs=9)


def test_a_time_budget_shortens_the_schedule(monkeypatch):
    seen = []
    monkeypatch.setattr(training, "time", SimpleNamespace(perf_counter=lambda: len(seen)))
    run = surrogate.Run(time_budget=8)
    climb(lambda epoch: seen.append(epoch.progress) or 1.0, run, epochs=1000, share=0.5)
    assert seen == [0, 0.25, 0.5, 0.75]


def test_a_fit_that_diverges_saves_nothing(tmp_path):
    with pytest.raises(InputError, match="lower learning rate"):
        surrogate.fit(toy.dataset(), "ffnn", learning_rate=1e30, output=tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    data, path, report = toy.dataset(), tmp_path / "m", surrogate.Run.report
    clean = surrogate.fit(data, "ffnn", epochs=8)

    def interrupt(run, record):
        if record["epoch"] == 5:
            raise KeyboardInterrupt
        report(run, record)

    with monkeypatch.context() as patch:
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(surrogate.Run, "report", interrupt)
        for seed in (0, 1):  # the second is another fit, which must not disturb the first
            with pytest.raises(KeyboardInterrupt):
                surrogate.fit(data, "ffnn", epochs=8, seed=seed, output=path)
    assert not path.exists()
    resumed = surrogate.fit(data, "ffnn", epochs=8, output=path)
    assert_array_equal(resumed.predict(data.params), clean.predict(data.params))
    log = [json.loads(line) for line in (tmp_path / "m.log.jsonl").read_text().splitlines()]
    assert [record["epoch"] for record in log if "resumed" not in record] == [6, 7, 8]
    assert len(log) == 8
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m", "m.log.jsonl"]
