"""The measurement's own effects, priors and further terms, against direct sums."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import voigt_profile

import scba
import surrogate
from scba import InputError
from surrogate.inversion import terms
from surrogate.inversion.arguments import prepared
from surrogate.inversion.curve import Curve, prepare
from surrogate.inversion.cut import Cut
from surrogate.inversion.descent import Minima, descend, measure
from surrogate.inversion.forward import Forward
from surrogate.inversion.judgement import judge
from surrogate.inversion.limits import build_limits, named_options
from surrogate.inversion.noise import misfit, redundancy, with_estimated_noise, worst_place
from surrogate.inversion.parameters import CUT_EFFECTS, EFFECTS, POLISH_BOX, Layout
from surrogate.inversion.rungs import find_rungs
from surrogate.inversion.sources import Source
from surrogate.inversion.spikes import without_spikes

FILES = Path(__file__).parent / "files"
TRUTH = {"t": 0.35, "tp": -0.12, "tpp": 0.08, "J": 0.14}
ENERGY, DISTANCE = np.linspace(-0.6, 1, 161), np.linspace(0.2, 0.9, 5)
OMEGA, ENDS = np.linspace(-8, 10, 901), np.array([[0.0, 0], [1, 0]])
VALUES = {"t": 0.4, "tp": -0.2, "tpp": 0.1, "J": 0.4, "broadening": 0.02, "offset": 0.4}
VALUES |= {"resolution": 0.02**2, "envelope": 0.25**2, "skew": 0.3, "tip": 0.4, "shift": 0.05}
VALUES |= {"k_shift": 0.02, "shirley": 0.3, "foot_slope": 8, "foot_bend": 15}
VALUES |= {"tilt": 0.2, "tilt_background": -0.3}
# A few momenta stand for a spread, which needs peaks that are broader than the band's change.
SPREAD = {"k_offset": 0.03, "k_spread": 0.02**2, "k_resolution": 0.04**2, "resolution": 0.05**2}
SPREAD |= {"k_stretch": 0.04, "k_angle": 6}
AMPLITUDES = {"intensity": 300, "background": 20, "slope": 1, "foot": 50}


def two_peaks(ratios, k, omega, eta=0.05, sigma=0.0):
    tp, tpp, J = ratios
    band = J * (np.cos(np.pi * k[:, :1]) + np.cos(np.pi * k[:, 1:]) - 1)
    moving = voigt_profile(omega + 1 - tp - band, sigma, eta)
    return 0.6 * moving + 0.4 * voigt_profile(omega - 0.5 - tpp, sigma, eta)


def toy_source():
    def solve(values, k):
        k = [ENDS] * len(values) if k is None else k
        return np.array([two_peaks(*pair, OMEGA) for pair in zip(values, k, strict=True)])

    return Source(solve, OMEGA, 0.05, POLISH_BOX, 0, step=1e-6)


def pooled(v):
    """Return the momenta of a cut along G,X under both Gaussians, and each row's shares of them."""
    if "k_offset" not in v:
        return np.outer(DISTANCE + v["k_shift"], [1, 0]), np.eye(5)
    deviates, weights = np.polynomial.hermite_e.hermegauss(4)
    arm, angle = (1 + v["k_stretch"]) * (DISTANCE - 0.55), np.radians(v["k_angle"])
    k = [
        (0.55 + v["k_shift"] + r * np.cos(angle) + x, v["k_offset"] + r * np.sin(angle) + y)
        for r in arm
        for x in deviates * v["k_resolution"] ** 0.5 / 2.35482
        for y in deviates * v["k_spread"] ** 0.5
    ]
    return np.array(k), np.kron(np.eye(5), np.kron(weights, weights)) / weights.sum() ** 2


