"""The manual's batch script, and other ways to start, under the Slurm that .ci/slurm runs."""

import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import scba

MANUAL = (Path(__file__).parents[2] / "docs" / "cluster.md").read_text()
SCRIPT = re.search(r"#!/bin/bash\n#SBATCH.*?(?=```)", MANUAL, re.DOTALL)[0]
SWEEP = "--preset lorentzian --k-mesh 8 --n-omega 41 --sample 200"
OPEN_MPIS = ["/usr", *filter(None, os.environ.get("OPEN_MPI", "").split(":"))]
BUNDLED = None
HUNG = 150

# Python imports this in each rank: spectra take long, but no CPU, while a file "slow" exists.
HOOK = """
import os, sys, time
if sys.orig_argv[1].endswith("scba-generate"):
    from scba.solver import batch
    def spectra(points, *arguments, solve=batch.spectra, **keywords):
        time.sleep(len(points) * float(open("slow").read()) if os.path.exists("slow") else 0)
        print(sys.modules["mpi4py.MPI"].get_vendor()[0], file=open("library", "w"))
        return solve(points, *arguments, **keywords)
    batch.spectra = spectra
"""


class Site:
    """A home with the product in ~/scba/.venv, and perhaps a module of Open MPI."""

    def __init__(self, home, open_mpi):
        self.home, self.store = home, home / "spectra.h5"
        (home / "scba").mkdir()
        (home / "scba" / ".venv").symlink_to(sys.prefix)
        (home / "hook").mkdir()  # with the home on the path, ~/scba would hide an editable install
        (home / "hook" / "sitecustomize.py").write_text(HOOK)
        self.env = os.environ | {
            "HOME": str(home),
            "SCRATCH": str(home),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "PATH": f"{sys.prefix}/bin:/usr/bin:/bin",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }
        if open_mpi:  # its own files alone, as in a module: /usr also has a python and a libfabric
            (commands := home / "openmpi").mkdir()
            mpirun = Path(open_mpi, "bin", "mpirun.openmpi" if open_mpi == "/usr" else "mpirun")
            (commands / "mpirun").write_text(f'#!/bin/sh\nexec {mpirun} "$@"\n')
            (commands / "mpirun").chmod(0o755)
            library = next(Path(open_mpi, "lib").glob("**/libmpi.so.40"))
            (commands / library.name).symlink_to(library)
            folder = commands if open_mpi == "/usr" else library.parent
            load = f"export PATH={commands}:$PATH LD_LIBRARY_PATH={folder}"
            self.env["BASH_FUNC_module%%"] = f"() {{ {load}; }}"

    def run(self, line):
        """Return the status and the output of a line of bash."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": HUNG}
        done = subprocess.run(["bash", "-c", line], cwd=self.home, env=self.env, **options)
        return done.returncode, done.stdout.decode()

    def type_into(self, shell, line):
        """Return what a terminal shows when a line is typed into an interactive shell."""
        screen, terminal = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        command = ["setsid", "--wait", "--ctty", *shell.split()]
        with subprocess.Popen(command, cwd=self.home, env=self.env, **streams) as process:
            shown = b""
            while b"# " not in shown:
                shown += os.read(screen, 1000)
            os.write(screen, f"{{ {line}; }} >typed 2>&1; exit\n".encode())
            try:
                process.wait(HUNG)
            finally:
                process.kill()
        os.close(screen), os.close(terminal)
        return (self.home / "typed").read_text()

    def submit(self, options=""):
        """Submit the manual's script, with a smaller sweep, on two ranks."""
        script, found = re.subn("--preset paper --grid 101", SWEEP, SCRIPT)
        (self.home / "job.sh").write_text(script)
        hooked = f"PYTHONPATH={self.home}/hook${{PYTHONPATH:+:$PYTHONPATH}}"
        status, job = self.run(f"{hooked} sbatch --parsable --ntasks=2 {options} job.sh")
        assert found and status == 0, job
        return job.strip()

    def state(self, job):
        return re.search(r"JobState=(\w+)", self.run(f"scontrol show job {job}")[1])[1]

    def wait(self, job, *states):
        wait_until(lambda: self.state(job) not in ("RUNNING", "COMPLETING", *states))
        return self.state(job), (self.home / f"slurm-{job}.out").read_text()

    def count(self):
        return scba.open_store(self.store).count if self.store.exists() else 0

    def wait_for_rows(self):
        before = self.count()
        wait_until(lambda: self.count() > before)


def wait_until(condition):
    deadline = time.monotonic() + HUNG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


