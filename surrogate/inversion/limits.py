"""What the model and the user say about the parameters before any data: limits and priors."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from scba import InputError

from .parameters import (
    BASE_ETA,
    BROADENING,
    EFFECTS,
    ENTRIES,
    FURTHER,
    MAX_BROADENING,
    POLISH_BOX,
    RATIOS,
    Array,
    Layout,
    Mask,
    T,
)

# The data's energy range may be this many t wide, unless the user limits t.
SPAN_OVER_T = (0.5, 60.0)
_MOST_TILT = 4.0  # in the log of the intensity, from one end of the data to the other
Ranges = Mapping[str, tuple[float, float]]


class Prior(NamedTuple):
    """A Gaussian on one entry: on its product with t if `in_unit`, and on its root if `on_root`."""

    place: int
    in_unit: bool
    mean: float
    deviation: float
    on_root: bool = False


@dataclass(frozen=True)
class Limits:
    """Lower and upper limits, each of shape (2, entries), and priors.

    `direct` limits the vector's entries. `absolute` limits the entries that are ratios to t in
    the data's unit instead, so that their range moves with t.
    """

    layout: Layout
    direct: Array
    absolute: Array
    priors: tuple[Prior, ...] = ()

    def inside(self, box: Array) -> Limits:
        """Return these limits with (t′, t″, J)/t kept in `box`. They may be `empty`."""
        direct = self.direct.copy()
        direct[0, RATIOS] = np.maximum(direct[0, RATIOS], box[0])
        direct[1, RATIOS] = np.minimum(direct[1, RATIOS], box[1])
        direct[:, T] = _feasible_t(direct, self.absolute)
        return replace(self, direct=direct)

    @property
    def empty(self) -> bool:
        """Whether no vector meets the limits."""
        crossed = (self.direct[0] > self.direct[1]) | (self.absolute[0] > self.absolute[1])
        return bool(crossed.any() or self.direct[1, T] <= 0)

    def at(self, t: Array) -> tuple[Array, Array]:
        """Return the lowest and the highest vector at each t."""
        low, high = self.absolute[:, None, :] / t[:, None]
        return np.clip(low, *self.direct), np.clip(high, *self.direct)

    def clip(self, x: Array) -> Array:
        """Move each of the vectors `x` to within the limits."""
        return np.clip(x, *self.at(np.clip(x[:, T], *self.direct[:, T])))

    @property
    def fixed(self) -> Mask:
        """Which entries are not fitted."""
        return (self.direct[0] == self.direct[1]) | (self.absolute[0] == self.absolute[1])

    def frees(self, kind: str) -> bool:
        """Return whether any entry of this kind is fitted."""
        return bool((np.equal(self.layout.kinds, kind) & ~self.fixed).any())

    def touching(self, x: Array) -> tuple[Mask, Mask]:
        """Return which entries of the vectors `x` are at their lower and their upper limit."""
        low, high = self.at(x[:, T])
        rounding = 1e-9 * self.layout.strides(x) * ~self.layout.linear
        return x <= low + rounding, x >= high - rounding

    def in_unit(self, x: Array) -> Mask:
        """Return which ratios are nearer to a limit in the data's unit than to one over t."""
        absolute = abs(self.absolute[:, None] / x[:, [T]] - x).min(axis=0)
        return absolute <= abs(self.direct[:, None] - x).min(axis=0).clip(max=1e300)

    def penalties(self, x: Array) -> tuple[Array, Array]:
        """Return each prior's residual (N, priors), and the slopes of what it holds by `x`."""
        residuals = np.empty((len(x), len(self.priors)))
        slopes = np.zeros((*residuals.shape, x.shape[1]))
        for n, (place, in_unit, mean, deviation, on_root) in enumerate(self.priors):
            value, slope = x[:, place], slopes[:, n]
            slope[:, place] = 1
            if in_unit:
                value, slope[:, place], slope[:, T] = value * x[:, T], x[:, T], value
            elif on_root:
                value = np.sqrt(value)
                slope[:, place] = 0.5 / np.maximum(value, deviation / 2)
            residuals[:, n] = (mean - value) / deviation
            slope /= deviation
        return residuals, slopes

    def likely(self, deviations: float = 3.0) -> Limits:
        """Return these limits narrowed to what the priors make likely, for starting a search."""
        result = self
        for place, in_unit, mean, deviation, on_root in self.priors:
            wanted = mean + deviations * deviation * np.array([-1, 1])
            if on_root:
                wanted *= abs(wanted)
            narrowed = result.narrowed([place], in_unit, wanted)
            if not narrowed.empty and not narrowed.inside(POLISH_BOX).empty:
                result = narrowed.inside(POLISH_BOX)
        return result

    def narrowed(self, places: list[int], in_unit: bool, wanted: Array) -> Limits:
        """Return these limits with some entries kept in the range `wanted` too."""
        result = replace(self, direct=self.direct.copy(), absolute=self.absolute.copy())
        table = result.absolute if in_unit else result.direct
        table[0, places] = np.maximum(table[0, places], wanted[0])
        table[1, places] = np.minimum(table[1, places], wanted[1])
        return result