def direct(v, is_cut):
    """Return the model with the ladder as a sum of Voigt profiles."""
    t, phonons, n = v["t"], v["skew"] ** -2, np.arange(45)
    mode = np.sqrt(v["envelope"] / phonons) / 2.35482 / t
    k, shares = pooled(v) if is_cut else (ENDS, [[1 - v["tip"], v["tip"]]])
    omega = (np.arange(-1.4, 1.001, 0.0025) - v["offset"]) / t - v["shift"]
    widths = 0.05 + v["broadening"] / 2, np.sqrt(v["resolution"]) / 2.35482 / t
    rungs = two_peaks(
        (v["tp"], v["tpp"], v["J"]), k, omega - (n - phonons)[:, None, None] * mode, *widths
    )
    spectra = shares @ np.tensordot(stats.poisson.pmf(n, phonons), rungs, 1)
    spectra += v["shirley"] * cumulative_trapezoid(spectra, omega, initial=0)
    d = (1 - ENERGY) / 1.6
    foot = 50 * np.exp(-v["foot_slope"] * d - v["foot_bend"] * d**2)
    gain, base = np.exp(np.outer([v["tilt"], v["tilt_background"] * is_cut], ENERGY - 0.2))
    return 300 * gain * spectra[:, 320::4] / t + 20 * base + (ENERGY - 0.2) + foot


def prepare_cut(cut):
    return prepared([cut], "binding", None, "eV", None, "pi")[0]


def toy(is_cut, data, fix=AMPLITUDES, rungs=True, priors=None, values=VALUES):
    unused = {"tip"} | CUT_EFFECTS - values.keys() if is_cut else CUT_EFFECTS
    layout = Layout(1, EFFECTS.keys() - unused, is_cut)
    if is_cut:
        cut = Cut(ENERGY, DISTANCE, data, 1.0, "G,X")
        curve = prepare_cut(cut)
    else:
        curve = prepare(Curve(ENERGY, data[0], 1.0), "binding", None, "eV")
    x = np.array([(values | AMPLITUDES)[name] for name in layout.names], float)
    return Forward(toy_source(), [curve], build_limits(1.6, layout, fix, {}, priors), rungs), x


@pytest.mark.parametrize(
    ("is_cut", "v"), [(False, VALUES), (True, VALUES), (True, VALUES | SPREAD)]
)
def test_every_effect_and_its_derivative_match_direct_sums(is_cut, v):
    def close(found, expected, share):
        """The step starts from further down in the fit, which adds a constant under the tilt."""
        excess = (found - expected) / np.exp(VALUES["tilt"] * (ENERGY - 0.2))
        assert np.ptp(excess, axis=1).max() < share * np.ptp(expected)

    expected = direct(v, is_cut)
    forward, x = toy(is_cut, expected, values=v)
    (panel,) = forward.panels(x[None])
    close(panel.values[0], expected, 5e-4)
    assert abs(panel.values[0] - expected).max() < 5e-3 * expected.max()
    assert sorted(panel.places + panel.linear) == list(range(len(x)))
    for place, found in zip(panel.places, panel.slopes[0].swapaxes(0, 1), strict=True):
        name = forward.limits.layout.names[place]
        slope = (direct(v | {name: x[place] + 1e-7}, is_cut) - expected) / 1e-7
        close(found, slope, 0.02)


def test_each_momentum_of_a_cut_has_its_own_amplitudes():
    scales = np.array([1, 3, 0.5, 2, 9])[:, None]
    forward, x = toy(True, scales * direct(VALUES, True), fix={})
    (panel,) = forward.panels(x[None])
    np.testing.assert_allclose(panel.amplitudes[0][:, [0, 3]], scales * [300, 50], rtol=0.01)


@pytest.mark.parametrize("skew", [0.2, 0.6])
def test_rungs_are_taken_up_only_where_the_data_show_them(skew):
    data = direct(VALUES | {"skew": skew}, True) + np.random.default_rng(0).normal(size=(5, 161))
    forward, x = toy(True, data, fix={"resolution": 0.02}, rungs=False)
    found = find_rungs(forward, descend(forward, x[None], 20, 0.05).x[0])
    if skew == 0.2:
        assert found is None
    else:
        ladder = Forward(forward.source, forward.curves, forward.limits, rungs=True)
        assert descend(ladder, found[None], 20, 0.05).chi2[0] < 1.1 * data.size


