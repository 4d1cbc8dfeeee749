"""How the sweep scales: two ranks against one, memory, and how many ranks rank 0 can feed.

    python -m benchmarks.scaling            # about a minute
    python -m benchmarks.scaling --large    # 16 ranks, and sweeps of up to a million points

The feed rate is measured on the real rank 0, which solves ``paper`` spectra and commits to a real
store. Its other ranks are played by one process, which answers with canned spectra.
"""

import argparse
import heapq
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

import scba

from . import timing

SMALL = "--preset lorentzian --k-mesh 8 --eta 0.3"
SPECTRUM_SECONDS = 0.01
PLAYED_RANKS = 1000


Rows = Iterator[tuple[str, str]]


def launch(ranks: int, *command: str) -> timing.Run:
    return timing.run(["mpirun", "-n", str(ranks), *command], OMP_NUM_THREADS="1")


def sweep(path: Path, ranks: int, options: str) -> timing.Run:
    path.unlink(missing_ok=True)
    return launch(ranks, "scba-generate", "-o", str(path), *options.split())


def speed_up(path: Path, points: int) -> Rows:
    sweep(path, 1, "--sample 1")  # compile
    runs, rates = {}, {}
    for ranks in (1, 2):
        start_up = sweep(path, ranks, f"--sample {ranks}")
        runs[ranks] = run = sweep(path, ranks, f"--sample {points}")
        rates[ranks] = (points - ranks) / (run.seconds - start_up.seconds)
        yield (
            f"{points:,} `paper` spectra, `mpirun -n {ranks}`",
            f"{run.seconds:.1f} s, of which {start_up.seconds:.1f} s start-up; "
            f"{rates[ranks]:.1f} spectra/s; {run.megabytes:.0f} MB a rank",
        )
    yield (
        "Two ranks against one",
        f"{rates[2] / rates[1]:.2f}× ({runs[1].seconds / runs[2].seconds:.2f}× with start-up)",
    )


def feed_rate(path: Path, points: int) -> Rows:
    def played(wait: str) -> list[float]:
        path.unlink(missing_ok=True)
        arguments = ["--play", wait, str(path), "--feed-points", str(points)]
        run = launch(2, sys.executable, "-m", "benchmarks.scaling", *arguments)
        return [float(word) for word in run.output.split()]

    rate, _ = played("0")
    yield (f"Rank 0 hands out and commits {points:,} spectra", f"{rate:,.0f} spectra/s")
    yield (
        f"Ranks that this feeds, at {1000 * SPECTRUM_SECONDS:.0f} ms a spectrum (projected)",
        f"{rate * SPECTRUM_SECONDS:,.0f}",
    )
    rate, busy = played("1")
    yield (
        f"{PLAYED_RANKS:,} simulated ranks at {1000 * SPECTRUM_SECONDS:.0f} ms a spectrum",
        f"{rate:,.0f} spectra/s from start to end; busy {busy:.1%} of the time on full batches",
    )


def play(path: Path, points: int, wait: bool) -> None:
    """Run on two ranks: the real rank 0, and a stand-in for all the others."""
    from mpi4py import MPI

    from scba.store import writer as store_writer
    from scba.sweeps import dispatch
    from scba.sweeps.generate import solve_batch

    settings, job = scba.Settings(), scba.Job(MPI.COMM_WORLD)
    solve = partial(solve_batch, settings=settings, k=None)
    example = solve(scba.sample(1).params)
    layout = store_writer.Layout(scba.sobol(points), settings, settings.omega, np.empty((0, 2)))
    job.lead(lambda: store_writer.create(path, layout))
    if job.rank:
        job.send(0, answer(MPI.COMM_WORLD, example, wait))
        return
    job.size, start = PLAYED_RANKS + 1, time.perf_counter()
    with store_writer.RowFile(path) as file, dispatch.Committer(file, int) as committer:
        dispatch.coordinate(job, dispatch.Queue(file, job.size), committer, solve)
    seconds = time.perf_counter() - start
    assert scba.open_store(path).count == points
    job.send(1, None)
    print(points / seconds, job.receive())


def answer(comm, example: dict, wait: bool) -> float:
    """Play the ranks, and return the share of their time that full batches spent being solved."""
    from scba.sweeps.dispatch import BATCH_SECONDS, Result

    due = [(0.0, -n, 0) for n in range(PLAYED_RANKS, 0, -1)]  # (time, first row, rows)
    sent, active, solving, waiting = [], PLAYED_RANKS, 0.0, 0.0
    canned = {name: np.repeat(rows, 200, axis=0) for name, rows in example.items()}
    while active:
        while due and due[0][0] <= time.perf_counter() and len(sent) < 256:
            ready, start, rows = heapq.heappop(due)
            arrays = {name: values[:rows] for name, values in canned.items()}
            result = Result(start, arrays, rows * SPECTRUM_SECONDS) if rows else None
            sent.append((ready, rows, comm.isend((1, result), 0)))
        if message := comm.improbe():
            batch, now = message.recv()[1], time.perf_counter()
            ready, rows, request = sent.pop(0)
            request.wait()
            if rows * SPECTRUM_SECONDS >= BATCH_SECONDS:
                solving, waiting = solving + rows * SPECTRUM_SECONDS, waiting + now - ready
            if batch:
                rows = len(batch.params)
                heapq.heappush(due, (now + wait * rows * SPECTRUM_SECONDS, batch.start, rows))
            active -= batch is None
    comm.recv(source=0)
    return solving / max(solving + waiting, 1e-9)


def many_ranks(path: Path) -> Rows:
    results = []
    for ranks in (1, 16):
        sweep(path, ranks, "--sample 200 --k 0.5,0.5")
        fields = vars(scba.open_store(path).read()).values()
        results.append([field.tobytes() for field in fields if isinstance(field, np.ndarray)])
    yield (
        "200 `paper` spectra, 16 ranks against 1",
        "identical" if results[0] == results[1] else "DIFFERENT",
    )


def sizes(path: Path, ranks: int, most: int) -> Rows:
    for points in (1, most // 100, most // 10, most):
        options = f"{SMALL} --grid 101 --sample {points}"
        run = sweep(path, ranks, options)
        resume = launch(ranks, "scba-generate", "-o", str(path), *options.split())
        inspect = launch(1, "scba-inspect", str(path))
        yield (
            f"{points:,} point{'s' * (points > 1)}, `{SMALL}`, {ranks} ranks",
            f"{run.seconds:.1f} s, {run.megabytes:.0f} MB a rank; again {resume.seconds:.1f} s; "
            f"`scba-inspect` {inspect.seconds:.1f} s, {inspect.megabytes:.0f} MB",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=600, help="spectra for the speed-up")
    parser.add_argument(
        "--feed-points", type=int, default=400_000, help="spectra for the feed rate"
    )
    parser.add_argument("--large", action="store_true", help="run the long checks instead")
    parser.add_argument("--ranks", type=int, default=2, help="ranks for the large sweeps")
    parser.add_argument("--most", type=int, default=1_000_000, help="points in the largest")
    parser.add_argument("--play", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.play:
        play(Path(options.play[1]), options.feed_points, options.play[0] == "1")
        return
    Path("runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="runs") as folder:
        path = Path(folder) / "scaling.h5"
        if options.large:
            rows = chain(many_ranks(path), sizes(path, options.ranks, options.most))
        else:
            rows = chain(speed_up(path, options.points), feed_rate(path, options.feed_points))
        timing.print_table(["Sweep", "Result"], rows)


if __name__ == "__main__":
    main()
