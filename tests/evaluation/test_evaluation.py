"""Which rows count as test rows, and what the report holds."""

import json
from dataclasses import replace

import numpy as np
import pytest
import toy_spectra as toy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import scba
import surrogate
from scba import InputError

DATA = toy.dataset()


def points(data):
    return set(map(tuple, data.params))


def test_on_its_own_data_a_model_is_scored_on_its_split():
    model, split = surrogate.fit(DATA, "knn", seed=5, train_fraction=0.5), DATA.split(5)
    result = surrogate.evaluate(DATA, model)
    scores = result.scores["knn"]
    assert points(result.test) == points(split.test)
    assert [scores[part]["rows"] for part in ("train", "validation", "test")] == [120, 15, 30]
    assert scores["spectra_seen"] == 135
    assert "30 of the 300 distinct points" in str(result)
    assert scores["train"]["mse"] == 0
    mse = np.mean((model.predict(split.test.params) - split.test.spectra) ** 2)
    assert scores["test"]["mse"] == pytest.approx(mse)


def test_seen_rows_are_left_out_of_another_file_with_another_order_and_precision(tmp_path):
    model, fresh = surrogate.fit(DATA, "knn"), toy.dataset(50, seed=1)
    params = np.concatenate([fresh.params, DATA.params[::-1]]).astype(np.float32)
    np.savez(tmp_path / "d.npz", params=params, dos=toy.formula(params))
    test = surrogate.evaluate(tmp_path / "d.npz", model).test
    assert set(test.keys) == {*fresh.keys, *DATA.split().test.keys}


def test_models_with_different_splits_share_only_rows_that_neither_has_seen():
    data = toy.dataset(2000)
    models = {f"seed {seed}": surrogate.fit(data, "knn", seed=seed) for seed in (0, 1)}
    expected = points(data.split(0).test) & points(data.split(1).test)
    result = surrogate.evaluate(data, models)
    assert points(result.test) == expected
    assert f"{400 - 2 * len(expected)} of {400 - len(expected)} rows are left out" in str(result)


def test_data_that_were_all_seen_are_refused():
    with pytest.raises(InputError, match="no test rows"):
        surrogate.evaluate(DATA.split().train, surrogate.fit(DATA, "knn"))


@pytest.mark.parametrize("seed", [0, 7])
def test_any_object_with_predict_can_be_scored(seed):
    train, _, test = split = DATA.split(seed)
    linear = LinearRegression().fit(train.params, train.spectra)
    scores = surrogate.evaluate(split, linear).scores["LinearRegression"]
    mse = np.mean((linear.predict(test.params) - test.spectra) ** 2)
    assert scores["test"]["mse"] == pytest.approx(mse)


def test_the_training_rows_of_another_librarys_model_are_never_guessed():
    linear = LinearRegression().fit(*toy.Exact().pairs(DATA.split(7).train))
    with pytest.raises(InputError, match="does not record which rows"):
        surrogate.evaluate(DATA, linear)
    assert len(surrogate.evaluate(toy.dataset(200, seed=1), linear, unseen=True).test) == 200


def test_seeds_are_compared_on_one_split():
    fits = {str(s): surrogate.fit(DATA, "ffnn", epochs=1, seed=s, split_seed=4) for s in (1, 2)}
    result = surrogate.evaluate(DATA, fits)
    assert points(result.test) == points(DATA.split(4).test)
    assert not np.allclose(*result.predictions.values(), atol=1e-3)


def test_the_intervals_of_any_model_that_takes_return_std_are_scored():
    class Known(LinearRegression):
        def predict(self, params, return_std=False):
            noise = np.random.default_rng(0).normal(0, 0.01, (len(params), len(toy.OMEGA)))
            mean = toy.formula(params) + noise
            return (mean, np.full(len(params), 0.01)) if return_std else mean

    pipeline = make_pipeline(Known()).fit(DATA.params, DATA.spectra)
    scores = surrogate.evaluate(DATA, {"known": pipeline}, unseen=True).scores["known"]
    assert scores["intervals"]["coverage"] == pytest.approx(0.95, abs=0.01)  # 12,300 draws
    assert_allclose(scores["calibration"]["coverage"], scores["calibration"]["level"], atol=0.015)


