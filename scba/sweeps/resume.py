"""Continue an existing store: see that it holds this sweep, mend it, and let it grow."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scba.design import Design
from scba.errors import InputError
from scba.store.reader import SOLVER, Store, open_hdf5, open_store
from scba.store.writer import Layout, RowFile

Rows = NDArray[np.intp]


def examine(path: Path, layout: Layout) -> tuple[Store, Rows]:
    """Return the store at `path`, which must be of this very sweep, and its damaged rows."""
    try:
        store = open_store(path)
    except InputError as error:
        raise InputError(f"{error}. It is left as it is; choose another output name") from None
    if store.source != SOLVER or store.settings is None or layout.settings is None:
        raise InputError(f"{path} holds spectra from {store.source}; choose another output name")
    old = asdict(store.settings) | _shape(store, store.k, store.results)
    new = asdict(layout.settings) | _shape(layout.design, layout.k, tuple(layout.results))
    changes = [f"{n}: {old[n]} in the store, {new[n]} now" for n in old if old[n] != new[n]]
    same_design = store.design == layout.design.description
    grows = store.size < len(layout.design) and same_design and store.box is not None
    if store.size != len(layout.design) and not grows:
        changes.append(f"points: {store.size:,} in the store, {len(layout.design):,} now")
    if not changes:
        damaged, changes = _compare_points(store, layout.design)
    if changes:
        if not same_design:
            now = layout.design.description
            changes.append(f"design: {store.design} in the store,\n          {now} now")
        raise InputError(
            f"{path} holds a different sweep. Repeat its options to resume it, "
            "or choose another output name.\n  " + "\n  ".join(changes)
        )
    return store, damaged


def mend(path: Path, layout: Layout, damaged: Rows) -> None:
    """Mark the `damaged` rows as unfinished, and then restore their points."""
    with RowFile(path) as file:
        for run in _runs(damaged):
            file.write("done", damaged[run.start], np.zeros(run.stop - run.start, bool))
        file.sync()
        for start, params in layout.design.numbered_chunks():
            if np.ptp(np.searchsorted(damaged, [start, start + len(params)])):
                file.write("params", start, params)
        file.sync()


def copy_rows(store: Store, damaged: Rows, path: Path) -> None:
    """Copy the finished and sound rows of `store` into the larger store at `path`."""
    with RowFile(path) as file:
        for rows, arrays, _ in store.scan(np.setdiff1d(store.rows, damaged)):
            for run in _runs(rows):
                file.put(rows[run.start], {name: arrays[name][run] for name in store.results})
                file.write("done", rows[run.start], np.ones(run.stop - run.start, bool))


def _shape(points: Store | Design, k: NDArray, results: tuple[str, ...]) -> dict[str, object]:
    return {
        "k": k.tolist(),
        "parameters": list(points.names),
        "fixed": dict(points.fixed),
        "band": "bandwidth" in results,
        "zone": "zone_k" in results,
    }


def _compare_points(store: Store, design: Design) -> tuple[Rows, list[str]]:
    """Return the damaged rows, and the first point that differs although it is not damaged."""
    damaged = [store.damaged_rows()]
    with open_hdf5(store.path) as file:
        for start, new in design.numbered_chunks():
            if start >= store.size:
                break
            old = file["params"][start : start + len(new)]
            differ = np.flatnonzero((old != new[: len(old)]).any(axis=1))
            excused = np.isin(start + differ, damaged[0])
            if store.design == design.description:
                unproven = ~store.done[start + differ] | (store.version == 1 and bool(store.box))
                excused |= unproven & _partly_zeroed(old[differ], new[differ])
            if not excused.all():
                row = differ[excused.argmin()]
                pair = f"{old[row].tolist()} in the store, {new[row].tolist()} now"
                return damaged[0], [f"row {start + row}: {pair}"]
            damaged.append(start + differ)
    return np.unique(np.concatenate(damaged)), []


def _partly_zeroed(old: NDArray, new: NDArray) -> NDArray[np.bool_]:
    old, new = (np.ascontiguousarray(rows, float).view(np.uint8) for rows in (old, new))
    return ((old == new) | (old == 0)).all(axis=1)


def _runs(rows: Rows) -> list[slice]:
    """Return the slices of sorted `rows` that hold consecutive numbers."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) > 1).tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(rows)], strict=False)]
