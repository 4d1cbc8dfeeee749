"""The seven commands under the Windows Python that .ci/windows sets up, against this system's."""

import json
import os
import subprocess
import time
from importlib.metadata import distribution

import numpy as np
import pytest

import scba
import surrogate

MAINS = {point.name: point.module for point in distribution("scba-surrogate").entry_points}
SWEEP = "scba-generate --preset lorentzian --k-mesh 8 --n-omega 41 --sample 60 --k S"
SETTINGS = scba.preset("lorentzian", k_mesh=8, n_omega=41)
HUNG = 600
# Spectra take long, but no CPU, so that a kill lands within the sweep.
SLOWLY = """
import time; from scba.solver import batch
batch.spectra = lambda p, *a, f=batch.spectra, **k: time.sleep(2 * len(p)) or f(p, *a, **k)
"""


def start(line, first=""):
    """Start a command with its output piped, which Windows would encode as cp1252."""
    name, *arguments = line.split()
    code = f"{first}\nfrom {MAINS[name]} import main; main()"
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = ["wine", os.environ["WINDOWS_PYTHON"], "-c", code, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=env, encoding="utf-8", **pipes)


def run(line, status=0):
    process = start(line)
    output = process.communicate(timeout=HUNG)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def kill_when(condition, process):
    deadline = time.monotonic() + HUNG
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()[0]
        time.sleep(0.1)
    process.kill()
    process.communicate()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "résultats χ").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def store(folder):
    return scba.generate("spectra.h5", scba.sample(60), SETTINGS)


@pytest.mark.parametrize("name", sorted(MAINS))
def test_help(name):
    assert "Usage" in run(f"{name} --help")


def test_solve_writes_each_kind_of_file_and_replaces_it(folder):
    for _ in range(2):
        output = run("scba-solve --J 0.4 --k-mesh 16 -o ω.h5 --dos dos.csv --plot a.png")
    assert "t′" in output
    assert {path.name for path in folder.iterdir()} == {"ω.h5", "dos.csv", "a.png"}
    table = np.loadtxt("dos.csv", delimiter=",", skiprows=1, encoding="utf-8")
    np.testing.assert_allclose(table[:, 1], scba.solve(J=0.4, k_mesh=16).dos, atol=1e-4)


def test_a_sweep_keeps_out_a_second_and_resumes_after_a_kill(folder):
    def refuses_a_second():
        started = (folder / "spectra.h5").exists() and scba.open_store("spectra.h5").count
        return started and "another sweep is writing" in run(SWEEP, status=1)

    kill_when(refuses_a_second, start(SWEEP, SLOWLY))
    assert "of 60" in run("scba-inspect spectra.h5 --plot a.png")
    assert "resuming after" in run(SWEEP)
    assert "Extending" in run(SWEEP.replace("60", "70"))
    found = scba.open_store("spectra.h5").read()
    expected = scba.spectra(scba.sample(70).params, SETTINGS)
    np.testing.assert_allclose(found.dos, expected.dos, atol=1e-4)
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("model", ["poles", "dkl-svgp", "ffnn", "krr"])
def test_fit(store, folder, model):
    run(f"surrogate-fit spectra.h5 --model {model} {'--epochs 2' * (model != 'krr')} -o χ.model")
    assert np.isfinite(surrogate.load("χ.model").predict([0, 0, 0.5])).all()
    assert not list(folder.glob(".*")) and not list(folder.glob("*.checkpoints"))


def test_a_killed_fit_resumes(store, folder):
    line = "surrogate-fit spectra.h5 --model ffnn --epochs 60"
    slowly = "import time\n"
    slowly += "from torch.optim.optimizer import register_optimizer_step_post_hook as hook\n"
    slowly += "hook(lambda *arguments: time.sleep(1))"
    kill_when(lambda: any(folder.glob("*.checkpoints/*/[!.]*")), start(line, slowly))
    assert "Resumed after" in run(line)


def test_evaluate_and_predict_replace_their_own_outputs(store):
    model = surrogate.fit("spectra.h5", "krr", output="χ.model")
    for _ in range(2):
        run("surrogate-evaluate spectra.h5 χ.model -o report.html --json scores.json")
        run("surrogate-predict --model χ.model --at 0 0 0.5 -o a.csv --plot a.png")
        run("surrogate-predict --at 0 0 0.5 -o a.h5")
    table = np.loadtxt("a.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 4], model.predict([0, 0, 0.5]), atol=1e-4)
    expected = surrogate.load("paper").predict([[0, 0, 0.5]])
    np.testing.assert_allclose(scba.open_store("a.h5").read().dos, expected, atol=1e-4)


def test_invert(folder):
    settings = scba.preset("lorentzian", eta=0.1, final_eta=0.1)
    dos = scba.spectra([-0.2, 0.1, 0.4], settings).dos[0]
    noise = np.random.default_rng(0).normal(0, 1e-3, len(dos))
    np.savetxt("curve.csv", np.c_[0.35 * settings.omega, dos + noise], delimiter=",")
    run("surrogate-invert curve.csv --axis hole --json fit.json --plot fit.png")
    found = json.loads((folder / "fit.json").read_text("utf-8"))["parameters"]
    assert found["J"]["value"] == pytest.approx(0.14, rel=0.05)
