"""A curve with its fit: what a result holds, and what a plot draws."""

from dataclasses import dataclass, field

from .parameters import Array


@dataclass(frozen=True)
class FittedCurve:
    """The points that were fitted, by rising hole energy. `band` is half the fit's 95% interval."""

    description: str
    k: tuple[float, ...] | None
    energy: Array = field(repr=False)
    intensity: Array = field(repr=False)
    noise: Array = field(repr=False)
    fit: Array = field(repr=False)
    band: Array = field(repr=False)