@pytest.fixture
def site(tmp_path, open_mpi, expected):
    yield (site := Site(tmp_path, open_mpi))
    site.run("scancel --me")


@pytest.fixture(scope="module")
def expected():
    settings = scba.preset("lorentzian", k_mesh=8, n_omega=41)
    return scba.spectra(scba.sample(200).params, settings).dos


def assert_complete(site, expected, output, ranks="2 ranks"):
    assert f"on {ranks}" in output and output.count("is complete") == 1, output
    np.testing.assert_array_equal(scba.open_store(site.store).read().dos, expected)
    assert not list(site.home.glob(".spectra*"))


@pytest.mark.parametrize("open_mpi", [BUNDLED, *OPEN_MPIS])
def test_the_script_is_cancelled_submitted_again_and_requeued(site, expected, open_mpi):
    (site.home / "slow").write_text("0.5")
    job = site.submit()
    site.wait_for_rows()
    site.run(f"scancel {job}")
    state, log = site.wait(job)
    # Open MPI may kill its ranks before they can say more than they did at the start.
    said = "run it again to resume" if open_mpi else "the same command resumes"
    assert state == "CANCELLED" and said in log, log

    job = site.submit()
    site.wait_for_rows()
    site.run(f"scontrol requeue {job}")
    assert site.wait(job)[0] == "PENDING" and 0 < site.count() < len(expected)
    (site.home / "slow").unlink()
    time.sleep(5)  # Slurm itself waits two minutes, so that the old run is forgotten
    site.run(f"scontrol update job={job} StartTime=now")
    state, log = site.wait(job, "PENDING")
    assert state == "COMPLETED" and "resuming after" in log, log
    assert_complete(site, expected, log)
    assert (site.home / "library").read_text().strip() == ("Open MPI" if open_mpi else "MPICH")


@pytest.mark.parametrize("open_mpi", [BUNDLED])
def test_a_job_that_reaches_its_time_limit_resumes(site, expected):
    (site.home / "slow").write_text("2")
    state, log = site.wait(site.submit("--time=1"), "PENDING")
    assert state == "TIMEOUT" and "the same command resumes" in log and site.count(), log
    (site.home / "slow").unlink()
    assert_complete(site, expected, site.wait(site.submit(), "PENDING")[1])


@pytest.mark.parametrize("open_mpi", [BUNDLED, *OPEN_MPIS])
def test_srun_is_refused_once_with_advice_that_works(site, expected, open_mpi):
    load = "module load openmpi;" if open_mpi else ""
    status, output = site.run(f"{load} srun -n 2 scba-generate {SWEEP}")
    [advice] = re.findall(r"do not match.* (srun --mpi=\w+)", output)
    assert status and "Traceback" not in output and not site.store.exists(), output
    assert_complete(site, expected, site.run(f"{load} {advice} -n 2 scba-generate {SWEEP}")[1])


@pytest.mark.parametrize("open_mpi", OPEN_MPIS[-1:])
def test_the_bundled_mpirun_says_that_it_passes_a_module_over(site, expected):
    line = "module load openmpi; source ~/scba/.venv/bin/activate; mpirun -n 2 scba-generate"
    output = site.run(f"{line} {SWEEP}")[1]
    assert output.count("put its mpirun first on PATH") == 1
    assert_complete(site, expected, output)


@pytest.mark.parametrize("open_mpi", [BUNDLED])
@pytest.mark.parametrize(
    ("shell", "launcher"),
    [
        ("srun -n 2 --pty bash", ""),
        ("srun -n 2 --mpi=pmi2 --pty bash", ""),
        ("srun -n 2 --mpi=pmix --pty bash", ""),
        ("srun -n 2 --pty bash", "SLURM_OVERLAP=1 mpirun -n 2"),
        ("srun -n 2 --pty bash", "srun --overlap --mpi=pmi2"),
        ("salloc -n 2", ""),
        ("salloc -n 2", "mpirun"),
        ("salloc -n 2", "srun --mpi=pmi2"),
    ],
)
def test_a_command_works_in_an_interactive_shell(site, expected, shell, launcher):
    output = site.type_into(shell, f"{launcher} scba-generate {SWEEP}")
    assert_complete(site, expected, output, "2 ranks" if launcher else "1 rank")


@pytest.mark.parametrize("open_mpi", [BUNDLED])
def test_a_serial_script_submitted_from_such_a_shell_works(site, expected):
    submit = f"sbatch --parsable -n 1 --wrap 'scba-generate {SWEEP}'"
    job = site.type_into("srun -n 2 --pty bash", submit).strip()
    assert_complete(site, expected, site.wait(job, "PENDING")[1], "1 rank")
