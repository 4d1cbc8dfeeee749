"""Read a store: an HDF5 file with one row a point, laid out as docs/store.md describes.

A sweep marks a row in ``done`` only once the row is on disk. A reader that takes the mask first
therefore needs no lock, and can run beside the sweep.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.design import NAMES, Box
from scba.errors import InputError
from scba.results import Spectra
from scba.settings import Settings
from scba.support.outputs import PathLike
from scba.support.resources import require_memory

FORMAT = "scba-store"
FORMAT_VERSION = 1
SOLVER = "solver"
QUASIPARTICLE = ("qp_energy", "qp_weight", "qp_damping")
BLOCK_BYTES = 2**23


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
    """

    path: Path
    size: int
    settings: Settings | None
    source: str
    design: str
    box: Box | None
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

        With ``spectral_function=False`` the result has no momenta.
        """
        chosen = self.rows if rows is None else self._finished(rows)
        k = self.k if spectral_function else self.k[:0]
        require_memory(
            len(chosen) * (4 * len(self.omega) * (1 + len(k)) + 64),
            f"reading {len(chosen):,} rows of {self.path}",
            "read fewer rows, or use chunks()",
        )
        names = ["params", "dos", *QUASIPARTICLE] + ["spectral_function"] * bool(len(k))
        with open_hdf5(self.path) as file:
            arrays: dict[str, Any] = {name: _take(file[name], chosen) for name in names}
        arrays.setdefault("spectral_function", np.empty((len(chosen), 0, len(self.omega)), "f4"))
        return Spectra(omega=self.omega, k=k, **arrays)

    def chunks(self, *, spectral_function: bool = True) -> Iterator[Spectra]:
        """Yield the finished rows in order, a few megabytes at a time."""
        step = max(1, BLOCK_BYTES // (4 * len(self.omega) * (1 + len(self.k)) + 64))
        for start in range(0, self.size, step):
            if len(rows := start + np.flatnonzero(self.done[start : start + step])):
                yield self.read(rows, spectral_function=spectral_function)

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
        attrs = {name: _plain(value) for name, value in file.attrs.items()}
        if attrs.get("format") != FORMAT:
            raise InputError(f"{path} is an HDF5 file, but not a store of spectra")
        if attrs["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {attrs['format_version']}, and this program reads "
                f"up to {FORMAT_VERSION}; upgrade scba-surrogate"
            )
        return Store(
            path=path,
            size=len(file["done"]),
            settings=_settings(attrs),
            source=attrs["source"],
            design=attrs["design"],
            box=Box(*(tuple(attrs[f"{name}_range"]) for name in NAMES))
            if "J_range" in attrs
            else None,
            omega=file["omega"][:],
            k=file["k"][:] if "k" in file else np.empty((0, 2)),
            attrs=attrs,
        )


def is_store(path: PathLike) -> bool:
    """Tell whether `path` is a store, of any version."""
    return store_source(Path(path)) is not None


def store_source(path: Path) -> str | None:
    """Return what made the store at `path`, or None if it is not a store."""
    try:
        with open_hdf5(path) as file:
            return file.attrs["source"] if _plain(file.attrs.get("format")) == FORMAT else None
    except (InputError, FileNotFoundError):
        return None


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading. Through a Python file object HDF5 takes no lock, and heeds none."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a store of spectra: it is not a regular file")
    with path.open("rb", buffering=0) as raw:
        try:
            file = h5py.File(raw, "r")
        except OSError as error:
            cause = "is cut short" if "truncated" in str(error) else "is not an HDF5 file"
            raise InputError(f"{path} is not a store of spectra: it {cause}") from error
        with file:
            try:
                yield file
            except KeyError as error:
                raise InputError(f"the store {path} is damaged or incomplete: {error}") from error


def _settings(attrs: dict[str, Any]) -> Settings | None:
    if attrs["source"] != SOLVER and "k_mesh" not in attrs:
        return None
    return Settings(
        **{item.name: attrs[item.name] for item in fields(Settings) if item.name in attrs}
    )


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _take(dataset: h5py.Dataset, rows: NDArray[np.intp]) -> NDArray:
    """Return ``dataset[rows]`` by reading slices; h5py's own fancy indexing is far slower."""
    result = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
    order = np.argsort(rows, kind="stable")
    blocks = rows[order] // max(1, BLOCK_BYTES * len(dataset) // dataset.nbytes)
    for part in np.split(order, np.flatnonzero(np.diff(blocks)) + 1):
        if len(part):
            first, last = rows[part[0]], rows[part[-1]]
            result[part] = dataset[first : last + 1][rows[part] - first]
    return result
