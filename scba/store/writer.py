"""Create a store and fill its rows, so that a kill at any moment leaves a valid file.

HDF5 only lays the file out: every dataset is contiguous, and has its place from the start. Rows
then go straight to their byte offsets. No HDF5 metadata ever changes, so none can be left torn.
"""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from scba.design import NAMES, Design, as_design
from scba.errors import InputError
from scba.momenta import as_momenta
from scba.settings import PRESETS, Settings
from scba.support.outputs import PathLike, atomic_output, require_disk

from .reader import BLOCK_BYTES, FORMAT, FORMAT_VERSION, QUASIPARTICLE, SOLVER, open_hdf5

Block = Mapping[str, ArrayLike]

_METADATA_BYTES = 2**15
# netCDF's name for a dimension that has no coordinate values.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_RESULT_TYPES = {(): "<f8", ("omega",): "<f4", ("momentum", "omega"): "<f4"}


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
        sizes = {"point": len(self.design), "parameter": 3, "omega": len(self.omega)}
        return sizes | ({"momentum": len(self.k), "component": 2} if len(self.k) else {})

    @property
    def results(self) -> dict[str, tuple[str, ...]]:
        """The datasets that are NaN until computed, with the dimensions of one row."""
        results: dict[str, tuple[str, ...]] = {"dos": ("omega",)} | dict.fromkeys(QUASIPARTICLE, ())
        if len(self.k):
            results["spectral_function"] = ("momentum", "omega")
        return {**self.extra, **results}

    @property
    def row_bytes(self) -> int:
        """The bytes that one point takes, with its parameters and its mark."""
        return 25 + sum(
            np.dtype(_RESULT_TYPES[dims]).itemsize * math.prod(self.sizes[dim] for dim in dims)
            for dims in self.results.values()
        )

    @property
    def file_bytes(self) -> int:
        """The size of the file, to within some kilobytes."""
        return len(self.design) * self.row_bytes + self.omega.nbytes + _METADATA_BYTES


