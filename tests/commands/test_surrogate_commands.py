"""surrogate-fit, surrogate-predict and surrogate-evaluate."""

import html
import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import toy_spectra as toy
import xarray
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import scba
import surrogate
from scba_cli import evaluate, fit, predict
from surrogate.models.krr import Krr


def call(command, line, fails_with=None):
    result = CliRunner().invoke(command.main, line, catch_exceptions=False)
    assert (result.exit_code != 0) == (fails_with is not None), result.output
    assert (fails_with or "") in result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.write_store("s.h5", scba.sample(200))
    surrogate.fit("s.h5", "knn", output="knn")
    Path("points.csv").write_text("J,tp,tpp\n0.4,-0.3,0.2\n1,0.5,0.5\n")


def test_fit_prints_the_test_error_that_evaluate_reports():
    printed = call(fit, "s.h5 --model ffnn -o net --epochs 3 --set hidden=8,8 --seed 2")
    assert surrogate.load("net").options.hidden == (8, 8)
    call(evaluate, "s.h5 net")
    scores = json.loads(Path("report.json").read_text())["models"]["net"]["test"]
    assert f"{scores['mean_rmse'] * 1e3:.3f}" in printed
    assert f"{scores['mean_nrmse'] * 1e3:.3f}" in printed
    assert "Table 2" in Path("report.html").read_text()


def test_predict_writes_the_same_spectra_to_a_store_and_to_csv():
    params = [[-0.3, 0.2, 0.4], [0.5, 0.5, 1]]
    expected = surrogate.load("knn").predict(params)
    call(predict, "--model knn --points points.csv -o out.h5 --plot out.png")
    with xarray.open_dataset("out.h5") as stored:
        assert_array_equal(stored.params, params)
        assert_array_equal(stored.dos, expected)
    call(predict, "--model knn --at -0.3 0.2 0.4 --at 0.5 0.5 1 -o out.csv")
    table = np.genfromtxt("out.csv", delimiter=",", names=True).reshape(2, -1)
    assert_allclose(table["dos"], expected, rtol=1e-6)
    assert_allclose(table["omega"][1], toy.OMEGA, atol=1e-9)
    assert_array_equal(table["J"][:, 0], [0.4, 1])
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    call(fit, "out.h5 --model knn", "holds predictions")


def test_a_spectral_function_is_fitted_predicted_and_evaluated_as_such():
    call(fit, "s.h5 --model knn --target 0.5,0.5 -o at_k")
    call(fit, "s.h5 --model knn --target S -o at_s")
    assert surrogate.load("at_s").info.k == (0.5, 0.5)
    call(predict, "--model at_k --grid 3")
    rows = scba.open_store("predicted.h5").read()
    assert_array_equal(rows.params, scba.grid(3).params)
    dos = surrogate.load("knn").predict(rows.params)
    assert_allclose(rows.spectral_function[:, 0], 3 * dos, rtol=1e-5)
    assert np.isnan(rows.dos).all()
    call(evaluate, "s.h5 at_k knn", "knn is for the holon's DOS")


def test_deviations_and_other_energies_are_written():
    data = toy.dataset()
    data.spectra[:] += 0.01
    model, omega = toy.Exact().fit(data), np.linspace(-1, 1, 5)
    expected = 0.01 / 1.96 * 2.0345 / 1.96  # Student's t for the 33 validation rows
    surrogate.write_predictions("out.h5", model, [0, 0, 0.5], omega=omega)
    surrogate.write_predictions("out.csv", model, [0, 0, 0.5], omega=omega)
    with xarray.open_dataset("out.h5") as stored:
        assert_allclose(stored.dos[0], toy.formula([0, 0, 0.5], omega), rtol=1e-6)
        assert_allclose(stored.dos_std, expected, rtol=1e-3)
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    assert_allclose(table["dos_std"], expected, rtol=1e-3)


def test_a_grid_spans_the_data_and_not_the_widened_box():
    params = scba.grid(5).params
    np.savez("d.npz", params=params, dos=toy.formula(params))
    call(fit, "d.npz --model knn -o m")
    call(predict, "--model m --grid 5")
    assert_array_equal(scba.open_store("predicted.h5").read().params, params)


def test_names_that_are_not_utf8_reach_the_report():
    shutil.copy("s.h5", "caf\udce9.h5"), shutil.copy("knn", "_caf\udce9")
    call(evaluate, "caf\udce9.h5 _caf\udce9")
    assert "_caf\\udce9" in Path("report.html").read_text("utf-8")


def test_extrapolation_must_be_asked_for():
    call(predict, "--model knn --at 0 0 1.01", "--extrapolate")
    assert not Path("predicted.h5").exists()
    call(predict, "--model knn --at 0 0 1.01 --extrapolate")


