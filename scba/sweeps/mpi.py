"""The processes of a job, with or without MPI. This is the only module that uses mpi4py.

MPI starts only under a launcher, or if the program has started it already. Waiting ranks poll and
sleep, because MPI's blocking calls spin a core.
"""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from scba.errors import InputError

from . import launcher

_CHOICE = "MPI4PY_LIBMPI"  # the files and folders in which mpi4py looks for the library


class Job:
    """This process's place among the ranks. Without a communicator it is rank 0 of 1."""

    def __init__(self, comm: Any = None) -> None:
        self._comm = comm
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        self.ranks_here = 1
        if comm:
            from mpi4py import MPI

            self.ranks_here = comm.Split_type(MPI.COMM_TYPE_SHARED).size

    def send(self, rank: int, message: object) -> None:
        """Send a message to one rank."""
        self._comm.send((self.rank, message), rank)

    def poll(self) -> tuple[int, Any] | None:
        """Return the sender and content of a message, if one is waiting."""
        # A probe that finds nothing may still bring in a message, which only the next one sees.
        waiting = self._comm and (self._comm.improbe() or self._comm.improbe())
        return waiting.recv() if waiting else None

    def receive(self) -> Any:
        """Wait for a message and return its content."""
        return _wait(self.poll)[1]

    def share[T](self, value: T) -> T:
        """Wait for all ranks, and return rank 0's `value` on each."""
        if not self._comm:
            return value
        _wait(self._comm.Ibarrier().Test)
        return self._comm.bcast(value)

    def lead[T](self, task: Callable[[], T]) -> T | None:
        """Run `task` on rank 0 alone, and return its result there. A refusal is raised on all."""
        result = refusal = None
        with self.failing_together():
            try:
                result = task() if self.rank == 0 else None
            except (InputError, OSError) as error:
                refusal = error
            refusal = self.share(refusal)
        if refusal:
            raise refusal
        return result

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """End the whole job on an exception, which would otherwise leave the others waiting."""
        try:
            yield
        except BaseException as error:
            if not self._comm:
                raise
            if isinstance(error, InputError | OSError):
                print(f"Error on rank {self.rank}: {error}", file=sys.stderr)
            elif isinstance(error, Exception):
                print(f"Error on rank {self.rank}:\n{traceback.format_exc()}", file=sys.stderr)
            sys.stderr.flush()
            time.sleep(0.2)  # launchers drop the output that they have not yet forwarded
            self._comm.Abort(1)


@cache
def current_job() -> Job:
    """Return the job that this process belongs to. The first call is collective."""
    launch = launcher.detect()
    if not launch and "mpi4py.MPI" not in sys.modules:
        return Job()
    mpi = _load_mpi(launch)
    if not mpi.Is_initialized():
        if launch and _cannot_start(mpi, launch):
            raise _mismatch(mpi, launch)
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    if mpi.COMM_WORLD.size > 1:
        return Job(mpi.COMM_WORLD.Dup())
    if launch and launch.size:  # every process is rank 0 of 1, and would do the whole job
        raise _mismatch(mpi, launch)
    return Job()


def _load_mpi(launch: launcher.Launch | None) -> Any:
    if launch and "mpi4py.MPI" not in sys.modules and _CHOICE not in os.environ:
        if launch.rank == 0 and (folder := launcher.shadowed()):
            print(
                f"Using the MPI of {sys.prefix}, whose mpirun started this job, and not the one "
                f"in {folder}. For that one, put its mpirun first on PATH",
                file=sys.stderr,
            )
        if places := launcher.libraries(launch):
            os.environ[_CHOICE] = os.pathsep.join(places)
            with suppress(InputError):
                return _import_mpi()
            del os.environ[_CHOICE]
    return _import_mpi()


def _import_mpi() -> Any:
    try:
        import mpi4py

        mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "a launcher started this command, but no MPI library could be loaded "
            f"({str(error).splitlines()[0]}); load your site's MPI module, or pip install mpich"
        ) from error
    return MPI


def _cannot_start(mpi: Any, launch: launcher.Launch) -> bool:
    """Foresee the mismatches on which the library would abort, once on every rank."""
    vendor, version = mpi.get_vendor()
    if vendor == "MPICH":
        return launch.by_pmix and "pmix" not in mpi.Get_library_version().lower()
    if vendor == "Open MPI" and launch.launcher == launcher.SRUN and not launch.by_pmix:
        return version[0] >= 5 or "PMI_FD" not in os.environ  # before 5 it may have Slurm's PMI-2
    return False


def _mismatch(mpi: Any, launch: launcher.Launch) -> InputError:
    vendor, version = mpi.get_vendor()
    cure = f"its own mpirun, or srun --mpi={'pmix' if vendor == 'Open MPI' else 'pmi2'}"
    if vendor == "MPICH" and launch.by_pmix:
        cure += ". To use Open MPI instead, load its module"
    return InputError(
        f"{launch.launcher} and the MPI library ({vendor} {'.'.join(map(str, version))}) do not "
        f"match, so the processes cannot find each other; start them with {cure}"
    )


def _wait[T](ready: Callable[[], T | None]) -> T:
    start = time.monotonic()
    while not (result := ready()):
        time.sleep(min(0.02, 1e-4 + (time.monotonic() - start) / 4))
    return result
