"""Keep a second run away from the output of a long one, on any file system.

The kernel's locks will not do: on many cluster file systems they hold on one node only, or fail.
HDF5's can be switched off, and would let an open notebook block a resume. So the lock is a file
that only one process can create. It names its holder, who rewrites a count in it as a pulse.

A holder on this machine is looked up among the processes. One elsewhere is alive if its pulse
moves, and dead if that stands still for `LEASE_SECONDS`. No two machines' clocks are compared.
"""

import itertools
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event, Thread, get_ident

import psutil

from scba.errors import InputError

from .outputs import Inputs, Kind, PathLike, check_output
from .threads import interrupt

PULSE_SECONDS = 1.0
LEASE_SECONDS = 30.0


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
    done, lost = Event(), Event()
    with _held(path, output, run) as me:
        pulse = Thread(target=_pulse, args=(path, me, get_ident(), done, lost), daemon=True)
        pulse.start()
        try:
            yield
        except KeyboardInterrupt:
            if not lost.is_set():
                raise
            raise InputError(f"another {run} took over {output}, so this one stops") from None
        finally:
            done.set()
            pulse.join()


@contextmanager
def _held(path: Path, output: Path, run: str) -> Iterator[bytes]:
    """Make the lock file, and yield its first lines: machine, process and that process's start."""
    me = f"{_machine()}\n{os.getpid()}\n{psutil.Process().create_time()}\n".encode()
    while not _create(path, me, output):
        if (record := _read(path)) is None:
            continue
        if _is_alive(record, path):
            raise InputError(
                f"another {run} is writing {output}; wait for it, or choose another output name"
            )
        # Of two that find the same dead holder, the slower must not remove the faster's lock.
        with _held(path.with_name(f"{path.name}~"), output, run):
            if _read(path) == record:
                path.unlink(missing_ok=True)
    try:
        yield me
    finally:
        if (_read(path) or b"").startswith(me):
            path.unlink(missing_ok=True)


def _create(path: Path, me: bytes, output: Path) -> bool:
    try:
        file = path.open("xb")
    except FileExistsError:
        if path.is_symlink():
            raise
        return False
    try:
        with file:
            file.write(me)
    except OSError as error:
        path.unlink()
        raise InputError(f"cannot write {output}: {error.strerror}") from error
    return True


def _pulse(path: Path, me: bytes, holder: int, done: Event, lost: Event) -> None:
    """Count in the lock file. If it has become another's, interrupt the `holder` thread."""
    for count in itertools.count():
        if done.wait(PULSE_SECONDS):
            return
        # Opened anew each time, since NFS passes on a change only when the file is closed.
        with suppress(OSError), path.open("r+b", buffering=0) as file:
            if file.read(len(me)) != me:
                lost.set()
                interrupt(holder)
                return
            file.write(b"%d" % count)


def _is_alive(record: bytes, path: Path) -> bool:
    with suppress(ValueError, psutil.Error):  # then only the pulse can tell
        machine, pid, start, _ = record.decode().split("\n")
        if machine == _machine():
            if not psutil.pid_exists(int(pid)):
                return False
            if (process := psutil.Process(int(pid))).create_time() == float(start):
                return process.status() != psutil.STATUS_ZOMBIE
    if _changes(path, record, 3 * PULSE_SECONDS):
        return _read(path) is not None
    print(f"Waiting {LEASE_SECONDS:.0f} s to see that {path} is abandoned", file=sys.stderr)
    return _changes(path, record, LEASE_SECONDS) and _read(path) is not None


def _changes(path: Path, record: bytes, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while (same := _read(path) == record) and time.monotonic() < deadline:
        time.sleep(PULSE_SECONDS / 4)
    return not same


def _machine() -> str:
    """Name where this process's number holds: containers may share a host's name but not those."""
    with suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
