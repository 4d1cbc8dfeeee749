import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import scba

AUTHORS = json.loads((Path(__file__).parents[1] / "reference/authors_values.json").read_text())
CUPRATE = (-0.34, 0.23, 0.4)
hamiltonians = st.tuples(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.floats(0.05, 1.5))
momenta = st.tuples(st.floats(-2, 2), st.floats(-2, 2))


@pytest.fixture(scope="module")
def cuprate():
    return scba.solve(*CUPRATE, k_mesh=32)


def test_the_authors_spectral_function():
    case = AUTHORS["spectral_function"]
    solution = scba.solve(*case["params"], preset="paper", n_omega=1201)
    values = solution.spectral_function([row["k_over_pi"] for row in case["rows"]])
    at = np.searchsorted(solution.energy, np.array(case["omega"]) - 1e-9)
    assert_allclose(values[:, at], [row["A"] for row in case["rows"]], atol=1e-3, rtol=0)


def test_the_band_is_near_the_authors_roots():
    """Theirs are at η = 0.01 on a q mesh of 32; the solver's tests hold those very roots."""
    rows = AUTHORS["dispersion"]["rows"]
    solution = scba.solve(*AUTHORS["dispersion"]["params"], preset="paper")
    band = solution.band([row["k_over_pi"] for row in rows])
    assert_allclose(band.energy, [row["E"] for row in rows], atol=3e-3, rtol=0)


@given(hamiltonians, momenta)
def test_positive_with_unit_weight_and_the_bare_first_moment(params, k):
    eta, edge = 0.1, 30
    solution = scba.solve(*params, k_mesh=12, eta=eta, window=(-edge, edge))
    points = np.array([k, (0, 0), (1, 0)])
    values, energy = solution.spectral_function(points), solution.energy
    kx, ky = np.pi * points.T
    bare = 4 * params[0] * np.cos(kx) * np.cos(ky) + 2 * params[1] * (
        np.cos(2 * kx) + np.cos(2 * ky)
    )
    tails = 2 * eta / (np.pi * edge)  # of a Lorentzian; they hold twice that share of the moment
    assert values.min() >= 0
    assert_allclose(np.trapezoid(values, energy) + tails, 1, atol=3e-4)
    assert_allclose(np.trapezoid(values * energy, energy), bare * (1 - 2 * tails), atol=2e-3)


@given(hamiltonians, momenta)
def test_lattice_symmetries(params, k):
    x, y = k
    images = [(x, y), (y, x), (-x, y), (x, -y), (x + 1, y + 1), (x - 2, y), (1 - y, 1 + x)]
    values = scba.solve(*params, k_mesh=12, q_mesh=6, eta=0.1).spectral_function(images)
    assert np.ptp(values, axis=0).max() < 1e-3 * values.max()


@given(hamiltonians, st.floats(50, 900))
def test_scaling_with_t(params, t):
    plain = scba.solve(*params, k_mesh=8, eta=0.1, window=(-6, 6), n_omega=121)
    options = {"k_mesh": 8, "eta": 0.1 * t, "window": (-6 * t, 6 * t), "n_omega": 121}
    scaled = scba.solve(*np.multiply(params, t), t=t, unit="meV", **options)
    assert_allclose(scaled.energy, plain.energy * t, atol=1e-9)
    assert_allclose(scaled.dos * t, plain.dos, atol=2e-4)
    assert_allclose(scaled.self_energy("S") / t, plain.self_energy("S"), atol=5e-3)
    assert scaled.band_minimum.energy == pytest.approx(plain.band_minimum.energy * t, rel=1e-4)


@given(hamiltonians, momenta)
def test_a_larger_eta_is_a_lorentzian_convolution(params, k):
    sharp = scba.solve(*params, k_mesh=8, eta=0.05, window=(-25, 25))
    broad = scba.solve(*params, k_mesh=8, eta=0.2, window=(-6, 6))
    kernel = 0.15 / np.pi / ((broad.energy[:, None] - sharp.energy) ** 2 + 0.15**2)
    expected = np.trapezoid(kernel * sharp.spectral_function(k), sharp.energy)
    assert_allclose(broad.spectral_function(k)[0], expected, atol=1e-3)


