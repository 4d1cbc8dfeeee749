"""Keep a second run away from the output of a long one.

The lock is on a file of its own. HDF5's lock can be switched off, would shut readers out, and
would let an open notebook block a resume.
"""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TextIO

import psutil

from scba.errors import InputError

from .outputs import Inputs, Kind, PathLike, check_output

# What file systems without locks answer; 524 is the kernel's own ENOTSUPP.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524}


@contextmanager
def hold_output(
    path: PathLike, inputs: Inputs = (), *, kind: Kind, overwrite: bool = False, run: str = "run"
) -> Iterator[Path]:
    """Check an output, and keep any other `run` (such as "fit") from it until the block ends."""
    path = check_output(path, inputs, kind=kind, overwrite=overwrite)
    with nullcontext() if path.exists() and not path.is_file() else sole_writer(path, run):
        yield path


@contextmanager
def sole_writer(output: Path, run: str = "sweep") -> Iterator[None]:
    """Hold the right to write `output`, or refuse if another process has it."""
    path = output.resolve().with_name(f".{output.resolve().name}.lock")
    while True:
        with path.open("a+") as file:
            _acquire(file, path, output, run)
            if not _is_current(file, path):
                continue  # its last holder removed it before this process locked it
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _acquire(file: TextIO, path: Path, output: Path, run: str) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another {run} is writing {output}; wait for it, or choose another output name"
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        _claim(file, path, output, run)


def _claim(file: TextIO, path: Path, output: Path, run: str) -> None:
    """Stand in for a lock: each process adds its name, and the first that may be alive wins."""
    me = f"{os.getpid()} on {socket.gethostname()}"
    print(me, file=file, flush=True)
    holder = next(line for line in path.read_text().splitlines() if not _is_dead(line))
    if holder != me:
        raise InputError(
            f"another {run} (process {holder}) is writing {output}, or was killed; this file "
            f"system has no locks to tell which. If that {run} has ended, delete {path}"
        )


def _is_dead(holder: str) -> bool:
    pid, _, host = holder.partition(" on ")
    return host == socket.gethostname() and not psutil.pid_exists(int(pid))


def _is_current(file: TextIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False
