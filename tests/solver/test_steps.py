"""The energy step is short enough, and the march stable, far outside the papers' box."""

import numpy as np
import pytest
from random_cases import case, step_error

import scba
from scba.solver import steps


@pytest.mark.parametrize(
    ("params", "settings"),
    [
        ((2.49, 2.94, 0.31), scba.Settings(16, 16, 0.037, 0.037, -28, 28, 3001)),
        ((-1.42, 0.59, 0.098), scba.Settings(10, 10, 0.019, 0.019, -16, 16, 3001)),
        ((0.35, -2.9, 0.0011), scba.Settings(10, 10, 0.014, 0.014, -14, 14, 3001)),
        ((1.54, -2.91, 0.024), scba.Settings(30, 30, 0.022, 0.022, -20, 14, 3001)),
    ],
)
def test_sharp_resonances_beyond_a_gap_and_soft_magnons(params, settings):
    *errors, least = step_error(params, settings)
    assert max(errors) < 5e-3 and least >= 0


def test_a_root_far_above_the_band_is_found_at_tiny_J():
    from scba.solver.hole import Hole

    hole = Hole(scba.Hamiltonian(0.35, -2.9, 0.0011), scba.Settings(10, 10, 0.014, 0.014))
    assert hole.lowest_roots(np.array([[0.5, 0.5]]), 20)[0, 0] == pytest.approx(12.0, abs=0.05)
    assert np.isnan(hole.quasiparticle()).all()


@pytest.mark.parametrize("extended", [False, True])
def test_random_cases_agree_with_a_much_finer_step(extended):
    for seed in range(20):
        *errors, least = step_error(*case(seed, extended), k=[(0, 0), (1, 0)])
        assert max(errors) < 5e-3 and least >= 0, seed


def test_rounding_at_a_sharp_resonance_is_no_instability():
    *errors, _ = step_error(*case(1005, True), k=[(0, 0)])
    assert max(errors) < 5e-3


def test_an_interpolated_spectrum_is_not_negative_between_sharp_peaks():
    assert scba.spectra(*case(218, True), [(0.5, 0.5)]).spectral_function.min() > 0


@pytest.mark.parametrize("seed", [1160, 1976])
def test_a_long_step_near_the_phonon_s_energy_does_not_miss_its_ladder(seed):
    hamiltonian, settings = case(seed, True)
    assert hamiltonian.phonon_energy == pytest.approx(steps.COARSEST, rel=0.05)
    assert max(step_error(hamiltonian, settings)[:2]) < 5e-3


def test_an_unstable_step_is_noticed_and_halved(monkeypatch):
    params, settings = (0, 3, 0.02), scba.Settings(32, 32, 0.05, 0.05, -14, -8, 601)
    expected = scba.spectra(params, settings).dos
    monkeypatch.setattr(steps, "finest_step", lambda *_: np.array(0.01))
    assert np.abs(scba.spectra(params, settings).dos - expected).max() < 5e-3 * expected.max()


def test_a_march_in_short_pieces_gives_the_same(monkeypatch):
    params, settings = (-0.3, 0.2, 0.3), scba.Settings(16, 16, 0.05, 0.05)
    expected = scba.spectra(params, settings).dos
    monkeypatch.setattr("scba.solver.self_energy._TAPS_A_SECOND", 1)
    assert np.abs(scba.spectra(params, settings).dos - expected).max() < 5e-4 * expected.max()
