"""The installed scba-generate under a real mpirun. MPIRUN names another launcher to test."""

import os
import pty
import random
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import scba

SCRIPTS = Path(sys.executable).parent
PATH = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
MPIRUN = shlex.split(os.environ.get("MPIRUN", "mpirun"))
OPTIONS = "--preset lorentzian --k-mesh 8 --n-omega 41 --sample 600 --k 0.5,0.5"
SETTINGS = scba.preset("lorentzian", k_mesh=8, n_omega=41)
HUNG = 120

# Python imports this in each rank. It runs a line of a test before each batch, and makes batches
# and commits frequent, so that a kill is likely to land among the writes.
HOOK = """
import time
from scba.solver import batch
from scba.sweeps import dispatch
from scba import current_job

dispatch.BATCH_SECONDS, dispatch.COMMIT_SECONDS = 0.02, 0
spectra = batch.spectra

def hooked(params, *arguments, **keywords):
    rank = current_job().rank
    {line}
    return spectra(params, *arguments, **keywords)

batch.spectra = hooked
"""
SLOWLY = "time.sleep(0.02 * len(params))"


class Sweeps:
    """Starts the command in a folder of its own, and knows the processes that it started."""

    def __init__(self, folder):
        self.folder, self.path, self.processes = folder, folder / "spectra.h5", []

    def start(self, ranks, hook=None, options=OPTIONS, env=(), **popen):
        env = {**os.environ, "PATH": PATH, **dict(env)}
        if hook:
            (self.folder / "sitecustomize.py").write_text(HOOK.format(line=hook))
            env["PYTHONPATH"] = on_path(self.folder)
        launcher = [*MPIRUN, "-n", str(ranks)] if ranks else []
        assert shutil.which(MPIRUN[0], path=PATH), "these tests need mpirun: pip install mpich"
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | popen
        command = [*launcher, SCRIPTS / "scba-generate", *options.split()]
        process = psutil.Popen(
            command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, text=True, **popen
        )
        self.processes.append(process)
        return process

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=HUNG)[0]
        return process.returncode, output

    def count(self):
        return scba.open_store(self.path).count if self.path.exists() else 0

    def wait_for_rows(self, process):
        before, deadline = self.count(), time.monotonic() + HUNG
        while self.count() == before:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)

    def stop(self, process, number, everyone):
        """Signal the launcher or its whole family, and wait until all of them have ended."""
        family = [*process.children(recursive=True), process]
        for member in family if everyone else [process]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
        output, deadline = process.communicate(timeout=HUNG)[0], time.monotonic() + HUNG
        for member in family:
            with suppress(psutil.NoSuchProcess):
                while member.status() != psutil.STATUS_ZOMBIE:
                    assert time.monotonic() < deadline
                    time.sleep(0.02)
        return output


@pytest.fixture
def sweeps(tmp_path, clean):
    sweeps = Sweeps(tmp_path)
    yield sweeps
    for process in sweeps.processes:
        if process.poll() is None:
            sweeps.stop(process, signal.SIGKILL, everyone=True)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The datasets of an undisturbed run without MPI, which also fills the solver's cache."""
    path = tmp_path_factory.mktemp("clean") / "spectra.h5"
    return datasets(scba.generate(path, scba.sample(600), SETTINGS, [(0.5, 0.5)]).path)