@pytest.mark.parametrize("fwhm", [0.02, 0.5])
def test_resolution_is_a_gaussian_convolution(fwhm):
    sharp = scba.solve(*CUPRATE, k_mesh=16, window=(-6, 3), n_omega=4501)
    broad = scba.solve(*CUPRATE, k_mesh=16, window=(-3, 1), n_omega=11, resolution=fwhm)
    kernel = 0.5 ** ((2 * (broad.energy[:, None] - sharp.energy) / fwhm) ** 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    assert_allclose(broad.dos, kernel @ sharp.dos, atol=1e-4)
    assert_allclose(
        broad.spectral_function("S")[0], kernel @ sharp.spectral_function("S")[0], atol=3e-4
    )
    assert_allclose(broad.constant_energy(-2.6), broad.spectral_function()[..., 1], atol=1e-4)


def test_the_arpes_axis_starts_at_the_true_minimum():
    params = (-0.5, 0.02, 1.0)
    arpes = scba.solve(*params, k_mesh=32, axis="e-ef", particle="holon", window=(-3, 1))
    hole = scba.solve(*params, k_mesh=32)
    lowest = hole.band_minimum.energy
    assert tuple(hole.band_minimum.k) == (0, 0)
    assert hole.band("S").energy[0] - lowest == pytest.approx(0.27, abs=0.02)
    assert arpes.band().energy.max() == pytest.approx(0, abs=1e-6)
    values = arpes.spectral_function("G")[0]
    assert arpes.energy[values.argmax()] == 0
    assert_allclose(values, -arpes.green("G")[0].imag / np.pi, rtol=1e-6)
    mirrored = scba.solve(*params, k_mesh=32, window=(lowest - 1, lowest + 3), n_omega=len(values))
    assert_allclose(arpes.dos, mirrored.dos[::-1], atol=1e-4)
    binding = scba.solve(*params, k_mesh=32, axis="binding", particle="holon", window=(-1, 3))
    assert_allclose(binding.dos, mirrored.dos, atol=1e-4)


@pytest.mark.parametrize("params", [(0, 0, 0.02), (0, 0, 4), (1.5, -1, 0.3), (-2, 2, 1)])
def test_the_window_holds_the_spectrum(params):
    inside, whole = scba.solve(*params, k_mesh=16).sum_rule
    assert inside > 0.98
    assert whole == pytest.approx(1, abs=2e-3)


def test_a_band_that_fades_has_a_lower_bound_for_its_width():
    solution = scba.solve(0.5, -0.5, 0.2, k_mesh=64)
    band = solution.band("G,X")
    assert band.faded.tolist() == [True, False]
    assert band.well_defined.tolist() == [False, True]
    assert "at least" in scba.summary(solution)


def test_masses_are_the_curvature_of_the_band():
    solution = scba.solve(-0.1, 0.05, 0.5, k_mesh=64)
    minimum, step = solution.band_minimum, 0.04
    assert_allclose(minimum.k, (0.5, 0.5))
    for mass, direction in zip(minimum.masses, minimum.directions, strict=True):
        rise = solution.band(minimum.k + step * direction).energy[0] - minimum.energy
        assert mass == pytest.approx((np.pi * step) ** 2 / (2 * rise), rel=0.03)


def test_a_minimum_between_mesh_points_is_found():
    coarse, fine = (scba.solve(*CUPRATE, k_mesh=size).band_minimum for size in (50, 48))
    assert_allclose(coarse.k, fine.k, atol=2e-3)
    assert coarse.energy == pytest.approx(fine.energy, abs=1e-3)


def test_the_band_ignores_the_spectra_s_eta(cuprate):
    broad = scba.solve(*CUPRATE, k_mesh=32, eta=0.3)
    assert_allclose(broad.band("S").weight, cuprate.band("S").weight)


def test_the_estimate_bounds_the_measured_error():
    solution = scba.solve(*CUPRATE, k_mesh=64, eta=0.1)
    estimated, measured = solution.error(), solution.error(measure=True)
    assert measured.measured and not estimated.measured
    for name in ("dos", "spectral_function", "band_minimum"):
        assert 0.5 < getattr(estimated, name) / getattr(measured, name) < 30


def test_paths_and_names(cuprate):
    path = cuprate.path("g, (0.5,0.25), Γ")
    assert path.labels == ("Γ", "(0.5, 0.25)π", "Γ")
    assert_allclose(path.distance[-1], 2 * np.hypot(0.5, 0.25))
    assert_allclose(path.k[:, 0], 2 * path.k[:, 1])
    assert_allclose(cuprate.green(["X", (0.5, 0.5)]), cuprate.green([(1, 0), (0.5, 0.5)]))


def test_xarray_has_labelled_axes(cuprate):
    whole = cuprate.to_xarray()
    assert_allclose(whole.spectral_function.mean(["kx", "ky"]), cuprate.dos, atol=1e-5)
    assert_allclose(whole.green.sel(kx=0.5, ky=0.25), cuprate.green((0.5, 0.25))[0])
    along = cuprate.to_xarray(cuprate.path("G,S"))
    assert along.spectral_function.dims == ("k", "energy")
    assert along.qp_energy[-1] == pytest.approx(cuprate.band_minimum.energy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "eV"}, "need the value of t"),
        ({"t": 0.35}, "give its unit"),
        ({"t": -1, "unit": "eV"}, "t must be positive"),
        ({"axis": "kinetic"}, "unknown axis"),
        ({"resolution": -1}, "resolution must be"),
        ({"window": (2, 1)}, "lower to a higher"),
        ({"preset": "best"}, "unknown preset"),
        ({"k_mseh": 8}, "no keyword 'k_mseh'"),
        ({"omega_min": -3}, "no keyword 'omega_min'.* window"),
        ({"particle": "muon"}, "holon or electron"),
        ({"Jp": [0, 0.1]}, "one number"),
        ({"Jp": 0.3}, "unstable"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(scba.InputError, match=message):
        scba.solve(*CUPRATE, **options)


def test_too_large_a_request_is_refused_with_its_size():
    solution = scba.solve(*CUPRATE, k_mesh=512, eta=0.5, n_omega=100_001)
    with pytest.raises(scba.InputError, match=r"262,144 momenta.* needs [\d,.]+ GB"):
        solution.green()
