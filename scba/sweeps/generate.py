"""Solve many points into a store, on any number of MPI ranks, resuming where a run stopped."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.design import Design, as_design
from scba.errors import InputError
from scba.hamiltonian import PAPERS, PARAMETERS, Hamiltonian
from scba.momenta import as_momenta
from scba.points import Points
from scba.results import BAND
from scba.settings import Settings
from scba.solver import batch
from scba.solver.cost import estimate
from scba.store.damage import name_rows
from scba.store.reader import QUASIPARTICLE, Store, open_store
from scba.store.writer import Layout, RowFile, create
from scba.store.zone import DATASETS as ZONE
from scba.store.zone import own_momenta
from scba.support.lock import sole_writer
from scba.support.outputs import PathLike, check_writable, replacing, require_disk
from scba.support.progress import Display, Progress
from scba.support.resources import require_memory

from .dispatch import COMMIT_BYTES, Committer, Queue, coordinate, work
from .mpi import current_job
from .resume import Rows, copy_rows, examine, mend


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
    points: Any,
    settings: Settings = Settings(),  # noqa: B008
    k: ArrayLike | None = None,
    *,
    band: bool = False,
    zone: bool = False,
) -> Plan:
    """Check a sweep as `generate` does, and estimate its cost, without solving or writing."""
    return _plan(check_writable(path), _layout(points, settings, k, band, zone), settings)[0]


def generate(
    path: PathLike,
    points: Any,
    settings: Settings = Settings(),  # noqa: B008
    k: ArrayLike | None = None,
    *,
    band: bool = False,
    zone: bool = False,
    progress: bool = False,
) -> Store:
    """Solve `points` into the store at `path`, or finish the store that the same call began.

    Damaged rows are solved again, and a larger sample or Sobol design extends a smaller one.
    Under MPI every rank makes this call, and rank 0's arguments count. A refusal is raised on
    all ranks before any work starts; a later exception on any rank ends the job.

    Parameters
    ----------
    points
        A design, rows of (t′, t″, J), or any of the Hamiltonian's parameters by name.
    k
        Momenta, in units of π, at which to store the spectral function too.
    band
        Whether to store each band's minimum, masses and width too.
    zone
        Whether to store A(k,ω) at 48 momenta of each point's own too, to learn the whole zone.
    progress
        Whether to report progress on standard error.
    """
    job = current_job()
    with ExitStack() as held:

        def prepare() -> tuple[RowFile, partial]:
            layout = _layout(points, settings, k, band, zone)
            target = check_writable(path)
            held.enter_context(sole_writer(target))
            _prepare(target, layout, settings, job.ranks_here, Display(progress))
            names: Any = {"names": layout.design.names, "fixed": dict(layout.design.fixed)}
            solver = partial(
                solve_zone if zone else solve_batch,
                settings=settings,
                k=layout.k,
                band=band,
                **names,
            )
            return held.enter_context(RowFile(target)), solver

        file, solver = job.lead(prepare) or (None, None)
        with job.failing_together(), held:
            solve: Any = job.share(solver)
            if file is None:
                work(job, solve)
            else:
                queue = Queue(file, job.size)
                meter = Progress(file.size, file.size - queue.remaining, job.size, progress)
                with meter, Committer(file, meter.add) as committer:
                    coordinate(job, queue, committer, solve)
    with job.failing_together():
        return job.share(open_store(path) if job.rank == 0 else None)  # type: ignore[return-value]


def solve_batch(
    params: NDArray,
    settings: Settings,
    k: NDArray | None,
    *,
    band: bool = False,
    names: tuple[str, ...] = PAPERS,
    fixed: Mapping[str, float] | None = None,
) -> dict[str, NDArray]:
    """Return the arrays that a store keeps for these rows."""
    spectra = batch.spectra(Points(params, names, fixed or {}), settings, k, band=band)
    finite = np.isfinite(spectra.dos).all(axis=1)
    if (bad := ~(finite & np.isfinite(spectra.spectral_function).all(axis=(1, 2)))).any():
        raise FloatingPointError(f"the spectrum at {params[bad][0].tolist()} is not finite")
    results = ("dos", "spectral_function", *QUASIPARTICLE)
    return {name: getattr(spectra, name) for name in results} | dict(spectra.band)


def solve_zone(
    params: NDArray, settings: Settings, k: NDArray, **options: Any
) -> dict[str, NDArray]:
    """Return the arrays of `solve_batch`, with A at each row's own momenta from the same solve."""
    own = own_momenta(params, settings.k_mesh)
    rows = [
        solve_batch(point[None], settings, np.vstack([k, momenta]), **options)
        for point, momenta in zip(params, own, strict=True)
    ]
    arrays = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    shared, at_own = np.split(arrays["spectral_function"], [len(k)], axis=1)
    return arrays | {"spectral_function": shared, "zone_k": own, "zone_spectral_function": at_own}


