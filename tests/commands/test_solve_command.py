import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import scba
from scba_cli.solve import main

CUPRATE = "--tp -0.34 --tpp 0.23 --J 0.4 --k-mesh 16"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def table(name):
    return np.loadtxt(name, delimiter=",", skiprows=1).T


def test_every_output_of_a_path(run):
    result = run(
        f"{CUPRATE} --path G,M,X,G -o all.h5 --plot map.png --plot map.csv --edc stack.svg "
        "--dos dos.pdf --dos dos.csv --cut cut.png --cut cut.csv --cut-energy -2.5 --band band.csv"
    )
    assert "Sum rule" in result.output and "Error, estimated" in result.output
    solution = scba.solve(-0.34, 0.23, 0.4, k_mesh=16)
    path = solution.path()
    with xarray.open_dataset("all.h5") as saved:
        assert_allclose(saved.green_real + 1j * saved.green_imag, solution.green(path))
        assert_allclose(saved.kx, path.k[:, 0])
    assert_allclose(table("map.csv")[1:], solution.spectral_function(path), rtol=1e-6)
    assert_allclose(table("dos.csv"), [solution.energy, solution.dos], rtol=1e-6)
    assert_allclose(table("cut.csv")[2], solution.constant_energy(-2.5).ravel(), rtol=1e-6)
    assert_allclose(table("band.csv")[3], solution.band(path).energy, rtol=1e-6)
    for name, start in {"map.png": b"\x89PNG", "dos.pdf": b"%PDF", "stack.svg": b"<?xml"}.items():
        assert Path(name).read_bytes().startswith(start)


def test_edcs_in_ev(run):
    result = run(
        "--t 0.35 --tp -0.12 --tpp 0.08 --J 0.14 --unit ev --k 0.5,0.5 --k X -o edc.csv "
        "--axis e-ef --k-mesh 16 --check -o mesh.h5 --whole-mesh"
    )
    assert "Error, measured" in result.output
    energy, at_s, _ = table("edc.csv")
    assert abs(energy[at_s.argmax()]) <= 0.005  # the zero is the converged band's, not this mesh's
    assert np.trapezoid(at_s, energy) == pytest.approx(1, abs=0.02)
    with xarray.open_dataset("mesh.h5") as saved:
        assert_allclose(saved.spectral_function.sel(kx=0.5, ky=0.5), at_s, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--path G,Q", "cannot read 'G,Q'"),
        ("--path G", "two or more points"),
        ("--k 0.5", "cannot read"),
        ("--k nan,0", "must be finite"),
        ("--k S --path G,X", "either --k or --path"),
        ("-o out.txt", ".h5 or .csv"),
        ("--plot out.doc", "cannot save a plot"),
        ("-o nowhere/out.h5", "does not exist"),
        ("--dos same.csv --band same.csv", "already used"),
        ("--dos dos.csv --cut cut.png --cut-energy 99", "outside the window"),
        ("--t 0 --unit eV", "t must be positive"),
        ("--window 0 1 --window 1 2", "--window is given 2 times"),
    ],
)
def test_bad_input_writes_nothing(run, options, message):
    result = run(f"{CUPRATE} {options}")
    assert result.exit_code != 0 and message in result.output
    assert not list(Path().iterdir())


def test_the_summary_says_what_it_cannot_give(run):
    output = run("--tp 0.5 --tpp -0.5 --J 0.2 --k-mesh 64 --n-omega 5 --k G").output
    assert "the band has faded" in output and not re.search(r"\bnan\b", output)
    assert "do not resolve the peaks" in output


def test_plots_draw_the_solution_on_the_given_axes():
    solution = scba.solve(0.5, -0.5, 0.2, k_mesh=16)
    left, right = Figure().subplots(1, 2)
    assert scba.plot_dos(solution, ax=left) is left
    assert_allclose(left.lines[0].get_ydata(), solution.dos)
    scba.plot_path(solution, "S,X", ax=right)
    drawn = ~np.isnan(right.lines[-1].get_ydata())
    assert drawn.tolist() == solution.band(solution.path("S,X")).well_defined.tolist()


def test_further_terms_and_the_particle_reach_every_output(run):
    line = "--t 350 --unit meV --J 140 --Jc 35 --Zc 1.2 --three-site 1 --k-mesh 16 --axis binding"
    output = run(f"{line} --phonon-coupling 70 --phonon-energy 60 -o all.h5 --dos dos.csv").output
    assert "the electron's" in output and "Jc = 35, Zc = 1.2, three_site = 1, g = 70" in output
    assert Path("dos.csv").read_text().startswith("binding energy (meV),electron DOS (1/meV)")
    terms = {"Jc": 0.1, "Zc": 1.2, "three_site": 1, "phonon_coupling": 0.2, "phonon_energy": 6 / 35}
    with xarray.open_dataset("all.h5") as saved:
        assert (saved.particle, saved.Jc, saved.Zc) == ("electron", pytest.approx(35), 1.2)
        window = saved.energy.values[[0, -1]] / 350
        options = {"axis": "binding", "window": window, "n_omega": len(saved.energy), "k_mesh": 16}
        assert_allclose(saved.dos * 350, scba.solve(J=0.4, **terms, **options).dos, atol=2e-4)
    assert "the holon's" in run(f"{line} --particle holon --dos dos.csv").output


@pytest.mark.parametrize("option", ["-o", "--dos", "--band", "--cut", "--plot"])
def test_an_output_replaces_only_its_own_kind(run, option):
    Path("mine.csv").write_text("energy,counts\n1,2\n")
    run(f"{CUPRATE} {'--band' if option == '--dos' else '--dos'} other.csv")
    for name in ("mine.csv", "other.csv"):
        before = Path(name).read_text()
        assert "--overwrite" in run(f"{CUPRATE} {option} {name}").output
        assert Path(name).read_text() == before
    assert run(f"{CUPRATE} {option} mine.csv --overwrite").exit_code == 0
    assert run(f"--J 0.3 --k-mesh 8 --axis e-ef --k S {option} mine.csv").exit_code == 0


def test_a_user_s_own_hdf5_file_is_kept(run):
    xarray.Dataset({"counts": ("x", [1, 2])}).to_netcdf("mine.h5", engine="h5netcdf")
    assert "is not a saved solution" in run(f"{CUPRATE} -o mine.h5").output
    assert [run(f"{CUPRATE} -o ours.h5").exit_code for _ in range(2)] == [0, 0]


def test_a_full_disk_is_an_error_and_no_crash(tmp_path):
    scba.solve(J=0.4, k_mesh=16).error()  # compiles first, since the cache needs the disk too
    command = "ulimit -f 100; scba-solve --J 0.4 --k-mesh 16 --whole-mesh -o s.h5"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("Error: cannot write s.h5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command", ["generate", "inspect", "solve", "fit", "predict", "evaluate", "invert"]
)
def test_help_loads_no_heavy_library(command):
    code = (
        f"import sys; from scba_cli.{command} import main; "
        "main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "Usage:" in printed.stdout
    assert not {"numpy", "torch", "mpi4py", "numba"} & set(printed.stdout.split())
