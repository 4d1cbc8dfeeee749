"""Model files: a reload in a new process, files of format version 1, and files that are not."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import toy_spectra as toy
from numpy.testing import assert_allclose, assert_array_equal

import surrogate
from scba import InputError
from surrogate.models.registry import MODELS

FIXTURES = Path(__file__).parents[1] / "fixtures" / "models_v1"
TINY = {
    "poles": {"poles": 8, "width": 8, "depth": 2, "epochs": 5},
    "dkl-svgp": {"width": 8, "features": 4, "inducing": 8, "mixtures": 2, "epochs": 2},
    "ffnn": {"hidden": (8, 8), "epochs": 3},
    "ffnn-large": {"hidden": (8, 8, 8), "epochs": 3},
    "knn": {},
    "krr": {},
    "inverse-ffnn": {"hidden": (4,), "epochs": 3},
    "inverse-knn": {},
}
RELOAD = """
import sys, numpy as np, surrogate
for name in sys.argv[1:]:
    model = surrogate.load(name)
    np.save(name + "-out", model.predict(np.load(name + "-in.npy"), model.has_std))
    assert name == "dkl-svgp" or not {"torch", "sklearn"} & set(sys.modules), name
"""


def test_every_model_predicts_the_same_in_a_new_process(tmp_path):
    data, expected = toy.dataset(120), {}
    data = replace(data, qp_energy=data.params.sum(axis=1) - 2)
    for name in sorted(MODELS, key=lambda name: name == "dkl-svgp"):
        model = surrogate.fit(data, name, output=tmp_path / name, **TINY[name])
        inputs = model.pairs(data)[0]
        np.save(tmp_path / f"{name}-in", inputs)
        expected[name] = model.predict(inputs, model.has_std)
    subprocess.run([sys.executable, "-c", RELOAD, *expected], cwd=tmp_path, check=True)
    for name, values in expected.items():
        assert_array_equal(np.load(tmp_path / f"{name}-out.npy"), values, err_msg=name)


@pytest.mark.parametrize("name", MODELS)
def test_a_file_of_version_1_still_gives_its_predictions_and_its_test_rows(name):
    model = surrogate.load(FIXTURES / f"{name}.safetensors")
    with np.load(FIXTURES / "expected.npz") as saved:
        found = model.predict(saved["shifted" if model.inverse else "params"][:4], model.has_std)
        assert_allclose(found, saved[name], rtol=1e-4, atol=1e-5)
        data = surrogate.Dataset.from_arrays(saved["params"], np.ones((len(saved["params"]), 2)))
    assert model.info.data_digest == data.digest
    assert_array_equal(np.sort(data.split(model.info.seed).train.keys), model.info.train_keys)
    assert (model.info.settings.k_mesh, model.box.J) == (16, (0.2, 1))


@pytest.fixture
def saved(tmp_path):
    surrogate.fit(toy.dataset(50), "knn", output=tmp_path / "m")
    return tmp_path / "m"


@pytest.mark.parametrize("length", [0, 5, 300, -1])
def test_a_cut_file_is_refused(saved, length):
    saved.write_bytes(saved.read_bytes()[:length])
    with pytest.raises(InputError, match="cut short"):
        surrogate.load(saved)


def test_a_changed_byte_is_noticed(saved):
    content = bytearray(saved.read_bytes())
    content[-10] ^= 1
    saved.write_bytes(content)
    with pytest.raises(InputError, match="checksum"):
        surrogate.load(saved)


def test_foreign_and_pickled_files_are_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "foreign")
    with pytest.raises(InputError, match="surrogate-fit did not write it"):
        surrogate.load(tmp_path / "foreign")
    (tmp_path / "pickled").write_bytes(pickle.dumps(surrogate.create("knn")))
    with pytest.raises(InputError, match="pickles are never loaded"):
        surrogate.load(tmp_path / "pickled")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"model": "os"}, "unknown model"),
        ({"info": {}}, "damaged"),
    ],
)
def test_a_header_that_is_not_understood_is_refused(saved, change, message):
    with safetensors.safe_open(saved, "numpy") as file:
        header = json.loads(file.metadata()["scba-surrogate"]) | change
    arrays = safetensors.numpy.load(saved.read_bytes())
    saved.write_bytes(safetensors.numpy.save(arrays, {"scba-surrogate": json.dumps(header)}))
    with pytest.raises(InputError, match=message):
        surrogate.load(saved)


def test_a_file_with_a_shipped_name_is_never_mistaken_for_it(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    saved.rename("paper")
    assert surrogate.load("./paper").name == "knn"
    with pytest.raises(InputError, match="names both"):
        surrogate.load("paper")


def test_a_nan_never_replaces_a_good_file(saved):
    before, model = saved.read_bytes(), surrogate.load(saved)
    model.arrays["y"] = model.arrays["y"] * np.nan
    with pytest.raises(InputError, match="NaN"):
        model.save(saved)
    assert saved.read_bytes() == before
