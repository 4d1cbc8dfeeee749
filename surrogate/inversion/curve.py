"""A measured curve as the user gives it, and as the fit needs it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from scba import InputError
from scba.axes import SIGNS

from . import labels
from .counting import Counting, find_counting
from .parameters import Array, Mask

MIN_POINTS = 20
MAX_POINTS = 1_000_000
MAX_CURVES = 32
# Nothing is trusted to better than this fraction of a curve's height, however clean the curve.
NOISE_FLOOR = 1e-3
_SMOOTHING = 15  # points, whose mean stands for the expected counts until there is a fit


@dataclass(frozen=True)
class Curve:
    """A DOS, or with `k` an energy distribution curve (EDC).

    Attributes
    ----------
    energy, intensity
        One value for each point, in any order. Points with a NaN are left out.
    error
        The standard deviation of each intensity, or one for all; ``None`` to have it estimated.
    k
        The momentum (kx, ky) in units of π.
    unit
        The energies' unit, if known.
    origin
        Where it came from, for the report.
    axis_name
        What its source calls the energies, such as ``Kinetic Energy (eV)``.
    """

    energy: ArrayLike
    intensity: ArrayLike
    error: ArrayLike | None = None
    k: ArrayLike | None = None
    unit: str = ""
    origin: str = ""
    axis_name: str = ""


@dataclass(frozen=True)
class Line:
    """Where the rows of a cut lie.

    Attributes
    ----------
    coordinate, unit
        Each row's distance from the cut's start, as the user gave it.
    direction
        The unit vector along the cut.
    spread
        The standard deviation of the momenta that each row pools, in units of π.
    """

    coordinate: Array
    unit: str
    label: str
    direction: Array
    spread: Array


@dataclass(frozen=True)
class Data:
    """A curve (P,) or a cut (K, P), checked, cut to the window and sorted by the hole's energy.

    Attributes
    ----------
    k : (K, 2)
        The momentum of an EDC, or of each row of a cut.
    present, spikes
        Which points have a value, and which of those are left out.
    filled
        The share of each bin's pixels that have a value.
    blur
        The variance of the energies that a bin pools.
    """

    energy: Array
    intensity: Array
    noise: Array
    has_errors: bool
    sign: int
    centre: float
    span: float
    floor: float
    description: str
    counting: Counting | None = None
    k: Array | None = None
    line: Line | None = None
    present: Any = np.True_
    spikes: Any = np.False_
    filled: Any = 1.0
    blur: float = 0.0

    @cached_property
    def used(self) -> Mask:
        return np.broadcast_to(self.present & ~self.spikes, self.intensity.shape)

    @cached_property
    def weight(self) -> Array:
        """One over the noise, and zero where a point is left out."""
        return self.used / self.noise

    @property
    def height(self) -> float:
        return float(np.ptp(self.intensity[self.used]))

    @property
    def from_centre(self) -> Array:
        return self.energy - self.centre

    @property
    def depth(self) -> Array:
        """The distance from the deep end of the data, over their span."""
        return 0.5 - self.sign * self.from_centre / self.span

    def noted(self, note: str) -> Data:
        return replace(self, description=f"{self.description}; {note}")

    def smoothed(self, points: float) -> Array:
        """Return the intensity under a Gaussian along the energy, bridged where it is left out."""
        rows = zip(np.atleast_2d(self.intensity), np.atleast_2d(self.used), strict=True)
        steps = np.arange(len(self.energy))
        bridged = np.array([np.interp(steps, steps[used], row[used]) for row, used in rows])
        bridged = ndimage.gaussian_filter(bridged, (0, points), mode="nearest")
        return bridged.reshape(self.intensity.shape)

    def rows(self) -> list[Data]:
        """Return a cut as EDCs."""
        if self.line is None:
            return [self]
        return [
            replace(self, intensity=y, noise=noise, present=used, spikes=np.False_, line=None)
            for y, noise, used in zip(self.intensity, self.noise, self.used, strict=True)
        ]

    def split_off(self, *shapes: Array) -> tuple[Array, Array]:
        """Return an orthonormal basis of lines and `shapes`, and the curve's rest, over noise."""
        columns = np.column_stack([np.ones_like(self.energy), self.from_centre, *shapes])
        basis = np.linalg.qr(columns * self.weight[:, None])[0]
        data = self.intensity * self.weight
        return basis, data - basis @ (basis.T @ data)

    def binned(self, most: int) -> Data:
        """Return a curve with neighbours averaged, to at most `most` points."""
        if len(self.energy) <= most:
            return self
        used = self.used
        group = np.arange(np.count_nonzero(used)) // math.ceil(len(self.energy) / most)
        weight = (self.noise.min() / self.noise[used]) ** 2
        total = np.bincount(group, weight)
        return replace(
            self,
            energy=np.bincount(group, weight * self.energy[used]) / total,
            intensity=np.bincount(group, weight * self.intensity[used]) / total,
            noise=np.maximum(self.noise.min() / np.sqrt(total), self.floor),
            counting=None,
            spikes=np.False_,
        )


def noise_floor(intensity: Array) -> float:
    """Return the least noise that is believed."""
    return NOISE_FLOOR * float(np.ptp(intensity) or abs(intensity.flat[0]) or 1.0)


