"""Model files: a reload in a new process, files of each format version, and files that are not."""

import contextlib
import functools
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
from scba.hamiltonian import PAPERS
from surrogate import labels
from surrogate.models import catalogue
from surrogate.models.catalogue import BUILT_IN, OVER_ZONE
from surrogate.models.knn import Knn

FIXTURES = Path(__file__).parents[1] / "fixtures"
OF_ONE_SPECTRUM = [name for name in BUILT_IN if name not in OVER_ZONE.values()]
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
    std = [True] * getattr(model, "has_std", False)
    np.save(name + "-out", model.predict(np.load(name + "-in.npy"), *std))
    assert name == "dkl-svgp" or not {"torch", "sklearn"} & set(sys.modules), name
"""


def outputs(model, inputs):
    return model.predict(inputs, *[True] * getattr(model, "has_std", False))


def test_every_model_predicts_the_same_in_a_new_process(tmp_path):
    data, expected = toy.dataset(120), {}
    data = replace(data, qp_energy=data.params.sum(axis=1) - 2)
    for name in sorted(OF_ONE_SPECTRUM, key=lambda name: name == "dkl-svgp"):
        model = surrogate.fit(data, name, output=tmp_path / name, **TINY[name])
        inputs = model.pairs(data)[0]
        np.save(tmp_path / f"{name}-in", inputs)
        expected[name] = outputs(model, inputs)
    subprocess.run([sys.executable, "-c", RELOAD, *expected], cwd=tmp_path, check=True)
    for name, values in expected.items():
        assert_array_equal(np.load(tmp_path / f"{name}-out.npy"), values, err_msg=name)


@pytest.mark.parametrize("name", OF_ONE_SPECTRUM)
def test_a_file_of_version_1_still_gives_its_predictions_and_its_test_rows(name):
    model = surrogate.load(FIXTURES / "models_v1" / f"{name}.safetensors")
    with np.load(FIXTURES / "models_v1" / "expected.npz") as saved:
        found = outputs(model, saved["shifted" if "inverse" in name else "params"][:4])
        assert_allclose(found, saved[name], rtol=1e-4, atol=1e-5)
        data = surrogate.Dataset.from_arrays(saved["params"], np.ones((len(saved["params"]), 2)))
    assert model.info.data_digest == data.digest
    assert_array_equal(np.sort(data.split(model.info.split_seed).train.keys), model.info.train_keys)
    assert (model.names, model.fixed, model.info.settings.particle) == (PAPERS, {}, "holon")
    assert (model.info.settings.k_mesh, model.box.J) == (16, (0.2, 1))


@pytest.mark.parametrize("name", ["poles", "dkl-svgp", "ffnn", "krr", "knn"])
def test_a_file_of_version_2_still_gives_its_predictions_and_its_test_rows(name):
    model = surrogate.load(FIXTURES / "models_v2" / f"{name}.safetensors")
    with np.load(FIXTURES / "models_v2" / "expected.npz") as saved:
        params = saved["params"] * (1e-5 if name == "knn" else 1)
        assert_allclose(outputs(model, params[:4]), saved[name], rtol=1e-4, atol=1e-5)
    if name == "knn":
        assert (model.names, model.fixed, model.info.settings) == (tuple("badc"), {}, None)
    else:
        assert (model.names, model.fixed) == ((*PAPERS, "Jp"), {"Zc": 1.18})
        assert model.info.settings.particle == "electron"
    space = {"names": model.names, "fixed": model.fixed}
    data = surrogate.Dataset.from_arrays(params, np.ones((40, 2)), **space)
    assert (model.info.seed, model.info.split_seed, model.info.data_digest) == (1, 2, data.digest)
    assert_array_equal(np.sort(data.split(2).train.keys), model.info.train_keys)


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


def edited(source, target, change):
    """Copy a model file, after `change` has had its way with the header and the arrays."""
    with safetensors.safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()["scba-surrogate"])
    arrays = safetensors.numpy.load(source.read_bytes())
    change(header, arrays)
    target.write_bytes(safetensors.numpy.save(arrays, {"scba-surrogate": json.dumps(header)}))
    return target


def retyped(name, dtype):
    return lambda header, arrays: arrays.update({name: arrays[name].view(dtype)})


def reshaped(name):
    return lambda header, arrays: arrays.update({name: arrays[name].reshape(arrays[name].T.shape)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(format_version=3), "upgrade"),
        (lambda header, _: header.update(format_version=1), "checksum"),
        (lambda header, _: header.update(model="krr"), "checksum"),
        (lambda header, _: header["options"].update(power=1.0), "checksum"),
        (lambda header, _: header["info"]["names"].reverse(), "checksum"),
        (retyped("model/y", np.int32), "checksum"),
        (reshaped("model/y"), "checksum"),
    ],
)
def test_any_change_to_the_header_or_to_a_type_is_noticed(saved, change, message):
    surrogate.load(edited(saved, saved, lambda header, arrays: None))
    with pytest.raises(InputError, match=message):
        surrogate.load(edited(saved, saved, change))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("poles", retyped("model/weight1", np.int32)),
        ("poles", retyped("model/bias0", np.float16)),
        ("poles", reshaped("model/weight0")),
        ("poles", reshaped("info/calibration")),
        ("poles", reshaped("info/box")),
        ("krr", retyped("model/dual", np.float32)),
        ("knn", retyped("info/omega", np.int64)),
        ("knn", retyped("info/train_keys", np.int64)),
        ("knn", lambda header, _: header["options"].update(neighbours=10**4)),
        ("knn", lambda header, _: header["info"]["settings"].update(omega_max=9.0)),
        ("ffnn", lambda header, _: header["options"].update(hidden=[8])),
        ("ffnn", lambda header, _: header.update(model="krr")),
    ],
)
def test_a_file_of_version_1_is_judged_by_its_content(tmp_path, name, change):
    path = edited(FIXTURES / "models_v1" / f"{name}.safetensors", tmp_path / "m", change)
    with pytest.raises(InputError, match="is damaged"):
        surrogate.load(path)


def test_no_edit_of_a_header_gives_a_traceback(tmp_path):
    source, places = FIXTURES / "models_v1" / "knn.safetensors", []
    edited(source, tmp_path / "m", lambda header, _: places.extend(fields_of(header)))
    for *parents, key in places:
        for value in (None, "os:system", -1, 1e999, [], [[1], "a"], {"a": 1}):

            def change(header, _, parents=parents, key=key, value=value):
                functools.reduce(dict.get, parents, header)[key] = value

            with contextlib.suppress(InputError):
                model = surrogate.load(edited(source, tmp_path / "m", change))
                assert np.isfinite(model.predict([0, 0, 0.5])).all()
                assert labels.described(model.info)


def fields_of(header):
    for key, value in header.items():
        yield (key,)
        if isinstance(value, dict):
            yield from ((key, *rest) for rest in fields_of(value))


class Mean(surrogate.Model):
    name = "mean"

    def _fit(self, train, validation, run):
        return {"mean": train.spectra.mean(axis=0)}

    def _predict(self, x, view):
        return np.tile(self.arrays["mean"], (len(x), 1))


def test_a_registered_class_is_saved_and_loaded(tmp_path, monkeypatch):
    data, path = toy.dataset(50), tmp_path / "m"
    monkeypatch.setitem(catalogue.REGISTERED, "mean", Mean)  # so that it is removed afterwards
    assert surrogate.register(Mean) is Mean
    surrogate.fit(data, "mean", output=path)
    assert_allclose(surrogate.load(path).predict([0, 0, 0.5]), data.split().train.spectra.mean(0))
    monkeypatch.delitem(catalogue.REGISTERED, "mean")
    with pytest.raises(InputError, match="unknown model 'mean'.*surrogate.register"):
        surrogate.load(path)
    surrogate.register(Mean)
    assert type(surrogate.load(path)) is Mean


def test_an_installed_package_can_add_a_model(tmp_path, monkeypatch):
    (folder := tmp_path / "mine-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[scba_surrogate.models]\nmean = {__name__}:Mean\n")
    monkeypatch.syspath_prepend(tmp_path)
    surrogate.fit(toy.dataset(50), "mean", output=tmp_path / "m")
    assert type(surrogate.load(tmp_path / "m")) is Mean


def test_a_subclass_is_never_saved_as_its_parent(tmp_path):
    class Mine(Knn):
        pass

    with pytest.raises(InputError, match="a name of its own"):
        surrogate.register(Mine)
    with pytest.raises(InputError, match="loaded as another class"):
        Mine().fit(toy.dataset(50)).save(tmp_path / "m")


def test_a_file_cannot_name_code_to_import(tmp_path):
    source = FIXTURES / "models_v1" / "knn.safetensors"
    path = edited(source, tmp_path / "m", lambda header, _: header.update(model="this:s"))
    with pytest.raises(InputError, match="unknown model"):
        surrogate.load(path)
    assert "this" not in sys.modules


def test_save_replaces_only_a_model_unless_told(saved):
    model, notes = surrogate.load(saved), saved.with_name("notes")
    model.save(saved)
    notes.write_text("mine")
    with pytest.raises(InputError, match="not a model file"):
        model.save(notes)
    assert notes.read_text() == "mine"
    model.save(notes, overwrite=True)
    assert surrogate.load(notes).name == "knn"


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
