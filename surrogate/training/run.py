"""How one fit is run: seed, device, time budget, checkpoints and reporting."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scba import InputError

Record = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """The circumstances of a fit, as opposed to the model's own options.

    Attributes
    ----------
    seed
        Seeds the initial weights and the order of the batches.
    device
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    time_budget
        Seconds of training. Schedules shorten to end within it.
    checkpoint
        A folder that holds the state of training, from which the same fit resumes.
    on_epoch
        Called with the record of each epoch.
    history
        Those records, including the ones from before a resume.
    """

    seed: int = 0
    device: str = "auto"
    time_budget: float | None = None
    checkpoint: Path | None = None
    on_epoch: Callable[[Record], None] | None = None
    history: list[Record] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"the seed must be from 0 to 2³² − 1; got {self.seed}")
        if self.time_budget is not None and not 0 < self.time_budget < math.inf:
            raise InputError(f"the time budget must be positive seconds; got {self.time_budget}")

    def report(self, record: Record) -> None:
        """Add one line to the epoch log."""
        self.history.append(record)
        if self.on_epoch:
            self.on_epoch(record)

    @property
    def resumed_seconds(self) -> float:
        """The training time that was spent before this process took over."""
        return sum({r["stage"]: r["seconds"] for r in self.history if r.get("resumed")}.values())
