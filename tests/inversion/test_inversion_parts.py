"""The inversion's parts, each against an independent reference and without the solver."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.optimize import least_squares, lsq_linear
from scipy.special import voigt_profile

from scba import InputError
from surrogate.inversion import intervals, verdict
from surrogate.inversion.curve import Curve, prepare
from surrogate.inversion.descent import Minima, descend
from surrogate.inversion.forward import Forward
from surrogate.inversion.limits import build_limits
from surrogate.inversion.noise import misfit, with_estimated_noise
from surrogate.inversion.parameters import MAIN, POLISH_BOX, SEARCH_BOX, Layout
from surrogate.inversion.quadratic import minimise
from surrogate.inversion.sources import Solver, Source

ENERGY = np.sort(np.random.default_rng(0).uniform(-1.5, 1.5, 200))
# t, t′/t, t″/t, J/t, broadening/t, offset, resolution², intensity, background, slope
X = np.array([0.4, -0.2, 0.1, 0.4, 0.08, 0.1, 0.05**2, 3.0, 0.2, 0.1])
AMPLITUDES = dict(zip(("intensity", "background", "slope"), X[7:], strict=True))


def five_peaks(ratios, omega, eta=0.05, sigma=0.0):
    tp, tpp, J = np.atleast_2d(ratios).T[..., None]
    places = (-2.5 + 0 * J, -1 + tp, 0.5 + tpp, 1.5 + J, 3 + 0 * J)
    return sum(voigt_profile(omega - place, sigma, eta) for place in places) / 5


def exact(x, energy, sign=1):
    t, offset, fwhm = x[0], x[5], np.sqrt(x[6])
    shape = five_peaks(x[1:4], sign * (energy - offset) / t, 0.05 + x[4] / 2, fwhm / 2.35482 / t)
    return x[7] * shape[0] / t + x[8] + x[9] * (energy - (energy.min() + energy.max()) / 2)


def toy(intensity=ENERGY, axis="binding", error=0.05, limits=None):
    omega = np.linspace(-8, 10, 901)
    source = Source(lambda p, k: five_peaks(p, omega)[:, None], omega, 0.05, POLISH_BOX, 0)
    curve = prepare(Curve(ENERGY, intensity, error), axis, None, "eV")
    return Forward(source, [curve], limits or build_limits(3, Layout(1), AMPLITUDES, {}))


@pytest.mark.parametrize(("axis", "sign"), [("binding", 1), ("e-ef", -1)])
def test_prediction_and_derivatives_match_voigt_profiles(axis, sign):
    forward = toy(axis=axis)
    energy = forward.curves[0].energy
    (panel,) = forward.panels(X[None])
    values, rows = panel.values[0, 0], np.vstack([panel.slopes[0, 0], panel.basis[0, 0]])
    derivatives = rows[np.argsort(panel.places + panel.linear)]
    assert abs(values - exact(X, energy, sign)).max() < 2e-4 * values.max()
    np.testing.assert_allclose(forward.fits(X)[0], values)
    for step, row in zip(1e-6 * np.eye(len(X)), derivatives, strict=True):
        expected = (exact(X + step, energy, sign) - exact(X - step, energy, sign)) / 2e-6
        assert abs(row - expected).max() < 3e-3 * abs(expected).max()


@pytest.mark.parametrize(
    ("fix", "bounds", "J_range"),
    [
        ({}, {}, (0, 1)),
        ({"J": 0.15}, {}, (0.15, 0.15 + 1e-9)),
        ({}, {"J": (0.17, 0.3)}, (0.17, 0.3)),
    ],
)
def test_descent_reaches_the_constrained_minimum(fix, bounds, J_range):
    data = exact(X, ENERGY) + np.random.default_rng(1).normal(0, 0.05, len(ENERGY))
    limits = build_limits(3, Layout(1), fix | {"resolution": 0.05}, bounds)
    found = descend(toy(data, limits=limits), X[None] * 1.02, 60, 1e-4)

    def residuals(free):
        x = np.array([*free[:3], free[3] / free[0], *free[4:6], X[6], *free[6:]])
        return (exact(x, ENERGY) - data) / 0.05

    start = np.delete(X, 6) * [1, 1, 1, X[0], 1, 1, 1, 1, 1]
    ranges = np.array([(-9, 9)] * 3 + [J_range] + [(-9, 9)] * 5).T
    reference = least_squares(residuals, np.clip(start, *ranges), bounds=ranges)
    assert found.chi2[0] == pytest.approx(2 * reference.cost, abs=0.05)
    assert found.x[0, 3] * found.x[0, 0] == pytest.approx(reference.x[3], abs=1e-4)


def test_bounded_quadratics_match_scipy():
    rng = np.random.default_rng(0)
    design, target = (
        rng.normal(size=(50, 12, 8)) * np.geomspace(0.01, 9, 8),
        rng.normal(size=(50, 12)),
    )
    low = rng.choice([-np.inf, -0.5, 0, 0.1], (50, 8))
    high = np.maximum(low, 0) + rng.choice([0.2, np.inf], (50, 8))
    found = minimise(design.mT @ design, np.einsum("nij,ni->nj", design, target), low, high)
    for s, a, b, *bounds in zip(found, design, target, low, high, strict=True):
        np.testing.assert_allclose(s, lsq_linear(a, b, bounds, "bvls").x, atol=1e-6)


def test_limits_in_the_unit_and_on_the_ratio_together_limit_t():
    limits = build_limits(3, Layout(1), {"J": 0.12}, {"J/t": (0.3, 0.4)})
    np.testing.assert_allclose(limits.direct[:, 0], [0.3, 0.4])


def test_the_solver_searches_where_the_shipped_model_does_not_reach():
    limits = build_limits(3, Layout(1), {"J": 0.05, "t": 0.35}, {})
    assert not limits.inside(Solver("holon").ladder(limits, dos=True)[0].box).empty
    assert limits.inside(SEARCH_BOX).empty


@pytest.mark.parametrize(
    ("fix", "bounds", "message"),
    [
        ({"U": 1}, {}, "unknown parameter 'U'"),
        ({"J": np.nan}, {}, "finite"),
        ({"t": np.inf}, {}, "finite"),
        ({}, {"t": (0.5, 0.3)}, "lower to a higher"),
        ({"t": 0}, {}, "t cannot be 0"),
        ({"J": -0.1}, {}, "no t suits"),
        ({"J": 0}, {}, "no t suits"),
        ({"J": 1, "t": 0.1}, {}, "no t suits"),
        ({"J/t": 5}, {}, "J/t cannot be 5"),
        ({"eta": 0.01}, {}, "eta cannot be"),
        ({"resolution": -0.1}, {}, "resolution cannot be"),
        ({"resolution": 30}, {}, "data's own unit"),
        ({"J": 130}, {}, "data's own unit"),
        ({"t": 0.3}, {"t": (0.4, 0.5)}, "t cannot be"),
    ],
)
def test_impossible_limits_are_refused(fix, bounds, message):
    with pytest.raises(InputError, match=message):
        build_limits(3, Layout(1), fix, bounds)


def noisy(noise, seed=0, error=None):
    """Return a curve with that noise, and its clean form."""
    energy = np.linspace(-1.5, 1.5, 400)
    clean = exact(X, energy)
    data = clean + np.random.default_rng(seed).normal(0, noise(clean), len(clean))
    return prepare(Curve(energy, data, error), "hole", None, "eV"), clean


@pytest.mark.parametrize("noise", [lambda y: 0.1 + 0 * y, lambda y: 0.1 * np.sqrt(y)])
def test_noise_is_estimated_whether_constant_or_from_counting(noise):
    curve, clean = noisy(noise)
    ratio = with_estimated_noise(curve, clean, 0).noise / noise(clean)
    np.testing.assert_allclose(np.quantile(ratio, [0.1, 0.9]), 1, atol=0.2)


def test_misfit_is_rare_in_noise_and_seen_below_the_noise():
    cases = [noisy(lambda y: 0.1, seed) for seed in range(200)]
    assert sum(misfit(curve, clean) > 0 for curve, clean in cases) <= 2
    wave = 0.07 * np.sin(4 * cases[0][0].energy)
    sizes = [misfit(curve, clean + wave) for curve, clean in cases]
    assert min(sizes) > 0
    assert np.median(sizes) == pytest.approx(wave.std(), rel=0.1)


@pytest.mark.parametrize("repeats", [5, 20])
def test_repeated_energies_are_no_misfit_in_any_order(repeats):
    energy = np.repeat(np.linspace(-1.5, 1.5, 100), repeats)
    for seed in range(20):
        data = exact(X, energy) + np.random.default_rng(seed).normal(0, 0.1, len(energy))
        order = np.lexsort([data, energy])
        curve, other = (prepare(Curve(energy[o], data[o]), "hole", None, "") for o in (order, ...))
        np.testing.assert_array_equal(curve.intensity, other.intensity)
        assert misfit(curve, exact(X, curve.energy)) == 0


@pytest.mark.parametrize(
    ("gain", "subtracted", "written"),
    [
        (1, 0, np.sqrt),
        (1, 0, lambda n: np.sqrt(np.maximum(n, 1))),
        (1, 0, lambda n: np.sqrt(n).round(2)),
        (1e-3, 0, np.sqrt),
        (1, 0.7, np.sqrt),
    ],
)
def test_root_n_errors_are_taken_at_the_fit(gain, subtracted, written):
    energy = np.linspace(-1.5, 1.5, 400)
    mean = exact(X, energy) + 0.5
    counts = np.random.default_rng(0).poisson(mean)
    given = Curve(energy, gain * (counts - subtracted), gain * written(counts))
    curve = with_estimated_noise(prepare(given, "hole", None, ""), gain * (mean - subtracted), 0)
    np.testing.assert_allclose(curve.noise, gain * np.sqrt(mean), rtol=0.05)


def test_errors_of_a_fixed_percentage_stay_as_given():
    curve, clean = noisy(lambda y: 0.05 * y)
    error = 0.05 * curve.intensity
    curve = prepare(Curve(curve.energy, curve.intensity, error), "hole", None, "")
    noise = with_estimated_noise(curve, clean, 0).noise
    np.testing.assert_array_equal(noise, np.maximum(error, curve.floor))


def test_errors_that_do_not_follow_the_noise_stay_as_given():
    error = np.random.default_rng(1).uniform(0.1, 0.3, 400)
    curve, clean = noisy(lambda y: error, error=error)
    np.testing.assert_array_equal(with_estimated_noise(curve, clean, 0).noise, error)


def test_misfit_within_generous_errors_is_accepted():
    curve, clean = noisy(lambda y: 0.001, error=0.3)
    fit = clean + 0.02 * np.sin(4 * curve.energy)
    assert misfit(curve, fit) == 0
    assert misfit(replace(curve, has_errors=False), fit) > 0


def judge(x, chi2, bias=0.0):
    """Assess minima at which every entry has a deviation of 0.001."""
    curvature = np.tile(1e6 * np.eye(len(X)), (len(x), 1, 1))
    minima = Minima(np.array(x), np.array(chi2), np.zeros_like(x), curvature)
    found = intervals.assess(minima, build_limits(3, Layout(1), {}, {}), 1, np.full(len(X), bias))
    return found, verdict.doubts(
        found, verdict.alternatives(minima, found, 1, Layout(1)), Layout(1)
    )


def test_intervals_propagate_t_and_the_model_error():
    found, doubts = judge([X], [100.0])
    assert not doubts
    assert found.estimates["J/t"].high == pytest.approx(0.4 + 1.96e-3, abs=1e-6)
    assert found.estimates["J"].deviation == pytest.approx(1e-3 * np.hypot(0.4, 0.4), rel=1e-4)
    for name in MAIN:
        value, low, high, deviation, *_ = astuple(found.estimates[name])
        assert [value - low, high - value] == pytest.approx([1.96 * deviation] * 2, rel=1e-4)
    assert found.correlation["t"]["J"] == pytest.approx(0.5**0.5, rel=1e-4)
    biased, _ = judge([X], [100.0], bias=1e3)
    assert biased.estimates["t"].deviation == pytest.approx(2**0.5 * 1e-3, rel=1e-4)


@pytest.mark.parametrize(
    ("worse", "covered", "doubted"), [(1, True, ["tp"]), (6, False, ["tp"]), (20, False, [])]
)
def test_a_rival_minimum_widens_the_interval_or_raises_a_doubt(worse, covered, doubted):
    found, doubts = judge([X, X + 0.3 * np.eye(len(X))[1]], [100.0, 100 + worse])
    assert (found.estimates["tp/t"].high > 0.1) == covered
    assert list(doubts) == doubted