class RowFile:
    """Direct access to the rows of a store's datasets. It is safe to use from several threads."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self.size, self._results = path, len(layout.design), list(layout.results)
        with open_hdf5(path) as file:
            self._places = {
                name: (
                    file[name].id.get_offset(),
                    np.dtype((file[name].dtype, file[name].shape[1:])),
                )
                for name in ["params", "done", *self._results]
            }
        if any(offset is None for offset, _ in self._places.values()):
            raise InputError(f"{path} was repacked by another program, so it cannot be continued")
        self._descriptor = os.open(path, os.O_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)

    def read(self, name: str, start: int, count: int) -> NDArray:
        """Return `count` rows of a dataset, or as many as there are."""
        offset, row = self._places[name]
        n_bytes = min(count, self.size - start) * row.itemsize
        return np.frombuffer(
            os.pread(self._descriptor, n_bytes, offset + start * row.itemsize), row
        )

    def write(self, name: str, start: int, values: ArrayLike) -> None:
        """Write consecutive rows of a dataset."""
        offset, row = self._places[name]
        array = np.ascontiguousarray(values, row.base)
        if array.shape[1:] != row.shape or start + len(array) > self.size:
            raise ValueError(f"an array of shape {array.shape} does not fit {name} at row {start}")
        data, offset = array.reshape(-1).view(np.uint8).data, offset + start * row.itemsize
        while len(data):
            written = os.pwrite(self._descriptor, data, offset)
            data, offset = data[written:], offset + written

    def commit(self, blocks: Sequence[tuple[int, Block]]) -> None:
        """Write blocks of results, each from its first row, and mark them once they are on disk."""
        try:
            for start, block in blocks:
                for name in self._results:
                    self.write(name, start, block[name])
            os.fsync(self._descriptor)
            for start, block in blocks:
                self.write("done", start, np.ones(np.shape(block["dos"])[0], bool))
            os.fsync(self._descriptor)
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}") from error

    def clear(self) -> None:
        """Fill all results with NaN and all marks with false, which claims their disk space."""
        for name in [*self._results, "done"]:
            row = self._places[name][1]
            step = min(self.size, max(1, BLOCK_BYTES // row.itemsize))
            blank = np.full((step, *row.shape), name != "done" and np.nan, row.base)
            for start in range(0, self.size, step):
                self.write(name, start, blank[: self.size - start])


def create(path: Path, layout: Layout) -> None:
    """Write a store that has its points and no finished row."""
    # HDF5 does not recover from a failed write, so see that its share fits before it starts.
    path.write_bytes(bytes(_METADATA_BYTES + layout.omega.nbytes))
    os.truncate(path, layout.file_bytes)
    with h5py.File(path, "w", locking=False) as file:
        _lay_out(file, layout)
    with RowFile(path, layout) as rows:
        rows.clear()
        start = 0
        for params in layout.design.chunks():
            rows.write("params", start, params)
            start += len(params)


def write_store(
    path: PathLike,
    params: Design | ArrayLike,
    blocks: Iterable[Block],
    settings: Settings | None,
    *,
    source: str,
    k: ArrayLike | None = None,
    omega: ArrayLike | None = None,
    attrs: Mapping[str, Any] | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Write spectra that were computed elsewhere, such as a surrogate's, as a finished store.

    Parameters
    ----------
    blocks
        Dictionaries of arrays for consecutive rows, which together cover `params`. Each has
        ``dos``. It may have the store's other results, which are otherwise NaN, and arrays of
        its own with shape (n,), (n, P) or (n, K, P).
    source
        What made the spectra.
    omega
        The energies, if they are not those of `settings`.
    inputs
        Files that must not be replaced, as for `check_output`.
    """
    if omega is None:
        if settings is None:
            raise InputError("a store needs its energies: give settings or omega")
        omega = settings.omega
    blocks = iter(blocks)
    first = next(blocks)
    layout = Layout(
        as_design(params),
        settings,
        omega=np.asarray(omega, float),
        k=as_momenta(k),
        source=source,
        extra={
            name: list(_RESULT_TYPES)[np.ndim(values) - 1]
            for name, values in first.items()
            if np.size(values)
        },
        attrs=attrs or {},
    )
    with atomic_output(path, inputs) as temporary:
        require_disk(Path(path), layout.file_bytes)
        create(temporary, layout)
        with RowFile(temporary, layout) as rows:
            for start, block in _numbered(itertools.chain([first], blocks), rows.size):
                for name in layout.extra:
                    rows.write(name, start, block[name])
            rows.write("done", 0, np.ones(rows.size, bool))


def _numbered(blocks: Iterable[Block], size: int) -> Iterator[tuple[int, Block]]:
    start = 0
    for block in blocks:
        yield start, block
        start += np.shape(block["dos"])[0]
    if start != size:
        raise ValueError(f"got {start} spectra for {size} points")


def _program_version() -> str:
    try:
        return version("scba-surrogate")
    except PackageNotFoundError:  # run from a source tree that was never installed
        return "unknown"


def _attributes(layout: Layout) -> dict[str, Any]:
    attrs = dict(
        layout.attrs,
        format=FORMAT,
        format_version=FORMAT_VERSION,
        program_version=_program_version(),
        source=layout.source,
        design=layout.design.description.encode(errors="replace").decode(),
    )
    if layout.settings:
        presets = (name for name, settings in PRESETS.items() if settings == layout.settings)
        attrs |= asdict(layout.settings) | {"preset": next(presets, "custom")}
    if box := layout.design.box:
        attrs |= {f"{name}_range": np.array(ends, float) for name, ends in asdict(box).items()}
    return attrs


def _lay_out(file: h5py.File, layout: Layout) -> None:
    file.attrs.update(_attributes(layout))
    labels = {"omega": layout.omega, "parameter": list(NAMES), "component": ["kx", "ky"]}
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
    allocate("params", ("point", "parameter"), "<f8")
    allocate("done", ("point",), bool).attrs["dtype"] = "bool"  # for xarray's netCDF4 engine
    for name, dims in layout.results.items():
        allocate(name, ("point", *dims), _RESULT_TYPES[dims])
