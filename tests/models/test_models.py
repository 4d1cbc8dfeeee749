"""The baselines against independent references, and what the shared interface promises."""

from dataclasses import replace

import numpy as np
import pandas
import pytest
import toy_spectra as toy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scba
import surrogate
from scba import InputError

DATA = toy.dataset()
TRAIN, VALIDATION, TEST = DATA.split()


@pytest.mark.parametrize(
    ("name", "config", "reference"),
    [
        ("knn", "paper", KNeighborsRegressor(4, weights="distance", p=1.75)),
        ("knn", "default", KNeighborsRegressor(8, weights=lambda d: d**-3.0)),
        ("krr", "paper", KernelRidge(alpha=1e-6, kernel="rbf", gamma=1.7)),
    ],
)
def test_knn_and_krr_equal_scikit_learn(name, config, reference):
    pipeline = make_pipeline(StandardScaler(), reference).fit(TRAIN.params, TRAIN.spectra)
    model = surrogate.fit(DATA, name, config=config)
    assert_allclose(model.predict(TEST.params), pipeline.predict(TEST.params), atol=2e-6)


def test_knn_returns_a_training_spectrum_exactly():
    assert_array_equal(surrogate.fit(DATA, "knn").predict(TRAIN.params), TRAIN.spectra)


def test_ffnn_learns_and_its_numpy_form_has_the_best_validation_score():
    records = []
    run = surrogate.Run(on_epoch=records.append)
    model = surrogate.create("ffnn", epochs=100).fit(TRAIN, validation=VALIDATION, run=run)
    mse = np.mean((model.predict(VALIDATION.params) - VALIDATION.spectra) ** 2)
    assert mse == pytest.approx(min(record["validation"] for record in records), rel=1e-3)
    assert mse < 0.01 * VALIDATION.spectra.var(axis=0).mean()


@pytest.mark.parametrize(
    ("name", "widths"),
    [("ffnn", [3, 32, 64, 128, 256]), ("ffnn-large", [3, 170, 340, 510, 680, 850, 1020])],
)
def test_the_networks_have_the_papers_layers(name, widths):
    arrays = surrogate.fit(DATA, name, epochs=1).arrays
    assert [array.shape[1] for key, array in arrays.items() if "weight" in key] == widths


