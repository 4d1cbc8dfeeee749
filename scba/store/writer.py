"""Create a store and fill its rows, so that a kill at any moment leaves a valid file.

HDF5 only lays the file out: every dataset is contiguous, and has its place from the start. Rows
then go straight to their byte offsets. No HDF5 metadata ever changes, so none can be left torn.
"""

import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.design import Design, as_design
from scba.errors import InputError
from scba.momenta import as_momenta
from scba.points import as_real
from scba.settings import PRESETS, Settings
from scba.support.hdf5 import STORE_FORMAT
from scba.support.outputs import Inputs, PathLike, atomic_output, hdf5_kind, require_disk

from . import zone
from .damage import PARTS, checksums, description_checksum
from .reader import BLOCK_BYTES, FORMAT_VERSION, QUASIPARTICLE, SOLVER, open_hdf5, open_store

Block = Mapping[str, ArrayLike]

STORE = hdf5_kind("a store of predicted spectra", format=STORE_FORMAT)

_METADATA_BYTES = 2**15  # HDF5's own, with room to spare
# netCDF's name for a dimension that has no coordinate values.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_RESULT_TYPES = {(): "<f8", ("omega",): "<f4", ("momentum", "omega"): "<f4"}
_ZONE_TYPES = {("zone", "component"): "<f8", ("zone", "omega"): "<f4"}
# What a row holds beside its results: the dimensions and the type.
_BOOKKEEPING = {
    "params": (("parameter",), "<f8"),
    "checksum": (("part",), "<u4"),
    "done": ((), "?"),
}
_RESERVED = {*_BOOKKEEPING, "point", "parameter", "part", "omega", "momentum", "component", "k"}
_RESERVED |= {"zone", *zone.DATASETS}


@dataclass(frozen=True, eq=False)
class Layout:
    """All that fixes a store before any spectrum is known. `extra` maps names to row dimensions."""

    design: Design
    settings: Settings | None
    omega: NDArray[np.float64]
    k: NDArray[np.float64]
    source: str = SOLVER
    extra: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each dimension."""
        sizes = {"point": len(self.design), "omega": len(self.omega)}
        sizes |= {"parameter": len(self.design.names), "part": len(PARTS)}
        sizes |= {"momentum": len(self.k), "component": 2} if len(self.k) else {}
        return sizes | ({"zone": zone.MOMENTA, "component": 2} if "zone_k" in self.extra else {})

    @property
    def results(self) -> dict[str, tuple[str, ...]]:
        """The datasets that are NaN until computed, with the dimensions of one row."""
        results: dict[str, tuple[str, ...]] = {"dos": ("omega",)} | dict.fromkeys(QUASIPARTICLE, ())
        if len(self.k):
            results["spectral_function"] = ("momentum", "omega")
        return {**self.extra, **results}

    @property
    def datasets(self) -> dict[str, tuple[tuple[str, ...], str]]:
        """Each dataset that has a row for each point: that row's dimensions, and its type."""
        types = _RESULT_TYPES | _ZONE_TYPES
        return _BOOKKEEPING | {n: (dims, types[dims]) for n, dims in self.results.items()}

    def row_shape(self, name: str) -> tuple[int, ...]:
        """The shape of one row of a dataset."""
        return tuple(self.sizes[dim] for dim in self.datasets[name][0])

    @property
    def row_bytes(self) -> int:
        """The bytes that one point takes in all the datasets."""
        return sum(
            np.dtype(dtype).itemsize * math.prod(self.row_shape(name))
            for name, (_, dtype) in self.datasets.items()
        )

    @property
    def header_bytes(self) -> int:
        """The most that the metadata and the axes take."""
        texts = len(self.design.description) + len(str((self.design.names, self.attrs)))
        return _METADATA_BYTES + 4 * texts + self.omega.nbytes + self.k.nbytes

    @property
    def file_bytes(self) -> int:
        """The size of the file, to within some kilobytes."""
        return self.header_bytes + len(self.design) * self.row_bytes


class _Place(NamedTuple):
    """Where a dataset lies in the file: its first byte, and the type of one whole row."""

    first_byte: int
    row: np.dtype

    def byte_of(self, row_number: int) -> int:
        return self.first_byte + int(row_number) * self.row.itemsize


