"""What the benchmarks share: the unit of speed, a stopwatch, a pool and Markdown tables."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from scba.support.resources import core_count

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
MATMUL_FLOPS = 2 * 1024**3
_FORCED_KERNEL = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_MATMUL = """
import timeit, numpy, threadpoolctl
a = numpy.random.default_rng(0).random((1024, 1024), numpy.float32)
with threadpoolctl.threadpool_limits(1):
    print(numpy.median(timeit.repeat(lambda: a @ a, number=1, repeat=31)))
print(next((pool.get("architecture") for pool in threadpoolctl.threadpool_info()), "unknown"))
"""
# A child inherits its parent's peak memory, so a small process starts the command and reports.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stderr=subprocess.STDOUT)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak, file=sys.stderr)
sys.exit(status)
"""


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident memory of the largest process
    output: str


def run(command: list[str], folder: Path | None = None, **variables: str) -> Run:
    """Time a command of this environment, and stop the benchmark if it fails."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-S", "-c", _WATCHER, *command],
        cwd=folder,
        env=os.environ | {"PATH": path} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    elapsed, kibibytes = map(float, done.stderr.split())
    return Run(elapsed, kibibytes * 1024 / 1e6, done.stdout)


@cache
def true_matmul() -> tuple[float, str]:
    """One "matmul", NumPy's 1024×1024 float32 ``a @ a`` on one thread, and its kernel's name.

    Some machines force an older OpenBLAS kernel, which would flatter every ratio. So it is timed in
    a process of its own, with the kernel that OpenBLAS picks for the processor.
    """
    variables = {name: value for name, value in os.environ.items() if name not in _FORCED_KERNEL}
    printed = subprocess.check_output([sys.executable, "-c", _MATMUL], env=variables, text=True)
    elapsed, kernel = printed.split()
    return float(elapsed), kernel


def matmul_seconds() -> float:
    return true_matmul()[0]


def on_all_cores(work: Callable, *arguments: Iterable) -> list:
    """Like `map`, in one process of one thread for each core."""
    with (
        mock.patch.dict(os.environ, ONE_THREAD),
        ProcessPoolExecutor(core_count(), get_context("spawn")) as pool,
    ):
        return list(pool.map(work, *arguments))


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print each row as it comes."""
    header = list(header)
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
