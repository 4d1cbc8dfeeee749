"""Cuts: how they are read and binned, and whole fits of simulated files."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import scba
import surrogate
from scba import InputError
from surrogate.inversion.arguments import as_curves, prepared
from surrogate.inversion.labels import common_unit
from surrogate.inversion.parameters import Layout
from surrogate.inversion.stencil import stencil

FILES = Path(__file__).parent / "files"
TRUTH = {"t": 0.35, "tp": -0.12, "tpp": 0.08, "J": 0.14}
ENERGY, K = np.linspace(-1, 0.5, 30).round(6), np.array([0.1, 0.2, 0.4])
COUNTS = np.random.default_rng(0).integers(1, 99, (3, 30)).astype(float)
NO_MOMENTA = ("hv", "T (K)", "delay", "pixel", "x", "y", "dim_0")


def prepare(data, cut="G,M", error=None, window=None, lattice=None, k_unit=None):
    given = as_curves(data, None, error, None, cut)
    return prepared(given, "e-ef", window, "eV", lattice, k_unit)[0]


def array(name="k", **attrs):
    return xr.DataArray(COUNTS, {name: xr.Variable(name, K, attrs), "eV": ENERGY})


def assert_is_the_cut(data):
    np.testing.assert_allclose(data.intensity, COUNTS[:, ::-1])
    np.testing.assert_allclose(data.energy, ENERGY[::-1])
    np.testing.assert_allclose(data.k, np.outer(K, [1, 1]) * 4 / np.pi / 2**0.5)


@pytest.mark.parametrize(
    "data",
    [
        array("kp"),
        array("k (nodal)"),
        array(long_name="k (1/Å)"),
        array("slit", units=r"$\AA^{-1}$"),
        array("kx", units="1 / angstrom").T,
        array("ky", unit="Å⁻¹")[::-1, ::-1],
        array("x", units="A^-1").expand_dims(hv=[21.2]),
    ],
)
def test_any_layout_of_a_data_array_gives_one_cut(data, tmp_path):
    assert_is_the_cut(prepare(data, lattice=4))
    for error in (
        data / 7,
        (data / 7).T,
        (data / 7).roll(eV=7, roll_coords=True),
        (data / 7).squeeze().values,
    ):
        np.testing.assert_allclose(
            prepare(data, error=error, lattice=4).noise, COUNTS[:, ::-1] / 7, 0, 0.1
        )
    for engine in ("h5netcdf", "scipy"):
        data.to_netcdf(tmp_path / "a.nc", engine=engine)
        assert_is_the_cut(prepare(surrogate.read_cut(tmp_path / "a.nc"), lattice=4))


@pytest.mark.parametrize("corner", ["", "0", "energy", "E (eV) \\ k (1/Å)", "k (1/Å)"])
def test_a_text_matrix_gives_the_same_cut(tmp_path, corner):
    across, down, values = (ENERGY, K, COUNTS) if corner[:1] == "k" else (K, ENERGY, COUNTS.T)
    rows = [[corner, *across], *np.column_stack([down, values])]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, r)) for r in rows), "utf-8")
    assert_is_the_cut(prepare(surrogate.read_cut(tmp_path / "a.csv", "G,M"), None, lattice=4))


def test_netcdf_holds_curves_errors_and_several_variables(tmp_path):
    path, curve = tmp_path / "a.nc", array()[0]
    xr.Dataset({"counts": curve, "counts_err": curve / 9, "temperature": 20}).to_netcdf(path)
    np.testing.assert_array_equal(surrogate.read_curve(path).error, COUNTS[0] / 9)
    assert surrogate.read_curve(path, error="none").error is None
    with pytest.raises(InputError, match="a curve, not a cut"):
        surrogate.read_cut(path)
    xr.Dataset({"up": array(), "down": 2 * array()}).to_netcdf(path)
    np.testing.assert_array_equal(surrogate.read_cut(path, intensity="down").intensity, 2 * COUNTS)
    with pytest.raises(InputError, match="'up', 'down'. Which holds the intensity"):
        surrogate.read_cut(path)
    with pytest.raises(InputError, match="a cut, not a curve"):
        surrogate.read_curve(path, intensity="up")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot read"):
        surrogate.read_cut(path)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (array("alpha"), {"lattice": 4}, "an angle.*kspace.convert"),
        (array("phi"), {"lattice": 4}, "an angle"),
        (array("theta_par"), {"lattice": 4}, "an angle"),
        (array("y", units="degree"), {"lattice": 4}, "an angle"),
        *((array(n), {"lattice": 4}, "in the plane") for n in NO_MOMENTA),
        (array("kz", units="1/Å"), {"lattice": 4}, "in the plane"),
        *((array(units=u), {"lattice": 4}, "convert it") for u in ("π/Å", "1e-2/Å", "Å")),
        (array("k (1/nm)"), {"lattice": 4}, "convert it to 1/Å"),
        (array("k in 1/nm"), {"lattice": 4}, "convert it to 1/Å"),
        (array("k (pi/a)"), {"lattice": 4}, "so give --k-unit pi"),
        (array(long_name="k (π/a)"), {"lattice": 4}, "so give --k-unit pi"),
        (array(), {"lattice": "wide"}, "real numbers"),
        (array(), {"lattice": [4, 4]}, "2 to 20 Å"),
        (array(), {"lattice": 4, "error": array().assign_coords(k=K + 1)}, "different coordinates"),
        (array(), {"lattice": 4, "error": array("kx")}, "errors run along"),
        (array(), {}, "either the lattice constant"),
        (array(), {"lattice": 4, "k_unit": "pi"}, "either the lattice constant"),
        (array(), {"lattice": 0.387}, "2 to 20 Å"),
        (array(units="1/angstrom"), {"k_unit": "pi"}, "so give --lattice"),
        (array(units="pi/a"), {"lattice": 4}, "so give --k-unit pi"),
        (array(units="1/nm"), {"lattice": 4}, "convert it to 1/Å"),
        (array().assign_coords(k=K * 40), {"lattice": 4}, "several zones"),
        (array().assign_coords(k=[0, 1, 1]), {"lattice": 4}, "repeat a value"),
        (array(), {"lattice": 4, "cut": None}, "--cut G,M"),
        (array(), {"lattice": 4, "cut": "G,G"}, "towards another"),
        (array(), {"lattice": 4, "window": (0, 0.2)}, "20 energies"),
        (array(), {"lattice": 4, "error": -1}, "positive"),
        (array() * np.nan, {"lattice": 4}, "90 missing pixels"),
        (array().rename(eV="kx"), {"lattice": 4}, "named as an energy"),
        ([array(), array()], {"lattice": 4}, "one line for each of 2"),
        ([array(), array()[0]], {"lattice": 4}, "on their own"),
    ],
)
def test_a_doubtful_cut_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        prepare(data, **options)


def test_a_scienta_cut_is_refused_for_its_angles():
    with pytest.raises(InputError, match="an angle.*convert_to_kspace"):
        surrogate.read_cut(FILES / "ses_cut.txt")


def test_a_raw_cut_is_binned_with_its_widths_and_without_lopsided_bins():
    energy, k = np.linspace(-1, 0, 1000), np.linspace(0, 1, 1000)
    values = 5 + k[:, None] ** 3 + energy
    values[:10, :400], values[-25:] = np.nan, 0
    cut = prepare(surrogate.Cut(energy, k, values), "G,X", k_unit="pi")
    assert cut.intensity.shape == (39, 250) and np.count_nonzero(~cut.used) == 100
    assert cut.blur == pytest.approx(np.var(energy[:4]))
    at_nodes = (
        (stencil(cut, Layout(1), np.zeros((1, 10)), 0).nodes[0, :, :1] ** 3)
        .reshape(2, -1, 1)
        .mean(axis=0)
    )
    np.testing.assert_allclose(cut.intensity[cut.used], (5 + at_nodes + cut.energy)[cut.used])


def test_a_curve_s_errors_go_by_their_coordinate():
    (curve,) = as_curves(array()[0], None, array()[1, ::-1], None)
    np.testing.assert_array_equal(curve.error, COUNTS[1])


def test_a_cut_or_an_edc_given_again_counts_once():
    mirrored = array().assign_coords(k=-K)
    data, lines = [array(), array() + 1, array(), mirrored], ["G,X", "G,X", "G,(0,1)", "G,X"]
    cuts = prepared(as_curves(data, None, None, None, lines), "e-ef", None, "eV", "3.87", None)
    assert ["3 times, counts once" in cut.description for cut in cuts] == [True, False]
    edcs = as_curves(ENERGY, COUNTS[[0, 0, 0]], None, [(1, 0), (0, -1), (0, 0)])
    assert len(prepared(edcs, "hole", None, "eV", None, None)) == 2


def noisy_cut(level=50, momenta=61):
    """Return counts whose mean is symmetric about k = 0."""
    k, energy = np.linspace(-0.6, 0.6, momenta), np.linspace(-1, 0, 300)
    mean = level * (0.2 + 1 / (1 + ((energy + 0.3 + k[:, None] ** 2) / 0.05) ** 2))
    return xr.DataArray(np.random.default_rng(0).poisson(mean) * 1.0, {"k": k, "eV": energy})


@pytest.mark.parametrize("level", [1, 1e5])
@pytest.mark.parametrize("centre", [0, 0.01, -0.2, 0.105])
def test_the_halves_of_a_symmetrised_cut_count_once(level, centre):
    cut = noisy_cut(level)
    image = cut.interp(k=2 * centre - cut.k.values).values
    both = (cut + np.where(np.isnan(image), cut, image)) * (2 + cut.k)
    found = prepare(both, k_unit="pi")
    assert "symmetrised about k = " in found.description
    assert np.ptp(found.line.coordinate) == pytest.approx(0.6 + abs(centre), abs=0.03)


@pytest.mark.parametrize("level", [1, 1e5, 1e12])
@pytest.mark.parametrize(("momenta", "smoothing"), [(3, 1), (61, 1), (61, 9)])
def test_a_cut_that_is_only_symmetric_keeps_both_halves(level, momenta, smoothing):
    cut = noisy_cut(level, momenta).rolling(k=smoothing, center=True, min_periods=1).mean()
    assert "symmetrised" not in prepare(cut, k_unit="pi").description


def test_overlapping_parts_of_one_cut_or_curve_count_once():
    def points(data, windows=None, **where):
        given = as_curves(data, None, None, where.get("k"), where.get("cut"))
        found = prepared(given, "e-ef", windows, "eV", None, "pi" if "cut" in where else None)
        return [each.used.sum() for each in found]

    cut, lines, windows = noisy_cut(momenta=21)[:, :240], ["G,X"] * 2, [(-1, -0.5), (-0.8, 0)]
    assert points([cut, cut], windows, cut=lines) == [21 * 60, 21 * 180]
    assert points([cut[:15, :200], cut[5:, 50:]], cut=lines) == [15 * 200 - 10 * 150, 16 * 190]
    assert points([cut[:, 5:], cut], cut=lines) == [21 * 240]
    assert points([cut[3], cut[3]], windows, k=["X", "X"]) == [60, 180]
    assert points([cut[3], cut[-4]], windows, k=["X", "X"]) == [150, 180]


def test_text_that_is_no_utf8_is_saved(fit, tmp_path):
    curves = [replace(fit.curves[0], description="p\udce9.csv")]
    odd = replace(fit, curves=curves, unit=common_unit([], "\udcb5eV"))
    odd.save(tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_bytes())["curves"][0]["read"] == "p\udce9.csv"
    odd.save_curves(tmp_path / "a.csv")
    odd.save_curves(tmp_path / "a.nc")
    odd.plot(tmp_path / "a.png")


def test_each_curve_has_its_own_window():
    curves = as_curves(ENERGY, COUNTS[:2], None, ["S", "X"])
    found = prepared(curves, "hole", [(-1, 0), (-0.5, 9)], "eV", None, None)
    assert [round(c.centre, 1) for c in found] == [-0.5, 0]


@pytest.fixture(scope="module")
def cuts():
    return [xr.load_dataarray(FILES / name) for name in ("nodal.nc", "boundary.nc")]


def fit_cuts(cuts, **options):
    lines = ["G,M", "S,X"][: len(cuts)]
    return surrogate.invert(cuts, axis="e-ef", cut=lines, lattice=3.87, resolution=0.03, **options)


@pytest.fixture(scope="module")
def fit(cuts):
    nodal = cuts[0].copy()
    nodal[60, 5], nodal[100:103, 9] = 9000, np.nan
    return fit_cuts([nodal, cuts[1]])


def test_two_cuts_with_every_effect_give_their_parameters(fit):
    assert fit.verdict == "ok", fit.reasons
    for name, value in (TRUTH | {"envelope": 2.3548 * 0.12, "skew": 1 / 3}).items():
        assert abs(fit.parameters[name].value - value) < 3 * fit.parameters[name].deviation
    assert max(fit.parameters[name].deviation for name in TRUTH) < 0.01
    assert "1 spike left out, at -0.1 eV (k = 0.323)" in str(fit)
    assert "Left out: Jp, Jpp, Jc, Zc, ising, three_site, phonon_coupling\n" in str(fit)


def test_offset_blurred_and_tilted_cuts_give_their_parameters():
    energy, distance = np.linspace(-1, 0.5, 101), np.linspace(0, 0.7, 12)
    sample = TRUTH | {"offset": -1, "resolution": 0.03, "envelope": 0.28, "skew": 0.33}
    deviates = np.linspace(-3, 3, 7)
    weights, data = np.exp(-(deviates**2) / 2), []
    for (x, y), start in (((1, 1), 0.25), ((1, -1), 0)):
        along = np.add.outer(start + distance, deviates * 0.06 / 2.355).reshape(-1, 1)
        k = 0.5 * (y < 0) + (along * [x, y] + 0.05 * np.array([-y, x])) / 2**0.5
        edcs = surrogate.photoemission(energy, **sample, axis="e-ef", k=k).reshape(12, 7, -1)
        mean = (2000 * weights @ edcs + 200) * (1 - 0.2 * energy)
        data.append(surrogate.Cut(energy, start + distance, mean, mean**0.5))
    fit = surrogate.invert(data, axis="e-ef", cut=["G,M", "S,X"], k_unit="pi", resolution=0.03)
    assert fit.verdict == "ok", fit.reasons
    for name, value in (TRUTH | {"tilt1": -0.2, "k_resolution1": 0.06}).items():
        assert abs(fit.parameters[name].value - value) < 0.5 * fit.parameters[name].deviation
    offset, spread = (fit.parameters[name].value for name in ("k_offset1", "k_spread1"))
    assert np.hypot(offset, spread) == pytest.approx(0.05, abs=0.01)  # the priors pull it in
    assert fit.priors["tilt1*t"] == [0, 0.1] and "per eV" in str(fit)


def test_a_turned_and_stretched_cut_off_the_mirror_lines_gives_its_parameters():
    energy, arm = np.linspace(-1, 0.5, 101), np.linspace(-0.5, 0.5, 12)
    sample = TRUTH | {"offset": -1, "resolution": 0.03, "envelope": 0.28, "skew": 0.33}
    angle = np.arctan2(0.6, 0.8) + np.radians(2)
    k = [0.4, 0.5] + 1.005 * np.outer(arm, [np.cos(angle), np.sin(angle)])
    mean = 20_000 * surrogate.photoemission(energy, **sample, axis="e-ef", k=k) + 500
    cut = surrogate.Cut(energy, arm + 0.5, mean, mean**0.5, [(0, 0.2), (0.8, 0.8)])
    fit = surrogate.invert(cut, axis="e-ef", k_unit="pi", resolution=0.03)
    for name, value in (TRUTH | {"k_angle": 2, "k_stretch": 0.005}).items():
        assert abs(fit.parameters[name].value - value) < fit.parameters[name].deviation
    assert fit.parameters["k_angle"].deviation < 1.5  # its prior has 2
    assert fit.curves[0].k == pytest.approx(k, abs=0.01)


def test_a_coupled_phonon_is_found_where_noise_hides_its_misfit():
    energy, k = np.linspace(-0.4, 0.8, 121), np.linspace(0.25, 0.75, 9)
    sample = TRUTH | {"offset": 1, "broadening": 0.03, "resolution": 0.03, "background": 0.05}
    phonon = {"phonon_coupling": 0.15, "phonon_energy": 0.06}
    mean = 150 * surrogate.photoemission(energy, **sample, **phonon, axis="binding", k=np.c_[k, k])
    cut = surrogate.Cut(energy, k * 2**0.5, mean, mean**0.5, "G,M")
    known = {name: TRUTH[name] for name in ("tp", "tpp")}
    fit = surrogate.invert(cut, axis="binding", k_unit="pi", resolution=0.03, fix=known)
    assert fit.verdict == "poor-fit" and fit.reduced_chi2 < 0.2
    assert "phonon_coupling" in fit.reasons[0]


def test_the_band_is_reported_with_its_uncertainty(fit):
    width = scba.solve(**TRUTH, unit="eV", k_mesh=64).bandwidth
    assert abs(fit.band.width.value - width) < 3 * fit.band.width.deviation < 0.025
    node = fit.curves[1].intensity[0]
    peak = fit.curves[1].energy[node[:100].argmax()] - fit.curves[1].shift
    assert fit.band.top.value == pytest.approx(peak, abs=0.05)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_the_saved_curves_and_the_plot_of_cuts(fit, cuts, tmp_path):
    for name in 2 * ["fit.nc", "fit.csv"]:
        fit.save_curves(tmp_path / name)
    saved, table = xr.load_dataset(tmp_path / "fit.nc"), scba.read_table(tmp_path / "fit.csv")
    np.testing.assert_allclose(saved.data2, cuts[1].T)
    np.testing.assert_allclose(saved.residual2, saved.data2 - saved.fit2)
    assert (saved.background1 < saved.fit1).all() and saved.data1.isnull().sum() == 4
    second = table.column("curve") == 2
    np.testing.assert_allclose(table.column("fit")[second], saved.fit2.values.ravel())
    np.testing.assert_allclose(table.column("k")[second], saved.k2.values.repeat(151))
    panels = [axes for axes in fit.plot().axes if axes.get_title()]
    assert [axes.get_title() for axes in panels] == ["Data", "Fit", "Residual"] * 2
    assert panels[0].get_ylim() == pytest.approx((-1, 0.5), abs=0.01)


def test_a_term_that_only_moves_others_is_unconstrained(cuts):
    known = {"t": 0.35, "tp": -0.12, "tpp": 0.08}
    fit = fit_cuts([cuts[0][:, ::4]], fix=known, bounds={"Zc": (0.9, 1.3)})
    assert fit.unconstrained == ["J", "Zc"] and "Left out: Jp, Jpp, Jc, ising," in str(fit)
    assert fit.parameters["J"].value * fit.parameters["Zc"].value == pytest.approx(0.14, abs=0.01)


def test_a_metal_is_a_poor_fit_with_a_place_and_a_true_chi2(cuts):
    energy, k = cuts[0].eV, cuts[0].k[::3]
    peak = 1 / (1 + ((energy - 3 * (k - 0.45)) / 0.06) ** 2)
    mean = 10 + 900 * (peak + 0.1) / (1 + np.exp(energy / 0.012))
    fit = fit_cuts([mean.copy(data=np.random.default_rng(0).poisson(mean))])
    assert fit.verdict == "poor-fit" and " eV, at k = " in fit.reasons[0]
    assert all(hint in fit.reasons[-1] for hint in ("--cut", "--lattice", "unit", "zeros"))
    assert fit.reduced_chi2 > 3 and "near 1" not in str(fit) and fit.to_dict()["band"] is None
