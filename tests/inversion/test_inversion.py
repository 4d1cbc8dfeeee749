"""Whole fits, through the Python call and the command."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy.ndimage import gaussian_filter1d

import scba
import surrogate
from scba.support.lock import sole_writer
from scba_cli.invert import main
from surrogate.inversion import climb, sources

TRUTH = {"t": 0.35, "tp": -0.11, "tpp": 0.08, "J": 0.14}
RATIOS = [TRUTH[name] / TRUTH["t"] for name in ("tp", "tpp", "J")]
OFFSET, RESOLUTION = 0.7, 0.04
PLAIN = {"axis": "binding", "particle": "holon", "effects": "none"}


def measure(k=None):
    """Return binding energies and curves with 1% noise, solved directly at η = 0.1."""
    spectra = scba.spectra(RATIOS, scba.Settings(128, 128, 0.1, 0.1, -6, 6, 1201), k)
    clean = spectra.dos if k is None else spectra.spectral_function[0]
    clean = gaussian_filter1d(clean, RESOLUTION / 2.3548 / TRUTH["t"] / 0.01)[:, ::4]
    energy = OFFSET + TRUTH["t"] * spectra.omega[::4]
    noise = np.random.default_rng(0).normal(0, 0.01, clean.shape) * clean.max(axis=1)[:, None]
    return energy, 500 * (clean + noise) + 40 + 5 * energy


def assert_recovers_truth(fit):
    assert fit.verdict == "ok", fit.reasons
    for name, value in TRUTH.items():
        estimate = fit.parameters[name]
        assert abs(estimate.value - value) <= 3.5 * estimate.deviation + 1e-12 < 0.02


@pytest.fixture(scope="module")
def dos():
    energy, (intensity,) = measure()
    return energy, intensity


@pytest.fixture(scope="module")
def fit(dos):
    return surrogate.invert(*dos, **PLAIN, resolution=RESOLUTION)


def test_a_noisy_dos_gives_back_its_parameters(fit):
    assert_recovers_truth(fit)
    expected = {"offset": OFFSET, "intensity": 500 * TRUTH["t"], "slope": 5, "broadening": 0.035}
    for name, value in expected.items():
        assert abs(fit.parameters[name].value - value) < 3.5 * fit.parameters[name].deviation
    assert fit.polished and fit.parameters["resolution"].fixed


def test_root_n_errors_on_a_few_counts_give_the_truth():
    curve = surrogate.read_curve(Path(__file__).parent / "files" / "root_n_errors.csv")
    fit = surrogate.invert(curve, **PLAIN)
    assert fit.verdict != "poor-fit", fit.reasons
    for name, value in {"t": 0.35, "tp": -0.12, "tpp": 0.08, "J": 0.14}.items():
        assert abs(fit.parameters[name].value - value) < 3 * fit.parameters[name].deviation < 0.1


def test_a_clean_spectrum_is_fitted_to_the_solvers_accuracy():
    spectrum = scba.spectra(RATIOS, scba.preset("lorentzian"))
    fit = surrogate.invert(spectrum.omega, spectrum.dos[0], axis="hole", unit="t")
    found = [fit.ratios[name].value for name in ("tp/t", "tpp/t", "J/t")]
    assert fit.verdict == "ok"
    assert np.mean((np.array(found) - RATIOS) ** 2) < 1e-7


def test_the_polish_follows_a_minimum_out_of_the_shipped_models_box():
    spectrum = scba.spectra([-0.3, 0.2, 0.16], scba.preset("lorentzian"))
    fit = surrogate.invert(spectrum.omega, spectrum.dos[0], axis="hole", resolution=0)
    assert fit.verdict == "ok"
    assert fit.ratios["J/t"].value == pytest.approx(0.16, abs=1e-3)


def test_peaks_that_are_too_sharp_are_named():
    spectrum = scba.spectra(RATIOS, scba.preset("lorentzian", eta=0.03))
    fit = surrogate.invert(spectrum.omega, spectrum.dos[0], axis="hole", resolution=0)
    assert fit.verdict == "poor-fit" and "sharper" in fit.reasons[-1]


def test_axis_unit_scale_and_order_do_not_matter(dos, fit):
    order = np.random.default_rng(0).permutation(len(dos[0]))
    axis = xr.Variable("eV", 2500 - 1000 * dos[0][order], {"units": "meV"})
    array = xr.DataArray(1e-12 * dos[1][order], {"eV": axis})
    other = surrogate.invert(array, **PLAIN | {"axis": "e-ef"}, resolution=1000 * RESOLUTION)
    assert other.unit == "meV"
    for name in TRUTH:
        a, b = fit.parameters[name], other.parameters[name]
        np.testing.assert_allclose([b.low, b.high], [1000 * a.low, 1000 * a.high], atol=0.02)
    assert other.parameters["offset"].value == pytest.approx(2500 - 1000 * OFFSET, abs=10)


def test_the_command_fits_a_window_with_J_fixed(dos, tmp_path):
    table = np.column_stack([*dos, np.full(len(dos[0]), 2.0)])[::-1]
    np.savetxt(tmp_path / "c.csv", table, delimiter=";", header="BE (eV);counts;error")
    arguments = [
        "--axis",
        "hole",
        "--window",
        "-0.8",
        "1.5",
        "--fix",
        "J=0.14",
        "--bound",
        "tp/t=:0",
    ]
    outputs = ["--json", str(tmp_path / "fit.json"), "--plot", str(tmp_path / "fit.png")]
    run = CliRunner().invoke(main, [str(tmp_path / "c.csv"), *arguments, *outputs])
    assert run.exit_code == 0, run.output
    assert "error from column 3" in run.output and "Verdict: ok" in run.output
    saved = json.loads((tmp_path / "fit.json").read_text())
    assert saved["particle"] == "holon" and "holon's spectrum" in run.output
    assert saved["parameters"]["J"]["low"] == pytest.approx(0.14, rel=1e-12)
    assert saved["parameters"]["J"]["fixed"] and not saved["ratios"]["J/t"]["fixed"]
    assert saved["parameters"]["t"]["value"] == pytest.approx(TRUTH["t"], rel=0.02)
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("option", "name"), [("--json", "a.csv"), ("--plot", "a.png")])
def test_outputs_replace_only_their_own_kind(dos, fit, tmp_path, monkeypatch, option, name):
    fits = []
    monkeypatch.setattr(surrogate, "invert", lambda *a, **o: fits.append(fit) or fit)
    path, save = tmp_path / name, fit.save if option == "--json" else fit.plot
    np.savetxt(tmp_path / "b.csv", np.column_stack(dos))
    path.write_text("1,2\n")

    def run(*more):
        arguments = ["--axis", "hole", option, str(path), str(tmp_path / "b.csv"), *more]
        return CliRunner().invoke(main, arguments)

    assert "exists and is not" in run().output
    with pytest.raises(scba.InputError, match="exists and is not"):
        save(path)
    with sole_writer(path):
        assert "another fit is writing" in run("--overwrite").output
    assert not fits and path.read_text() == "1,2\n"
    assert run("--overwrite").exit_code == run().exit_code == 0
    assert path.stat().st_size > 1000


def test_edcs_are_fitted_jointly(monkeypatch):
    monkeypatch.setattr(climb, "SHARP", climb.Effort(256, ((8, 4), (3, 30))))  # to be quick
    k = [(0.5, 0.5), (1, 0)]
    energy, curves = measure(k)
    fit = surrogate.invert(energy, curves * [[1], [30]], **PLAIN, k=k, resolution=RESOLUTION)
    assert_recovers_truth(fit)
    ratio = fit.parameters["intensity2"].value / fit.parameters["intensity1"].value
    assert ratio == pytest.approx(30, rel=0.05)
    assert len(fit.plot().axes) == 4


def test_a_value_at_a_bound_is_not_ok(dos):
    fit = surrogate.invert(*dos, **PLAIN, resolution=RESOLUTION, bounds={"J": (0.143, 1)})
    assert fit.parameters["J"].at_bound
    assert (fit.verdict, fit.unconstrained) == ("unconstrained", ["J"])


def test_errors_far_below_the_scatter_make_a_poor_fit(dos):
    fit = surrogate.invert(*dos, **PLAIN, error=0.5, resolution=RESOLUTION)
    assert fit.verdict == "poor-fit" and "times the given errors" in fit.reasons[0]


@pytest.mark.parametrize(
    ("shape", "verdict", "reason"),
    [
        ("flat", "poor-fit", "straight line"),
        ("noise", "poor-fit", "straight line"),
        ("gaussian", "unconstrained", "uncertain"),
        ("mirrored", "poor-fit", "not noise"),
    ],
)
def test_other_curves_are_not_ok(dos, tmp_path, shape, verdict, reason):
    energy, noise = dos[0], np.random.default_rng(1).normal(0, 0.01, len(dos[0]))
    curves = {"flat": 0 * energy, "noise": noise, "mirrored": dos[1][::-1]}
    curves["gaussian"] = np.exp(-(((energy - 0.5) / 0.3) ** 2)) + noise
    fit = surrogate.invert(energy, curves[shape], **PLAIN)
    assert fit.verdict == verdict and reason in str(fit)
    fit.save(tmp_path / "fit.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Missing option '--axis'"),
        ("--axis hole", "2 blocks"),
        ("--axis hole --block 1 --json c.csv", "c.csv"),
        ("--axis hole --block 1 --json c.csv --overwrite", "already used"),
        ("--axis hole --block 1 --json a.png --plot a.png", "already used"),
        ("--axis hole --block 1 --plot fit.doc", "doc"),
        ("--axis hole --block 1 --fix J=0,13", "NAME=VALUE"),
        ("--axis hole --block 1 --fix J=1 --fix J=2", "only once"),
        ("--axis hole --block 1 -o fit.txt", ".csv or .nc"),
        ("--axis hole --block 1 -o c.csv", "already used"),
        ("--axis hole --block 1 --prior J=0.1", "NAME=MEAN+-SD"),
        ("--axis hole --block 1 --prior J=140+-5", "data's own unit"),
        ("--axis hole --block 1 --window 0 1 --window 0 2", "one for each of 1"),
        ("--axis hole --block 1 --lattice 3.8", "are for cuts"),
        ("--axis hole --block 1 --cut G,M --k S", "--k does not go with --cut"),
        ("--axis hole --block 1 --cut G,M --k-unit pi", "no cut"),
        ("--axis hole --block 1 --dispersion --window 0 1", "--window does not go with"),
        ("--axis hole --block 1 --dispersion", "columns kx, ky"),
        ("--axis hole --block 1 --block 2 --k 0,0", "one --k for each"),
    ],
)
def test_the_command_refuses_bad_input_before_fitting(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources.Solver, "ladder", None)
    text = 2 * ("E,counts\n" + "".join(f"{i / 10},{i % 7}\n" for i in range(30)) + "\n")
    (tmp_path / "c.csv").write_text(text)
    run = CliRunner().invoke(main, ["c.csv", *arguments.split()])
    assert isinstance(run.exception, SystemExit) and run.exit_code and message in run.output
    assert (tmp_path / "c.csv").read_text() == text