def named_options(*given: Iterable[str]) -> set[str]:
    """Return the further terms and the effects that the user's names bring into a fit."""
    kinds = {name.lower().removesuffix("/t").rstrip("0123456789") for g in given for name in g}
    options = {name for name in FURTHER if name.lower() in kinds}
    if "phonon_coupling" in options and "phonon_energy" not in options:
        raise InputError("a phonon_coupling needs a phonon_energy: fix it, or give it a range")
    return options | {effect for effect, entries in EFFECTS.items() if kinds & set(entries)}


def with_resolution(fix: Mapping[str, float] | None, resolution: float | None) -> dict[str, float]:
    """Return the fixed values, with the resolution among them if it is given."""
    if resolution is not None and "resolution" in map(str.lower, fix or {}):
        raise InputError("the resolution is given twice")
    return dict(fix or {}) | ({} if resolution is None else {"resolution": resolution})


def build_limits(
    span: float,
    layout: Layout,
    fix: Mapping[str, float],
    bounds: Ranges,
    priors: Ranges | None = None,
) -> Limits:
    """Combine the model's own limits with the user's, for data that cover `span` in energy."""
    direct = np.array([layout.column("low"), layout.column("high")], float)
    if layout.cuts:  # held at zero from one side, many feet would add up to a bias
        direct[0, np.equal(layout.kinds, "foot")] = -math.inf
    direct[:, layout.column("power") < 0] = np.array([[-1], [1]]) * _MOST_TILT / span
    limits = Limits(layout, direct, np.repeat([[-math.inf], [math.inf]], len(layout), axis=1))

    requests = [(name, _pair(name, (value, value))) for name, value in fix.items()]
    for name, (low, high) in requests + [(name, _pair(name, r)) for name, r in bounds.items()]:
        if not (low <= high and low < math.inf and high > -math.inf):
            raise InputError(
                f"{name} must be fixed at a finite number, or bounded from a lower to a higher "
                f"one; got {_range(low, high)}"
            )
        wanted = _as_stored(name, layout, np.array([low, high]))
        limits = limits.narrowed(*_places(name, layout), wanted)
        if limits.empty:
            raise InputError(
                f"{name} cannot be {_range(low, high)}: {_allowed(name, layout, span)}"
            )

    for place in np.flatnonzero(layout.column("power") == 2):
        low, high = limits.direct[:, place]
        if low > span**2:
            raise InputError(
                f"the {layout.names[place]} is wider than the data ({span:g}); {_IN_UNIT}"
            )
        if high == math.inf:
            limits.direct[1, place] = max(low * 4, (span / 2) ** 2)
    limits.direct[:, T] = _range_of_t(limits.direct, limits.absolute, span)
    return replace(limits, priors=_priors(limits, priors or {}))


_IN_UNIT = "give all energies in the data's own unit"
_ALLOWED = (
    "it must agree with the other values given, t must be positive, no width or intensity "
    f"negative, |tp/t| and |tpp/t| at most {POLISH_BOX[1, 0]}, J/t from {POLISH_BOX[0, 2]} to "
    f"{POLISH_BOX[1, 2]}, and eta from {BASE_ETA} to {BASE_ETA + MAX_BROADENING / 2}"
)


def _allowed(name: str, layout: Layout, span: float) -> str:
    place = _places(name, layout)[0][0]
    entry = ENTRIES[layout.kinds[place]]
    if entry.power < 0:
        return f"it must agree with the other values given, and lie within ±{_MOST_TILT / span:g}"
    if place <= BROADENING or entry.high == math.inf:
        return _ALLOWED
    whole = _range(entry.low, entry.high ** (0.5 if entry.squared else 1)) + " t" * entry.over_t
    return f"it must agree with the other values given, and lie from {whole}"


def _pair(name: str, values: Any) -> tuple[float, float]:
    try:
        first, second = map(float, values)
    except TypeError, ValueError:
        raise InputError(
            f"{name} needs a number to fix it, or two for a bound or a prior; got {values!r}"
        ) from None
    return first, second


