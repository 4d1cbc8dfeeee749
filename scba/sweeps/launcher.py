"""Learn what started this process, and so which MPI library it needs, before any is loaded."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# SLURM_NTASKS is set for serial commands too.
_SLURM_SIZE = "SLURM_STEP_NUM_TASKS"
# An inner launcher's variable comes before Slurm's.
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
_STARTERS = ("hydra_pmi_proxy", "mpirun", "mpiexec", "prterun", "prted", "orterun", "orted")


class Launch(NamedTuple):
    """A start as one of `size` processes (None if not told), and this one's `rank` among them."""

    launcher: str
    size: int | None
    rank: int

    @property
    def by_pmix(self) -> bool:
        """Whether the ranks can find each other only by PMIx, the protocol of Open MPI."""
        env = os.environ
        return self.launcher == OPEN_MPI or ("PMIX_RANK" in env and "PMI_RANK" not in env)


OPEN_MPI, MPICH, SRUN, OTHER = "Open MPI's mpirun", "MPICH's mpirun", "srun", "the launcher"


def detect() -> Launch | None:
    """Return the launch that this process is part of, or None if it is on its own."""
    env = os.environ
    rank = next((int(env[name]) for name in _RANKS if name in env), None)
    set_by_slurm = _SLURM_SIZE in env and (
        "PMI_JOBID" in env or env.get("PMIX_NAMESPACE", "").startswith("slurm")
    )
    if "OMPI_COMM_WORLD_SIZE" in env:
        launch = Launch(OPEN_MPI, int(env["OMPI_COMM_WORLD_SIZE"]), rank or 0)
    elif "PMI_SIZE" in env and "MPI_LOCALNRANKS" in env:
        launch = Launch(MPICH, int(env["PMI_SIZE"]), rank or 0)
    elif (rank is not None or "PMI_SIZE" in env) and not set_by_slurm:
        launch = Launch(OTHER, int(env["PMI_SIZE"]) if "PMI_SIZE" in env else None, rank or 0)
    elif _SLURM_SIZE in env and not _inherited_from_a_shell():
        launch = Launch(SRUN, int(env[_SLURM_SIZE]), int(env.get("SLURM_PROCID", 0)))
    else:
        return None
    return None if launch.size == 1 else launch


def libraries(launch: Launch) -> list[str]:
    """Return where to look for MPI ahead of mpi4py, which would take this environment's own.

    First beside the launcher, then where a site's module points, and last the system's Open MPI.
    """
    beside = [prefix / name for prefix in _prefixes() for name in ("lib", "lib64")]
    return [*map(str, beside), *_site_folders(), *["libmpi.so.40"] * launch.by_pmix]


def shadowed() -> str | None:
    """Return the folder of a site's MPI that is passed over, as this environment's mpirun ran."""
    own = Path(sys.prefix).resolve()
    others = (folder for folder in _site_folders() if Path(folder).resolve().parent != own)
    return next(others, None) if own in _prefixes() else None


def _site_folders() -> list[str]:
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    return [folder for folder in folders if any(Path(folder).glob("libmpi.so*"))]


def _prefixes() -> list[Path]:
    """Return the folder that the launcher is installed in, if it is among the ancestors."""
    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if process.name().startswith(_STARTERS):
                return list(Path(process.exe()).parents[1:2])
    return []


def _inherited_from_a_shell() -> bool:
    """Tell whether Slurm's variables were meant for a shell from ``srun --pty``.

    A task is in a process group that Slurm's daemon made. An interactive shell makes a new one for
    each command.
    """
    if "SLURM_PTY_PORT" not in os.environ or os.environ.get("SLURM_PROCID", "0") != "0":
        return False
    with suppress(psutil.Error):
        maker = psutil.Process(os.getpgrp()).parent()
        if maker and maker.name() == "slurmstepd":
            return "batch]" in " ".join(maker.cmdline())  # a script submitted from such a shell
    return True
