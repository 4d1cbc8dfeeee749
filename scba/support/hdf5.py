"""Read HDF5 files without locks, write them on a disk that may fill up, and know a store.

h5py loads only when there is a file to look at.
"""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    import h5py

STORE_FORMAT = "scba-store"
SOLVER = "solver"
#: What h5py raises for a file whose structure is damaged.
DAMAGE = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError)

_STORE_DATASETS = ("params", "done", "dos")
_HEAD_BYTES = 2**16  # a store's metadata lie within these
_HEAP_START = re.compile(rb"GCOL\x01\0\0\0(.{8})", re.DOTALL)  # and the heap's size
_HEAP_ENTRY = struct.Struct("<H6xQ")  # an object's number and size; number 0 is the free space


@contextmanager
def read_hdf5(path: Path) -> Iterator["h5py.File"]:
    """Open a file for reading. Through a Python file object HDF5 takes no lock, and heeds none."""
    import h5py

    with path.open("rb", buffering=0) as raw:
        _check_heaps(raw)
        with h5py.File(raw, "r") as file:
            yield file


def _check_heaps(raw: BinaryIO) -> None:
    """Refuse a zeroed stretch in a heap of strings, on which HDF5 would loop for ever."""
    head = raw.read(_HEAD_BYTES)
    for heap in _HEAP_START.finditer(head):
        position, end = heap.end(), min(heap.start() + int.from_bytes(heap[1], "little"), len(head))
        while position + _HEAP_ENTRY.size <= end:
            number, size = _HEAP_ENTRY.unpack_from(head, position)
            if not (number or size):
                raise ValueError("its heap of strings is damaged")
            position += _HEAP_ENTRY.size + 8 * -(-size // 8) if number else size


def plain(value: Any) -> Any:
    """Return an attribute as Python's own numbers, strings and lists."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def may_hold_solved_spectra(path: Path) -> bool:
    """Tell whether a file is a solver's store, or a store too damaged to say who made it."""
    with path.open("rb") as raw:
        head = raw.read(_HEAD_BYTES)
    if b"\0" not in head:
        return False
    marked = _heap_string(STORE_FORMAT) in head
    if marked and _heap_string(SOLVER) in head:
        return True
    try:
        with read_hdf5(path) as file:
            marked = marked or plain(file.attrs.get("format")) == STORE_FORMAT
            if marked or all(name in file for name in (*_STORE_DATASETS, "qp_damping")):
                return plain(file.attrs.get("source", SOLVER)) == SOLVER
            return False
    except DAMAGE:
        return marked or all(f"\0{name}\0".encode() in head for name in _STORE_DATASETS)


def _heap_string(text: str) -> bytes:
    """A string attribute as HDF5 keeps it: its length in eight bytes, and then the text."""
    return len(text).to_bytes(8, "little") + text.encode()


@contextmanager
def failing_late(path: Path) -> Iterator[Any]:
    """Yield a new file for HDF5 to write. A write that failed is raised after the block."""
    with path.open("w+b", buffering=0) as raw:
        file = _SpillingFile(raw)
        yield file
        if file.error:
            raise file.error


class _SpillingFile:
    """A file that moves to memory when the disk refuses it: HDF5 crashes on a failed write."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while len(rest):
            rest = rest[self._call("write", rest) :]
        return len(whole)

    def truncate(self, size: int) -> int:
        return self._call("truncate", size)

    def _call(self, method: str, argument: Any) -> int:
        call: Callable[[Any], int] = getattr(self._file, method)
        try:
            return call(argument)
        except OSError as error:
            self.error, position = error, self._file.tell()
            self._file.seek(0)
            self._file = io.BytesIO(self._file.read())
            self._file.seek(position)
            return self._call(method, argument)
