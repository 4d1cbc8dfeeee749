"""The model of A(k,ω) at any momentum, from its store to its commands."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

import scba
import surrogate
from scba.store.zone import own_momenta
from scba_cli import evaluate, fit, predict
from surrogate import metrics

SETTINGS = scba.preset("lorentzian", k_mesh=8, eta=0.6, n_omega=41, particle="electron")
BOX = scba.Box(tp=(-0.3, 0), tpp=(0, 0.2), J=(0.3, 0.5), three_site=(0, 1))
SMALL = {"poles": 12, "width": 32, "depth": 3, "batch_size": 128}
POINTS = scba.sobol(4, 5, BOX).params
K = np.random.default_rng(0).uniform(-1, 1, (6, 2))


def run(command, line):
    return CliRunner().invoke(command.main, line.split(), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zone")
    scba.generate(folder / "zone.h5", scba.sobol(40, box=BOX), SETTINGS, zone=True)
    options = " ".join(f"--set {name}={value}" for name, value in SMALL.items())
    result = run(fit, f"{folder}/zone.h5 --target zone -o {folder}/zone.st --epochs 25 {options}")
    assert result.exit_code == 0 and "36 points, each at 48 momenta" in result.output
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return surrogate.load(folder / "zone.st")


@pytest.fixture(scope="module")
def data(folder):
    return surrogate.load_data(folder / "zone.h5", "zone")


def test_it_matches_the_solver_at_new_points_and_momenta_within_its_intervals(model):
    points = scba.sobol(16, 5, BOX).points
    truth = scba.spectra(points, SETTINGS, K).spectral_function
    mean, std = model.predict(points, return_std=True, k=K)
    assert metrics.row_nrmse(truth.reshape(-1, 41), mean.reshape(-1, 41)).mean() < 0.04
    assert 0.85 < np.mean(np.abs(mean - truth) <= 1.96 * std) < 1


def test_the_symmetries_are_exact_and_only_the_holon_repeats_under_pi_pi(model, data):
    holon = replace(data, settings=replace(SETTINGS, particle="holon"))
    holon = surrogate.fit(holon, epochs=1, **SMALL)
    for fitted in (model, holon):
        expected = fitted.predict(POINTS, k=K)
        for image in (K[:, ::-1], K * [-1, 1], K + np.array([2, -4])):
            np.testing.assert_allclose(fitted.predict(POINTS, k=image), expected, atol=1e-6)
        difference = np.abs(fitted.predict(POINTS, k=K + 1) - expected).max()
        assert difference < 1e-6 if fitted is holon else difference > 0.02


def test_momenta_may_be_named_shared_or_each_points_own(model):
    whole = model.predict(POINTS, k=[(0.5, 0.5), (1, 0)])
    assert whole.shape == (4, 2, 41)
    np.testing.assert_allclose(model.predict(POINTS[1], k="S,X"), whole[1], atol=1e-6)
    own = own_momenta(POINTS, 8)
    each = [model.predict(point, k=k) for point, k in zip(POINTS, own, strict=True)]
    np.testing.assert_allclose(model.predict(POINTS, k=own), each, atol=1e-6)
    position, residue = model.poles(POINTS, k="S,X")
    summed = -(residue[..., None] / (model.omega - position[..., None])).sum(2).imag / np.pi
    np.testing.assert_allclose(summed.clip(0), whole, atol=1e-5)


def test_derivatives_equal_autograd_also_beyond_the_box(model):
    module = model.to_torch(k=K)
    points = np.vstack([POINTS[:2], [0.5, 0.1, 0.51, 0.5]])
    mean = model.predict(points, k=K, extrapolate=True)
    np.testing.assert_allclose(module(torch.tensor(points[None]))[0], mean, atol=1e-5)
    expected = [torch.autograd.functional.jacobian(module, torch.tensor(p)) for p in points]
    found = model.derivatives(points, extrapolate=True, k=K)
    np.testing.assert_allclose(found, np.array(expected), atol=1e-9)


def test_broadened_derivatives_on_other_energies_are_those_of_the_prediction(model):
    view = {"k": K, "omega": np.linspace(-3, 2, 7), "extra_eta": 0.1, "resolution": 0.4}
    steps = 2e-3 * np.eye(4)
    above, below = (model.predict(POINTS[0] + s, extrapolate=True, **view) for s in (steps, -steps))
    expected = np.moveaxis(above - below, 0, -1) / 4e-3
    np.testing.assert_allclose(model.derivatives(POINTS[0], **view), expected, atol=1e-3)


def test_splits_and_scores_go_by_hamiltonian(folder, model, data):
    split = data.split()
    assert [part.spectra.shape for part in split] == [(n, 48, 41) for n in (32, 4, 4)]
    assert not np.isin(split.test.keys, np.r_[split.train.keys, split.validation.keys]).any()
    scores = surrogate.evaluate(folder / "zone.h5", model).scores["poles-zone"]
    errors = model.predict(split.test.params, k=split.test.momenta) - split.test.spectra
    assert scores["test"]["mse"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert (scores["test"]["rows"], scores["spectra_seen"]) == (4 * 48, 36)
    assert run(evaluate, f"{folder}/zone.h5 {folder}/zone.st -o {folder}/r.html").exit_code == 0


def test_shared_momenta_serve_to_test_but_not_to_train(model, tmp_path):
    store = scba.generate(tmp_path / "k.h5", scba.sobol(20, 7, BOX), SETTINGS, K[:2])
    assert surrogate.evaluate(store.path, model).scores["poles-zone"]["test"]["rows"] == 40
    with pytest.raises(scba.InputError, match="the data have 2; make them with"):
        surrogate.fit(store.path, target="zone")


def test_the_command_writes_a_path_to_a_store_and_momenta_to_a_table(folder, model, monkeypatch):
    monkeypatch.chdir(folder)
    start = "--model zone.st --at -0.2 0.1 0.4 0.5 --at -0.1 0.1 0.4 0.5"
    points = [[-0.2, 0.1, 0.4, 0.5], [-0.1, 0.1, 0.4, 0.5]]
    assert run(predict, f"{start} --path G,M,X --plot map.png -o path.h5").exit_code == 0
    store = scba.open_store("path.h5")
    assert store.k[[0, 4, 8]].tolist() == [[0, 0], [1, 1], [1, 0]]
    stored = store.columns(["spectral_function", "spectral_function_std"])
    np.testing.assert_array_equal(list(stored.values()), model.predict(points, True, k=store.k))
    for _ in range(2):  # the table is of a kind that may be replaced
        assert run(predict, f"{start} --k S --k 0.3,0.1 --plot k.png -o k.csv").exit_code == 0
    row = pd.read_csv("k.csv").query("tp == -0.1 and kx == 0.3 and ky == 0.1")
    expected = model.predict(points[1], k=(0.3, 0.1))[0]
    np.testing.assert_allclose(row.spectral_function, expected, atol=1e-6)
    assert row.electron.eq(1).all()


def test_requests_that_mix_the_zone_with_one_spectrum_are_refused(folder, model, data):
    path = folder / "zone.h5"
    for request, cause in (
        (lambda: model.predict(POINTS), "say at which"),
        (lambda: model.predict(POINTS, k=np.zeros((3, 5, 2))), r"\(4, K, 2\); got \(3, 5, 2\)"),
        (lambda: model.predict(POINTS, k=[(np.nan, 0)]), "finite"),
        (lambda: surrogate.load("paper").predict([0, 0, 0.4], k="S"), "takes no momenta"),
        (lambda: surrogate.fit(path, "ffnn", target="zone"), "needs the model poles-zone"),
        (lambda: surrogate.fit(data, "knn", inverse=True), "needs the model poles-zone"),
        (lambda: surrogate.create("poles").fit(data), "needs the model poles-zone"),
        (lambda: surrogate.fit(path, "poles-zone"), "needs the target zone"),
        (lambda: surrogate.evaluate(surrogate.load_data(path), model), "over the zone, not"),
    ):
        with pytest.raises(scba.InputError, match=cause):
            request()
