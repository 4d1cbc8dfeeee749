"""What a process concludes from the variables that launchers set."""

import os
import sys
from pathlib import Path

import pytest

from scba.sweeps import launcher
from scba.sweeps.launcher import MPICH, OPEN_MPI, OTHER, SRUN, Launch

STEP = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0"
SHELL = f"{STEP} SLURM_PTY_PORT=1"
SLURMS_PMI = "PMI_SIZE=4 PMI_RANK=0 PMI_JOBID=7.0"
SLURMS_PMIX = "PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0"


@pytest.fixture
def given(monkeypatch):
    return lambda text: monkeypatch.setattr(os, "environ", dict(v.split("=") for v in text.split()))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_NTASKS=4 SLURM_PROCID=0", None),
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3", (SRUN, 4, 3)),
        (f"{STEP} {SLURMS_PMI}", (SRUN, 4, 0)),
        (f"SLURM_STEP_NUM_TASKS=1 {SLURMS_PMIX}", None),
        (SHELL, None),
        (f"{SHELL} {SLURMS_PMI}", None),
        (f"{SHELL} {SLURMS_PMIX}", None),
        (f"{SHELL} {SLURMS_PMI} PMI_SIZE=2 PMI_RANK=1 MPI_LOCALNRANKS=2", (MPICH, 2, 1)),
        (f"{SHELL} {SLURMS_PMI} OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1", (OPEN_MPI, 2, 1)),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=2 PMIX_NAMESPACE=prterun", (OTHER, None, 2)),
        ("SLURM_STEP_NUM_TASKS=1 PALS_RANKID=2", (OTHER, None, 2)),
    ],
)
def test_the_innermost_launcher_counts_and_a_shell_is_none(given, variables, expected):
    given(variables)
    assert launcher.detect() == expected


def test_a_sites_library_comes_first_unless_the_launcher_has_its_own(given, monkeypatch, tmp_path):
    (tmp_path / "libmpi.so.40").touch()
    given(f"LD_LIBRARY_PATH={tmp_path.parent}:{tmp_path}")
    monkeypatch.setattr(launcher, "_prefixes", list)
    assert launcher.libraries(Launch(SRUN, 2, 0)) == [str(tmp_path)] and not launcher.shadowed()
    own = Path(sys.prefix).resolve()
    monkeypatch.setattr(launcher, "_prefixes", lambda: [own])
    assert launcher.libraries(Launch(MPICH, 2, 0))[0] == str(own / "lib")
    assert launcher.shadowed() == str(tmp_path)
