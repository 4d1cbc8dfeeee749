"""Further exchanges, anisotropy, three-site hopping, the phonon and the electron."""

import math
from dataclasses import replace
from pathlib import Path

import direct_sum
import numpy as np
import pandas
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from random_cases import case

import scba
from scba.solver.hole import Hole
from scba.solver.kernels.filters import build
from scba.solver.self_energy import SelfEnergy

REFERENCE = np.load(Path(__file__).parents[1] / "reference" / "extended.npz")
CUPRATE = {"tp": -0.34, "tpp": 0.23, "J": 0.4}
COARSE = scba.Settings(12, 12, 0.1, 0.1, -8, 8, 401, particle="electron")
PARTICLES = ("holon", "electron")


def error(values, expected):
    """The largest error of any curve, over its own peak."""
    return (np.abs(values - expected).max(axis=-1) / expected.max(axis=-1)).max()


@pytest.mark.parametrize("particle", PARTICLES)
def test_the_reference_spectra(particle):
    omega = REFERENCE["omega"]
    settings = scba.Settings(32, 32, 0.1, 0.1, omega[0], omega[-1], len(omega), particle=particle)
    points = pandas.DataFrame(REFERENCE["params"], columns=REFERENCE["names"])
    result = scba.spectra(points, settings, REFERENCE["k"])
    assert error(result.dos, REFERENCE[f"{particle}_dos"]) < 5e-4
    assert error(result.spectral_function, REFERENCE[f"{particle}_spectral_function"]) < 2e-3


@pytest.mark.parametrize(
    ("size", "ising", "phonon_energy", "ratio"),
    [(6, 0.4, 0.0517, 6), (8, 1e-3, 0.237, 2), (4, 1, 0.731, 1), (6, 0.02, 0.05, 10)],
)
def test_every_term_agrees_with_a_direct_sum(size, ising, phonon_energy, ratio):
    rng = np.random.default_rng(size)
    tp, tpp, three_site = rng.uniform([-0.6, -0.6, 0], [0.6, 0.6, 2])
    J, k = rng.uniform(0.4, 0.8), rng.uniform(-2, 2, 2)
    exchanges = J * rng.uniform(-0.3, [0.1, 0.05, 0.6])
    phonon = ratio * phonon_energy, phonon_energy
    model = direct_sum.Model(
        tp, tpp, J, *exchanges, rng.uniform(0.8, 1.3), ising, three_site, *phonon
    )
    settings = scba.Settings(size, size, 0.1, 0.1, -8, 8, 201)
    on_mesh, off_mesh = (
        direct_sum.spectra(model, size, size, 0.1, settings.omega, step=0.01, through=through)
        for through in ((0, 0), k)
    )
    momenta = np.vstack([2 * direct_sum.mesh(size) / size, k + 2 * direct_sum.mesh(size) / size])
    for particle in PARTICLES:
        result = scba.spectra(model._asdict(), replace(settings, particle=particle), momenta)
        assert error(result.dos[0], on_mesh[particle].mean(axis=0)) < 5e-4
        expected = np.vstack([on_mesh[particle], off_mesh[particle]])
        assert error(result.spectral_function[0], expected) < 2e-3


def test_the_ising_limit_is_a_continued_fraction():
    J, settings = 0.3, scba.Settings(8, 8, 0.05, 0.05, -5, 5, 501)
    green = 0
    for level in range(80, -1, -1):
        green = 1 / (settings.omega + 0.05j - 2 * J * level - 4 * green)
    result = scba.spectra({"J": J, "ising": 1}, settings, [(0.3, 0.1)])
    assert error(np.vstack([result.dos, result.spectral_function[0]]), -green.imag / np.pi) < 5e-4


