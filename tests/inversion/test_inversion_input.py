"""Curves from files and from arrays: what is read, and what is refused."""

import numpy as np
import pytest
import xarray as xr

import surrogate
from scba import InputError
from surrogate.inversion.curve import Curve, prepare

RNG = np.random.default_rng(0)
E = np.linspace(-1, 2, 60).round(4)
COLUMNS = {
    "E": E,
    "y": (10 * np.exp(-(E**2)) + RNG.normal(0, 0.2, 60)).round(3),
    "z": (8 + RNG.normal(0, 0.2, 60)).round(3),
    "e": np.full(60, 0.2),
    "n": np.arange(60),
}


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
    ],
)
def test_columns_are_found(tmp_path, header, columns, options, has_error):
    curve = surrogate.read_curve(write(tmp_path, header, columns), **options)
    np.testing.assert_array_equal(curve.energy, E)
    np.testing.assert_array_equal(curve.intensity, COLUMNS["y"])
    np.testing.assert_array_equal(curve.error, COLUMNS["e"] if has_error else None)
    assert f"intensity from column {columns.index('y') + 1}" in curve.origin


@pytest.mark.parametrize(
    ("header", "columns", "options", "message"),
    [
        ("", "Eyz", {}, "holds the intensity"),
        ("", "nEy", {}, "holds the energy"),
        ("energy,up,down", "Eyz", {}, "holds the intensity"),
        ("Kinetic energy,Binding energy,counts", "EEy", {}, "holds the energy"),
        ("energy,a,b,error", "Eyze", {"intensity": "a"}, "holds the error"),
        ("energy,counts", "Ey", {"energy": 1, "intensity": "energy"}, "different columns"),
        ("energy,counts", "Ey", {"intensity": "dI/dV"}, "no column"),
    ],
)
def test_doubtful_columns_are_refused(tmp_path, header, columns, options, message):
    with pytest.raises(InputError, match=message):
        surrogate.read_curve(write(tmp_path, header, columns), **options)


def test_a_unit_that_contradicts_the_header_is_refused(tmp_path):
    curve = surrogate.read_curve(write(tmp_path, "E (meV),counts", "Ey"))
    with pytest.raises(InputError, match="in meV, but the unit given is eV"):
        surrogate.invert(curve, axis="binding", unit="eV")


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
