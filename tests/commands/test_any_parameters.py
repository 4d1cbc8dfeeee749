"""The surrogate commands on data whose parameters are not (t′, t″, J) alone."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import toy_spectra as toy
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import scba
import surrogate
from scba_cli import evaluate, fit, predict

OMEGA = np.geomspace(100, 900, 31)
NAMES = ["rate", "T", "J", "doping x", "a,b", "cost $", "g", "h", "i", "omega_0", "k", "tp"]
CENTRES = np.array([2e-5, 300, -1, 0, 5, 1e6, 0, 0, 0, 0, 0, 0])
WIDTHS = np.array([1e-5, 100, 0.5, 1e-18, 1, 1e5, 1, 1, 1, 1, 1, 1])


def call(command, line, fails_with=None):
    result = CliRunner().invoke(command.main, line, catch_exceptions=False)
    assert (result.exit_code != 0) == (fails_with is not None), result.output
    assert (fails_with or "") in result.output
    return result.output


def made_up(count, rows, seed=0):
    """A peak that moves mostly with the first parameter, which is near 1e-5."""
    unit = np.random.default_rng(seed).uniform(-1, 1, (rows, count))
    centre = 400 + 100 * unit[:, :1] + 10 * unit[:, 1:].sum(axis=1, keepdims=True) / count
    return CENTRES[:count] + WIDTHS[:count] * unit, 5e4 / (1 + ((OMEGA - centre) / 150) ** 2)


def write_csv(path, header, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *np.asarray(rows).tolist()])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("count", "options"),
    [(1, "--model knn"), (5, "--epochs 60 --set poles=8"), (12, "--model krr")],
)
def test_made_up_parameters_go_through_every_command(count, options):
    names, (params, spectra) = NAMES[:count], made_up(count, 400)
    np.savez("d.npz", params=params, dos=spectra, omega=OMEGA, names=names)
    assert "sees 360 spectra" in call(fit, f"d.npz -o m {options}")

    new, truth = made_up(count, 4, seed=1)
    write_csv("points.csv", names[::-1], new[:, ::-1])
    call(predict, "--model m --points points.csv -o out.h5 --plot out.png")
    rows = scba.open_store("out.h5").read()
    assert rows.names == tuple(names)
    assert_array_equal(rows.params, new)
    assert_array_equal(rows.omega, OMEGA)
    assert np.std(rows.dos - truth) < 0.25 * np.std(spectra - spectra.mean(axis=0))

    by_name = [f"{name}={value!r}" for name, value in zip(names, new[1].tolist(), strict=True)]
    at = ["--at", *map(repr, new[0].tolist()), "--at", *by_name[::-1]]
    for _ in range(2):  # the second replaces the first
        call(predict, ["--model", "m", *at, "-o", "out.csv"])
    with Path("out.csv").open() as file:
        header, *lines = csv.reader(file)
    assert header[: count + 2] == [*names, "omega", "dos"]
    table = np.array(lines, float).reshape(2, len(OMEGA), -1)
    assert_array_equal(table[:, 0, :count], new[:2])
    assert_allclose(table[..., count + 1], rows.dos[:2], rtol=1e-4)

    call(predict, "--model m --grid 2 -o grid.h5")
    corners = scba.open_store("grid.h5").read().params
    assert len(corners) == 2**count
    assert_allclose(np.ptp(corners, axis=0), np.ptp(params, axis=0))

    assert "40 test spectra" in call(evaluate, "d.npz m")
    assert json.loads(Path("report.json").read_text())["names"] == names


def test_three_columns_without_names_need_not_be_a_hamiltonian():
    params, spectra = made_up(3, 100)
    np.savez("d.npz", params=params, dos=spectra, W=OMEGA)
    assert "sees 90 spectra" in call(fit, "d.npz --model knn -o m")
    write_csv("points.csv", ["tp", "tpp", "J"], params[:3])
    for points in ("--points points.csv", "--grid 2", "--at 2e-5 300 -1"):
        call(predict, f"--model m {points}")
    call(predict, "--model m --at 4e-5 300 -1", "outside the model's box")


def test_further_parameters_of_the_hamiltonian_travel_to_the_predictions():
    box = scba.Box(Jp=(-0.02, 0.02), Zc=(1.18, 1.18))
    toy.write_store("s.h5", scba.sobol(64, box=box))
    assert "Zc = 1.18" in call(fit, "s.h5 --model knn -o m")
    model = surrogate.load("m")
    assert (model.names, model.fixed) == (("tp", "tpp", "J", "Jp"), {"Zc": 1.18})
    for points in ("--grid 2", "--at 0 0 0.4 0.01", "--at Jp=0.01 tp=0 tpp=0 J=0.4 Zc=1.18"):
        call(predict, f"--model m {points}")
        store = scba.open_store("predicted.h5")
        assert (store.names, dict(store.fixed)) == (model.names, model.fixed)
    call(predict, "--model m --at 0 0 0.4 0.01 -o out.csv")
    assert (
        Path("out.csv").read_text().startswith("tp,tpp,J,Jp,Zc,omega,dos\n0.0,0.0,0.4,0.01,1.18,")
    )

    write_csv("same.csv", ["J", "Jp", "tp", "tpp"], [[0.4, 0.01, 0, 0]])
    call(predict, "--model m --points same.csv")
    write_csv("other.csv", ["J", "Jp", "tp", "tpp", "Zc"], [[0.4, 0.01, 0, 0, 1]])
    call(predict, "--model m --points other.csv --extrapolate", "Zc fixed at 1.18")
    call(predict, "--model m --at 0 0 0.4", "tp, tpp, J, Jp")
    with pytest.raises(scba.InputError, match="Zc fixed at 1.18"):
        surrogate.write_predictions("out.h5", model, scba.grid(2))
    toy.write_store("plain.h5", scba.sobol(30))
    call(evaluate, "plain.h5 m", "Zc fixed at 1.18")


def test_one_parameter_may_be_given_as_a_plain_list():
    params, spectra = made_up(1, 100)
    np.savez("d.npz", params=params[:, 0], dos=spectra, omega=OMEGA)
    call(fit, "d.npz --model krr -o m")
    call(predict, "--model m --grid 3")
    call(predict, "--model m --at 2e-5 --at x1=2e-5 --plot out.png")
    middle = 5e4 / (1 + ((OMEGA - 400) / 150) ** 2)
    assert_allclose(scba.open_store("predicted.h5").read().dos, [middle] * 2, rtol=1e-3)
    assert "10 test spectra" in call(evaluate, "d.npz m")


def test_a_parameter_gives_way_to_a_column_of_the_table(tmp_path):
    data, names = toy.dataset(30), ["omega", "dos", "dos_parameter"]
    model = surrogate.fit(
        surrogate.Dataset.from_arrays(data.params, data.spectra, names=names), "knn"
    )
    for _ in range(2):  # the table is of a kind that may be replaced
        surrogate.write_predictions(tmp_path / "out.csv", model, data.params[:1])
    header = (tmp_path / "out.csv").read_text().splitlines()[0]
    assert header == "omega_parameter,dos_parameter_parameter,dos_parameter,omega,dos"
