import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import direct_sum
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scba
from scba.solver.hole import Hole
from scba.solver.kernels.interpolation import NODES, weights
from scba.solver.mesh import mesh
from scba.solver.self_energy import SelfEnergy

REFERENCE = Path(__file__).parents[1] / "reference"
AUTHORS = json.loads((REFERENCE / "authors_values.json").read_text())
CUPRATE = (-0.34, 0.23, 0.4)


def random_points(count, seed):
    return np.random.default_rng(seed).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (count, 3))


@pytest.mark.parametrize(("name", "tolerance"), [("paper", 1e-3), ("lorentzian", 1e-4)])
def test_dos_matches_the_reference(name, tolerance):
    reference = np.load(REFERENCE / f"dos_{name}.npz")
    result = scba.spectra(reference["params"], scba.preset(name))
    assert_allclose(result.omega, reference["W"], atol=1e-12)
    assert_allclose(result.dos, reference["dos"], atol=tolerance, rtol=0)


def test_refine_buys_accuracy():
    reference = np.load(REFERENCE / "dos_paper.npz")
    errors = [
        np.abs(
            scba.spectra(reference["params"][2], scba.Settings(refine=r)).dos - reference["dos"][2]
        )
        for r in (1, 2)
    ]
    assert errors[1].max() < errors[0].max() / 5


def test_the_authors_energies_and_dos():
    rows = AUTHORS["energy_at_half_pi"]
    result = scba.spectra([row["params"] for row in rows])
    assert_allclose(result.qp_energy, [row["E"] for row in rows], atol=3e-4, rtol=0)
    dos = scba.spectra(AUTHORS["dos"]["params"]).dos[0]
    assert_allclose(dos[[0, -1]], AUTHORS["dos"]["values"], atol=1e-5, rtol=0)


def test_the_authors_roots():
    rows = AUTHORS["dispersion"]["rows"]
    hole = Hole(scba.Hamiltonian(*AUTHORS["dispersion"]["params"]), scba.Settings(final_eta=0.01))
    energy, weight, _ = hole.lowest_roots(np.array([row["k_over_pi"] for row in rows]), 6)
    assert_allclose(energy, [row["E"] for row in rows], atol=3e-4, rtol=0)
    assert_allclose(weight, [row["Z"] for row in rows], atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("name", "rms", "largest"), [("paper", 6e-5, 4e-3), ("lorentzian", 1e-5, 1e-4)]
)
def test_the_default_step_is_converged(name, rms, largest):
    points, settings = random_points(8, seed=2), scba.preset(name)
    error = (
        scba.spectra(points, settings).dos - scba.spectra(points, replace(settings, refine=2.5)).dos
    )
    assert np.sqrt((error**2).mean(axis=1)).mean() < rms
    assert np.abs(error).max() < largest


@pytest.mark.parametrize(
    ("params", "k_mesh", "q_mesh", "eta", "final_eta", "step", "k"),
    [
        ((-0.3, 0.2, 0.4), 8, 8, 0.1, 0.1, 0.01, (0.13, 0.41)),
        ((-0.3, 0.2, 0.01), 8, 8, 0.1, 0.1, 0.002, (0.13, 0.13)),
        ((0.3, 0.2, 0.05), 10, 10, 0.1, 0.1, 0.005, (0.5, 0.5)),
        ((0.3, -0.2, 2.0), 12, 4, 0.1, 0.1, 0.01, (0.1, 0.0)),
        ((1.5, -1.0, 0.7), 6, 6, 0.3, 0.3, 0.02, (1 / 6, 1 / 6)),
        ((0.0, 0.0, 0.3), 4, 4, 0.05, 0.05, 0.004, (1.3, -2.2)),
        ((0.1, 0.0, 0.3), 12, 6, 0.02, 0.1, 0.002, (0.3, 1 / 3)),
        ((-0.1, 0.3, 0.5), 36, 6, 0.2, 0.05, 0.02, (-0.77, 0.9)),
    ],
)
def test_agrees_with_a_direct_sum_on_and_off_the_mesh(
    params, k_mesh, q_mesh, eta, final_eta, step, k
):
    settings = scba.Settings(k_mesh, q_mesh, eta, final_eta, -8, 8, 201)
    n = np.arange(k_mesh) * 2 / k_mesh
    on_mesh = np.stack(np.meshgrid(n, n, indexing="ij"), axis=-1).reshape(-1, 2)
    result = scba.spectra(params, settings, np.vstack([k, on_mesh]))

    def direct(size, through):
        options = {"step": step, "final_eta": final_eta, "through": through}
        model = direct_sum.Model(*params)
        return direct_sum.spectra(model, size, q_mesh, eta, settings.omega, **options)["holon"]

    expected = direct(k_mesh, (0, 0))
    assert_allclose(result.dos[0], expected.mean(axis=0), atol=3e-4, rtol=0)
    tolerance = {"atol": 1e-3 * expected.max(), "rtol": 0}
    assert_allclose(result.spectral_function[0, 1:], expected, **tolerance)
    assert_allclose(result.spectral_function[0, 0], direct(q_mesh, k)[0], **tolerance)