def test_a_million_points_are_predicted_in_bounded_memory():
    params = scba.grid(4).params
    model = surrogate.create("ffnn", hidden=[4], epochs=1).fit(params, np.ones((64, 40)))
    tracemalloc.start()
    surrogate.write_predictions("out.h5", model, scba.grid(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    last = scba.open_store("out.h5").read([10**6 - 1])
    Path("out.h5").unlink()
    assert_allclose(last.dos, model.predict(last.params), rtol=1e-5)
    assert peak < 160e6 / 3  # the spectra take 160 MB


@pytest.mark.parametrize(
    ("command", "line", "message"),
    [
        (fit, "s.h5 --model knn -o s.h5", "already used"),
        (fit, "s.h5 --model knn -o points.csv", "not a model file"),
        (fit, "s.h5 --model knn -o missing/m", "does not exist"),
        (fit, "s.h5 --model knn --set p", "NAME=VALUE"),
        (fit, "s.h5 --model knn --set 'p={[1]}'", "of type float"),
        (fit, "s.h5 --model knn --set p=2 --set p=3", "set twice"),
        (fit, "s.h5 --model knn --split-seed -1", "seed of the split"),
        (fit, "s.h5 --model gp", "unknown model"),
        (fit, "s.h5 --model knn --set seed=1", "not an option"),
        (fit, "nothing.h5", "no data file"),
        (fit, "points.csv --model knn", "not a store"),
        (predict, "--model knn --grid 2 -o s.h5", "store of solved spectra"),
        (predict, "--model knn --grid 2 -o knn", "already used"),
        (predict, "--model knn --grid 2 -o copy", "not a store of predicted"),
        (predict, "--model knn --grid 2 -o mine.csv", "not a table of predictions"),
        (predict, "--model knn --grid 2 --plot mine.png", "not a picture"),
        (predict, "--model knn --grid 2 -o s.h5 --overwrite", "store of solved spectra"),
        (predict, "--at 0 0 0.4 --window -1e300 1e300", "beyond them"),
        (predict, "--at 0 0 0.4 --window -1e308 1e308", "finite energy"),
        (predict, "--at 0 0 0.4 --extra-eta 1e300", "a broadening must be"),
        (predict, "--at 0 0", "one number for each of tp, tpp, J"),
        (predict, "--at 0 0 J=0.4", "one number for each"),
        (predict, "--at J=0.4 J=0.5", "one number for each"),
        (predict, "--at J=0.4 Jp=0.1 --extrapolate", "Jp fixed at 0"),
        (predict, "--model knn --grid 2 -o data.npz", "end its name"),
        (predict, "--model knn --points points.csv -o points.csv", "already used"),
        (predict, "--model knn --grid 2 --plot knn", "already used"),
        (predict, "--model knn --grid 1000 -o huge.csv", "of disk"),
        (predict, "--model knn --grid 2 --n-omega 5", "only on the energies"),
        (predict, "--model knn", "one of --points"),
        (predict, "--model s.h5 --grid 2", "not a model file"),
        (evaluate, "s.h5 knn --json link.json", "already used"),
        (evaluate, "s.h5 knn -o copy", "must end in .html"),
        (evaluate, "s.h5 knn --json copy", "must end in .json"),
        (evaluate, "s.h5 knn -o mine.html", "not a report"),
        (evaluate, "s.h5 knn --json mine.json", "not a file of scores"),
        (fit, "s.h5 --model ffnn -o net", "not the log of a fit"),
        (evaluate, "s.h5 nothing", "no model file"),
    ],
)
def test_bad_requests_change_no_file(command, line, message):
    shutil.copy("knn", "copy")
    Path("link.json").symlink_to("knn")
    for name in ("mine.html", "mine.json", "mine.csv", "mine.png", "net.log.jsonl"):
        Path(name).write_text('{"mine": 1}')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    call(command, line, message)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "line", "output"),
    [
        (fit, "s.h5 --model knn -o mine", "mine"),
        (fit, "s.h5 --model ffnn --epochs 1 -o net", "net.log.jsonl"),
        (predict, "--model knn --grid 2 -o mine.csv", "mine.csv"),
        (predict, "--model knn --grid 2 -o mine.h5", "mine.h5"),
        (predict, "--model knn --at 0 0 0.4 --plot mine.png", "mine.png"),
        (evaluate, "s.h5 knn", "report.json"),
    ],
)
def test_overwrite_replaces_another_file_and_a_repeat_needs_none(command, line, output):
    Path(output).write_text("mine")
    call(command, line, "--overwrite")
    call(command, f"{line} --overwrite")
    assert Path(output).read_bytes() != b"mine"
    call(command, line)


def test_a_second_fit_to_one_output_is_refused_while_the_first_runs(monkeypatch):
    refusals, train = [], Krr._fit

    def interrupted(*args):
        refusals.append(call(fit, "s.h5 --model knn -o m", "another fit is writing"))
        return train(*args)

    monkeypatch.setattr(Krr, "_fit", interrupted)
    surrogate.fit("s.h5", "krr", output="m")
    assert refusals and surrogate.load("m").name == "krr"


def test_every_command_states_the_particle_and_the_broadening():
    settings = scba.Settings(eta=0.05, final_eta=0.05, particle="electron")
    toy.write_store("e.h5", scba.sample(50), settings)
    stated = "the electron's DOS, Lorentzian η = 0.05 t"
    assert stated in call(fit, "e.h5 --model knn -o m -q")
    assert stated in call(predict, "--model m --at 0 0 0.4")
    assert scba.open_store("predicted.h5").settings.particle == "electron"
    assert stated in call(evaluate, "e.h5 m")
    assert stated in html.unescape(Path("report.html").read_text())
    assert "not a true Lorentzian" in call(predict, "--at 0 0 0.4")
    broadened = call(predict, "--model lorentzian --at 0 0 0.4 --extra-eta 0.02 --resolution 0.1")
    assert "the holon's DOS, Lorentzian η = 0.07 t, Gaussian FWHM 0.1 t" in broadened


def test_help_imports_nothing_heavy():
    code = "import sys; from scba_cli import fit, predict, evaluate; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "torch"} & set(modules)
