"""Data with their fit: what a result holds, a plot draws and a file saves."""

import math
from dataclasses import dataclass, field

from .parameters import Array


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, and the standard deviation at the best minimum."""

    value: float
    low: float
    high: float
    deviation: float
    fixed: bool
    at_bound: bool

    def __str__(self) -> str:
        if self.fixed:
            return f"{self.value:.6g} (fixed)"
        # Enough digits to show two of the interval's width.
        ratio = abs(self.value) / ((self.high - self.low) or 1)
        digits = min(2 + math.ceil(math.log10(max(ratio, 2))), 10)
        interval = f"{self.value:.{digits}g} [{self.low:.{digits}g}, {self.high:.{digits}g}]"
        return interval + " (at a bound)" * self.at_bound


@dataclass(frozen=True)
class FittedCurve:
    """The points that were fitted, by rising hole energy.

    Attributes
    ----------
    band
        Half the fit's 95% interval.
    background
        The part of the fit that is no spectrum: the line, the step and the foot.
    spikes
        The energy and the intensity of each point that was left out as a spike.
    """

    description: str
    k: tuple[float, ...] | None
    energy: Array = field(repr=False)
    intensity: Array = field(repr=False)
    noise: Array = field(repr=False)
    fit: Array = field(repr=False)
    band: Array = field(repr=False)
    background: Array = field(repr=False)
    spikes: list[dict[str, float]]


@dataclass(frozen=True)
class FittedCut:
    """The bins that were fitted, as arrays (momenta, energies). One that was left out is NaN.

    Attributes
    ----------
    path, distance, distance_unit
        The line that the cut follows, and each momentum's place on it as the data state it.
    k, shift
        Those momenta in units of π with the fitted alignment; and ``shift``.
    """

    description: str
    path: str
    distance: Array = field(repr=False)
    distance_unit: str
    k: Array = field(repr=False)
    shift: float
    energy: Array = field(repr=False)
    intensity: Array = field(repr=False)
    noise: Array = field(repr=False)
    fit: Array = field(repr=False)
    background: Array = field(repr=False)
    spikes: list[dict[str, float]]


@dataclass(frozen=True)
class FittedPeaks:
    """The positions of peaks at the momenta `k`, as measured (`energy`) and as fitted."""

    description: str
    k: Array = field(repr=False)
    energy: Array = field(repr=False)
    noise: Array = field(repr=False)
    fit: Array = field(repr=False)


Fitted = FittedCurve | FittedCut | FittedPeaks
