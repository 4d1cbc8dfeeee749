"""Read a store: an HDF5 file with one row a point, laid out as docs/store.md describes.

A sweep marks a row in ``done`` only once the row is on disk. A reader that takes the mask first
therefore needs no lock, and can run beside the sweep.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.design import Box
from scba.errors import InputError
from scba.hamiltonian import PAPERS
from scba.results import BAND, Spectra
from scba.settings import Settings
from scba.support.hdf5 import DAMAGE, STORE_FORMAT, plain, read_hdf5
from scba.support.hdf5 import SOLVER as SOLVER
from scba.support.outputs import PathLike
from scba.support.resources import require_memory

from . import damage

FORMAT_VERSION = 2
QUASIPARTICLE = ("qp_energy", "qp_weight", "qp_damping")
BLOCK_BYTES = 2**23

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Store:
    """A store's description, and access to its rows. It keeps no file open.

    Attributes
    ----------
    size
        The number of points, finished or not.
    omega, k
        The energies (P), and the momenta of the spectral function (K, 2) in units of π.
    source
        ``"solver"``, or the name of whatever else made the spectra.
    settings
        The solver's settings. Only spectra from another source can be without them.
    design, box
        How the points were chosen, and from what range (None for listed points).
    names, fixed
        The parameter of each column of ``params``, and the values of others that are not at their
        defaults.
    results, quantities
        The datasets that hold something for each point, and those of them that hold one number.
    """

    path: Path
    size: int
    settings: Settings | None
    source: str
    design: str
    box: Box | None
    names: tuple[str, ...]
    fixed: Mapping[str, float]
    version: int
    results: tuple[str, ...] = field(repr=False)
    quantities: tuple[str, ...] = field(repr=False)
    omega: NDArray[np.float64] = field(repr=False)
    k: NDArray[np.float64] = field(repr=False)
    attrs: dict[str, Any] = field(repr=False)

    @cached_property
    def done(self) -> NDArray[np.bool_]:
        """Which rows are finished. It is read on first use, and then kept."""
        with open_hdf5(self.path) as file:
            return file["done"][:].astype(bool, copy=False)

    @property
    def count(self) -> int:
        """The number of rows that are finished now."""
        with open_hdf5(self.path) as file:
            starts = range(0, self.size, BLOCK_BYTES)
            return sum(int(np.count_nonzero(file["done"][n : n + BLOCK_BYTES])) for n in starts)

    @property
    def rows(self) -> NDArray[np.intp]:
        """The numbers of the finished rows."""
        return np.flatnonzero(self.done)

    def read(self, rows: ArrayLike | None = None, *, spectral_function: bool = True) -> Spectra:
        """Return all the finished rows, or the given rows in the given order.

        With ``spectral_function=False`` the result has no momenta. Damaged rows are refused.
        """
        chosen = self.rows if rows is None else self._finished(rows)
        k = self.k if spectral_function else self.k[:0]
        names = ["params", "dos", *QUASIPARTICLE, *(name for name in BAND if name in self.results)]
        arrays: dict[str, Any] = self.columns(names + ["spectral_function"] * bool(len(k)), chosen)
        arrays.setdefault("spectral_function", np.empty((len(chosen), 0, len(self.omega)), "f4"))
        band = {name: arrays.pop(name) for name in BAND if name in arrays}
        return Spectra(
            omega=self.omega, k=k, names=self.names, fixed=self.fixed, band=band, **arrays
        )

    def columns(self, names: list[str], rows: ArrayLike | None = None) -> dict[str, NDArray]:
        """Return ``params`` or any `results` by name, for the same rows as `read` and as safely."""
        if unknown := [name for name in names if name not in ("params", *self.results)]:
            raise InputError(f"{self.path} has no {unknown[0]}; it has {', '.join(self.results)}")
        chosen = self.rows if rows is None else self._finished(rows)
        with open_hdf5(self.path) as file:
            require_memory(
                len(chosen) * sum(file[name].nbytes for name in names) / self.size,
                f"reading {len(chosen):,} rows of {self.path}",
                "read fewer rows, or use chunks()",
            )
            result = {n: np.empty((len(chosen), *file[n].shape[1:]), file[n].dtype) for n in names}
        order, start = np.argsort(chosen, kind="stable"), 0
        momenta = any(values.ndim == 3 for values in result.values())
        for part, arrays, bad in self.scan(chosen[order], momenta):
            if bad.any():
                damaged = self.damaged_rows()
                raise InputError(
                    f"{self.path} is damaged in {damage.name_rows(damaged)}; "
                    + damage.cure(self.path, self.source == SOLVER, len(damaged), len(self.rows))
                )
            for name, values in result.items():
                values[order[start : start + len(part)]] = arrays[name]
            start += len(part)
        return result

    def scan(
        self, rows: Rows, momenta: bool = True
    ) -> Iterator[tuple[Rows, dict[str, NDArray], NDArray[np.bool_]]]:
        """Yield sorted `rows` in blocks: their numbers, their arrays, and which are damaged."""
        with open_hdf5(self.path) as file:
            datasets = {name: file[name] for name in ("params", *self.results)}
            datasets = {name: data for name, data in datasets.items() if momenta or data.ndim < 3}
            step = max(1, BLOCK_BYTES * self.size // sum(data.nbytes for data in datasets.values()))
            for part in np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1):
                if len(part):
                    arrays = {name: _take(data, part) for name, data in datasets.items()}
                    yield part, arrays, self._damaged(file, part, arrays, momenta)

    def damaged_rows(self) -> Rows:
        """Read every finished row, and return the numbers of those that have changed on disk."""
        found = [rows[bad] for rows, _, bad in self.scan(self.rows)]
        return np.concatenate([np.empty(0, np.intp), *found])

    def chunks(self, *, spectral_function: bool = True) -> Iterator[Spectra]:
        """Yield the finished rows in order, a few megabytes at a time."""
        step = max(1, BLOCK_BYTES // (4 * len(self.omega) * (1 + len(self.k)) + 64))
        for start in range(0, self.size, step):
            if len(rows := start + np.flatnonzero(self.done[start : start + step])):
                yield self.read(rows, spectral_function=spectral_function)

    def _damaged(
        self, file: h5py.File, rows: Rows, arrays: damage.Arrays, momenta: bool
    ) -> NDArray[np.bool_]:
        if self.version == 1:
            return damage.impossible(arrays, self.settings if self.source == SOLVER else None)
        differ = damage.checksums(arrays, self.omega, self.k) != _take(file["checksum"], rows)
        return differ.any(axis=1) if momenta else differ[:, 0]

    def _finished(self, rows: ArrayLike) -> NDArray[np.intp]:
        rows = np.ravel(rows)
        if len(rows) and rows.dtype.kind not in "iu":
            raise InputError(f"rows must be row numbers; got values of type {rows.dtype}")
        if len(outside := rows[(rows < 0) | (rows >= self.size)]):
            raise InputError(f"{self.path} has rows 0 to {self.size - 1}; got {outside[0]}")
        rows = rows.astype(np.intp)
        if len(unfinished := rows[~self.done[rows]]):
            raise InputError(f"row {unfinished[0]} of {self.path} is not finished")
        return rows


def open_store(path: PathLike) -> Store:
    """Open a store for reading, even one that a sweep is writing."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with open_hdf5(path) as file:
        attrs = {name: _attribute(value) for name, value in file.attrs.items()}
        if attrs.get("format") != STORE_FORMAT:
            raise InputError(f"{path} is an HDF5 file, but not a store of spectra")
        if attrs["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {attrs['format_version']}, and this program reads "
                f"up to {FORMAT_VERSION}; upgrade scba-surrogate"
            )
        try:
            store = _described(path, file, attrs)
            _check_layout(store, file)
            _check_description(store)
        except InputError as error:
            raise InputError(f"the store {path} is damaged or incomplete: {error}") from None
        return store


