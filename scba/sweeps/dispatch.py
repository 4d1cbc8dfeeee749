"""Share a store's unfinished rows among the ranks, and commit what comes back.

A rank returns a batch and gets the next in reply, so a fast rank does more. Batches are sized to
take about a second, whatever a spectrum costs, and longer if the ranks are so many that rank 0
would otherwise hear from them more than 2,000 times a second.

Rank 0's main thread only passes messages. Its share of the solving runs on a second thread and its
writes on a third, both without the GIL, so no rank waits for either.
"""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import get_ident
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scba.store.reader import BLOCK_BYTES
from scba.store.writer import RowFile
from scba.support.threads import interrupt

from .mpi import Job

BATCH_SECONDS = 1.0
COMMIT_SECONDS = 1.0
COMMIT_BYTES = 2**25
_MESSAGES_PER_SECOND = 2000
_GROWTH = 16
_POLL_SECONDS = 0.005
_MASK_ROWS = 2**20

Solve = Callable[[NDArray[np.float64]], dict[str, NDArray]]


class Batch(NamedTuple):
    """Consecutive rows to solve, from row `start`."""

    start: int
    params: NDArray[np.float64]


class Result(NamedTuple):
    """A solved batch, and the time that it took."""

    start: int
    arrays: dict[str, NDArray]
    seconds: float

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.arrays["dos"])

    @property
    def nbytes(self) -> int:
        """The size of the arrays."""
        return sum(array.nbytes for array in self.arrays.values())


class Queue:
    """The unfinished rows of a store, handed out in order."""

    def __init__(self, file: RowFile, ranks: int) -> None:
        self._file, self._ranks = file, ranks
        self.remaining = sum(stop - start for start, stop in self._unfinished())
        self._runs = self._unfinished()
        self._start = self._stop = 0

    def take(self, last: Result | None) -> Batch | None:
        """Return the next batch for a rank whose last result was `last`, or None at the end."""
        if not self.remaining:
            return None
        if self._start == self._stop:
            self._start, self._stop = next(self._runs)
        count = min(self._batch_size(last), self._stop - self._start)
        batch = Batch(self._start, self._file.read("params", self._start, count))
        self._start += count
        self.remaining -= count
        return batch

    def _batch_size(self, last: Result | None) -> int:
        if last is None:
            return 1
        rate = last.rows / max(last.seconds, 1e-9)
        shortest = self._ranks / _MESSAGES_PER_SECOND
        # Batches shrink near the end, so that all ranks finish together.
        wanted = min(rate * BATCH_SECONDS, self.remaining / (2 * self._ranks))
        most = last.rows * min(_GROWTH, BLOCK_BYTES / last.nbytes)
        return math.ceil(min(max(wanted, rate * shortest), most))

    def _unfinished(self) -> Iterator[tuple[int, int]]:
        for first in range(0, self._file.size, _MASK_ROWS):
            done = self._file.read("done", first, _MASK_ROWS).astype(bool)
            edges = first + np.flatnonzero(np.diff(done, prepend=True, append=True))
            yield from zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)


class Committer:
    """Collect results, and commit them in the background about once a second."""

    def __init__(self, file: RowFile, committed: Callable[[int], None]) -> None:
        self._file, self._committed = file, committed
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[int] | None = None
        self._results: list[Result] = []
        self._bytes, self._due = 0, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._thread:
            self._start_commit()
            self._finish_commit()

    def add(self, result: Result | None) -> None:
        """Keep a result for the next commit. This waits only if the disk has fallen behind."""
        if result:
            self._results.append(result)
            self._bytes += result.nbytes
        if self._bytes >= COMMIT_BYTES:
            self._start_commit()

    def tick(self) -> None:
        """Note a commit that has ended, and start one that is due."""
        if self._writing and self._writing.done():
            self._finish_commit()
        if not self._writing and self._results and time.monotonic() >= self._due:
            self._start_commit()

    def _start_commit(self) -> None:
        self._finish_commit()
        if self._results:
            results, self._results, self._bytes = self._results, [], 0
            self._writing = self._thread.submit(self._commit, results)
            self._due = time.monotonic() + COMMIT_SECONDS

    def _finish_commit(self) -> None:
        if self._writing:
            self._committed(self._writing.result())
            self._writing = None

    def _commit(self, results: list[Result]) -> int:
        self._file.commit(_joined(results))
        return sum(result.rows for result in results)


def coordinate(job: Job, queue: Queue, committer: Committer, solve: Solve) -> None:
    """Do rank 0's part: serve the other ranks, and solve batches too, until all rows are in."""
    solver, own = ThreadPoolExecutor(1), None
    thread = solver.submit(get_ident).result()

    def start_own(last: Result | None) -> Future[Result] | None:
        batch = queue.take(last)
        return solver.submit(_solved, batch, solve) if batch else None

    try:
        own, others = start_own(None), job.size - 1
        while own or others:
            if own and own.done():
                result, own = own.result(), start_own(own.result())
                committer.add(result)
            elif message := job.poll():
                rank, result = message
                job.send(rank, batch := queue.take(result))
                others -= batch is None
                committer.add(result)
            elif own:
                wait([own], _POLL_SECONDS if others else COMMIT_SECONDS / 4)
            else:
                time.sleep(_POLL_SECONDS)
            committer.tick()
    finally:
        if own and own.running():  # or Python would wait for the batch before it exits
            interrupt(thread)
        solver.shutdown(wait=False, cancel_futures=True)


def work(job: Job, solve: Solve) -> None:
    """Do another rank's part: solve what rank 0 sends, until it sends None."""
    job.send(0, None)
    while batch := job.receive():
        job.send(0, _solved(batch, solve))


def _joined(results: list[Result]) -> list[tuple[int, dict[str, NDArray]]]:
    """Join neighbouring results, since a few large writes cost far less than many small ones."""
    runs: list[list[Result]] = []
    for result in sorted(results, key=lambda result: result.start):
        if not runs or runs[-1][-1].start + runs[-1][-1].rows != result.start:
            runs.append([])
        runs[-1].append(result)
    return [
        (
            run[0].start,
            {name: np.concatenate([r.arrays[name] for r in run]) for name in run[0].arrays},
        )
        for run in runs
    ]


def _solved(batch: Batch, solve: Solve) -> Result:
    start = time.perf_counter()
    arrays = solve(batch.params)
    return Result(batch.start, arrays, time.perf_counter() - start)