class RowFile:
    """Direct access to the rows of a store's datasets. It is safe to use from several threads."""

    def __init__(self, path: Path) -> None:
        self._store = store = open_store(path)
        self.size = store.size
        with open_hdf5(path) as file:
            names = ["params", "done", *store.results] + ["checksum"] * (store.version > 1)
            datasets = {name: file[name] for name in names}
            self._places = {
                name: _Place(data.id.get_offset(), np.dtype((data.dtype, data.shape[1:])))
                for name, data in datasets.items()
            }
        if any(place.first_byte is None for place in self._places.values()):
            raise InputError(f"{path} was repacked by another program, so it cannot be continued")
        # Reading has its own position in the file, so that it never waits for a long write.
        self._writer, self._reader = path.open("r+b", buffering=0), path.open("rb", buffering=0)
        self._writing, self._reading = Lock(), Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._reader:
            self._writer.close()

    def read(self, name: str, start: int, count: int) -> NDArray:
        """Return `count` rows of a dataset, or as many as there are."""
        place = self._places[name]
        n_bytes = min(count, self.size - start) * place.row.itemsize
        with self._reading:
            self._reader.seek(place.byte_of(start))
            return np.frombuffer(self._reader.read(n_bytes), place.row)

    def write(self, name: str, start: int, values: ArrayLike) -> NDArray:
        """Write consecutive rows of a dataset, and return them in the file's type."""
        place = self._places[name]
        array = np.ascontiguousarray(values, place.row.base)
        if array.shape[1:] != place.row.shape or start + len(array) > self.size:
            raise ValueError(f"an array of shape {array.shape} does not fit {name} at row {start}")
        data = array.reshape(-1).view(np.uint8).data
        with self._writing:
            self._writer.seek(place.byte_of(start))
            while len(data):
                data = data[os.write(self._writer.fileno(), data) :]
        return array

    def put(self, start: int, block: Block) -> None:
        """Write all the results of consecutive rows, and their checksums, without marking them."""
        arrays = {name: self.write(name, start, block[name]) for name in self._store.results}
        if "checksum" in self._places:
            arrays["params"] = self.read("params", start, len(arrays["dos"]))
            self.write("checksum", start, checksums(arrays, self._store.omega, self._store.k))

    def sync(self) -> None:
        """Wait until all that was written is on disk."""
        os.fsync(self._writer.fileno())

    def commit(self, blocks: Sequence[tuple[int, Block]]) -> None:
        """Write blocks of results, each from its first row, and mark them once they are on disk."""
        try:
            for start, block in blocks:
                self.put(start, block)
            self.sync()
            for start, block in blocks:
                self.write("done", start, np.ones(np.shape(block["dos"])[0], bool))
            self.sync()
        except OSError as error:
            raise InputError(f"cannot write {self._store.path}: {error.strerror}") from error

    def clear(self) -> None:
        """Fill all results with NaN and the rest with zeros, which claims their disk space."""
        for name, (_, row) in self._places.items():
            step = min(self.size, max(1, BLOCK_BYTES // row.itemsize))
            blank = np.full((step, *row.shape), 0 if name in _BOOKKEEPING else np.nan, row.base)
            for start in range(0, self.size, step):
                self.write(name, start, blank[: self.size - start])


def create(path: Path, layout: Layout) -> None:
    """Write a store that has its points and no finished row."""
    # HDF5 does not recover from a failed write, so see that its share fits before it starts.
    path.write_bytes(bytes(layout.header_bytes))
    os.truncate(path, layout.file_bytes)
    with h5py.File(path, "w", locking=False) as file:
        _lay_out(file, layout)
    with RowFile(path) as rows:
        rows.clear()
        for start, params in layout.design.numbered_chunks():
            rows.write("params", start, params)


def write_store(
    path: PathLike,
    params: Any,
    blocks: Iterable[Block],
    settings: Settings | None,
    *,
    source: str,
    k: ArrayLike | None = None,
    omega: ArrayLike | None = None,
    attrs: Mapping[str, Any] | None = None,
    inputs: Inputs = (),
    overwrite: bool = False,
) -> None:
    """Write spectra that were computed elsewhere, such as a surrogate's, as a finished store.

    Parameters
    ----------
    params
        A design, or whatever `as_design` takes.
    blocks
        Dictionaries of arrays for consecutive rows, which together cover `params`, all with the
        same keys. These may be the store's results, which are otherwise NaN, and arrays of other
        names with shape (n,), (n, P) or (n, K, P).
    source
        What made the spectra.
    omega
        The energies, if they are not those of `settings`. The stored settings get their window.
    inputs, overwrite
        Files that must not be replaced, and whether a file of another kind may be.
    """
    if omega is not None:
        energies = as_real(omega, "the energies")
        if energies.ndim != 1 or not len(energies):
            raise InputError(f"the energies must be one row of numbers; got shape {energies.shape}")
        settings = settings and _with_window(settings, energies)
    elif settings:
        energies = settings.omega
    else:
        raise InputError("a store needs its energies: give settings or omega")
    if source == SOLVER and not settings:
        raise InputError("a solver's store needs its settings; give them, or another source")
    blocks = iter(blocks)
    first, momenta = next(blocks, {}), as_momenta(k)
    extra = _dimensions(first, len(momenta))
    layout = Layout(as_design(params), settings, energies, momenta, source, extra, attrs or {})
    with atomic_output(path, inputs, kind=STORE, overwrite=overwrite) as temporary:
        if not temporary.is_file() and temporary.exists():
            raise InputError(f"cannot write a store to {path}: it is not a regular file")
        require_disk(Path(path), layout.file_bytes)
        create(temporary, layout)
        with RowFile(temporary) as rows:
            for start, block in _checked(itertools.chain([first], blocks), list(first), layout):
                rows.put(start, block)
            rows.write("done", 0, np.ones(rows.size, bool))


def _with_window(settings: Settings, omega: NDArray[np.float64]) -> Settings | None:
    """Return the settings with the ends and the count of `omega`; one energy makes no window."""
    low, high = float(omega.min()), float(omega.max())
    if low == high:
        return None
    return replace(settings, omega_min=low, omega_max=high, n_omega=len(omega))


def _dimensions(block: Block, momenta: int) -> dict[str, tuple[str, ...]]:
    """Return the dimensions of one row of each array."""
    if not block.keys() & {"dos", "spectral_function"}:
        raise InputError(f"a block needs dos or spectral_function; the first has {list(block)}")
    result = {}
    for name, values in block.items():
        if name in _RESERVED or not str(name).isidentifier():
            raise InputError(f"a store's array cannot be named {name!r}")
        if np.ndim(values) not in (1, 2, 3):
            raise InputError(f"{name} needs 1 to 3 dimensions; got shape {np.shape(values)}")
        if np.ndim(values) < 3 or momenta:
            result[name] = list(_RESULT_TYPES)[np.ndim(values) - 1]
        elif np.size(values):
            raise InputError(f"{name} has shape {np.shape(values)}, so its momenta are needed as k")
    return result


def _checked(
    blocks: Iterable[Block], keys: list[str], layout: Layout
) -> Iterator[tuple[int, Block]]:
    """Yield each block's first row, and the block with NaN for the results that it lacks."""
    start, size = 0, len(layout.design)
    for block in blocks:
        if set(block) != set(keys):
            raise InputError(
                f"the block at row {start} has {list(block)}, but the first has {keys}"
            )
        count, whole = max(len(np.atleast_1d(values)) for values in block.values()), {}
        if start + count > size:
            raise InputError(f"got at least {start + count} spectra for {size} points")
        for name in layout.results:
            shape = count, *layout.row_shape(name)
            values = block[name] if name in block else np.broadcast_to(np.nan, shape)
            if np.shape(values) != shape:
                raise InputError(
                    f"{name} at row {start} needs shape {shape}; got {np.shape(values)}"
                )
            whole[name] = as_real(values, name, np.dtype(layout.datasets[name][1]).type, False)
        yield start, whole
        start += count
    if start != size:
        raise InputError(f"got {start} spectra for {size} points")


def _program_version() -> str:
    try:
        return version("scba-surrogate")
    except PackageNotFoundError:  # run from a source tree that was never installed
        return "unknown"


def _attributes(layout: Layout) -> dict[str, Any]:
    attrs = dict(
        layout.attrs,
        format=STORE_FORMAT,
        format_version=FORMAT_VERSION,
        program_version=_program_version(),
        source=layout.source,
        design=layout.design.description.encode(errors="replace").decode(),
        results=" ".join(layout.results),
        fixed=json.dumps({name: float(value) for name, value in layout.design.fixed.items()}),
    )
    if layout.settings:
        holon = replace(layout.settings, particle="holon")
        presets = (name for name, settings in PRESETS.items() if settings == holon)
        attrs |= asdict(layout.settings) | {"preset": next(presets, "custom")}
    if box := layout.design.box:
        attrs |= {f"{name}_range": np.array(ends, float) for name, ends in box.ranges.items()}
    return attrs | {"description_checksum": description_checksum(attrs, layout.design.names)}


def _lay_out(file: h5py.File, layout: Layout) -> None:
    file.attrs.update(_attributes(layout))
    labels: dict[str, Any] = {"omega": layout.omega, "parameter": list(layout.design.names)}
    labels |= {"part": list(PARTS), "component": ["kx", "ky"]}
    for name, size in layout.sizes.items():
        if name in labels:
            file.create_dataset(name, data=labels[name]).make_scale(name)
        else:
            file.create_dataset(name, (size,), "f4").make_scale(f"{_BARE_DIMENSION}{size:10d}")

    def allocate(name: str, dims: tuple[str, ...], dtype: Any) -> h5py.Dataset:
        plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        dataset = file.create_dataset(name, [layout.sizes[dim] for dim in dims], dtype, dcpl=plist)
        for axis, dim in zip(dataset.dims, dims, strict=True):
            axis.attach_scale(file[dim])
        return dataset

    if len(layout.k):
        allocate("k", ("momentum", "component"), "<f8")[:] = layout.k
    for name, (dims, dtype) in layout.datasets.items():
        allocate(name, ("point", *dims), dtype)
    file["done"].attrs["dtype"] = "bool"  # for xarray's netCDF4 engine