def _layout(points: Any, settings: Settings, k: ArrayLike | None, band: bool, zone: bool) -> Layout:
    design = points if isinstance(points, Design) else as_design(Hamiltonian.points(points))
    if design.names[:3] != PAPERS or not {*design.names, *design.fixed} <= PARAMETERS.keys():
        raise InputError(
            f"a sweep's parameters are {', '.join(PAPERS)}, and then any of "
            f"{', '.join(list(PARAMETERS)[3:])}; got {', '.join([*design.names, *design.fixed])}"
        )
    if design.box:
        _check_ranges(design.box.ranges)
    extra: dict[str, tuple[str, ...]] = dict.fromkeys(BAND if band else (), ())
    extra |= ZONE if zone else {}
    return Layout(design, settings, settings.omega, as_momenta(k), extra=extra)


def _check_ranges(ranges: dict[str, tuple[float, float]]) -> None:
    """Refuse a range by its ends, which random points may happen to miss."""
    if not ranges["J"][0] > 0:
        raise InputError(f"J must be positive; its range starts at {ranges['J'][0]:g}")
    for name, (low, high) in ranges.items():
        least, most = PARAMETERS[name].valid
        if low < least or high > most:
            raise InputError(
                f"{name} must be at least {least:g} and at most {most:g}; "
                f"its range is {low:g} to {high:g}"
            )


def _prepare(
    path: Path, layout: Layout, settings: Settings, ranks_here: int, display: Display
) -> None:
    """Refuse the sweep, or see that its store exists, at its full size and with no damaged row."""
    target = path.resolve()
    unfinished = target.with_name(f".{target.name}.partial")
    unfinished.unlink(missing_ok=True)  # left by a run that was killed while it made the store
    needs, old, damaged = _plan(path, layout, settings)
    require_memory(
        needs.rank_bytes - estimate([], settings).memory,  # beyond idle ranks
        f"running {ranks_here} rank{'s' * (ranks_here > 1)} on this machine",
        "use fewer ranks on each machine, or a smaller mesh",
        processes=ranks_here,
    )
    if len(damaged):
        display.say(f"{path} is damaged in {name_rows(damaged)}, to be solved again")

    def refuse_newcomer() -> None:
        if old is None and target.exists():
            raise InputError(f"{path} appeared while the store was made, and is left as it is")

    try:
        if old is None or old.size < needs.points:
            with replacing(target, unfinished, refuse_newcomer):
                create(unfinished, layout)
                if old:
                    display.say(f"Extending {path} from {old.size:,} to {needs.points:,} points")
                    copy_rows(old, damaged, unfinished)
        elif len(damaged):
            mend(target, layout, damaged)
    except OSError as error:
        verb = "write" if old else "create"
        raise InputError(f"cannot {verb} {path}: {error.strerror or error}") from error


def _plan(path: Path, layout: Layout, settings: Settings) -> tuple[Plan, Store | None, Rows]:
    """Return the plan, and the store that exists already, with its damaged rows."""
    k = layout.k
    if "zone" in layout.sizes:  # the momenta of any point cost about the same
        k = np.vstack([k, *own_momenta(np.zeros((1, 1)), settings.k_mesh)])
    if layout.row_bytes > COMMIT_BYTES:
        raise InputError(
            f"one row of {len(k):,} momenta and {len(layout.omega):,} energies is larger "
            f"than the limit of {COMMIT_BYTES // 2**20} MiB; use fewer of either"
        )
    design, size, band = layout.design, len(layout.design), "bandwidth" in layout.extra
    old, damaged = examine(path, layout) if path.exists() else (None, np.empty(0, np.intp))
    if old is None or old.size < size:
        require_disk(path, layout.file_bytes)
    done = int(old.done.sum() - old.done[damaged].sum()) if old else 0
    seconds = memory = 0.0
    for start, params in design.numbered_chunks():
        try:
            cost = estimate(Points(params, design.names, design.fixed), settings, k, band=band)
        except InputError as error:
            skipped = f"after the first {start:,} points, " if start else ""
            raise InputError(f"{skipped}{error}") from None
        seconds, memory = seconds + cost.seconds, max(memory, cost.memory)
    return Plan(size, done, seconds * (1 - done / size), memory, layout.file_bytes), old, damaged