@pytest.mark.parametrize(("g", "energy"), [(0.2, 0.313), (0.5, 0.1), (0.5, 0.05), (2, 1)])
def test_a_hole_at_rest_has_the_poisson_ladder(g, energy, monkeypatch):
    """No parameter turns t off, so the magnons' coefficients are set to zero."""
    monkeypatch.setattr(
        "scba.solver.magnons.build",
        lambda places, depth, coefficients, *rest: build(places, depth, 0 * coefficients, *rest),
    )
    settings = scba.Settings(4, 4, 0.02, 0.02, -7, 7, 2001)
    dos = scba.spectra({"J": 1, "phonon_coupling": g, "phonon_energy": energy}, settings).dos[0]
    S, n = (g / energy) ** 2, np.arange(400)
    weights = np.exp(n * math.log(S) - S - np.array([math.lgamma(m + 1) for m in n]))
    green = (weights / (settings.omega[:, None] + 0.02j - (n - S) * energy)).sum(axis=1)
    assert error(dos, -green.imag / np.pi) < 1e-3


@pytest.mark.parametrize("seed", range(8))
def test_the_electron_is_positive_with_unit_weight(seed):
    eta, edge = 0.15, 60
    settings = scba.Settings(8, 8, eta, eta, -edge, edge, 4001, particle="electron")
    result = scba.spectra(case(seed, True)[0], settings, [(0, 0), (1, 1), (0.37, -1.2), (0.3, 0.7)])
    curves = np.vstack([result.dos, result.spectral_function[0]])
    assert curves.min() >= 0
    assert_allclose(np.trapezoid(curves, settings.omega) + 2 * eta / (np.pi * edge), 1, atol=1e-3)


def test_the_electron_s_weight_is_near_that_of_exact_diagonalisation():
    """Below ω = −t on the 4×4 t-J cluster at J = 0.4; the holon has 0.146 at both G and M."""
    hole = scba.solve(J=0.4, k_mesh=64, eta=0.1, particle="electron", window=(-8, -1))
    weights = np.trapezoid(hole.spectral_function("G,M,(0.5,0),(1,0.5),S"), hole.energy)
    assert_allclose(weights, [0.269, 0.027, 0.465, 0.323, 0.412], atol=0.035)


@pytest.mark.parametrize(
    "term",
    [{name: 1e-6} for name in ("Jp", "Jpp", "Jc", "three_site")]
    + [{"Zc": 1 + 1e-6}, {"ising": 1e-9}, {"phonon_coupling": 1e-4, "phonon_energy": 0.2}],
    ids=str,
)
def test_each_term_is_continuous_at_its_default(term):
    plain, near = (
        scba.spectra(CUPRATE | more, COARSE, [(0, 0), (0.9, 0.8)]) for more in ({}, term)
    )
    assert error(near.dos, plain.dos) < 5e-4
    assert error(near.spectral_function, plain.spectral_function) < 1e-3


def test_three_site_hopping_shifts_the_other_hoppings():
    shifted = scba.spectra((-0.34 + 0.2, 0.23 + 0.1, 0.4), COARSE).dos
    assert error(scba.spectra(CUPRATE | {"three_site": 1}, COARSE).dos, shifted) < 1e-4


def test_the_magnons_of_lanthanum_cuprate():
    """In meV, with the exchanges of Coldea et al., Phys. Rev. Lett. 86, 5377 (2001)."""
    magnet = scba.Hamiltonian(J=138.3, Jp=2, Jpp=2, Jc=38, Zc=1.18)
    assert_allclose(magnet.magnons(np.array([(-1, 1), (0, 0)]).T).omega, [317, 290], atol=1)


def test_points_go_by_name():
    expected = scba.spectra(scba.Hamiltonian(-0.3, 0, 0.4, Jp=0.05), COARSE)
    assert (expected.names, expected.fixed) == (("tp", "tpp", "J"), {"Jp": 0.05})
    table = pandas.DataFrame({"J'": [0.05], "note": "x", "j": 0.4, "t″": 0, "t'": -0.3})
    for points in ({"Jp": 0.05, "J": 0.4, "tp": -0.3}, [{"J": 0.4, "jp": 0.05, "tp": -0.3}], table):
        assert_array_equal(scba.spectra(points, COARSE).dos, expected.dos)