def test_the_seed_fixes_the_fit():
    a, b, c = (surrogate.fit(DATA, "ffnn", epochs=2, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(a.arrays["weight0"], b.arrays["weight0"])
    assert not np.allclose(a.arrays["weight0"], c.arrays["weight0"], atol=0.05)


@pytest.mark.parametrize("name", ["knn", "krr", "ffnn"])
def test_plain_arrays_with_one_parameter_fixed_can_be_fitted(name):
    params = DATA.params * [1, 1, 0] + [0, 0, 0.4]
    options = {"epochs": 40} if name == "ffnn" else {}
    model = surrogate.create(name, **options).fit(params, toy.formula(params))
    assert_allclose(model.predict([0.1, 0.1, 0.4]), toy.formula([0.1, 0.1, 0.4]), atol=0.03)
    with pytest.raises(InputError, match="J fixed at 0.4, and knows nothing of J = 0.5"):
        model.predict([0.1, 0.1, 0.5], extrapolate=True)


def test_points_go_by_name():
    model, point = surrogate.fit(DATA, "knn"), {"J": 0.4, "tpp": 0.45, "tp": 0.3}
    expected = model.predict([0.3, 0.45, 0.4])
    for one in (point, point | {"Jp": 0}, scba.Hamiltonian(**point), pandas.Series(point)):
        assert_array_equal(model.predict(one), expected, strict=True)
    table = pandas.DataFrame([point | {"label": "a"}] * 2)
    for several in (table, table.to_records(), [point] * 2, point | {"J": [0.4, 0.4]}):
        assert_array_equal(model.predict(several), [expected] * 2, strict=True)
    with pytest.raises(InputError, match="lack J"):
        model.predict(table.drop(columns="J"))


def test_points_with_other_fixed_parameters_are_refused():
    model = surrogate.fit(replace(DATA, fixed={"Jp": 0.1}), "knn")
    point = {"tp": 0.3, "tpp": 0.45, "J": 0.4}
    assert_array_equal(model.predict(point | {"Jp": 0.1}), model.predict([0.3, 0.45, 0.4]))
    for other in (
        point | {"Jp": 0},
        point | {"Jp": [0.1, 0.2]},
        pandas.DataFrame([point | {"Zc": 1.18}]),
        scba.Hamiltonian(**point),
        DATA.points,
    ):
        with pytest.raises(InputError, match="fixed at"):
            model.predict(other, extrapolate=True)


@pytest.mark.parametrize("name", ["knn", "krr", "ffnn"])
def test_the_unit_of_a_parameter_does_not_matter(name):
    options, units = {"epochs": 2} if name == "ffnn" else {}, [2.0**-40, -1, 2.0**30]

    def predicted(units):
        train, validation = (
            surrogate.Dataset.from_arrays(part.params * units, part.spectra, names=list("abc"))
            for part in (TRAIN, VALIDATION)
        )
        model = surrogate.create(name, **options).fit(train, validation=validation)
        with pytest.raises(InputError, match="point 1 has a = "):
            model.predict(np.multiply([0.7, 0, 0.5], units))
        return model.predict(TEST.params * units)

    assert_allclose(predicted(units), predicted([1, -1, 1]), atol=1e-5)


def test_models_work_in_scikit_learn():
    x, y, model = DATA.params, DATA.spectra, surrogate.create("knn", "paper", power=2)
    assert clone(model.fit(x, y)).get_params() == model.get_params()
    assert not hasattr(clone(model), "arrays")
    assert model.score(x, y + 0.1) == pytest.approx(
        r2_score(y + 0.1, model.predict(x), multioutput="variance_weighted"), rel=1e-5
    )
    pipeline = make_pipeline(StandardScaler(), surrogate.create("krr", gamma=0.2))
    assert cross_val_score(pipeline, x, y, cv=3).min() > 0.98
    grid = {"krr__gamma": [0.2, 50], "krr__extrapolate": [True]}
    search = GridSearchCV(pipeline, grid, scoring="neg_mean_squared_error", cv=2)
    order = np.argsort(x[:, 2])  # each fold lies outside the box of the other
    assert search.fit(x[order], y[order]).best_estimator_[-1].options.gamma == 0.2
    assert model.set_params(config="paper-full").get_params()["neighbours"] == 6
    assert model.options.power == 2


def test_tuning_keeps_the_best_on_validation_and_never_reads_the_test_rows():
    def error(model):
        predicted = model.predict(VALIDATION.params)
        return surrogate.metrics.row_rmse(VALIDATION.spectra, predicted).mean()

    poisoned = DATA[np.arange(len(DATA))]
    poisoned.spectra[np.isin(DATA.keys, TEST.keys)] = np.nan
    tuned = surrogate.fit(poisoned, "krr", tune=True, ridge=1e-5)
    errors = [error(surrogate.fit(DATA, "krr", gamma=g, ridge=1e-5)) for g in (0.4, 0.8, 1.7, 3.4)]
    assert error(tuned) == min(errors) < errors[2]


def test_krr_raises_its_ridge_where_the_papers_would_fit_the_noise():
    noisy = toy.dataset(1000)
    noisy.spectra[:] += np.random.default_rng(0).normal(0, 0.02, noisy.spectra.shape)
    errors = [
        np.std(surrogate.fit(noisy, "krr", config=config).predict(DATA.params) - DATA.spectra)
        for config in ("default", "paper")
    ]
    assert errors[0] < errors[1] / 2


def test_krr_on_the_full_set_is_refused_with_its_size():
    data = surrogate.Dataset.from_arrays(scba.grid(51).params, np.ones((51**3, 2)))
    with pytest.raises(InputError, match=r"106,120 spectra needs 90\.1 GB"):
        surrogate.fit(data, "krr")


def test_points_outside_the_box_need_extrapolate():
    model = surrogate.fit(DATA, "knn")
    with pytest.raises(InputError, match="point 2 has tpp = 0.9"):
        model.predict([[0, 0, 0.5], [0, 0.9, 0.5]])
    assert model.predict([0, 0.9, 0.5], extrapolate=True).shape == (41,)
    assert model.predict([0, 0, -1], extrapolate=True).shape == (41,)  # they may be any numbers
    model = surrogate.fit(replace(DATA, settings=scba.Settings()), "knn")
    for point, message in [
        ([0, 0, -1], "J must be"),
        ([0, np.nan, 1], "NaN"),
        ([1e300, 0, 1], "at most"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(point, extrapolate=True)


@pytest.mark.parametrize("request_", [{"return_std": True}, {"omega": [0]}, {"resolution": 0.1}])
def test_what_a_model_lacks_is_refused_and_not_ignored(request_):
    with pytest.raises(InputError, match="knn (model )?predicts"):
        surrogate.fit(DATA, "knn").predict([0, 0, 0.5], **request_)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("gp", {}, "unknown model"),
        ("krr", {"config": "huge"}, "no config"),
        ("krr", {"epochs": 3}, "no option 'epochs'"),
        ("krr", {"gamma": np.nan}, "positive and finite"),
        ("krr", {"inverse": True}, "ffnn and knn"),
        ("knn", {"neighbours": 2.5}, "type int"),
        ("knn", {"neighbours": 1000}, "there are 240"),
        ("ffnn", {"hidden": [8, 0]}, "positive"),
        ("ffnn", {"hidden": [10**6, 10**6]}, "GB of memory"),
        ("ffnn", {"device": "cuda:99"}, "no device"),
        ("ffnn", {"time_budget": 0}, "time budget"),
        ("ffnn", {"seed": -1}, "seed"),
    ],
)
def test_bad_choices_are_refused(name, keywords, message):
    with pytest.raises(InputError, match=message):
        surrogate.fit(DATA, name, **keywords)


def test_calibration_finds_a_deviation_that_grows_with_the_intensity():
    def noisy(seed):
        data = toy.dataset(2000, seed)
        data.spectra[:] *= np.random.default_rng(seed).normal(1, 0.02, data.spectra.shape)
        return data

    model, fresh = toy.Exact().fit(TRAIN, validation=noisy(1)), noisy(2)
    mean, std = model.predict(fresh.params, return_std=True)
    assert np.median(std / (0.02 * mean)) == pytest.approx(1, abs=0.05)
    inside = np.abs(fresh.spectra - mean) < 1.96 * std
    for region in (mean < 0.1, mean > 1, mean > 0):
        assert inside[region].mean() == pytest.approx(0.95, abs=0.015)
