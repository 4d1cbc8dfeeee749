"""Report progress on standard error: a bar on a terminal, plain lines in a log."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
from tqdm import tqdm

_LAUNCHERS = ("mpirun", "mpiexec", "prterun", "orterun")


class Display:
    """Lines, and at most one `bar`, which closes with the display. Silent unless `shown`."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.on_terminal = shown and _on_terminal()
        self.bar: tqdm | None = None
        self._last_line: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close_bar()

    def say(self, text: str) -> None:
        """Print one line, above the bar if there is one."""
        if self.shown:
            tqdm.write(text, sys.stderr)
            sys.stderr.flush()

    def open_bar(self, **options: Any) -> tqdm:
        """Return the bar; if there is none, start one with these options of tqdm's."""
        if self.bar is None:
            self.bar = tqdm(ncols=None if sys.stderr.isatty() else 80, **options)
        return self.bar

    def close_bar(self) -> None:
        """Finish the bar, if there is one."""
        if self.bar is not None:
            self.bar.close()
            self.bar = None

    def line_is_due(self, seconds: float) -> bool:
        """Return true at the first call, and then at most once in so many `seconds`."""
        now = time.monotonic()
        if due := self._last_line is None or now - self._last_line >= seconds:
            self._last_line = now
        return due


class Progress(Display):
    """Count the rows of a sweep that are safely on disk."""

    def __init__(self, total: int, done: int, ranks: int, shown: bool) -> None:
        super().__init__(shown and done < total)
        self._total, self._done, self._start = total, done, time.monotonic()
        self._first: tuple[float, int] | None = None
        resumed = f", resuming after {done:,}" if done else ""
        self.say(f"Solving {total - done:,} spectra on {ranks:,} rank{'s' * (ranks > 1)}{resumed}")
        self.say("If this is stopped, run it again to resume")  # a kill leaves no time to say so
        if self.on_terminal:
            self.open_bar(total=total, initial=done, unit=" spectra", smoothing=0.1)

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if self._done < self._total and self.shown:
            say = _say_past_open_mpi if exception[0] is KeyboardInterrupt else self.say
            say(
                f"Stopped with {self._done:,} of {self._total:,} spectra saved; "
                "the same command resumes"
            )

    def add(self, count: int) -> None:
        """Count `count` more rows."""
        self._done += count
        now = time.monotonic()
        if self.bar is not None:
            self.bar.update(count)
        elif self.line_is_due(min(300, max(5, (now - self._start) / 5))):
            if self._first is None:
                self._first = now, self._done  # the rate leaves out the time spent compiling
                return
            rate = (self._done - self._first[1]) / (now - self._first[0])
            self.say(
                f"{self._done:,} of {self._total:,} ({self._done / self._total:.0%}), "
                f"{rate:,.1f} spectra/s, ETA {format_seconds((self._total - self._done) / rate)}"
            )


def format_seconds(seconds: float) -> str:
    """Return a duration such as ``42 s``, ``3.5 min`` or ``1.2 h``."""
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def _on_terminal() -> bool:
    """Tell whether standard error ends on a terminal, through mpirun's pipes if need be."""
    if stream := _launchers_stream():
        return str(stream.resolve()).startswith(("/dev/pts/", "/dev/tty"))
    return sys.stderr.isatty()


def _say_past_open_mpi(text: str) -> None:
    """Print a line past Open MPI's launcher, which drops output once it is told to stop."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ and (stream := _launchers_stream()):
        with suppress(OSError), stream.open("a", encoding="utf-8") as file:
            return print(text, file=file, flush=True)
    print(text, file=sys.stderr, flush=True)


def _launchers_stream() -> Path | None:
    """Return the standard error of the mpirun that started this process, where Linux shows it."""
    with suppress(psutil.Error, OSError):
        for process in psutil.Process().parents():
            stream = Path(f"/proc/{process.pid}/fd/2")
            if process.name().startswith(_LAUNCHERS) and stream.exists():
                return stream
    return None
