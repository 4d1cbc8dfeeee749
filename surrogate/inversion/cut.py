"""A measured cut as the user gives it, and its binning into what the fit needs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import scba
from scba import InputError
from scba.momenta import label

from . import labels
from .curve import MIN_POINTS, Data, Line, axis_sign, first_noise, noise_floor, numbers
from .parameters import Array

MAX_PIXELS = 20_000_000
MAX_BINS = (40, 250)  # momenta, energies
_LATTICE = (2.0, 20.0)  # Å
_LONGEST = 6.0  # distance from the start, in units of π
_LEAST_SPREAD = 1e-3  # keeps a difference for the derivative by the momentum
_OFF_CENTRE = 0.25  # how far a bin's pixels may lie to one side, over their standard deviation


@dataclass(frozen=True)
class Cut:
    """Intensities against energy, along a straight line in momentum.

    Attributes
    ----------
    energy : (P,)
    distance : (K,)
        The momentum coordinate: how far each row lies from the start of `path`.
    intensity : (K, P)
        Pixels with a NaN are left out.
    error
        The standard deviation of each pixel, or one for all; ``None`` to have it estimated.
    path
        The start, and a point that gives the direction: ``"G,M"``, or two pairs in units of π.
    unit, origin, axis_name
        As in `Curve`.
    distance_name, distance_unit
        What its source calls the momentum coordinate, and the unit that it states.
    """

    energy: ArrayLike
    distance: ArrayLike
    intensity: ArrayLike
    error: ArrayLike | None = None
    path: Any = None
    unit: str = ""
    origin: str = ""
    axis_name: str = ""
    distance_name: str = ""
    distance_unit: str = ""


def momentum_scale(lattice: float | None, k_unit: str | None) -> tuple[float, str]:
    """Return the factor that takes a cut's coordinate to units of π, and that coordinate's unit."""
    if (lattice is None) == (k_unit is None):
        raise InputError(
            "a cut needs either the lattice constant in Å, if its momenta are in 1/Å (--lattice), "
            "or --k-unit pi if they are in π/a (in Python, lattice= or k_unit=)"
        )
    if lattice is None:
        if k_unit != "pi":
            raise InputError(f"k_unit must be 'pi'; got {k_unit!r}")
        return 1.0, "π/a"
    value = numbers(lattice, "lattice")
    if value.ndim or not _LATTICE[0] <= value <= _LATTICE[1]:
        raise InputError(
            f"the lattice constant must be {_LATTICE[0]:g} to {_LATTICE[1]:g} Å; got {lattice}"
        )
    return float(value) / math.pi, "1/Å"


def prepare_cut(
    cut: Cut, axis: str, window: tuple[float, float] | None, unit: str, scale: tuple[float, str]
) -> Data:
    """Check a cut, and keep its usable pixels inside `window`."""
    sign, (factor, k_unit) = axis_sign(axis), scale
    labels.check_axis(cut.axis_name, cut.unit, axis)
    labels.check_momentum(cut.distance_name, cut.distance_unit, k_unit)
    start, direction, name = _path(cut.path)
    energy, distance, intensity, error, notes = _usable_pixels(cut, sign, window, unit)
    if abs(distance).max() * factor > _LONGEST:
        raise InputError(
            f"the cut's momenta reach {abs(distance).max():g} {k_unit}, which is several zones "
            "away; if they are angles or pixels, convert them to momenta first"
        )
    notes.append(f"k from {distance[0]:.4g} to {distance[-1]:.4g} {k_unit} along {name}")
    present = np.isfinite(intensity + error)
    raw = Data(
        energy, np.where(present, intensity, 0), np.where(present, error, 1), cut.error is not None,
        sign, (energy[0] + energy[-1]) / 2, float(np.ptp(energy)), 0.0,
        "\n".join(filter(None, [cut.origin, "; ".join(notes)])),
        k=start + np.outer(distance * factor, direction),
        line=Line(distance, k_unit, name, direction, np.zeros(len(distance))),
        present=present,
    )  # fmt: skip
    if (raw.noise < 0).any():
        raise InputError(f"errors must be positive standard deviations; got {raw.noise.min():g}")
    return raw


def binned_with_noise(raw: Data) -> Data:
    """Return a prepared cut in the bins that are fitted, with a first guess at their noise."""
    data, notes = binned(raw, *MAX_BINS), []
    if data.intensity.shape != raw.intensity.shape:
        notes.append("binned to {} × {}".format(*data.intensity.shape))
    root, bridged = np.sqrt(data.filled), data.smoothed(0)
    whole = replace(data, intensity=data.noise * root).smoothed(0)
    noise, counting = first_noise(bridged, whole if data.has_errors else None, notes)
    floor = noise_floor(np.quantile(bridged, [0, 0.99]))  # not yet raised by a spike
    noise = np.maximum(noise / root, floor)
    data = replace(data, noise=noise, floor=noise_floor(bridged), counting=counting)
    return data.noted("; ".join(notes))


def binned(cut: Data, momenta: int, energies: int) -> Data:
    """Return a cut with neighbours averaged, to at most so many bins.

    A bin whose pixels are missing on one side is left out, as it stands for another place.
    """
    assert cut.line is not None and cut.k is not None
    line, used = cut.line, cut.used.astype(float)
    rows, columns = _means(len(cut.k), momenta), _means(len(cut.energy), energies)
    filled = rows @ used @ columns.T
    present, safe = filled > 0, np.where(filled > 0, filled, 1)
    along = cut.k @ line.direction
    variances = []
    for means, values, shape in ((rows, along, (-1, 1)), (columns, cut.energy, (1, -1))):
        offsets = values - (means @ values)[means.argmax(axis=0)]
        variances.append(means @ offsets**2)
        lean = rows @ (used * offsets.reshape(shape)) @ columns.T / safe
        present &= lean**2 <= _OFF_CENTRE**2 * variances[-1].reshape(shape) + 1e-20
    kept = present.sum(axis=1) >= MIN_POINTS // 2
    if not kept.any():
        raise InputError(f"no momentum of the cut has {MIN_POINTS // 2} usable bins of energy")
    rows, safe = rows[kept], safe[kept]
    spread = np.sqrt(variances[0][kept] + rows @ line.spread**2).clip(_LEAST_SPREAD)
    pixels = np.outer(np.count_nonzero(rows, axis=1), np.count_nonzero(columns, axis=1))
    return replace(
        cut,
        energy=columns @ cut.energy,
        intensity=rows @ (used * cut.intensity) @ columns.T / safe,
        noise=(np.sqrt(rows**2 @ (used * cut.noise**2) @ columns.T**2) / safe).clip(cut.floor),
        k=rows @ cut.k,
        line=replace(line, coordinate=rows @ line.coordinate, spread=spread),
        present=present[kept],
        spikes=np.False_,
        filled=safe * pixels / pixels.max(),
        blur=cut.blur + float(variances[1].mean()),
        counting=None,
    )


def _means(count: int, most: int) -> Array:
    """Return the matrix that averages `count` neighbours in at most `most` nearly equal groups."""
    groups = math.ceil(count / math.ceil(count / most))
    members = np.arange(count) * groups // count == np.arange(groups)[:, None]
    return members / members.sum(axis=1, keepdims=True)


def _path(path: Any) -> tuple[Array, Array, str]:
    """Return a cut's start, its direction and its name."""
    if path is None:
        raise InputError(
            "a cut needs the line that it follows, such as --cut G,M (in Python, cut=)"
        )
    ends = scba.parse_momenta(path)
    if len(ends) != 2 or (ends[0] == ends[1]).all():
        raise InputError(f"a cut runs from one momentum towards another, as in G,M; got {path!r}")
    step = ends[1] - ends[0]
    return ends[0], step / np.linalg.norm(step), " → ".join(map(label, ends))


