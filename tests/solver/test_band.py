"""The band follows the lowest peak of A, and converges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import scba
from scba.solver.band import BandSolver

CUPRATE = (-0.12 / 0.35, 0.08 / 0.35, 0.4)


def band(params, size=128, sharpen=1, **terms):
    return BandSolver(scba.Hamiltonian(*params, **terms), size, 1, sharpen)


@pytest.mark.parametrize(
    ("params", "width", "fades"),
    [
        ((0, 0, 0.1), 0.239, False),
        ((0, 0, 0.25), 0.525, False),
        ((0, 0, 0.27), 0.558, False),
        ((-0.343, 0.229, 0.4), 0.928, False),
        ((0.343, -0.229, 0.4), 2.345, False),
        ((0.34, -0.23, 0.2), 1.89, True),
    ],
)
def test_bandwidths_of_a_separate_solver(params, width, fades):
    found = band(params)
    assert found.width == pytest.approx(width, rel=0.01)
    assert found.on_mesh.faded.any() == fades


def test_a_weak_peak_with_no_root_is_followed():
    peak = scba.solve(J=0.25).band("G")
    assert peak.energy[0] == pytest.approx(-1.93, abs=0.01) and not peak.well_defined[0]


def test_the_weight_at_small_J_does_not_come_from_eta():
    assert band((0, 0, 0.02), 64).minimum.weight == pytest.approx(0.03, abs=0.002)


def test_a_resonance_s_weight_has_no_mesh_noise():
    k = np.array([[13 / 64, 13 / 64], [0.2, 0.21]])
    coarse, fine = (band(CUPRATE, size).at(k) for size in (128, 256))
    assert not coarse.well_defined.any() and (coarse.damping > 0.03).all()
    assert_allclose(coarse.weight, fine.weight, rtol=3e-3)
    assert coarse.weight[0] == pytest.approx(coarse.weight[1], rel=0.01)


def test_the_ising_pole_is_that_of_the_continued_fraction():
    def inverse(omega, J=0.3):
        green = 0
        for level in range(60, 0, -1):
            green = 1 / (omega - 2 * J * level - 4 * green)
        return omega - 4 * green

    energy = brentq(inverse, -4, -2.5)
    weight = 2e-6 / (inverse(energy + 1e-6) - inverse(energy - 1e-6))
    found = band((0, 0, 0.3), 16, ising=1)
    assert found.on_mesh.well_defined.all() and found.width < 1e-5
    assert found.minimum.energy == pytest.approx(energy, abs=1e-4)
    assert found.minimum.weight == pytest.approx(weight, rel=5e-3)
    assert np.isinf(found.minimum.masses).all() and np.isnan(found.minimum.k).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_finer_mesh_or_eta_stays_within_the_errors(seed):
    params = np.random.default_rng(seed).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1])
    own = band(params)
    poles = own.on_mesh[own.on_mesh.well_defined]
    for other in (band(params, 256), band(params, sharpen=2)):
        assert abs(other.width - own.width) < max(0.03 * own.width, own.width_error)
        change = np.abs(other.at(poles.k).weight - poles.weight)
        assert (change < np.maximum(0.03 * poles.weight, poles.weight_error)).all()


@pytest.mark.parametrize(
    ("params", "size"),
    [((1.098, -1.171, 0.034), 10), ((-2.668, -0.867, 0.022), 4), ((0, 0.5, 0.6), 10)],
)
def test_a_steep_band_on_a_coarse_mesh_starts_at_the_lowest_peak(params, size):
    minimum = band(params, size).minimum
    window = minimum.energy - 2, minimum.energy + 2
    hole = scba.solve(*params, k_mesh=size, eta=params[2] / 8, window=window)
    values = hole.spectral_function(minimum.k)[0]
    assert hole.energy[values.argmax()] == pytest.approx(minimum.energy, abs=params[2] / 8)
    assert np.pi * params[2] / 8 * values.max() == pytest.approx(minimum.weight, rel=0.2)


def test_a_minimum_at_the_zone_s_edge():
    minimum = band((0.34, -0.23, 0.2), 64).minimum
    assert minimum.k.tolist() == [1, 0]
    assert minimum.masses[0] == pytest.approx(minimum.masses[1], rel=0.01)


def test_a_weak_phonon_keeps_the_pole_and_a_strong_one_traps_the_hole():
    free, weak, strong = (
        scba.solve(J=0.3, phonon_coupling=g, phonon_energy=0.1, k_mesh=16, axis="binding")
        for g in (0, 0.35, 0.5)
    )
    assert weak.band_minimum.weight == pytest.approx(0.17, abs=0.02)
    assert weak.ground_state == 0 and "Ground state" not in scba.summary(weak)
    assert strong.axis.zero + strong.ground_state == pytest.approx(-3.13, abs=0.01)
    assert "Ground state" in scba.summary(strong) and not strong.band().well_defined.any()
    assert strong.bandwidth == pytest.approx(free.bandwidth, rel=0.15)
    broad = scba.solve(strong.hamiltonian, k_mesh=16, axis="binding", resolution=0.15)
    values = broad.spectral_function("S")[0]
    assert broad.energy[values.argmax()] == pytest.approx(0, abs=0.03)


def test_the_band_passes_a_weak_phonon_s_faint_threshold():
    free = band(CUPRATE, 64)
    for g, tolerance in ((1e-4, 1e-3), (0.3, 0.1)):
        found = band(CUPRATE, 64, phonon_coupling=g, phonon_energy=0.17)
        rise = found.on_mesh.energy - found.minimum.energy
        change = np.abs(rise - (free.on_mesh.energy - free.minimum.energy))
        assert (change < tolerance + found.on_mesh.energy_error).all()  # poles become resonances
        assert rise[found.on_mesh.well_defined].max() < 0.17


def test_the_lowest_line_of_a_resolved_ladder_is_the_band():
    found = band(CUPRATE, 32, phonon_coupling=2, phonon_energy=1)
    assert found.ground_state is None and found.on_mesh.well_defined.all() and found.width < 0.2


@pytest.mark.parametrize("g", [0.36, 0.362, 0.366, 0.37])
def test_the_minimum_is_the_ground_state_up_to_the_trapping(g):
    found = band((0, 0, 0.3), phonon_coupling=g, phonon_energy=0.1).minimum
    hole = scba.solve(
        J=0.3, phonon_coupling=g, phonon_energy=0.1, k_mesh=32, eta=0.003, window=(-2.6, -2.48)
    )
    assert found.k.tolist() == [0.5, 0.5] and found.masses[0] > 3
    assert hole.energy[hole.spectral_function("S").argmax()] == pytest.approx(
        found.energy, abs=3e-3
    )


def test_a_steep_band_does_not_fade_while_it_is_bright():
    peak = scba.solve(0.5, -0.5, 0.15).band([(1, 0.125), (1, 0.13)])
    assert peak.energy[0] == pytest.approx(-4.445, abs=0.01) and (peak.weight > 0.5).all()


def test_a_sweep_s_band_does_not_depend_on_a_coarse_mesh():
    widths = scba.spectra((0.34, -0.23, 0.2), scba.Settings(8, 8, 0.2, 0.2), band=True).band
    assert widths["bandwidth"][0] == pytest.approx(1.89, rel=0.03)


def test_a_sweep_gives_no_root_of_another_branch():
    result = scba.spectra([(0.3, -0.46, 0.216), (-0.3, 0.2, 0.4)], band=True)
    assert np.isnan([result.qp_energy[0], result.qp_weight[0], result.qp_damping[0]]).all()
    assert result.qp_energy[1] == pytest.approx(result.band["band_energy"][1], abs=3e-3)
    assert_allclose([result.band["band_kx"], result.band["band_ky"]], [[1, 0.5], [0, 0.5]])