def first_noise(
    intensity: Array, error: Array | None, notes: list[str]
) -> tuple[Array, Counting | None]:
    """Return the noise of sorted points before there is a fit, and its law if it has one."""
    if error is None:
        notes.append("noise estimated")
        return np.full_like(intensity, scatter(intensity)), None
    if error.min() < 0 or error.max() == 0:
        raise InputError(f"errors must be positive standard deviations; got {error.min():g}")
    if counting := find_counting(intensity, error):
        notes.append("the errors follow the counts, as √N does, so they are taken at the fit")
        return counting.noise(ndimage.uniform_filter1d(intensity, _SMOOTHING)), counting
    if zeros := np.count_nonzero(error == 0):
        error = np.maximum(error, error[error > 0].min())
        notes.append(f"{zeros} errors of zero raised to the smallest other one")
    notes.append("errors as given")
    return error, None


def scatter(intensity: Array) -> float:
    """Return a first guess at the noise of a sorted curve, from its second differences."""
    return float(np.median(abs(np.diff(intensity, 2)))) / (0.6745 * math.sqrt(6))


def axis_sign(axis: str) -> int:
    """Return the direction in which the hole's energy grows."""
    if axis not in SIGNS:
        raise InputError(f"axis must be one of {', '.join(SIGNS)}; got {axis!r}")
    return SIGNS[axis]


def prepare(curve: Curve, axis: str, window: tuple[float, float] | None, unit: str) -> Data:
    """Check a curve, and keep its usable points inside `window`."""
    sign, k = axis_sign(axis), None if curve.k is None else numbers(curve.k, "k")
    if k is not None and (k.shape != (2,) or not np.isfinite(k).all()):
        raise InputError(f"k must be two finite numbers in units of π; got {k.tolist()}")
    labels.check_axis(curve.axis_name, curve.unit, axis)
    table, notes = _usable_rows(_columns(curve), window, unit)
    energy, intensity, error = _in_order(table, sign, notes)
    noise, counting = first_noise(intensity, None if curve.error is None else error, notes)
    return Data(
        energy=energy,
        intensity=intensity,
        # A spike must not raise the floor before it is found.
        noise=np.maximum(noise, noise_floor(ndimage.median_filter(intensity, 3, mode="mirror"))),
        has_errors=curve.error is not None,
        sign=sign,
        centre=(energy[0] + energy[-1]) / 2,
        span=float(np.ptp(energy)),
        floor=noise_floor(intensity),
        description="\n".join(filter(None, [curve.origin, "; ".join(notes)])),
        counting=counting,
        k=None if k is None else k[None],
    )


def _in_order(table: Array, sign: int, notes: list[str]) -> Array:
    """Sort the points by the hole's energy, and keep one copy of a curve that was duplicated.

    Points of one energy are shuffled, the same way whatever order they came in: sorted by
    intensity, their residuals would look like a misfit.
    """
    table = table[:, np.lexsort([table[2], table[1], sign * table[0]])]
    (starts,) = np.nonzero(np.diff(table).any(axis=0))
    if (copies := np.gcd.reduce(starts + 1, initial=table.shape[1])) > 1:
        table = table[:, ::copies]
        notes.append(f"every point is there {copies} times, and counts once")
    return table[:, np.lexsort([np.random.default_rng(0).random(table.shape[1]), sign * table[0]])]


def numbers(values: Any, name: str) -> Array:
    """Return real numbers. Unlike `scba.points.as_real`, take masks and None as missing values."""
    try:
        if not np.iscomplexobj(values):
            return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except TypeError, ValueError:
        pass
    raise InputError(f"{name} must be an array of real numbers")


def _columns(curve: Curve) -> Array:
    """Return the rows energy, intensity and error."""
    energy, intensity = numbers(curve.energy, "energy"), numbers(curve.intensity, "intensity")
    error = numbers(1 if curve.error is None else curve.error, "error")
    if energy.ndim != 1 or intensity.shape != energy.shape or error.shape not in (energy.shape, ()):
        raise InputError(
            "energy, intensity and error must be one-dimensional and equally long; got shapes "
            f"{energy.shape}, {intensity.shape} and {None if curve.error is None else error.shape}"
        )
    return np.array(np.broadcast_arrays(energy, intensity, error))


def _usable_rows(
    table: Array, window: tuple[float, float] | None, unit: str
) -> tuple[Array, list[str]]:
    """Return the finite points inside the window, and an account of them."""
    finite = np.isfinite(table).all(axis=0)
    table = table[:, finite]
    extent = f" from {table[0].min():g} to {table[0].max():g} {unit}" if finite.any() else ""
    notes = [f"{table.shape[1]:,} points{extent}"]
    if not finite.all():
        notes.append(f"{np.count_nonzero(~finite):,} more left out for a missing value")
    if window is not None:
        low, high = np.sort(window)
        table = table[:, (table[0] >= low) & (table[0] <= high)]
        notes.append(f"{table.shape[1]:,} inside the window from {low:g} to {high:g}")
    if len(np.unique(table[0])) < MIN_POINTS or table.shape[1] > MAX_POINTS:
        raise InputError(
            f"a curve needs {MIN_POINTS} to {MAX_POINTS:,} different energies; "
            f"got {'; '.join(notes)}"
        )
    return table, notes
