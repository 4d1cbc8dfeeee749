"""The models that come with the package, against the solver at points that they never saw."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import scba
import surrogate
from surrogate import metrics
from surrogate.models.catalogue import SHIPPED

LIMITS = {"paper": 0.8e-3, "lorentzian": 0.3e-3}
POINTS = 120
SPEARMAN = 0.97  # as docs/poles.md states it for 1,000 points
# Four standard errors of Fisher's z, whose variance for ranks is about (1 + ρ²/2) / (n − 3).
LEAST_SPEARMAN = np.tanh(np.arctanh(SPEARMAN) - 4 * np.sqrt((1 + SPEARMAN**2 / 2) / (POINTS - 3)))


@pytest.mark.parametrize(("name", "limit"), LIMITS.items())
def test_error_and_intervals_at_random_points(name, limit):
    model = surrogate.load(name)
    points = np.random.default_rng(0).uniform(*model.info.box.T, (POINTS, 3))
    truth = scba.spectra(points, model.info.settings).dos
    mean, std = model.predict(points, return_std=True)
    assert metrics.row_rmse(truth, mean).mean() < limit
    scores = metrics.interval_scores(truth, mean, std)
    assert 0.93 < scores["coverage"] < 0.97
    assert scores["spearman"] > LEAST_SPEARMAN > 0.92


def test_arpes_at_random_points_and_momenta():
    model, rng = surrogate.load("arpes"), np.random.default_rng(0)
    points, k = rng.uniform(*model.info.box.T, (24, 3)), rng.integers(-64, 64, (24, 2)) / 64
    truth = scba.spectra(points, model.info.settings, k).spectral_function.reshape(-1, 351)
    mean, std = (a.reshape(truth.shape) for a in model.predict(points, return_std=True, k=k))
    assert metrics.row_nrmse(truth, mean).mean() < 3e-3
    assert 0.93 < metrics.interval_scores(truth, mean, std)["coverage"] < 0.97


def test_paper_matches_the_reference_spectra():
    reference = np.load(Path(__file__).parents[1] / "reference" / "dos_paper.npz")
    predicted = surrogate.load("paper").predict(reference["params"])
    assert metrics.row_rmse(reference["dos"], predicted).max() < 3e-3


def test_lorentzian_holds_between_its_energies():
    model = surrogate.load("lorentzian")
    points = np.random.default_rng(1).uniform(*model.info.box.T, (20, 3))
    truth = scba.spectra(points, model.info.settings.updated(omega_min=-7.98, omega_max=10.02))
    predicted = model.predict(points, omega=truth.omega)
    assert metrics.row_rmse(truth.dos, predicted).mean() < LIMITS["lorentzian"]


def test_further_broadening_equals_a_solution_at_the_larger_eta():
    reference = np.load(Path(__file__).parents[1] / "reference" / "dos_lorentzian.npz")
    view = {"omega": reference["W"], "extra_eta": 0.11 - 0.05}
    predicted = surrogate.load("lorentzian").predict(reference["params"], **view)
    assert metrics.row_rmse(reference["dos"], predicted).max() < 1e-3  # corners of the box, too


@pytest.mark.parametrize("name", SHIPPED)
def test_far_outside_the_box_the_mean_stays_on_the_scale_of_a_spectrum(name):
    model = surrogate.load(name)
    points = list(itertools.product([-30, -0.7, 0, 0.7], [-2, 0, 0.6, 9], [0.01, 0.5, 3, 90]))
    mean = model.predict(points, extrapolate=True, k="G,S,X,M" if model.whole_zone else None)
    assert mean.max() < 1 / (np.pi * model.info.settings.final_eta)
    assert np.trapezoid(mean, model.omega).max() < 1.5  # the sum rule gives at most 1


def test_the_files_stay_small():
    files = (Path(surrogate.__file__).parent / "trained").iterdir()
    sizes = {file.name.removesuffix(".safetensors"): file.stat().st_size for file in files}
    assert sizes.keys() == set(SHIPPED)
    assert sizes["arpes"] < 4e6 and sum(sizes.values()) < 5e6
