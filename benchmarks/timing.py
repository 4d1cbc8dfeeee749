"""What the benchmarks share: the unit of speed, a stopwatch and Markdown tables."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

MATMUL_FLOPS = 2 * 1024**3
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


def matmul_seconds() -> float:
    """One "matmul": NumPy's 1024×1024 float32 ``a @ a`` on one thread."""
    a = np.random.default_rng(0).random((1024, 1024), np.float32)
    with threadpool_limits(1):
        return seconds(lambda: a @ a, 15)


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
