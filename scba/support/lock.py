"""Keep a second sweep away from a store.

The lock is on a file of its own. HDF5's lock can be switched off, would shut readers out, and
would let an open notebook block a resume.
"""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import psutil

from scba.errors import InputError

# What file systems without locks answer; 524 is the kernel's own ENOTSUPP.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524}


@contextmanager
def sole_writer(store: Path) -> Iterator[None]:
    """Hold the right to write `store`, or refuse if another process has it."""
    path = store.resolve().with_name(f".{store.resolve().name}.lock")
    while True:
        with path.open("a+") as file:
            _acquire(file, path, store)
            if not _is_current(file, path):
                continue  # its last holder removed it before this process locked it
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _acquire(file: TextIO, path: Path, store: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another sweep is writing {store}; wait for it, or choose another output name"
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        _claim(file, path, store)


def _claim(file: TextIO, path: Path, store: Path) -> None:
    """Stand in for a lock: each process adds its name, and the first that may be alive wins."""
    me = f"{os.getpid()} on {socket.gethostname()}"
    print(me, file=file, flush=True)
    holder = next(line for line in path.read_text().splitlines() if not _is_dead(line))
    if holder != me:
        raise InputError(
            f"another sweep (process {holder}) is writing {store}, or was killed; this file "
            f"system has no locks to tell which. If that sweep has ended, delete {path}"
        )


def _is_dead(holder: str) -> bool:
    pid, _, host = holder.partition(" on ")
    return host == socket.gethostname() and not psutil.pid_exists(int(pid))


def _is_current(file: TextIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False