def on_path(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def datasets(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


def assert_refused(result, cause):
    status, output = result
    assert status != 0 and cause in output and "Traceback" not in output, output


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_results_do_not_depend_on_the_rank_count(sweeps, clean, ranks):
    status, output = sweeps.run(ranks)
    assert status == 0 and output.count("is complete") == 1 and "\r" not in output, output
    np.testing.assert_equal(datasets(sweeps.path), clean)


def test_more_ranks_than_points(sweeps):
    assert sweeps.run(3, options=OPTIONS.replace("600", "1"))[0] == 0
    assert sweeps.count() == 1


def test_every_rank_computes_and_a_slow_one_does_less(sweeps):
    hook = "time.sleep((0.04, 0.004, 0.004)[rank] * len(params)); "
    hook += "open(f'rank{rank}', 'a').write('.' * len(params))"
    assert sweeps.run(3, hook)[0] == 0
    rows = [len((sweeps.folder / f"rank{rank}").read_text()) for rank in range(3)]
    assert sum(rows) == 600 and 0 < rows[0] < min(rows[1:])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_kills_at_random_moments_then_a_resume_give_the_clean_store(sweeps, clean, number):
    rng = random.Random(number)
    for attempt, ranks in enumerate([2, 3, 0, 2]):
        process = sweeps.start(ranks, SLOWLY)
        if attempt:
            sweeps.wait_for_rows(process)
        time.sleep(rng.uniform(0, 0.3) if attempt else rng.uniform(0.3, 1.5))
        output = sweeps.stop(process, number, everyone=number == signal.SIGKILL or attempt == 3)
        assert process.returncode != 0, output
        if attempt:
            found = datasets(sweeps.path)
            np.testing.assert_equal(found["dos"][found["done"]], clean["dos"][found["done"]])
            assert number == signal.SIGKILL or "the same command resumes" in output
    assert 0 < sweeps.count() < 600
    assert sweeps.run(2)[0] == 0
    np.testing.assert_equal(datasets(sweeps.path), clean)
    assert not list(sweeps.folder.glob(".spectra*"))


@pytest.mark.parametrize("rank", [0, 1])
def test_an_exception_on_any_rank_ends_the_job(sweeps, rank):
    """The other rank would sleep for an hour, so only an abort ends this job."""
    status, output = sweeps.run(2, f"1 / 0 if rank == {rank} else time.sleep(3600)")
    assert status != 0 and f"Error on rank {rank}" in output and "ZeroDivisionError" in output
    assert sweeps.count() == 0


def test_a_second_writer_is_refused_and_a_reader_is_not(sweeps):
    first = sweeps.start(2, "time.sleep(0.5 * len(params))")
    sweeps.wait_for_rows(first)
    assert_refused(sweeps.run(2, env={"HDF5_USE_FILE_LOCKING": "FALSE"}), "another sweep")
    report = subprocess.check_output([SCRIPTS / "scba-inspect", sweeps.path], text=True)
    assert "of 600" in report and "Sum rule" in report
    sweeps.wait_for_rows(first)


@pytest.mark.parametrize(
    ("size", "rank"),
    [("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")],
)
def test_a_mismatched_launcher_is_refused_once(sweeps, size, rank):
    """With only these of a launcher's variables, each process is rank 0 of 1."""
    first, second = (sweeps.run(0, env={size: "2", rank: number}) for number in "01")
    assert_refused(first, "do not match")
    assert "Error" not in second[1] and not list(sweeps.folder.iterdir())


def test_a_momentum_does_not_load_numpy_before_its_threads_are_limited(sweeps):
    watch = "import sys, os; sys.addaudithook(lambda event, what: event == 'import' and "
    watch += "what[0] == 'numpy' and print('threads:', os.environ['OPENBLAS_NUM_THREADS']))"
    (sweeps.folder / "sitecustomize.py").write_text(watch)
    env = {"OPENBLAS_NUM_THREADS": "7", "PYTHONPATH": on_path(sweeps.folder)}
    assert "threads: 1" in sweeps.run(0, options=f"{OPTIONS} --dry-run", env=env)[1]


def test_without_an_mpi_library_only_a_launched_job_is_refused(sweeps, clean):
    env = {"MPI4PY_LIBMPI": str(sweeps.folder / "absent.so"), "SLURM_NTASKS": "4"}
    assert_refused(sweeps.run(2, env=env), "no MPI library")
    assert sweeps.run(0, env=env)[0] == 0
    np.testing.assert_equal(datasets(sweeps.path), clean)


def test_a_file_that_is_not_a_store_is_left_alone(sweeps):
    sweeps.path.write_text("my notes")
    result = sweeps.run(2)
    assert_refused(result, "not a store")
    assert result[1].count("Error:") == 1 and sweeps.path.read_text() == "my notes"


def test_a_disk_too_full_for_the_store_is_refused(sweeps):
    """A limit on file size acts as a quota does: writes fail though the disk reports space."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**27, 2**27))

    result = sweeps.run(2, options="--k-mesh 8 --grid 60", preexec_fn=limit)
    assert_refused(result, "cannot create spectra.h5")
    assert not list(sweeps.folder.iterdir())


def test_a_disk_that_fills_during_the_run_ends_the_job_and_it_resumes(sweeps, clean):
    hook = "import resource as r; rank or r.setrlimit(r.RLIMIT_FSIZE, (100_000, 100_000))"
    assert_refused(sweeps.run(2, hook), "cannot write spectra.h5")
    assert sweeps.run(0)[0] == 0
    np.testing.assert_equal(datasets(sweeps.path), clean)


def test_a_terminal_gets_a_bar_through_mpirun(sweeps):
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as reader, os.fdopen(terminal, "wb") as writer:
        assert sweeps.run(2, stderr=writer)[0] == 0
        assert b"100%|" in reader.read(100_000)