def test_no_column_that_names_a_parameter_is_ignored(tmp_path):
    labels = ["J/t", "t''", "$t'$", "g", "Ω (t)", "$J_c$", "Jp_over_t", "t"]
    table = pandas.DataFrame([[0.4, 0, -0.3, 0.2, 0.1, 0.05, 0.01, 1]], columns=labels)
    table.to_csv(tmp_path / "points.csv", index=False)
    expected = scba.Hamiltonian(-0.3, 0, 0.4, 0.01, 0, 0.05, phonon_coupling=0.2, phonon_energy=0.1)
    named = pandas.DataFrame([expected.shown()]).iloc[:, ::-1]
    from_file = scba.read_points(tmp_path / "points.csv").points
    for points in (table, from_file, named.itertuples(index=False), xarray.DataArray(named)):
        assert scba.Hamiltonian.of(scba.Hamiltonian.points(points)) == expected


@pytest.mark.parametrize(
    ("label", "message"), [("Jc in meV", "not meV"), ("Jp_K", "not K"), ("t", "t that is not 1")]
)
def test_columns_in_other_units_are_refused(label, message, tmp_path):
    table = pandas.DataFrame([CUPRATE | {label: 0.05}])
    table.to_csv(tmp_path / "points.csv", index=False)
    for read in (lambda: scba.spectra(table), lambda: scba.read_points(tmp_path / "points.csv")):
        with pytest.raises(scba.InputError, match=message):
            read()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"Jp": 0.16}, "unstable: its ordered moment vanishes"),
        ({"Jp": 0.21, "ising": 0.9}, "unstable: a magnon has gone soft"),
        ({"Jpp": 0.11}, "unstable: a magnon has gone soft"),
        ({"Jc": 0.8}, "unstable: Jc must be below 2J"),
        ({"Jp": -0.5}, "at least −J"),
        ({"ising": [0.5, 1.1]}, r"ising must be at least 0 and at most 1; .*\(point 2\)"),
        ({"phonon_coupling": 0.1}, "needs a phonon_energy"),
        ({"phonon_coupling": 0.1, "phonon_energy": 0.04}, "at least 0.05 t"),
        ({"phonon_coupling": 1.1, "phonon_energy": 0.1}, "at most 10 times"),
        ({"Jq": 0.1}, "unknown parameter 'Jq'"),
        ({"Jp": [0, 0, 0], "Jc": [0, 0]}, "one for each point"),
    ],
)
def test_refusals_come_before_any_work(terms, message, monkeypatch):
    monkeypatch.delattr("scba.solver.batch.Hole")
    with pytest.raises(scba.InputError, match=message):
        scba.spectra(CUPRATE | terms)


def count_solves(monkeypatch):
    meshes = []
    monkeypatch.setattr(
        "scba.solver.hole.SelfEnergy", lambda h, m, *a: meshes.append(m) or SelfEnergy(h, m, *a)
    )
    return meshes


def test_a_cut_through_a_cuprate_needs_no_further_solve(monkeypatch):
    hole = scba.solve(**CUPRATE, axis="e-ef")
    meshes = count_solves(monkeypatch)
    hole.spectral_function(np.random.default_rng(0).uniform(-1, 1, (200, 2)))
    assert not meshes


@pytest.mark.parametrize(
    ("terms", "size", "eta", "solves"),
    [
        (CUPRATE, 64, 0.1, 1),
        (CUPRATE | {"ising": 0.1, "phonon_coupling": 0.3, "phonon_energy": 0.2}, 32, 0.2, 1),
        (CUPRATE, 32, 0.12, 2),  # a finer mesh
        ({"tp": 2, "tpp": -1, "J": 0.4}, 32, 0.02, 9),  # Σ has decayed, but G goes around
    ],
)
def test_interpolated_momenta_agree_with_their_own_solves(terms, size, eta, solves, monkeypatch):
    settings = scba.Settings(size, size, eta, eta, -14, 10, 1201, particle="electron")
    k = np.vstack([np.random.default_rng(1).uniform(-2, 2, (7, 2)), (0.3, 0.7 + 1e-5)])
    meshes = count_solves(monkeypatch)
    values = -Hole(scba.Hamiltonian(**terms), settings).green(k, settings.omega).imag
    assert len(meshes) - solves in (0, solves > 2)  # a finer mesh may be tried in vain
    monkeypatch.setattr("scba.solver.hole._SMALLEST_MESH", 9999)
    exact = -Hole(scba.Hamiltonian(**terms), settings).green(k, settings.omega).imag
    assert error(values, exact) < 1e-3
