"""The poles model, fitted to spectra whose exact form is known."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import voigt_profile

import scba
import surrogate
from surrogate import metrics

SMALL = {"poles": 12, "width": 24, "depth": 2, "batch_size": 128, "learning_rate": 1e-2}
OMEGA = np.linspace(-4, 4, 101)


def exact(params, omega=OMEGA, extra_eta=0.0, resolution=0.0):
    tp, tpp, j = np.atleast_2d(params).T[..., None]
    sigma = resolution / np.sqrt(8 * np.log(2))
    first = voigt_profile(omega + 2 - tp - j, sigma, 0.2 + extra_eta)
    second = voigt_profile(omega - 1 - tpp, sigma, 0.5 + extra_eta)
    return j / 2 * first + (1 - j / 2) * second


def points(count, seed):
    return np.random.default_rng(seed).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))


@pytest.fixture(scope="module")
def model():
    x = points(640, 0)
    data = surrogate.Dataset.from_arrays(x, exact(x), OMEGA)
    return surrogate.fit(data, "poles", epochs=200, **SMALL)


@pytest.mark.parametrize(
    "view",
    [
        {},
        {"omega": np.random.default_rng(0).uniform(-4, 4, 500)},
        {"extra_eta": 0.3},
        {"resolution": 0.4},
        {"omega": np.linspace(3, -3, 17), "extra_eta": 0.1, "resolution": 0.2},
    ],
)
def test_spectra_and_derivatives_hold_on_any_grid_and_broadening(model, view):
    x, steps = points(600, 1), 1e-5 * np.eye(3)
    assert metrics.row_rmse(exact(x, **view), model.predict(x, **view)).mean() < 1.5e-3
    slopes = np.stack([exact(x + h, **view) - exact(x - h, **view) for h in steps], -1) / 2e-5
    assert np.abs(model.derivatives(x, **view) - slopes).mean() < 0.05 * np.abs(slopes).mean()


@pytest.mark.parametrize("view", [{}, {"extra_eta": 0.05, "resolution": 0.3}])
def test_derivatives_are_those_of_the_prediction(model, view):
    x, steps = np.array([0.1, -0.2, 0.5]), 2e-3 * np.eye(3)
    slopes = (model.predict(x + steps, **view) - model.predict(x - steps, **view)).T / 4e-3
    assert model.derivatives(x, **view) == pytest.approx(slopes, abs=1e-3)


def test_poles_sum_to_the_prediction(model):
    x = points(3, 2)
    position, residue = model.poles(x)
    green = (residue[..., None] / (OMEGA - position[..., None])).sum(axis=1)
    assert (position.imag < 0).all()
    assert (-green.imag / np.pi).clip(0) == pytest.approx(model.predict(x), abs=1e-5)
    assert model.poles(x[0]).position == pytest.approx(position[0])


def test_intervals_hold_and_rank_the_errors(model):
    x = points(1000, 3)
    scores = metrics.interval_scores(exact(x), *model.predict(x, return_std=True))
    assert 0.91 < scores["coverage"] < 0.98
    assert scores["spearman"] > 0.6


def test_deviation_grows_outside_the_box(model):
    _, std = model.predict([[0, 0, 0.6], [1.2, -1.2, 1.8]], return_std=True, extrapolate=True)
    assert std[1].max() > 5 * std[0].max()


@pytest.mark.parametrize("distance", [3, 30, 1000])
def test_spectra_stay_finite_and_positive_far_from_the_data(model, distance):
    x, omega = distance * points(50, 4), np.linspace(-100, 100, 999)
    for values in model.predict(x, return_std=True, extrapolate=True, omega=omega):
        assert np.isfinite(values).all()
        assert values.min() >= 0


@pytest.mark.parametrize(("unit", "intensity"), [(1000.0, 1e-3), (0.01, 1e4)])
def test_starting_values_follow_the_window_box_and_intensity(unit, intensity):
    x = points(320, 5)
    x[:, 1] = 0.25
    data = surrogate.Dataset.from_arrays(7 + 20 * x, intensity * exact(x), unit * (OMEGA + 10))
    fitted, test = surrogate.fit(data, "poles", epochs=150, **SMALL), data.split().test
    assert metrics.row_nrmse(test.spectra, fitted.predict(test.params)).mean() < 0.03


def test_spectral_function_from_the_solver():
    x, settings = points(640, 6), scba.preset("lorentzian", k_mesh=16, eta=0.2, n_omega=121)
    spectra = scba.spectra(x, settings, k=[(0.5, 0.5)]).spectral_function[:, 0]
    data = surrogate.Dataset.from_arrays(x, spectra, settings.omega, k=(0.5, 0.5))
    fitted = surrogate.fit(data, "poles", epochs=150, **SMALL | {"poles": 24, "width": 32})
    test = data.split().test
    assert metrics.row_nrmse(test.spectra, fitted.predict(test.params)).mean() < 0.06


def test_data_that_are_no_spectra_are_refused():
    x = points(40, 7)
    with pytest.raises(scba.InputError, match="positive"):
        surrogate.create("poles").fit(x, -exact(x))


def test_a_saved_model_predicts_the_same_without_torch(model, tmp_path):
    model.save(tmp_path / "m.safetensors")
    script = (
        "import sys, numpy, surrogate\n"
        "model = surrogate.load('m.safetensors')\n"
        "numpy.save('out', model.predict([0.1, 0.2, 0.3], return_std=True))\n"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = np.array(model.predict([0.1, 0.2, 0.3], return_std=True))
    assert np.load(tmp_path / "out.npy") == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("n_axes", [1, 5, 12])
def test_any_parameters_on_any_scale_and_energy_axis(n_axes):
    unit, height, energy = np.geomspace(1e-12, 1e7, n_axes), 1e9, 1e-4
    origin, share = 1e3 * unit, np.linspace(1, 2, n_axes) / n_axes

    def offsets(u):
        return OMEGA - u @ share[:, None]

    u, fresh = np.random.default_rng(0).uniform(-1, 1, (2, 400, n_axes)) * [[[1]], [[0.8]]]
    spectra = height / (offsets(u) ** 2 + 1)
    data = surrogate.Dataset.from_arrays(origin + unit * u, spectra, 84 + energy * OMEGA)
    fitted = surrogate.fit(data, "poles", epochs=120, **SMALL)
    x, shift = origin + unit * fresh, offsets(fresh)
    mean, std = fitted.predict(x, return_std=True)
    assert metrics.row_nrmse(height / (shift**2 + 1), mean).mean() < 0.02
    assert np.mean(np.abs(mean - height / (shift**2 + 1)) < 1.96 * std) > 0.9
    broad = fitted.predict(x, extra_eta=energy)
    assert metrics.row_nrmse(2 * height / (shift**2 + 4), broad).mean() < 0.03
    slopes = (2 * shift / (shift**2 + 1) ** 2)[..., None] * share
    found = fitted.derivatives(x) * unit / height
    assert np.abs(found - slopes).mean() < 0.15 * np.abs(slopes).mean()
    position, residue = fitted.poles(x[0])
    green = (residue[:, None] / (fitted.omega - position[:, None])).sum(axis=0)
    assert -green.imag / np.pi == pytest.approx(mean[0], abs=1e-5 * height)


@pytest.mark.parametrize("seed", range(4))
def test_a_short_fit_at_the_default_rate_beats_the_mean_spectrum(seed):
    x = points(200, 3) * [0, 0, 1]
    fitted = surrogate.create("poles", epochs=8)
    fitted.fit(surrogate.Dataset.from_arrays(x, exact(x), OMEGA), run=surrogate.Run(seed))
    assert metrics.row_rmse(exact(x), fitted.predict(x)).mean() < exact(x).std(axis=0).max()


def test_a_fixed_parameter_has_no_derivative_and_no_effect():
    x = points(60, 8)
    x[:, 1] = 0.25
    box = [[-0.5, 0.5], [-0.5, 0.5], [0.2, 1]]
    data = surrogate.Dataset.from_arrays(x, exact(x), OMEGA, box=box)
    fitted = surrogate.fit(data, "poles", epochs=100, **SMALL)
    slopes = fitted.derivatives([0, 0.25, 0.5])
    assert np.isnan(slopes[:, 1]).all()
    assert np.isfinite(slopes[:, [0, 2]]).all()
    mean, std = fitted.predict([[0, 0.25, 0.5], [0, -0.25, 0.5]], return_std=True)
    assert mean[1] == pytest.approx(mean[0], abs=1e-5)
    assert std[1].mean() > 5 * std[0].mean()
