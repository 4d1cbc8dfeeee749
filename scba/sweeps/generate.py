"""Solve many points into a store, on any number of MPI ranks, resuming where a run stopped."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.design import CHUNK, Design, as_design
from scba.errors import InputError
from scba.momenta import as_momenta
from scba.settings import Settings
from scba.solver import batch
from scba.solver.cost import estimate
from scba.store.reader import QUASIPARTICLE, SOLVER, Store, open_hdf5, open_store
from scba.store.writer import Layout, RowFile, create
from scba.support.lock import sole_writer
from scba.support.outputs import PathLike, check_writable, replacing, require_disk
from scba.support.progress import Progress
from scba.support.resources import require_memory

from .dispatch import COMMIT_BYTES, Committer, Queue, coordinate, work
from .mpi import current_job


@dataclass(frozen=True)
class Plan:
    """What a sweep needs: rough `seconds` on one core for the points not yet done, and bytes."""

    points: int
    done: int
    seconds: float
    rank_bytes: float
    file_bytes: int


def plan(
    path: PathLike,
    points: Design | ArrayLike,
    settings: Settings = Settings(),  # noqa: B008
    k: ArrayLike | None = None,
) -> Plan:
    """Check a sweep as `generate` does, and estimate its cost, without solving or writing."""
    layout = Layout(as_design(points), settings, settings.omega, as_momenta(k))
    return _plan(check_writable(path), layout, settings)


def generate(
    path: PathLike,
    points: Design | ArrayLike,
    settings: Settings = Settings(),  # noqa: B008
    k: ArrayLike | None = None,
    *,
    progress: bool = False,
) -> Store:
    """Solve `points` into the store at `path`, or finish the store that the same call began.

    Under MPI every rank makes this call, and rank 0's arguments count. A refusal is raised on
    all ranks before any work starts; a later exception on any rank ends the job.

    Parameters
    ----------
    points
        A design, or rows of (t′, t″, J).
    k
        Momenta, in units of π, at which to store the spectral function too.
    progress
        Whether to report progress on standard error.
    """
    job = current_job()
    with ExitStack() as held:

        def prepare() -> tuple[RowFile, NDArray[np.float64]]:
            layout = Layout(as_design(points), settings, settings.omega, as_momenta(k))
            target = check_writable(path)
            held.enter_context(sole_writer(target))
            _prepare(target, layout, settings, job.ranks_here)
            return held.enter_context(RowFile(target, layout)), layout.k

        file, momenta = job.lead(prepare) or (None, None)
        with job.failing_together(), held:
            solve = job.share(partial(solve_batch, settings=settings, k=momenta))
            if file is None:
                work(job, solve)
            else:
                queue = Queue(file, job.size)
                meter = Progress(file.size, file.size - queue.remaining, job.size, progress)
                with meter, Committer(file, meter.add) as committer:
                    coordinate(job, queue, committer, solve)
    with job.failing_together():
        return job.share(open_store(path) if job.rank == 0 else None)  # type: ignore[return-value]


def solve_batch(params: NDArray, settings: Settings, k: NDArray | None) -> dict[str, NDArray]:
    """Return the arrays that a store keeps for these points."""
    spectra = batch.spectra(params, settings, k)
    if (bad := ~np.isfinite(spectra.dos).all(axis=1)).any():
        raise FloatingPointError(f"the spectrum at {params[bad][0].tolist()} is not finite")
    return {name: getattr(spectra, name) for name in ("dos", "spectral_function", *QUASIPARTICLE)}


def _prepare(path: Path, layout: Layout, settings: Settings, ranks_here: int) -> None:
    """Refuse the sweep, or see that its store exists."""
    target = path.resolve()
    unfinished = target.with_name(f".{target.name}.partial")
    unfinished.unlink(missing_ok=True)  # left by a run that was killed while it made the store
    needs = _plan(path, layout, settings)
    require_memory(
        ranks_here * (needs.rank_bytes - estimate([], settings).memory),  # beyond idle ranks
        f"running {ranks_here} rank{'s' * (ranks_here > 1)} on this machine",
        "use fewer ranks on each machine, or a smaller mesh",
    )
    if not path.exists():
        try:
            with replacing(target, unfinished):
                create(unfinished, layout)
        except OSError as error:
            raise InputError(f"cannot create {path}: {error.strerror or error}") from error


def _plan(path: Path, layout: Layout, settings: Settings) -> Plan:
    if layout.row_bytes > COMMIT_BYTES:
        raise InputError(
            f"one row of {len(layout.k):,} momenta and {len(layout.omega):,} energies is larger "
            f"than the limit of {COMMIT_BYTES // 2**20} MiB; use fewer of either"
        )
    if path.exists():
        done = _rows_done(path, layout, settings)
    else:
        done = 0
        require_disk(path, layout.file_bytes)
    seconds = memory = 0.0
    for n, params in enumerate(layout.design.chunks()):
        try:
            cost = estimate(params, settings, layout.k)
        except InputError as error:
            skipped = f"after the first {n * CHUNK:,} points, " if n else ""
            raise InputError(f"{skipped}{error}") from None
        seconds, memory = seconds + cost.seconds, max(memory, cost.memory)
    size = len(layout.design)
    return Plan(size, done, seconds * (1 - done / size), memory, layout.file_bytes)


def _rows_done(path: Path, layout: Layout, settings: Settings) -> int:
    """Count the finished rows of an existing file, which must be a store of this very sweep."""
    try:
        store = open_store(path)
    except InputError as error:
        raise InputError(f"{error}. It is left as it is; choose another output name") from None
    if store.source != SOLVER or store.settings is None:
        raise InputError(f"{path} holds spectra from {store.source}; choose another output name")
    old = asdict(store.settings) | {"k": store.k.tolist()}
    new = asdict(settings) | {"k": layout.k.tolist()}
    changes = [
        f"{name}: {old[name]} in the store, {new[name]} now"
        for name in old
        if old[name] != new[name]
    ]
    if changes := changes + _changed_points(store, layout.design):
        raise InputError(
            f"{path} holds a different sweep. Repeat its options to resume it, "
            "or choose another output name.\n  " + "\n  ".join(changes)
        )
    return store.count


def _changed_points(store: Store, design: Design) -> list[str]:
    changes = [f"design: {store.design} in the store,\n          {design.description} now"]
    if store.design == design.description:
        changes = []
    if store.size != len(design):
        return [f"points: {store.size:,} in the store, {len(design):,} now", *changes]
    with open_hdf5(store.path) as file:
        start = 0
        for new in design.chunks():
            old = file["params"][start : start + len(new)]
            if (differs := (old != new).any(axis=1)).any():
                row = differs.argmax()
                pair = f"{old[row].tolist()} in the store, {new[row].tolist()} now"
                return [f"row {start + row}: {pair}", *changes]
            start += len(new)
    return []
