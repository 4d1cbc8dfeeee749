"""Curves from files and from arrays: what is read, and what is refused."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import surrogate
from scba import InputError
from surrogate.inversion.arguments import as_curves
from surrogate.inversion.curve import Curve, prepare
from surrogate.inversion.labels import common_unit

FILES = Path(__file__).parent / "files"
RNG = np.random.default_rng(0)
E = np.linspace(-1, 2, 60).round(4)
COLUMNS = {
    "E": E,
    "y": (10 * np.exp(-(E**2)) + RNG.normal(0, 0.2, 60)).round(3),
    "z": (8 + RNG.normal(0, 0.2, 60)).round(3),
    "e": np.full(60, 0.2),
    "n": np.arange(60),
}
COLUMNS["p"] = 100 * COLUMNS["e"] / abs(COLUMNS["y"])


def write(folder, header, columns):
    rows = zip(*(COLUMNS[name] for name in columns), strict=True)
    (folder / "c.csv").write_text("\n".join([header, *(",".join(map(str, r)) for r in rows)]))
    return folder / "c.csv"


@pytest.mark.parametrize(
    ("header", "columns", "options", "has_error"),
    [
        ("", "Ey", {}, False),
        ("", "Eye", {}, True),
        ("", "Eye", {"error": "none"}, False),
        ("", "zyeE", {"energy": 4, "intensity": "2", "error": 3}, True),
        ("BE/eV,sample 7", "Ey", {}, False),
        ("Intensity,Energy", "yE", {}, False),
        ("counts,Sigma,E - EF (eV)", "yeE", {}, True),
        (",energy,A", "nEy", {}, False),
        ("energy,counts,temperature", "Eyz", {}, False),
        ("energy,counts,error", "Eye", {"error": "None"}, False),
        ("x,a,a_err,b,b_err", "Ezzye", {"intensity": "B"}, True),
        ("error,counts,energy", "eyE", {}, True),
        ("Intensity,Binding", "yE", {}, False),
        ("energy,counts,energy_err", "Eye", {}, False),
        ("energy,counts,xerr", "Eye", {}, False),
        ("energy,counts,error (meV)", "Eye", {}, False),
        ("E,σ_E,counts,σ", "Ezye", {}, True),
        ("energy,counts_err,counts,T,T_err", "Eeyzz", {}, True),
        ("energy,counts,T,T_err", "Eyze", {}, False),
        ("Bias (V),signal (V),Std. Dev. (V)", "Eye", {}, True),
        ("energy,counts,Standard error", "Eye", {}, True),
        ("energy,T (%),error (%)", "Eye", {}, True),
        ("energy,counts,error (%)", "Eyp", {}, True),
        ("energy,counts,error in percent", "Eyp", {"error": 3}, True),
        ("energy,terrace", "Ey", {}, False),
        ("energy,10,20", "Eyz", {"intensity": 2}, False),
        (",0,1", "nEy", {}, False),
    ],
)
def test_columns_are_found(tmp_path, header, columns, options, has_error):
    curve = surrogate.read_curve(write(tmp_path, header, columns), **options)
    np.testing.assert_array_equal(curve.energy, E)
    np.testing.assert_array_equal(curve.intensity, COLUMNS["y"])
    assert curve.error == (pytest.approx(COLUMNS["e"], rel=1e-14) if has_error else None)
    assert f"intensity from column {columns.index('y') + 1}" in curve.origin


@pytest.mark.parametrize(
    ("header", "columns", "options", "message"),
    [
        ("", "Eyz", {}, "holds the intensity"),
        ("", "nEy", {}, "holds the energy"),
        ("energy,up,down", "Eyz", {}, "holds the intensity"),
        ("Kinetic energy,Binding energy,counts", "EEy", {}, "holds the energy"),
        ("energy,a,b,error", "Eyze", {"intensity": "a"}, "holds the error"),
        ("energy,error,counts", "Eey", {}, "holds the error"),
        ("energy,counts,rel_err", "Eye", {}, "holds the error"),
        ("energy,counts,error (dB)", "Eye", {}, "holds the error"),
        ("counts,position", "yE", {}, "holds the energy"),
        ("Bias,I (pA),LIX (V)", "Ezy", {}, "holds the intensity"),
        ("energy,counts", "Ey", {"energy": 1, "intensity": "energy"}, "different columns"),
        ("energy,counts", "Ey", {"intensity": "dI/dV"}, "no column"),
    ],
)
def test_doubtful_columns_are_refused(tmp_path, header, columns, options, message):
    with pytest.raises(InputError, match=message):
        surrogate.read_curve(write(tmp_path, header, columns), **options)


@pytest.mark.parametrize(
    "header",
    [
        "E (meV),counts",
        "Bias (mV),counts",
        "energy_mev,counts",
        "E in meV (corrected),counts",
        "meV,counts",
        "energy,counts\nmeV,",
        "energy,counts\nmeV,electrons per sweep",
        "# energy counts\n# meV",
    ],
)
def test_the_headers_unit_is_kept_and_cannot_be_contradicted(tmp_path, header):
    curve = surrogate.read_curve(write(tmp_path, header, "Ey"))
    assert common_unit([curve.unit], None) == "meV"
    with pytest.raises(InputError, match="but the unit given is eV"):
        surrogate.invert(curve, axis="binding", unit="eV")


@pytest.mark.parametrize(
    ("name", "on_axis", "on_array", "unit"),
    [
        ("energy", {"unit": "meV"}, {}, "meV"),
        ("loss", {"Units": "millielectron_volt"}, {}, "meV"),
        ("energy", {}, {"unit": "meV"}, "meV"),
        ("energy", {}, {"unit": "mV"}, "eV"),
        ("meV", {}, {}, "meV"),
        ("eV", {}, {"units": "counts"}, "eV"),
    ],
)
def test_a_data_arrays_unit_is_kept(name, on_axis, on_array, unit):
    array = xr.DataArray(E, {name: xr.Variable(name, E, on_axis)}, attrs=on_array)
    assert common_unit([as_curves(array, None, None, None)[0].unit], None) == unit


@pytest.mark.parametrize(
    ("name", "attrs"),
    [("alpha", {}), ("phi", {}), ("kx", {}), ("delta", {}), ("x", {"units": "deg"})],
)
def test_a_data_array_along_an_angle_or_a_momentum_is_refused(name, attrs):
    with pytest.raises(InputError, match="angle or a momentum"):
        surrogate.invert(xr.DataArray(E, {name: xr.Variable(name, E, attrs)}), axis="e-ef")


@pytest.mark.parametrize("name", ["Angle", "x (deg)", "k (1/Å)", "theta_par"])
def test_a_column_of_angles_or_momenta_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="angle or a momentum"):
        surrogate.invert(surrogate.read_curve(write(tmp_path, f"{name},y", "Ey")), axis="e-ef")


@pytest.mark.parametrize(
    ("name", "points", "first", "unit"),
    [
        ("origin_3rows.dat", 301, (-400, 59.75), "meV"),
        ("pandas_header.csv", 151, (0.5, 65), "eV"),
        ("tunnelling.dat", 151, (500, 0.065), "meV"),
        ("ses_nul.txt", 61, (14.2, 61.96427), "eV"),
        ("kinetic.csv", 301, (1479.6, 61.96), "eV"),
    ],
)
def test_files_as_programs_save_them(name, points, first, unit):
    curve = surrogate.read_curve(FILES / name)
    assert len(prepare(curve, "e-ef", None, unit).energy) == points
    assert (curve.energy[0], curve.intensity[0]) == first
    assert common_unit([curve.unit], None) == unit


def test_a_tunnelling_spectrum_is_the_conductance_and_not_the_current():
    assert surrogate.read_curve(FILES / "tunnelling.dat").intensity[-1] == 0.662


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("igor_one_edc.itx", "Igor text file.*Save Table Copy"),
        ("igor_two_edcs.itx", "Igor text file"),
        ("igor_cut.itx", "Igor text file"),
        ("ses_cut.txt", "61 × 8 cut on the angle axis"),
        ("matrix.csv", "151 × 3 cut on an axis from -5 to 5"),
        ("kinetic.csv", "kinetic energy.*e-ef, not binding"),
        ("ses_nul.txt", "kinetic energy.*e-ef, not binding"),
    ],
)
def test_files_that_hold_no_such_curve_are_refused_by_name(name, message):
    with pytest.raises(InputError, match=message):
        surrogate.invert(surrogate.read_curve(FILES / name), axis="binding")


def test_a_duplicated_curve_counts_once():
    data = prepare(Curve(np.tile(E, 5), np.tile(COLUMNS["y"], 5)), "hole", None, "eV")
    np.testing.assert_array_equal(data.intensity, COLUMNS["y"])
    assert "there 5 times" in data.description


def test_points_are_sorted_cut_and_accounted_for():
    order = RNG.permutation(60)
    intensity = np.ma.masked_where(order == 30, np.where(order == 31, np.nan, order))
    data = prepare(Curve(E[order], intensity, (order != 32) * 2.0), "e-ef", (1.5, -0.5), "eV")
    kept = [i for i in range(59, -1, -1) if -0.5 <= E[i] <= 1.5 and i not in (30, 31)]
    np.testing.assert_array_equal(data.intensity, kept)
    np.testing.assert_array_equal(data.noise, 2)
    for note in ("58 points", "2 more left out", f"{len(kept)} inside", "1 errors of zero"):
        assert note in data.description


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((E,), {}, "got only a ndarray"),
        ((E, E[1:]), {}, "equally long"),
        ((E, E * 1j), {}, "real numbers"),
        ((E, ["a"] * 60), {}, "real numbers"),
        ((E[:10], E[:10]), {}, "needs 20"),
        ((E * 0, E), {}, "different energies"),
        ((E, E * np.nan), {}, "60 more left out"),
        ((E, E), {"window": (5, 6)}, "0 inside the window"),
        ((E, E), {"axis": "kinetic"}, "axis must be"),
        ((E, E), {"error": -1}, "positive"),
        ((E, E), {"k": (np.nan, 0)}, "two finite numbers"),
        ((E, E), {"resolution": 0.1, "fix": {"resolution": 0.1}}, "twice"),
        ((E, E), {"threads": 0}, "at least 1"),
        ((E, [E, E]), {}, "needs its own k"),
        ((E, [E, E]), {"k": (0, 0)}, "one k for each"),
        ((E, np.ones((60, 2))), {}, r"shape \(curves, 60\)"),
        ((xr.DataArray(E),), {}, "energy as its coordinate"),
        ((xr.DataArray(np.ones((60, 2))),), {}, "one dimension"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        surrogate.invert(*arguments, **{"axis": "binding"} | options)