def test_the_quasiparticle_agrees_with_a_direct_sum():
    energies = np.arange(-9, -2, 0.002)
    solved = direct_sum.march(direct_sum.Model(*CUPRATE), 8, 8, 0.02, energies)
    sigma = solved.sigma[:, 2 * 8 + 2]
    gap = energies - solved.bare[2 * 8 + 2] - sigma.real
    n = np.argmax(gap > 0)
    root = np.interp(0, gap[n - 1 : n + 1], energies[n - 1 : n + 1])
    result = scba.spectra(CUPRATE, scba.Settings(8, 8, 0.02, 0.02))
    assert result.qp_energy[0] == pytest.approx(root, abs=2e-5)
    slope = np.interp(root, energies, np.gradient(gap, energies))
    assert result.qp_weight[0] == pytest.approx(1 / slope, abs=2e-4)
    assert result.qp_damping[0] == pytest.approx(-np.interp(root, energies, sigma.imag), 1e-2)


@pytest.mark.parametrize("window", [(-20, -10, 11), (-1.0, 0.6, 41), (4, 20, 401)])
def test_results_do_not_depend_on_the_window(window):
    wide = scba.spectra(CUPRATE, scba.Settings(16, 16, 0.1, 0.1, -20, 20, 1001))
    part = scba.spectra(CUPRATE, scba.Settings(16, 16, 0.1, 0.1, *window))
    assert_allclose(part.dos[0], np.interp(part.omega, wide.omega, wide.dos[0]), atol=1e-4)
    assert part.qp_energy == pytest.approx(wide.qp_energy, abs=1e-4)


def test_a_point_does_not_depend_on_its_company():
    points, settings = random_points(3, seed=3), scba.Settings(k_mesh=64)
    together = scba.spectra(points, settings, k=[(0.1, 0.2)])
    assert_array_equal(together.dos[2], scba.spectra(points[2], settings).dos[0])


def test_long_steps_spare_most_of_the_work():
    solved = SelfEnergy(scba.Hamiltonian(*CUPRATE), mesh(128, (0.0, 0.0)), scba.Settings(), 6)
    uniform = (6 - solved.sigma.stretches[0].lowest) / min(s.step for s in solved.sigma.stretches)
    assert sum(len(s.rows) for s in solved.sigma.stretches) < 0.7 * uniform


def test_interpolation_beats_a_polynomial_on_a_retarded_pole():
    places, nodes = np.linspace(3, 4, 21), np.arange(NODES)
    firsts, shares = weights(places, 0, NODES - 1, 2.6)
    assert not firsts.any()
    assert_allclose(shares @ nodes, places, atol=1e-5)
    pole = 3.3 - 0.75j
    polynomial = np.polyval(np.polyfit(nodes, 1 / (nodes - pole), NODES - 1), places)
    rational = shares @ (1 / (nodes - pole))
    errors = np.abs(np.array([rational, polynomial]) - 1 / (places - pole)).max(axis=1)
    assert errors[0] < errors[1] / 4


def test_a_processor_without_wide_vectors_gives_the_same(tmp_path):
    code = "import scba; print(*scba.spectra([-.3, .2, .4], scba.Settings(40, 20)).dos[0])"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.run(
        [sys.executable, "-c", code], env=generic, capture_output=True, check=True
    )
    here = scba.spectra([-0.3, 0.2, 0.4], scba.Settings(40, 20)).dos[0]
    assert_allclose(np.array(printed.stdout.split(), float), here, atol=3e-5)


def test_the_solver_loads_no_heavy_library():
    code = "import scba, sys; scba.spectra; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "click", "matplotlib", "mpi4py"} & set(loaded.stdout.split())


@pytest.mark.parametrize(
    ("params", "changes", "message"),
    [
        ((0, 0, 0), {}, "J must be positive"),
        ([(0, 0, 1), (0, np.nan, 1)], {}, "finite; row 2"),
        ((0, 0), {}, "rows of 3 numbers"),
        (("a", 0, 1), {}, "rows of 3 numbers"),
        ((350, 0, 1), {}, "at most 100 t"),
        ((0, 0, 1e-9), {}, "GB of memory"),
        ((0, 0, 1), {"eta": 1e-8}, "GB of memory"),
        ((0, 0, 1), {"k_mesh": 33}, "even number"),
        ((0, 0, 1), {"k_mesh": 48}, "must divide"),
        ((0, 0, 1), {"eta": np.nan}, "eta must be positive"),
        ((0, 0, 1), {"omega_min": 7}, "lower to a higher"),
        ((0, 0, 1), {"n_omega": 1}, "number of energies"),
        ((0, 0, 1), {"refine": 0.5}, "refine must be"),
    ],
)
def test_refusals_name_the_cause(params, changes, message):
    with pytest.raises(scba.InputError, match=message):
        scba.spectra(params, scba.preset("paper", **changes))


def test_unset_partners_follow():
    assert scba.preset("lorentzian", k_mesh=64, eta=0.2) == scba.Settings(64, 64, 0.2, 0.2)
    assert scba.preset("paper", k_mesh=64, eta=0.02) == scba.Settings(64, 32, 0.02, 0.1)
    assert scba.preset("paper", k_mesh=16).q_mesh == 16