def _usable_pixels(
    cut: Cut, sign: int, window: tuple[float, float] | None, unit: str
) -> tuple[Array, Array, Array, Array, list[str]]:
    """Return the sorted axes, intensity and error without empty rows, and an account of them."""
    if np.size(cut.intensity) > MAX_PIXELS:
        raise InputError(f"a cut may have {MAX_PIXELS:,} pixels; got {np.size(cut.intensity):,}")
    energy, distance = numbers(cut.energy, "energy"), numbers(cut.distance, "distance")
    intensity = numbers(cut.intensity, "intensity")
    error = numbers(1 if cut.error is None else cut.error, "error")
    shape = (*distance.shape, *energy.shape)
    if energy.ndim != 1 or intensity.shape != shape or error.shape not in (shape, ()):
        raise InputError(
            f"a cut's intensity and error need the shape (momenta, energies) = {shape}; "
            f"got {intensity.shape} and {None if cut.error is None else error.shape}"
        )
    present = np.isfinite(intensity + error + energy + distance[:, None])
    # Conversions and detector masks pad whole momenta with zeros.
    present &= (present & (intensity != 0)).any(axis=1, keepdims=True)
    notes = ["{:,} momenta × {:,} energies".format(*shape)]
    if present.any():
        inside = energy[present.any(axis=0)]
        notes[0] += f" from {inside.min():g} to {inside.max():g} {unit}"
    if not present.all():
        notes.append(f"{np.count_nonzero(~present):,} missing pixels left out")
    if window is not None:
        low, high = np.sort(window)
        present &= (energy >= low) & (energy <= high)
        notes.append(f"{present.any(axis=0).sum():,} inside the window from {low:g} to {high:g}")
    rows, columns = np.flatnonzero(present.any(axis=1)), np.flatnonzero(present.any(axis=0))
    rows, columns = rows[np.argsort(distance[rows])], columns[np.argsort(sign * energy[columns])]
    if len(rows) < 2 or len(columns) < MIN_POINTS:
        raise InputError(f"a cut needs 2 momenta and {MIN_POINTS} energies; got {'; '.join(notes)}")
    if not (np.diff(distance[rows]).all() and np.diff(energy[columns]).all()):
        raise InputError("a cut's axes must not repeat a value")
    pixels = np.ix_(rows, columns)
    error = np.broadcast_to(error, shape)[pixels]
    return (
        energy[columns],
        distance[rows],
        np.where(present, intensity, np.nan)[pixels],
        error,
        notes,
    )
