"""Report a sweep's progress on standard error: a bar on a terminal, plain lines in a log."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
from tqdm import tqdm

_LAUNCHERS = ("mpirun", "mpiexec", "prterun", "orterun")


class Progress:
    """Count the rows that are safely on disk. Nothing is printed unless `shown`."""

    def __init__(self, total: int, done: int, ranks: int, shown: bool) -> None:
        self._total, self._done, self._shown = total, done, shown and done < total
        self._start = self._last_line = time.monotonic()
        self._first: tuple[float, int] | None = None
        resumed = f", resuming after {done:,}" if done else ""
        self._print(
            f"Solving {total - done:,} spectra on {ranks:,} rank{'s' * (ranks > 1)}{resumed}"
        )
        self._bar = None
        if self._shown and _on_terminal():
            width = None if sys.stderr.isatty() else 80
            self._bar = tqdm(total=total, initial=done, unit=" spectra", smoothing=0.1, ncols=width)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._done < self._total:
            self._print(
                f"Stopped with {self._done:,} of {self._total:,} spectra saved; "
                "the same command resumes"
            )

    def add(self, count: int) -> None:
        """Count `count` more rows."""
        self._done += count
        now = time.monotonic()
        if self._bar is not None:
            self._bar.update(count)
        elif self._first is None:
            self._first = now, self._done  # the rate leaves out the time spent compiling
        elif now - self._last_line >= min(300, max(5, (now - self._start) / 5)):
            self._last_line = now
            rate = (self._done - self._first[1]) / (now - self._first[0])
            self._print(
                f"{self._done:,} of {self._total:,} ({self._done / self._total:.0%}), "
                f"{rate:,.1f} spectra/s, ETA {format_seconds((self._total - self._done) / rate)}"
            )

    def _print(self, text: str) -> None:
        if self._shown:
            print(text, file=sys.stderr, flush=True)


def format_seconds(seconds: float) -> str:
    """Return a duration such as ``42 s``, ``3.5 min`` or ``1.2 h``."""
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def _on_terminal() -> bool:
    """Tell whether standard error ends on a terminal, through mpirun's pipes if need be."""
    with suppress(psutil.Error, OSError):
        for process in psutil.Process().parents():
            if process.name().startswith(_LAUNCHERS):
                target = Path(f"/proc/{process.pid}/fd/2").readlink()
                return str(target).startswith(("/dev/pts/", "/dev/tty"))
    return sys.stderr.isatty()
