"""Output files: checked before the work starts, and written whole or not at all.

An output replaces only an earlier output of its own `Kind`, unless ``overwrite`` is given. It never
replaces an input of the same command, or a solver's store.
"""

import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scba.errors import InputError

from . import hdf5

PathLike = str | os.PathLike[str]
Inputs = Iterable[PathLike | None]

_MAX_TEXT_BYTES = 2**26  # of a CSV's header, or of a JSON file


@dataclass(frozen=True)
class Kind:
    """A kind of output: a `name` such as "a table of the DOS", and a test for an earlier one."""

    name: str
    test: Callable[[Path], object]

    def recognises(self, path: Path) -> bool:
        """Tell whether the file is of this kind. One that cannot be read is not."""
        try:
            return bool(self.test(path))
        except (*hdf5.DAMAGE, InputError):
            return False


def csv_kind(name: str, header: str) -> Kind:
    """Tables whose whole first line matches the regular expression `header`."""

    def test(path: Path) -> object:
        with path.open("rb") as file:
            return re.fullmatch(header, file.readline(_MAX_TEXT_BYTES).decode().rstrip("\r\n"))

    return Kind(name, test)


def text_kind(name: str, start: str) -> Kind:
    """Files whose first 4 kB begin with a match of the regular expression `start`."""

    def test(path: Path) -> object:
        with path.open("rb") as file:
            return re.match(start, file.read(4096).decode(errors="replace"), re.DOTALL)

    return Kind(name, test)


def json_kind(name: str, /, *keys: str, **values: Any) -> Kind:
    """JSON objects that have all the `keys`, and the given `values`."""

    def test(path: Path) -> bool:
        with path.open("rb") as file:
            document = json.loads(file.read(_MAX_TEXT_BYTES))
        return isinstance(document, dict) and _has(document, keys, values)

    return Kind(name, test)


def hdf5_kind(name: str, /, *keys: str, **values: Any) -> Kind:
    """HDF5 files whose attributes include all the `keys`, and the given `values`."""

    def test(path: Path) -> bool:
        with hdf5.read_hdf5(path) as file:
            return _has(file.attrs, keys, values)

    return Kind(name, test)


def check_output(
    path: PathLike, inputs: Inputs = (), *, kind: Kind, overwrite: bool = False
) -> Path:
    """Refuse an output that cannot be written, or would replace a file that it may not."""
    path = check_writable(path)
    if _is_device(path):
        return path
    for other in inputs:
        if other is not None and _same_file(path, Path(other)):
            raise InputError(f"{path} is already used by this command; choose another output name")
    if not path.exists() or not path.stat().st_size:
        return path
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} exists and cannot be read; choose another output name")
    if hdf5.may_hold_solved_spectra(path):
        raise InputError(
            f"{path} is a store of solved spectra, or what is left of one, and is never replaced; "
            "choose another output name"
        )
    if not overwrite and not kind.recognises(path):
        raise InputError(
            f"{path} exists and is not {kind.name}; choose another output name, "
            "or replace it with --overwrite (overwrite=True in Python)"
        )
    return path


def check_writable(path: PathLike) -> Path:
    """Refuse a path at which no file can be made."""
    path = Path(path)
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:  # such as a loop of links, or a name that is too long
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {folder} does not exist")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: the file is read-only")
    if not _is_device(path) and not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only")
    return path


@contextmanager
def atomic_output(
    path: PathLike, inputs: Inputs = (), *, kind: Kind, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    `check_output` runs first, and again just before the rename, since a file may have appeared
    meanwhile. A device or a pipe is written directly.
    """

    def check(inputs: Inputs = tuple(inputs)) -> Path:
        return check_output(path, inputs, kind=kind, overwrite=overwrite)

    path = check()
    if _is_device(path):
        yield path
        return
    target = path.resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with replacing(target, temporary, check):
            yield temporary
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        raise


@contextmanager
def hdf5_output(
    path: PathLike, inputs: Inputs = (), *, kind: Kind, overwrite: bool = False
) -> Iterator[Any]:
    """Like `atomic_output`, but yield a file object for ``h5py.File`` or ``h5netcdf.File``.

    Through it a full disk gives an `InputError`, where HDF5's own file access would crash.
    """
    with atomic_output(path, inputs, kind=kind, overwrite=overwrite) as temporary:
        if _is_device(temporary):
            raise InputError(f"cannot write HDF5 to {path}: it is not a regular file")
        with hdf5.failing_late(temporary) as file:
            yield file


@contextmanager
def replacing(target: Path, temporary: Path, check: Callable[[], object] = bool) -> Iterator[Path]:
    """Yield `temporary`; then put it on disk, `check` and rename it, or remove it on failure."""
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        check()
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def require_disk(path: Path, n_bytes: int) -> None:
    """Refuse a file that is larger than the free space where it would go."""
    folder = path.resolve().parent
    free = shutil.disk_usage(folder).free
    if n_bytes > free:
        raise InputError(
            f"{path} needs {format_bytes(n_bytes)} of disk, but {folder} has {format_bytes(free)} "
            "free; use fewer points, energies or momenta, or another disk"
        )


def format_bytes(n_bytes: float) -> str:
    """Return a size such as ``164.2 MB``."""
    for unit in ("kB", "MB", "GB", "TB"):  # noqa: B007
        n_bytes /= 1000
        if n_bytes < 1000:
            break
    return f"{n_bytes:,.1f} {unit}"


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _same_file(a: Path, b: Path) -> bool:
    if a.exists() and b.exists():
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def _has(mapping: Mapping[str, Any], keys: Iterable[str], values: dict[str, Any]) -> bool:
    found = {key: hdf5.plain(mapping[key]) for key in values if key in mapping}
    return found == values and all(key in mapping for key in keys)
