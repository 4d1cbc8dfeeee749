"""GPUs that do not work or are full, a pretend one that works, and checkpoints."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import toy_spectra as toy
from numpy.testing import assert_array_equal

import surrogate
from scba import InputError
from surrogate.training import checkpoint, minibatch
from surrogate.training.devices import pick_device

TINY = {"hidden": (8,), "epochs": 6, "device": "cpu"}


def test_every_model_trains_and_resumes_on_another_device(tmp_path):
    script = Path(__file__).with_name("pretend_device.py")
    paths = os.pathsep.join([str(script.parents[1]), *sys.path])
    subprocess.run(
        [sys.executable, script, tmp_path], env=os.environ | {"PYTHONPATH": paths}, check=True
    )


def test_a_gpu_that_is_listed_but_fails_is_passed_over_or_refused(monkeypatch):
    def ones(*shape, device):
        if device.type == "cuda":
            raise RuntimeError("no kernel image is available\nand more")
        return torch.zeros(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(InputError, match=r"cuda does not work \(no kernel image is available\)"):
        pick_device("cuda")


def test_a_fit_names_its_device(capsys):
    surrogate.fit(toy.dataset(50), "ffnn", progress=True, **TINY)
    assert capsys.readouterr().err.count("Training on cpu") == 1


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """The output of a fit that ran out of memory in its fourth epoch."""

    def schedule(progress, original=minibatch.rise_and_fall):
        if progress >= 0.5:
            raise torch.OutOfMemoryError
        return original(progress)

    with monkeypatch.context() as patch:
        patch.setattr(minibatch, "rise_and_fall", schedule)
        with pytest.raises(InputError, match="GPU ran out of memory"):
            surrogate.fit(toy.dataset(50), "ffnn", output=tmp_path / "m", **TINY)
    return tmp_path / "m"


def test_running_out_of_memory_loses_no_epoch(stopped, capsys):
    data = toy.dataset(50)
    resumed = surrogate.fit(data, "ffnn", output=stopped, progress=True, **TINY)
    assert "Resumed after epoch 3" in capsys.readouterr().err
    clean = surrogate.fit(data, "ffnn", **TINY)
    assert_array_equal(resumed.predict(data.params), clean.predict(data.params))


class Creates:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("content", ["pickle", "torch", "cut", "other state"])
def test_a_checkpoint_that_is_not_ours_is_refused_and_runs_nothing(stopped, content):
    [file], marker = stopped.parent.glob("m.checkpoints/*/*"), stopped.with_name("ran")
    {
        "pickle": lambda: file.write_bytes(pickle.dumps(Creates(marker))),
        "torch": lambda: torch.save(Creates(marker), file),
        "cut": lambda: file.write_bytes(file.read_bytes()[:-10]),
        "other state": lambda: checkpoint.write(file, {"good": [{"weight": torch.ones(2)}]}),
    }[content]()
    with pytest.raises(InputError, match="delete it to start anew"):
        surrogate.fit(toy.dataset(50), "ffnn", output=stopped, **TINY)
    assert not marker.exists()


def test_a_checkpoint_keeps_types_keys_and_layouts(tmp_path):
    matrix = torch.arange(6.0).view(2, 3)
    state = {"a": {0: (matrix, matrix.T), "tensor": [None, float("inf"), True, "dict"]}}
    checkpoint.write(tmp_path / "c", state)
    found = checkpoint.read(tmp_path / "c")
    torch.testing.assert_close(found["a"][0], state["a"][0], check_stride=True)
    assert isinstance(found["a"][0], tuple)
    assert found["a"]["tensor"] == state["a"]["tensor"]
