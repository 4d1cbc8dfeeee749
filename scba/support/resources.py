"""The memory and the cores that this process may use: those of its job, not of the machine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from scba.errors import InputError

from . import cgroups

_TRIFLE = 1e6  # bytes that take less time to use than to ask for
# The limits that psutil may know on this system: what each one counts, and how users set it.
_ULIMITS = {"RLIMIT_AS": ("vms", "ulimit -v"), "RLIMIT_DATA": ("data", "ulimit -d")}


def require_memory(n_bytes: float, what: str, advice: str, processes: int = 1) -> None:
    """Refuse work that needs more than is free: `n_bytes` in each of so many `processes`."""
    if (needed := n_bytes * processes) < _TRIFLE:
        return
    free, where = min(
        (psutil.virtual_memory().available, ""),
        (cgroups.free_memory(), " under the limit of this job or container"),
        *((processes * left, f" under {name}") for name, left in _left_under_ulimits().items()),
    )
    if not needed <= free:
        raise InputError(
            f"{what} needs {_size(needed)} of memory, but {_size(free)} is free{where}; {advice}"
        )


def core_count() -> int:
    """Return how many threads can run at once, given the CPU affinity and any quota."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return int(min(cores or 1, cgroups.core_quota() or math.inf))


@contextmanager
def threads_within_quota() -> Iterator[None]:
    """Shrink the loaded pools of BLAS and OpenMP, which follow the affinity but no quota."""
    if not (cores := cgroups.core_quota()):
        yield
        return
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    crowded = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > cores]
    with pools.select(filepath=crowded).limit(limits=cores):
        yield


def _left_under_ulimits() -> dict[str, int]:
    process, left = psutil.Process(), {}
    for resource, (counted, name) in _ULIMITS.items():
        if hasattr(psutil, resource):
            limit = process.rlimit(getattr(psutil, resource))[0]
            if limit != psutil.RLIM_INFINITY:
                left[name] = max(0, limit - getattr(process.memory_info(), counted))
    return left


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:.0f} MB" if n_bytes < 1e9 else f"{n_bytes / 1e9:,.1f} GB"
