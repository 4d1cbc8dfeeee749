"""Show a fit as it goes, and keep its epoch log."""

import json
import sys
import time
from pathlib import Path
from typing import Self, TextIO

from tqdm import tqdm

from .run import Record

_LINE_SECONDS = 10.0


class Progress:
    """A bar on a terminal, occasional lines in a batch log, and one JSON line an epoch."""

    def __init__(self, show: bool, log: Path | None) -> None:
        self._show, self._log_path = show, log
        self._log: TextIO | None = None
        self._bar: tqdm | None = None
        self._shown_at = -_LINE_SECONDS
        self._resumed: Record | None = None
        self._device = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._log:
            self._log.close()

    def say(self, message: str) -> None:
        """Print one line."""
        if self._show:
            tqdm.write(message, sys.stderr)
            sys.stderr.flush()

    def epoch(self, record: Record) -> None:
        """Log and show the end of an epoch."""
        if self._log_path:
            self._log = self._log or self._log_path.open("w", buffering=1)
            self._log.write(json.dumps(record) + "\n")
        if record.get("resumed"):
            self._resumed = record
        elif self._show:
            if self._resumed:
                self.say(f"Resumed after epoch {self._resumed['epoch']}")
                self._resumed = None
            if record["device"] != self._device:
                self._device = record["device"]
                self.say(f"Training on {self._device}")
            self._display(record)

    def _display(self, record: Record) -> None:
        stage = "" if record["stage"] == "train" else f"{record['stage']}, "
        status = (
            f"{stage}epoch {record['epoch']}: loss {record['loss']:.3g}, "
            f"validation {record['validation']:.3g}"
        )
        if sys.stderr.isatty():
            if self._bar is None:
                layout = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"
                self._bar = tqdm(total=1, initial=record["progress"], bar_format=layout)
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(record["progress"] - self._bar.n)
            if record["progress"] == 1:
                self._bar.close()
                self._bar = None
        elif record["progress"] == 1 or time.monotonic() - self._shown_at >= _LINE_SECONDS:
            self.say(f"{record['progress']:4.0%} after {record['seconds']:.0f} s, {status}")
            self._shown_at = time.monotonic()
