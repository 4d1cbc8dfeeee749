"""The processes of a job, with or without MPI. This is the only module that uses mpi4py.

MPI starts only under a launcher, or if the program has started it already. Waiting ranks poll and
sleep, because MPI's blocking calls spin a core.
"""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from scba.errors import InputError

T = TypeVar("T")

# An inner launcher's variable comes before Slurm's. SLURM_NTASKS is set for serial commands too.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID", "ALPS_APP_PE")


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

    def share(self, value: T) -> T:
        """Wait for all ranks, and return rank 0's `value` on each."""
        if not self._comm:
            return value
        _wait(self._comm.Ibarrier().Test)
        return self._comm.bcast(value)

    def lead(self, task: Callable[[], T]) -> T | None:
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
    variable = next((name for name in _SIZE_VARIABLES if name in os.environ), None)
    launched = int(os.environ[variable]) if variable else 0
    other_launcher = not launched and any(name in os.environ for name in _RANK_VARIABLES)
    if launched <= 1 and not other_launcher and "mpi4py.MPI" not in sys.modules:
        return Job()
    mpi = _load_mpi()
    library = mpi.get_vendor()[0]
    mismatch = InputError(
        f"the launcher (which set {variable}={launched}) and the MPI library ({library}) do not "
        "match; use that library's own mpirun, or try srun --mpi=pmix or --mpi=pmi2"
    )
    if not mpi.Is_initialized():
        # Under Open MPI's launcher, an MPICH without PMIx would abort in Init.
        no_pmix = library == "MPICH" and "pmix" not in mpi.Get_library_version().lower()
        if variable == "OMPI_COMM_WORLD_SIZE" and no_pmix:
            raise mismatch
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    if mpi.COMM_WORLD.size > 1:
        return Job(mpi.COMM_WORLD.Dup())
    if launched > 1:  # every process is rank 0 of 1, and would do the whole job
        raise mismatch
    return Job()


def _load_mpi() -> Any:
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


def _wait(ready: Callable[[], T | None]) -> T:
    start = time.monotonic()
    while not (result := ready()):
        time.sleep(min(0.02, 1e-4 + (time.monotonic() - start) / 4))
    return result