@pytest.mark.parametrize(
    ("name", "value"), [("J", 0.16), ("J/t", 0.4), ("envelope", 0.25), ("eta", 0.06), ("t", 0.4)]
)
def test_a_prior_counts_as_one_point_in_the_users_own_terms(name, value):
    data = direct(VALUES, False)
    (without, x), (held, _) = (
        toy(False, data),
        toy(False, data, priors={name: (value + 0.03, 0.01)}),
    )
    steps = x + 1e-7 * np.eye(len(x) + 1, len(x), -1)
    a, b = measure(held, steps), measure(without, steps)
    added = a.chi2 - b.chi2
    assert added[0] == pytest.approx(9)
    expected = -(added[1:] - added[0]) / 2e-7
    np.testing.assert_allclose((a.gradient - b.gradient)[0], expected, rtol=1e-3, atol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"J": (0.1, 0)}}, "positive deviation"),
        ({"priors": {"J": 0.1}}, "two for a bound or a prior"),
        ({"priors": {"J": (0.1, 0.01)}, "fix": {"J": 0.1}}, "cannot have a prior too"),
        ({"priors": {"skew": (9, 0.1)}}, "outside its limits"),
        ({"priors": {"intensity": (1, 1)}}, "no prior"),
        ({"fix": {"tip": 2}}, "from 0 to 1"),
        ({"fix": {"tip": 0.5}, "k": "S"}, "unknown parameter 'tip'"),
        ({"fix": {"k_shift": 0}}, "unknown parameter 'k_shift'"),
        ({"fix": {"k_resolution": 0}}, "unknown parameter 'k_resolution'"),
        ({"fix": {"tilt": 20}}, "lie within ±2.5"),
        ({"fix": {"envelope": 300}}, "envelope is wider than the data"),
        ({"fix": {"phonon_coupling": 0.1}}, "needs a phonon_energy"),
        ({"fix": {"Jp/t": 0.3, "J/t": 0.3}}, "Néel state is unstable"),
        ({"effects": "some"}, "'all' or 'none'"),
        ({"particle": "photon"}, "holon or electron"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        surrogate.invert(ENERGY, np.cos(ENERGY), axis="binding", **options)


def test_a_name_turns_its_effect_on():
    assert named_options(["Skew", "shift2", "jc/t", "J"]) == {"envelope", "shift", "Jc"}


def test_terms_that_only_move_others_are_folded_into_them():
    given = {"tp": -0.3, "tpp": 0.2, "J": 0.4, "Jpp": 0.01, "Jc": 0.1, "Zc": 1.2, "three_site": 1}
    folded = terms.reduce(list(given), np.array([*given.values()]))
    folded = dict(zip(terms.reduced_names(list(given)), folded, strict=True))
    settings = scba.Settings(16, 16, 0.1, 0.1, particle="electron")
    a, b = (scba.spectra(h, settings, [(0.25, 0.5)]).spectral_function for h in (given, folded))
    np.testing.assert_allclose(a, b, atol=1e-4)


class Valley:
    """χ² in which J's parabola flattens out at `plateau`."""

    points, source = 100, toy_source()
    limits = build_limits(3, Layout(0), {"t": 1, "resolution": 0}, {})
    x = np.array([1, 0, 0, 0.4, 0.1, 0, 0])

    def __init__(self, plateau):
        self.plateau = plateau

    def measure(self, x):
        z = (x - self.x) / 0.001
        z[:, 3] = np.clip(z[:, 3], -(self.plateau**0.5), self.plateau**0.5)
        return Minima(x, (z**2).sum(axis=1), -z / 0.001, np.tile(1e6 * np.eye(7), (len(x), 1, 1)))

    def fits(self, x):
        return []

    def using(self, other):
        return self

    shifted = using


@pytest.mark.parametrize(
    ("plateau", "away", "deviation", "doubts"),
    [(99, 0, 1, []), (9, 0, 4 / 3, []), (2, 0, 2, ["J"]), (99, 3, 1, ["tp"])],
)
def test_a_false_parabola_or_an_unfinished_descent_is_caught(plateau, away, deviation, doubts):
    valley = Valley(plateau)
    minima = valley.measure(valley.x + 0.001 * away * np.eye(7)[[1]])
    found = judge(valley, minima, 1, [], None if away else valley.source)
    assert found.found.estimates["J"].deviation == pytest.approx(0.001 * deviation, rel=0.01)
    assert list(found.doubts) == doubts


def test_a_misfit_is_placed_and_does_not_count_as_noise():
    clean, noise = direct(VALUES, True), np.random.default_rng(0).normal(0, 2, (5, 161))
    bump = 60 * np.exp(-(((ENERGY - 0.6) / 0.05) ** 2)) * (DISTANCE[:, None] > 0.6)
    cut = Cut(ENERGY, DISTANCE, clean + bump + noise, None, "G,X")
    cut = with_estimated_noise(prepare_cut(cut), clean, 0)
    assert np.median(cut.noise) == pytest.approx(2, rel=0.15)
    assert misfit(cut, clean) and not misfit(cut, clean + bump)
    assert worst_place(cut, clean, "eV") == "above it from 0.54 to 0.66 eV, at k = 0.725 to 0.9"


@pytest.mark.parametrize("copies", [1, 3])
def test_momenta_that_share_their_noise_count_once_and_are_no_misfit(copies):
    noise = np.random.default_rng(0).normal(size=(36 // copies, 161)).repeat(copies, axis=0)
    cut = Cut(ENERGY, np.arange(36) / 36, noise, 1.0, "G,X")
    cut = prepare_cut(cut)
    assert redundancy(cut, 0 * noise) == pytest.approx(copies, rel=0.2)
    assert not misfit(cut, 0 * noise)


def test_a_sharp_peak_comes_back_once_it_is_fitted_and_a_spike_does_not():
    clean = 10 + 500 * voigt_profile(ENERGY, 0.004, 0.001) / 80
    data = np.random.default_rng(0).normal(clean, 1) + 1e6 * (np.arange(161) == 140)
    curve = without_spikes(prepare(Curve(ENERGY, data), "binding", None, "eV"))
    assert curve.spikes[[60, 140]].all() and curve.floor < 1
    assert np.flatnonzero(without_spikes(curve, clean).spikes).tolist() == [140]
    assert not without_spikes(replace(curve, intensity=clean), clean).spikes.any()


def assert_near_truth(fit):
    assert fit.verdict != "poor-fit", fit.reasons
    for name, value in TRUTH.items():
        assert abs(fit.parameters[name].value - value) <= 3 * fit.parameters[name].deviation < 0.05


def test_a_tip_and_its_form_factor_are_fitted_by_default():
    fit = surrogate.invert(surrogate.read_curve(FILES / "tip.csv"), axis="binding", fix={"J": 0.14})
    assert_near_truth(fit)
    assert fit.particle == "electron" and fit.parameters["tip"].value > 0.9


def test_spikes_are_named_and_left_out():
    curve = surrogate.read_curve(FILES / "spikes.csv")
    fit = surrogate.invert(curve, axis="binding", resolution=0.03, particle="holon", effects="none")
    assert_near_truth(fit)
    assert "3 spikes left out, at -0.2 eV, 0.2 eV, 0.6 eV" in str(fit)
    assert len(fit.curves[0].energy) == 148


def test_the_plain_callable_is_the_solvers_spectrum_in_any_unit():
    options = {"unit": "eV", "resolution": 0.03, "window": (-2, 1), "Jc": 0.02}
    solution = scba.solve(**TRUTH, **options, eta=0.35 * 0.08, particle="electron")
    options = TRUTH | {"resolution": 0.03, "Jc": 0.02, "broadening": 0.35 * 0.06, "offset": 0.5}
    for k in (None, "S", [(0.3, 0.1), (1, 0.2)]):
        found = surrogate.photoemission(0.5 - solution.energy, **options, axis="e-ef", k=k)
        expected = solution.dos if k is None else solution.spectral_function(k).squeeze()
        np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max())
    for change, message in [({"t": 0}, "t must"), ({"skew": -1}, "skew"), ({"U": 1}, "unknown")]:
        with pytest.raises(InputError, match=message):
            surrogate.photoemission(ENERGY, **TRUTH | change, axis="hole")
