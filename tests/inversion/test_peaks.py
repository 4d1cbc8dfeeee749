"""Tables of peak positions: how they are read, and whole fits of simulated ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import voigt_profile

import scba
import surrogate
from scba import InputError
from scba_cli.invert import main
from surrogate.inversion.dispersion import _usable_rows
from surrogate.inversion.limits import build_limits
from surrogate.inversion.parameters import POLISH_BOX, Layout
from surrogate.inversion.peaks import Ridge
from surrogate.inversion.sources import Source

FILES = Path(__file__).parent / "files"
TRUTH = {"t": 0.35, "tp": -0.12, "tpp": 0.08, "J": 0.14}


def test_symmetrised_peaks_count_once():
    peaks = surrogate.read_peaks(FILES / "peaks.csv")
    k = np.vstack([peaks.k, peaks.k, -peaks.k[:, ::-1], 2 - peaks.k])
    many = surrogate.Peaks(k, np.tile(peaks.energy, 4), np.tile(peaks.error, 4))
    *once, _ = _usable_rows(peaks, "eV")
    *found, account = _usable_rows(many, "eV")
    np.testing.assert_equal(found, once)
    assert len(found[0]) == 16 and "48 more left out as copies" in account


def test_the_command_fits_a_table_of_peaks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--dispersion --axis binding --resolution 0.03 --fix t=0.35 --prior J=0.14+-0.005"
    outputs = "--json fit.json --plot fit.png -o fit.csv"
    run = CliRunner().invoke(main, [str(FILES / "peaks.csv"), *options.split(), *outputs.split()])
    assert run.exit_code == 0, run.output
    saved = json.loads(Path("fit.json").read_text())
    assert saved["verdict"] == "ok" and saved["priors"] == {"J": [0.14, 0.005]}
    for name, value in TRUTH.items():
        assert saved["parameters"][name]["low"] <= value <= saved["parameters"][name]["high"]
    assert saved["limits"]["J/t"] == pytest.approx([0.1, 1.4]) and saved["version"] in run.output
    assert saved["band"]["top"]["value"] == pytest.approx(0, abs=0.015)
    assert 0.004 < scba.read_table("fit.csv").column("residual").std() < 0.012


def test_the_interval_of_a_free_t_follows_its_valley_beyond_the_parabola():
    peaks = surrogate.read_peaks(FILES / "peaks.csv")
    fit = surrogate.invert_dispersion(peaks, axis="binding", fix={"J": 0.14, "eta": 0.08})
    t = fit.parameters["t"]
    assert "t" in fit.unconstrained and t.low < TRUTH["t"] < t.high
    assert t.high > t.value + 3 * t.deviation


def test_a_stray_peak_makes_a_poor_fit_and_is_named():
    peaks = surrogate.read_peaks(FILES / "peaks.csv")
    peaks = replace(peaks, energy=-peaks.energy - 0.1 * (np.arange(16) == 5))
    fit = surrogate.invert_dispersion(peaks, axis="e-ef", fix={"t": 0.35, "J": 0.14})
    assert fit.verdict == "poor-fit" and "k = (0.5, 0.5)" in fit.reasons[0]


def test_the_ridge_is_the_lowest_visible_maximum_with_its_derivatives():
    def spectra(ratios, omega, eta=0.05, sigma=0.0):
        lower = np.array([[0.15], [0.001]]) * voigt_profile(omega + 1 - ratios[0], sigma, eta)
        return lower + voigt_profile(omega + 0.3 - ratios[2], sigma, eta)

    def exact(x):
        omega = np.arange(-1.4, 0.3, 2e-5)
        values = spectra(x[1:4], omega, 0.05 + x[4] / 2, x[6] ** 0.5 / 2.35482 / x[0])
        return x[5] - x[0] * omega[[values[0, omega < -0.9].argmax(), values[1].argmax()]]

    omega, x = np.linspace(-8, 10, 901), np.array([0.4, -0.2, 0.1, 0.4, 0.1, 0.3, 0.01])
    source = Source(
        lambda p, k: np.array([spectra(r, omega) for r in p]), omega, 0.05, POLISH_BOX, 0
    )
    limits = build_limits(3, Layout(0), {}, {})
    ridge = Ridge(source, limits, np.zeros((2, 2)), exact(x) + [1, 0], np.ones(2), -1)
    np.testing.assert_allclose(ridge.fits(x)[0], exact(x), atol=2e-5)
    slopes = [(exact(x + step) - exact(x - step))[0] / 0.01 for step in 0.005 * np.eye(7)]
    np.testing.assert_allclose(ridge.measure(x[None]).gradient[0], slopes, rtol=0.05, atol=2e-3)


@pytest.mark.parametrize(
    ("header", "has_error"),
    [
        ("", True),
        ("kx,ky,E (eV),dE (eV)", True),
        ("kx,ky,E,ΔE", True),
        ("kx (pi/a),ky (π/a),peak,sigma", True),
        ("k_x,k_y,E (meV),width_err", False),
    ],
)
def test_the_columns_of_peaks_are_found(tmp_path, header, has_error):
    (tmp_path / "a.csv").write_text(f"{header}\n0,1,5,2\n0,2,6,2\n\n3,4,7,2\n", "utf-8")
    peaks = surrogate.read_peaks(tmp_path / "a.csv")
    assert peaks.k.tolist() == [[0, 1], [0, 2], [3, 4]] and peaks.energy.tolist() == [5, 6, 7]
    assert (peaks.error is not None) == has_error


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("kx (1/Å),ky (1/Å),E,err", "in π/a"),
        ("kx,ky,E (eV),err (meV)", "eV and meV"),
        ("kx,ky,E_eV,err_meV", "eV and meV"),
        ("kx,ky,E,error (%)", "no standard deviation"),
        ("kx,ky,energy,error (meV)", "states no unit"),
    ],
)
def test_peaks_in_other_units_are_refused(tmp_path, header, message):
    (tmp_path / "a.csv").write_text(f"{header}\n0,1,5,2\n0,2,6,2\n", "utf-8")
    with pytest.raises(InputError, match=message):
        surrogate.read_peaks(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (5, {"error": 0.01}, "give 1 more, or fix"),
        (7, {}, "or their errors"),
        (9, {"error": 0}, "positive"),
        (9, {"error": [1, 2]}, "got shapes"),
        (9, {"fix": {"shirley": 0}}, "unknown parameter"),
        (9, {"fix": {"skew": 0.3}}, "cannot fit an envelope"),
    ],
)
def test_peaks_that_cannot_be_fitted_are_refused(count, options, message):
    k = np.linspace([0, 0], [1, 1], count)
    with pytest.raises(InputError, match=message):
        surrogate.invert_dispersion(k, k[:, 0] ** 2, axis="binding", **options)
