"""The intervals of every model: their calibration, their growth with distance, and their limit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy_spectra as toy
from scipy.spatial.distance import cdist

import surrogate
from scba import InputError
from surrogate import Dataset
from surrogate.metrics import Z
from surrogate.models.calibration import calibrate
from surrogate.models.error_bars import ModelWithErrorBars
from surrogate.models.remoteness import Neighbourhood, Remoteness

BOX = np.array([[-0.5, 0.5], [-0.5, 0.5], [0.2, 1]])
FIXTURES = Path(__file__).parents[1] / "fixtures" / "models_v1"
SMALL = {
    "poles": {"poles": 8, "width": 32, "depth": 2, "epochs": 150},
    "dkl-svgp": {"width": 24, "features": 6, "inducing": 16, "batch_energies": 16, "epochs": 30},
}


class Biased(ModelWithErrorBars):
    """Is off by a known smooth function, and claims a deviation of 1 everywhere."""

    name, continuous = "biased", True

    def _fit(self, train, validation, run):
        return {}

    def _predict(self, x, view):
        ripple = np.sin(100 * x[..., None] + view.omega).sum(axis=1)
        return toy.formula(x, view.omega) * (1 + 0.003 * ripple)

    def _predict_std(self, x, view):
        return self._predict(x, view), np.ones((len(x), len(view.omega)))


def points(count, seed, low=0.0, high=0.0):
    """Random points of the box with no J between `low` and `high`."""
    x = np.random.default_rng(seed).uniform(*BOX.T, (4 * count, 3))
    return x[(x[:, 2] < low) | (x[:, 2] > high)][:count]


def dataset(x):
    return Dataset.from_arrays(x, toy.formula(x), toy.OMEGA, box=BOX)


def coverage(model, x):
    mean, std = model.predict(x, return_std=True, extrapolate=True)
    return np.mean(np.abs(mean - toy.formula(x)) <= Z * std)


def far_points():
    return points(300, 9) * np.geomspace(1, 1000, 300)[:, None]


@pytest.mark.parametrize("rows", [3, 10, 100])
def test_spectra_and_not_their_values_are_the_independent_draws(rows):
    """Each spectrum is off by one normal draw, so its 50 values say no more than one would."""
    rng, mean = np.random.default_rng(0), np.tile(np.linspace(0, 1, 50), (rows, 1))
    tables = [
        calibrate(mean, 1 + 0 * mean, mean + rng.normal(size=(rows, 1)), rows) for _ in range(200)
    ]
    factors = np.array([table[1].mean() for table in tables])
    covered = np.abs(rng.normal(size=(2000, 1))) <= Z * factors
    assert 0.88 < covered.mean() < 0.96  # the plain quantile of n draws covers n / (n + 1) at most


def test_near_the_data_the_deviation_is_the_interpolated_table():
    model = Biased().fit(dataset(points(500, 0)), validation=dataset(points(200, 1)))
    mean, std = model.predict(points(500, 0), return_std=True)
    np.testing.assert_allclose(std, np.interp(mean, *model.info.calibration), rtol=1e-5)
    assert coverage(model, points(1000, 2)) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("view", [{}, {"omega": np.linspace(-8, 8, 30), "extra_eta": 0.1}])
def test_the_deviation_grows_into_a_gap_and_out_of_the_box_up_to_the_ceiling(view):
    data = dataset(points(500, 0, 0.35, 0.85))
    model = Biased().fit(data)
    for path in ([0.3, 0.4, 0.5, 0.6], [0.95, 1.05, 1.2, 1.5]):
        std = model.predict([[0, 0, J] for J in path], True, extrapolate=True, **view)[1]
        assert (np.diff(std.mean(axis=1)) > 0).all()
        assert std[-1].mean() > 10 * std[0].mean()
    std = model.predict(far_points(), True, extrapolate=True, **view)[1]
    assert std.max() == pytest.approx(np.ptp(data.spectra) / 2, rel=0.05)


@pytest.mark.parametrize("n_axes", [1, 2, 5, 12])
def test_remoteness_is_the_distance_beyond_reach_in_units_of_the_ranges(n_axes):
    rng = np.random.default_rng(n_axes)
    train, x = rng.random((300, n_axes)), rng.uniform(-0.5, 1.5, (200, n_axes))
    train[:2] = [[0], [1]]
    unit, origin = np.geomspace(1e-7, 1e5, n_axes), 100 * np.geomspace(1e-7, 1e5, n_axes)
    near = Neighbourhood.of(origin + unit * train)
    remoteness = Remoteness(np.stack([origin - unit, origin + 2 * unit], axis=1), near)
    along = np.abs(x[:, None] - train).min(axis=1)
    nearest = np.column_stack([along, cdist(x, train).min(axis=1)])
    expected = (nearest - near.reach).max(axis=1).clip(0)
    np.testing.assert_allclose(remoteness(origin + unit * x), expected, atol=1e-9)
    assert remoteness(origin + unit * rng.random((1000, n_axes))).mean() < 1e-3


def test_points_between_those_of_a_grid_are_near_and_a_missing_corner_is_not():
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 11)] * 3), axis=-1).reshape(-1, 3)
    box, x = np.array([[0.0, 1]] * 3), np.random.default_rng(0).random((1000, 3))
    assert not Remoteness(box, Neighbourhood.of(grid))(x).any()
    without = Remoteness(box, Neighbourhood.of(grid[grid.min(axis=1) < 0.55]))
    assert without(np.ones((1, 3)))[0] == pytest.approx(0.5 - 0.15)


def test_validation_rows_that_were_trained_on_support_no_intervals():
    data, fresh = dataset(points(50, 0)), dataset(points(3, 1))
    model = Biased().fit(data, validation=data[:10])
    assert np.isfinite(model.predict([0, 0, 0.5])).all()
    with pytest.raises(InputError, match="trained on all of its validation rows"):
        model.predict([0, 0, 0.5], return_std=True)
    once = Biased().fit(data, validation=fresh).info.calibration
    repeated = model.fit(data, validation=fresh[np.tile(np.arange(3), 20)])
    assert repeated.has_std
    np.testing.assert_array_equal(repeated.info.calibration, once)


def test_poles_fitted_to_thirty_spectra_covers_new_points_and_stays_narrow():
    x, shares = points(300, 10), []
    for seed in range(3):
        model = surrogate.fit(dataset(points(30, seed)), "poles", seed=seed, **SMALL["poles"])
        mean, std = model.predict(x, return_std=True)
        assert Z * np.median(std) < 4 * np.sqrt(np.mean((mean - toy.formula(x)) ** 2))
        shares.append(coverage(model, x))
    assert np.mean(shares) > 0.9


@pytest.mark.parametrize("name", SMALL)
def test_intervals_hold_in_a_gap_and_outside_and_never_exceed_the_spectra(name, tmp_path):
    data, x = dataset(points(100, 0, 0.35, 0.85)), points(600, 10)
    surrogate.fit(data, name, output=tmp_path / "m", **SMALL[name])
    model = surrogate.load(tmp_path / "m")
    assert coverage(model, x[(x[:, 2] > 0.35) & (x[:, 2] < 0.85)]) > 0.85
    assert coverage(model, x * [2, 2, 1] + [0, 0, 1]) > 0.85
    assert model.predict(far_points(), True, extrapolate=True)[1].max() <= data.spectra.max() / 2


@pytest.mark.parametrize(
    "source", ["paper", "lorentzian", *(FIXTURES / f"{name}.safetensors" for name in SMALL)]
)
def test_files_of_format_1_are_bounded_and_widen_outside_their_box(source):
    model, valid = surrogate.load(source), far_points().clip(-100, 100)  # the Hamiltonian's range
    std = model.predict(valid, True, extrapolate=True)[1]
    assert std.max() < 3
    assert std[150:].min() > 2 * np.median(model.predict(model.info.box.mean(axis=1), True)[1])


@pytest.mark.parametrize("name", ["average", "spread", "points", "reach"])
def test_arrays_of_the_wrong_shape_are_refused_before_any_kernel_reads_them(name):
    model = Biased().fit(dataset(points(50, 0)))
    model.arrays[f"bars.{name}"] = model.arrays[f"bars.{name}"][..., :-1]
    with pytest.raises(ValueError, match=f"bars.{name}"):
        model.predict([0, 0, 0.5], return_std=True)


def test_deviations_have_the_unit_of_the_spectra():
    data = dataset(points(60, 0, 0.35, 0.85))
    tiny = replace(data, spectra=data.spectra * np.float32(256.0**-5))
    models = [surrogate.fit(d, "poles", **SMALL["poles"] | {"epochs": 20}) for d in (data, tiny)]
    usual, small = (model.predict(far_points(), True, extrapolate=True)[1] for model in models)
    np.testing.assert_allclose(small * 256.0**5, usual, rtol=1e-3)