def is_store(path: PathLike) -> bool:
    """Tell whether `path` is a store, of any version."""
    try:
        with open_hdf5(Path(path)) as file:
            return _attribute(file.attrs.get("format")) == STORE_FORMAT
    except InputError, FileNotFoundError:
        return False


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading, without a lock, and report any damage as an `InputError`."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a store of spectra: it is not a regular file")
    with ExitStack() as held:
        try:
            file = held.enter_context(read_hdf5(path))
        except FileNotFoundError, PermissionError:
            raise
        except DAMAGE as error:
            cause = "is not an HDF5 file" if "signature" in str(error) else "is damaged"
            cause = "is cut short" if "truncated" in str(error) else cause
            raise InputError(f"{path} is not a store of spectra: it {cause}") from error
        try:
            yield file
        except InputError:
            raise
        except (*DAMAGE, AttributeError) as error:
            raise InputError(f"the store {path} is damaged or incomplete: {error}") from error


def _described(path: Path, file: h5py.File, attrs: dict[str, Any]) -> Store:
    if attrs["format_version"] == 1:
        names, results = PAPERS, ("dos", *QUASIPARTICLE, *["spectral_function"] * ("k" in file))
    else:
        names, results = tuple(plain(file["parameter"][:])), tuple(attrs["results"].split())
    fixed = {name: float(value) for name, value in json.loads(attrs.get("fixed", "{}")).items()}
    box = None
    if f"{names[0]}_range" in attrs:
        box = Box.named({name: attrs[f"{name}_range"] for name in names}, fixed)
    return Store(
        path=path,
        size=len(file["done"]),
        settings=_settings(attrs),
        source=str(attrs["source"]),
        design=str(attrs["design"]),
        box=box,
        names=names,
        fixed=fixed,
        version=attrs["format_version"],
        results=results,
        quantities=tuple(name for name in results if file[name].ndim == 1),
        omega=file["omega"][:].astype(float),
        k=file["k"][:].astype(float) if "k" in file else np.empty((0, 2)),
        attrs=attrs,
    )


