"""Output files that are checked before the work starts, and appear whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scba.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Path:
    """Refuse an output that cannot be written, or would replace one of `inputs` or a sweep."""
    path = check_writable(path)
    for other in inputs:
        if other is not None and _same_file(path, Path(other)):
            raise InputError(f"{path} is already used by this command; choose another output name")
    if path.is_file() and _holds_solved_spectra(path):
        raise InputError(f"{path} is a store of solved spectra; choose another output name")
    return path


def check_writable(path: PathLike) -> Path:
    """Refuse a path at which no file can be made."""
    path = Path(path)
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
def atomic_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    The checks of `check_output` come first. A device or a pipe is written directly.
    """
    path = check_output(path, inputs)
    if _is_device(path):
        yield path
        return
    target = path.resolve()
    try:
        with replacing(target, target.with_name(f".{uuid.uuid4().hex}{path.suffix}")) as temporary:
            yield temporary
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        raise


@contextmanager
def replacing(target: Path, temporary: Path) -> Iterator[Path]:
    """Yield `temporary`; put it on disk and rename it on success, and remove it on failure."""
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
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
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _holds_solved_spectra(path: Path) -> bool:
    from scba.store.reader import (  # h5py loads only when there is a file to look at
        SOLVER,
        store_source,
    )

    return store_source(path) == SOLVER
