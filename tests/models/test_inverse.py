"""The paper's inverse models and its scan over t, on real spectra from a small mesh."""

from dataclasses import replace

import numpy as np
import pytest
import toy_spectra as toy
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsRegressor

import scba
import surrogate
from scba import InputError
from scba_cli import evaluate, fit

SETTINGS = scba.Settings(k_mesh=8, q_mesh=8, eta=0.2, final_eta=0.2, n_omega=151)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("inverse") / "s.h5"
    design = scba.sobol(1000, box=scba.Box(tp=(-0.4, 0.05), tpp=(-0.05, 0.4), J=(0.3, 0.7)))
    scba.generate(path, design, SETTINGS, k=[(0.5, 0.5)])
    return path


def test_spectra_are_shifted_onto_the_papers_grid_and_padded_with_zeros():
    params, omega = toy.dataset(100).params, np.linspace(-6, 6, 301)
    params = np.abs(params) * [-1, 1, 1]
    energy = np.linspace(-3.748, -1.664, 100)  # the extremes of the papers' quadrant
    data = surrogate.Dataset.from_arrays(params, toy.formula(params, omega), qp_energy=energy)
    model = surrogate.create("inverse-knn").fit(data, validation=data)
    assert_allclose(model.energies, np.linspace(-4.36, 9.76, 354), atol=1e-9)
    absolute = model.energies + energy[:, None]
    expected = toy.formula(params, absolute) * (np.abs(absolute) <= 6)
    assert_allclose(model.shifted(data), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("knn", "dos", {}),
        ("ffnn", "dos", {"epochs": 60}),
        ("knn", (0.5, 0.5), {"tune": True}),
        ("ffnn", (0.5, 0.5), {"epochs": 60}),
    ],
)
def test_the_parameters_are_recovered_in_the_quadrant(store, name, target, options):
    model = surrogate.fit(store, name, inverse=True, target=target, **options)
    result = surrogate.evaluate(store, model)
    truth = result.test.params
    assert (truth[:, 0] < 0).all() and (truth[:, 1] > 0).all()
    errors = model.predict(model.shifted(result.test)) - truth
    scores = result.scores[model.name]
    assert scores["test"]["mse"] == pytest.approx(np.mean(errors**2))
    assert scores["parameters"]["J"]["mae"] == pytest.approx(np.abs(errors[:, 2]).mean())
    assert scores["test"]["mse"] < 0.1 * truth.var(axis=0).mean()


def test_the_inverse_knn_equals_scikit_learn(store):
    model = surrogate.fit(store, "knn", inverse=True)
    train, _, test = model.select(surrogate.load_data(store)).split()
    reference = KNeighborsRegressor(9, weights=lambda d: d**-3.0).fit(*model.pairs(train))
    assert_allclose(
        model.predict(model.shifted(test)), reference.predict(model.shifted(test)), atol=1e-5
    )


def test_rows_without_a_quasiparticle_are_left_out_and_counted(store, capsys):
    data = surrogate.create("inverse-knn").select(surrogate.load_data(store))
    data.qp_energy[:25] = np.nan
    model = surrogate.fit(data, "knn", inverse=True, progress=True)
    result = surrogate.evaluate(data, model)
    used = np.r_[model.info.train_keys, model.info.validation_keys, result.test.keys]
    assert sorted(used) == sorted(data.keys[25:])
    for text in (capsys.readouterr().err, str(result)):
        assert f"25 of {len(data)} spectra have no quasiparticle" in text


@pytest.mark.parametrize("t", [0.27, 0.45])
def test_the_scan_finds_t_from_the_curve_alone(store, t):
    model, params = surrogate.fit(store, "knn", inverse=True), [-0.23, 0.17, 0.42]
    solved = scba.spectra(params, SETTINGS)
    scan = surrogate.scan_t(model, t * (solved.omega - solved.qp_energy[0]), solved.dos[0] / t)
    assert scan.t == pytest.approx(t, rel=0.03)
    assert_allclose(scan.params, params, atol=0.03)
    assert scan.misfit.min() < 0.05 * np.median(scan.misfit)


def test_the_scan_solves_the_hamiltonian_that_the_model_was_trained_on():
    box = scba.Box((-0.3, -0.1), (0.1, 0.3), (0.3, 0.5), Jp=(0, 0.02), ising=(0.5, 0.5))
    solved = scba.spectra(scba.sobol(30, box=box).points, SETTINGS)
    known = {name: getattr(solved, name) for name in ("names", "fixed", "qp_energy")}
    data = surrogate.Dataset.from_arrays(solved.params, solved.dos, settings=SETTINGS, **known)
    model = surrogate.create("inverse-knn").fit(data, validation=data)
    energy = 0.35 * (data.omega - data.qp_energy[0])
    scan = surrogate.scan_t(model, energy, data.spectra[0] / 0.35, (0.3, 0.4), 5)
    assert_allclose([scan.t, *scan.params], [0.35, *data.params[0]], atol=1e-3)
    assert scan.misfit.min() < 1e-5  # a training row is found again, so only the splines err


def test_the_commands_fit_and_report_an_inverse_model(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CliRunner().invoke(fit.main, [str(store), "--inverse", "--model", "knn", "-o", "m"])
    result = CliRunner().invoke(evaluate.main, [str(store), "m", "--scans", "1"])
    assert "scan: median error in t" in result.output
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 2


def test_what_an_inverse_model_cannot_do_is_refused(store, tmp_path):
    data = surrogate.load_data(store)
    model = surrogate.fit(data, "knn", inverse=True)
    with pytest.raises(InputError, match="add qp_energy"):
        surrogate.fit(replace(data, qp_energy=None), "knn", inverse=True)
    with pytest.raises(InputError, match="the data hold 0"):
        surrogate.fit(data[data.params[:, 0] > 0], "knn", inverse=True)
    with pytest.raises(InputError, match="rows of 354 numbers"):
        model.predict(data.spectra)
    with pytest.raises(InputError, match="predicts parameters"):
        surrogate.write_predictions(tmp_path / "out.h5", model, [0, 0, 0.4])
    with pytest.raises(InputError, match="separately"):
        surrogate.evaluate(data, {"a": model, "b": surrogate.fit(data, "knn")})