def _range(low: float, high: float) -> str:
    return f"{low:g}" if low == high or math.isnan(low) else f"{low:g} to {high:g}"


def _places(name: str, layout: Layout) -> tuple[list[int], bool]:
    """Return the entries that `name` limits, and whether it does so through `Limits.absolute`."""
    places: dict[str, list[int]] = {}
    for place, labels in enumerate(zip(layout.names, layout.kinds, strict=True)):
        for label in dict.fromkeys(labels):
            places.setdefault(label, []).append(place)
    known = {label: (found, bool(layout.over_t[found[0]])) for label, found in places.items()}
    known |= {f"{label}/t": (found, False) for label, (found, ratio) in known.items() if ratio}
    known["eta"] = [BROADENING], False
    for label, found in known.items():
        if label.lower() == name.lower():
            return found
    choices = ", ".join(dict.fromkeys([*known, *FURTHER]))
    raise InputError(f"unknown parameter {name!r} for these data; choose from {choices}")


def _as_stored(name: str, layout: Layout, values: Array) -> Array:
    if name.lower() == "eta":
        return 2 * (values - BASE_ETA)
    is_squared = layout.column("squared")[_places(name, layout)[0][0]]
    return values * abs(values) if is_squared else values


def _priors(limits: Limits, given: Ranges) -> tuple[Prior, ...]:
    """Return the user's priors, and the built-in ones of the other free entries."""
    layout, priors = limits.layout, list[Prior]()
    for name, pair in given.items():
        (mean, deviation), (places, in_unit) = _pair(name, pair), _places(name, layout)
        if not (math.isfinite(mean) and 0 < deviation < math.inf):
            raise InputError(
                f"the prior of {name} needs a finite mean and a positive deviation; "
                f"got {mean:g} ± {deviation:g}"
            )
        if layout.linear[places[0]]:
            raise InputError(f"{name} is solved for directly, so it takes a bound but no prior")
        if limits.fixed[places].all():
            raise InputError(f"{name} is fixed, so it cannot have a prior too")
        wanted = _as_stored(name, layout, mean + 3 * deviation * np.array([-1, 1]))
        narrowed = limits.narrowed(places, in_unit, wanted)
        if narrowed.empty or narrowed.inside(POLISH_BOX).empty:
            raise InputError(
                f"the prior {name} = {mean:g} ± {deviation:g} lies outside its limits; {_IN_UNIT}"
            )
        if name.lower() == "eta":
            mean, deviation = 2 * (mean - BASE_ETA), 2 * deviation
        shape = mean, deviation, ENTRIES[layout.kinds[places[0]]].squared
        priors += [Prior(p, in_unit, *shape) for p in places if not limits.fixed[p]]
    taken = {prior.place for prior in priors}
    for place, kind in enumerate(layout.kinds):
        if (usual := ENTRIES[kind].prior) and place not in taken and not limits.fixed[place]:
            priors.append(Prior(place, ENTRIES[kind].power < 0, *usual))
    return tuple(priors)


def _feasible_t(direct: Array, absolute: Array) -> tuple[float, float]:
    """Return the range of t in which every ratio can meet both of its limits."""
    low, high = direct[:, T]
    # Each pair (a, b) asks for a·t ≥ b.
    pairs = [*zip(direct[1], absolute[0], strict=True), *zip(-direct[0], -absolute[1], strict=True)]
    for a, b in (pair for pair in pairs if np.isfinite(pair).all()):
        if a > 0:
            low = max(low, b / a)
        elif a < 0:
            high = min(high, b / a)
        elif b > 0:
            high = 0
    return (high if math.isclose(low, high) else low), high


def _range_of_t(direct: Array, absolute: Array, span: float) -> tuple[float, float]:
    """Return the feasible t; an end that the user left open follows from the data's span."""
    low, high = _feasible_t(direct, absolute)
    if not (low <= high and high > 0):
        raise InputError(f"no t suits the fixed and bounded values: {_ALLOWED}")
    if low > 20 * span or high < span / 1000:
        raise InputError(
            f"the fixed and bounded values put t at {_range(low, high)}, but the data cover "
            f"{span:g} in energy; {_IN_UNIT}"
        )
    if direct[0, T] == 0:
        low = max(low, min(span / SPAN_OVER_T[1], high / 2))
    if direct[1, T] == math.inf:
        high = min(high, max(span / SPAN_OVER_T[0], 2 * low))
    return low, high