def test_a_model_is_broadened_exactly_to_the_data_or_refused():
    model, params = surrogate.load("lorentzian"), scba.sobol(4, seed=9).params

    def solved(settings):
        spectra = scba.spectra(params, settings).dos
        return surrogate.Dataset.from_arrays(params, spectra, settings=settings)

    data = solved(scba.preset("lorentzian", k_mesh=32))
    result = surrogate.evaluate(data, model)
    assert result.scores["poles"]["test"]["mean_rmse"] < 5e-4  # 21e-3 without the broadening
    assert "further Lorentzian of 0.06 t" in str(result)
    assert "holon's DOS, Lorentzian η = 0.11 t" in str(result)
    for changes, message in [
        ({"eta": 0.04}, "Only poles can be broadened"),
        ({"final_eta": 0.2}, "not a true Lorentzian"),
        ({"particle": "electron"}, "is for the holon's DOS, not the electron's DOS"),
    ]:
        with pytest.raises(InputError, match=message):
            surrogate.evaluate(replace(data, settings=data.settings.updated(**changes)), model)
    narrow = replace(DATA, settings=scba.Settings(eta=0.05, final_eta=0.05))
    with pytest.raises(InputError, match="Only poles can be broadened"):
        surrogate.evaluate(replace(DATA, settings=data.settings), surrogate.fit(narrow, "knn"))


def test_data_with_other_fixed_parameters_are_refused():
    model = surrogate.fit(replace(DATA, fixed={"Jp": 0.1}), "knn")
    with pytest.raises(InputError, match="Jp fixed at 0.1, and knows nothing of Jp = 0;"):
        surrogate.evaluate(DATA, model)
    with pytest.raises(InputError, match="ising fixed at 0, and knows nothing of ising = 0.2"):
        surrogate.evaluate(replace(DATA, fixed={"Jp": 0.1, "ising": 0.2}), model)
    params, names = np.c_[DATA.params, np.full(300, 0.1)], ["tp", "tpp", "J", "Jp"]
    same = surrogate.Dataset.from_arrays(params, DATA.spectra, names=names)
    assert_array_equal(surrogate.evaluate(same, model).test.keys, np.sort(same.split().test.keys))


def test_a_model_of_something_else_is_refused():
    model = surrogate.fit(DATA, "knn")
    with pytest.raises(InputError, match="41 energies from -6 to 6, but the data have"):
        surrogate.evaluate(replace(DATA, omega=DATA.omega / 2), model)
    with pytest.raises(InputError, match="is for the DOS"):
        surrogate.evaluate(replace(DATA, k=(0, 0)), model)
    with pytest.raises(InputError, match="predicted shape"):
        surrogate.evaluate(DATA.split(), LinearRegression().fit(DATA.params, DATA.params))


def test_other_settings_and_extrapolation_are_noted(tmp_path):
    narrow = toy.write_store(tmp_path / "a.h5", scba.grid(4, scba.Box(J=(0.2, 0.7))))
    wide = toy.write_store(tmp_path / "b.h5", scba.grid(3), scba.Settings(k_mesh=64))
    notes = " ".join(surrogate.evaluate(wide, surrogate.fit(narrow, "knn")).notes)
    assert "k_mesh 128; the data have 64" in notes
    assert "9 test points lie outside" in notes


def test_a_continuous_model_is_scored_on_the_energies_of_the_data():
    omega, params = np.linspace(-3, 3, 17), toy.dataset(30, seed=1).params
    fresh = surrogate.Dataset.from_arrays(params, toy.formula(params, omega), omega)
    scores = surrogate.evaluate(fresh, toy.Exact().fit(DATA)).scores["exact"]
    assert scores["test"]["worst_rmse"] == 0
    assert scores["intervals"]["coverage"] == 1


def test_the_report_holds_the_scores_the_swaps_and_names_as_text(tmp_path):
    class Mirror:
        def predict(self, params):
            return toy.formula(params)[:, ::-1]

    name = r"_<script>$\bad{$"
    result = surrogate.evaluate(
        DATA.split(), {name: Mirror(), "exact": toy.Exact().fit(DATA.split().train)}
    )
    result.write_json(tmp_path / "r.json")
    result.write_report(tmp_path / "r.html")
    scores, page = (
        json.loads((tmp_path / "r.json").read_text())["models"],
        (tmp_path / "r.html").read_text(),
    )
    swaps = np.count_nonzero(result.test.spectra.argmax(axis=1) != 20)
    assert (scores[name]["peaks"]["swaps"], scores["exact"]["peaks"]["swaps"]) == (swaps, 0)
    assert f"{scores[name]['test']['mean_rmse'] * 1e3:.3f}" in page
    assert page.count("data:image/png") == 6
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
