"""Show a fit as it goes, and keep its epoch log."""

import json
from pathlib import Path
from typing import TextIO

from scba.support.progress import Display

from .run import Record

_LINE_SECONDS = 10.0
_BAR = "{percentage:3.0f}% |{bar}| {elapsed}<{remaining}{postfix}"


class Progress(Display):
    """A bar on a terminal, occasional lines in a batch log, and one JSON line an epoch."""

    def __init__(self, shown: bool, log: Path | None) -> None:
        super().__init__(shown)
        self._log_path = log
        self._log: TextIO | None = None
        self._resumed: Record | None = None
        self._device: str | None = None

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        if self._log:
            self._log.close()

    def epoch(self, record: Record) -> None:
        """Log and show the end of an epoch."""
        if self._log_path:
            self._log = self._log or self._log_path.open("w", buffering=1)
            self._log.write(json.dumps(record) + "\n")
        if record.get("resumed"):
            self._resumed = record
            return
        if self._resumed:
            self.say(f"Resumed after epoch {self._resumed['epoch']}")
            self._resumed = None
        if record.get("device", self._device) != self._device:
            self._device = record["device"]
            self.say(f"Training on {self._device}")
        if self.shown:
            self._display(record)

    def _display(self, record: Record) -> None:
        stage = "" if record["stage"] == "train" else f"{record['stage']}, "
        status = (
            f"{stage}epoch {record['epoch']}: loss {record['loss']:.3g}, "
            f"validation {record['validation']:.3g}"
        )
        if self.on_terminal:
            bar = self.open_bar(total=1, initial=record["progress"], bar_format=_BAR)
            bar.set_postfix_str(status, refresh=False)
            bar.update(record["progress"] - bar.n)
            if record["progress"] == 1:
                self.close_bar()
        elif self.line_is_due(_LINE_SECONDS) or record["progress"] == 1:
            self.say(f"{record['progress']:4.0%} after {record['seconds']:.0f} s, {status}")