def _check_layout(store: Store, file: h5py.File) -> None:
    n, p, k = store.size, store.omega.size, len(store.k)
    if store.version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"its format version is {store.version}")
    if not (n and p and np.isfinite(store.omega).all() and np.isfinite(store.k).all()):
        raise InputError("its points, energies or momenta are missing or not finite")
    if store.source == SOLVER and not np.diff(store.omega).all():
        raise InputError("its energies repeat")
    shapes: dict[str, tuple[int, ...]] = {
        name: ((n,), (n, p), (n, k, p))[min(file[name].ndim, 3) - 1] for name in store.results
    }
    shapes |= dict.fromkeys(("done", *QUASIPARTICLE), (n,))
    shapes |= {"omega": (p,), "params": (n, len(store.names)), "dos": (n, p)}
    shapes |= {"k": (k, 2), "spectral_function": (n, k, p)} if k else {}
    if "zone_k" in store.results:
        own = file["zone_k"].shape[1]
        shapes |= {"zone_k": (n, own, 2), "zone_spectral_function": (n, own, p)}
    shapes |= {"checksum": (n, len(damage.PARTS))} if store.version > 1 else {}
    for name, shape in shapes.items():
        if file[name].shape != shape or file[name].dtype.kind not in "biuf":
            raise InputError(f"{name} holds {file[name].dtype} {file[name].shape}, not {shape}")


def _check_description(store: Store) -> None:
    stored = store.attrs.get("description_checksum")
    if stored is not None and stored != damage.description_checksum(store.attrs, store.names):
        raise InputError(
            "its settings, its fixed values or the names of its parameters have changed since it "
            "was written; undo the edit, or use the original"
        )


def _settings(attrs: dict[str, Any]) -> Settings | None:
    if attrs["source"] != SOLVER and "k_mesh" not in attrs:
        return None
    known: Any = {"particle": "holon"} | attrs if attrs["format_version"] == 1 else attrs
    return Settings(**{item.name: known[item.name] for item in fields(Settings)})


def _attribute(value: Any) -> Any:
    """netCDF writers may turn a single value into a list of one."""
    value = plain(value)
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _take(dataset: h5py.Dataset, rows: Rows) -> NDArray:
    """Return sorted `rows` by reading one slice; h5py's own fancy indexing is far slower."""
    block = dataset[rows[0] : rows[-1] + 1]
    return block if (np.diff(rows) == 1).all() else block[rows - rows[0]]
