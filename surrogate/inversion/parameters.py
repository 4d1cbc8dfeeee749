"""The vector of fitted parameters, and the limits that the model and the user put on it.

A vector holds, in this order::

    t, t′/t, t″/t, J/t, broadening/t, offset, resolution²

and then ``intensity, background, slope`` for each curve, all in the data's units. ``broadening``
is the FWHM of a Lorentzian on top of the half-width `BASE_ETA` that every spectrum has. The
Gaussian's FWHM enters squared because the spectrum is then linear in it near zero.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from scba import InputError
from scba.hamiltonian import PAPERS

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

BASE_ETA = 0.05
T, TP, TPP, J, BROADENING, OFFSET, RESOLUTION2 = range(7)
RATIOS = slice(TP, J + 1)
SHARED = ("t", *PAPERS, "broadening", "offset", "resolution")
MAIN = SHARED[: J + 1]
PER_CURVE = ("intensity", "background", "slope")
OVER_T = SHARED[TP : BROADENING + 1]

# The range of (t′, t″, J)/t. The search keeps to the shipped model's; the polish may leave it,
# so that a minimum near its edge is not cut off.
SEARCH_BOX = np.array([[-0.5, -0.5, 0.2], [0.5, 0.5, 1.0]])
POLISH_BOX = np.array([[-0.7, -0.7, 0.1], [0.7, 0.7, 1.4]])
MAX_BROADENING = 3.0
# The data's energy range may be this many t wide, unless the user limits t.
SPAN_OVER_T = (0.5, 60.0)


def names(n_curves: int) -> list[str]:
    """Return the name of each entry of a vector; several curves are numbered from 1."""
    suffixes = [""] if n_curves == 1 else [str(i + 1) for i in range(n_curves)]
    return [*SHARED, *(name + suffix for suffix in suffixes for name in PER_CURVE)]


def curve_count(n_entries: int) -> int:
    """Return the number of curves that a vector of this length describes."""
    return (n_entries - len(SHARED)) // len(PER_CURVE)


def own(curve: int) -> slice:
    """Return the place of one curve's intensity, background and slope."""
    start = len(SHARED) + len(PER_CURVE) * curve
    return slice(start, start + len(PER_CURVE))


@dataclass(frozen=True)
class Limits:
    """Lower and upper limits, each of shape (2, entries).

    `direct` limits the vector's entries. `absolute` limits the entries that are ratios to t in
    the data's unit instead, so that their range moves with t.
    """

    direct: Array
    absolute: Array

    def inside(self, box: Array) -> "Limits":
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

    def touching(self, x: Array) -> tuple[Mask, Mask]:
        """Return which entries of the vectors `x` are at their lower and their upper limit."""
        low, high = self.at(x[:, T])
        return x <= low, x >= high

    def basis(self, x: Array, held: Mask) -> Array:
        """Return d(vector)/d(free entries), of shape (vectors, entries, entries).

        A held entry has an empty column. If it is held in the data's unit, it follows t.
        """
        basis = np.eye(x.shape[1]) * ~held[:, None, :]
        in_unit = np.isclose(x * x[:, [T]], self.absolute[:, None, :], rtol=1e-12, atol=0).any(0)
        basis[:, :, T] -= (held & in_unit & ~held[:, [T]]) * x / x[:, [T]]
        return basis


def build_limits(
    span: float,
    n_curves: int,
    fix: Mapping[str, float],
    bounds: Mapping[str, tuple[float, float]],
) -> Limits:
    """Combine the model's own limits with the user's, for data that cover `span` in energy."""
    entries = names(n_curves)
    unlimited = np.repeat([[-math.inf], [math.inf]], len(entries), axis=1)
    direct, absolute = unlimited.copy(), unlimited.copy()
    direct[:, RATIOS] = POLISH_BOX
    direct[:, BROADENING] = 0, MAX_BROADENING
    direct[0, [T, RESOLUTION2]] = direct[0, len(SHARED) :: len(PER_CURVE)] = 0

    requests = [(name, value, value) for name, value in fix.items()]
    requests += [(name, low, high) for name, (low, high) in bounds.items()]
    for name, low, high in requests:
        if not (low <= high and low < math.inf and high > -math.inf):
            raise InputError(
                f"{name} must be fixed at a finite number, or bounded from a lower to a higher "
                f"one; got {_range(low, high)}"
            )
        places, in_unit = _places(name, entries)
        wanted = _as_stored(name, np.array([low, high], float))
        table = absolute if in_unit else direct
        table[0, places] = np.maximum(table[0, places], wanted[0])
        table[1, places] = np.minimum(table[1, places], wanted[1])
        if Limits(direct, absolute).empty:
            raise InputError(f"{name} cannot be {_range(low, high)}: {_ALLOWED}")

    if direct[0, RESOLUTION2] > span**2:
        raise InputError(f"the resolution is wider than the data ({span:g}); {_IN_UNIT}")
    if direct[1, RESOLUTION2] == math.inf:
        direct[1, RESOLUTION2] = max(direct[0, RESOLUTION2] * 4, (span / 2) ** 2)
    direct[:, T] = _range_of_t(direct, absolute, span)
    return Limits(direct, absolute)


_IN_UNIT = "give all energies in the data's own unit"
_ALLOWED = (
    "it must agree with the other values given, t must be positive, no width or intensity "
    f"negative, |tp/t| and |tpp/t| at most {POLISH_BOX[1, 0]}, J/t from {POLISH_BOX[0, 2]} to "
    f"{POLISH_BOX[1, 2]}, and eta from {BASE_ETA} to {BASE_ETA + MAX_BROADENING / 2}"
)


def _range(low: float, high: float) -> str:
    return f"{low:g}" if low == high or math.isnan(low) else f"{low:g} to {high:g}"


def _places(name: str, entries: list[str]) -> tuple[list[int], bool]:
    """Return the entries that `name` limits, and whether it does so through `Limits.absolute`."""
    known = {entry: ([i], entry in OVER_T) for i, entry in enumerate(entries)}
    known |= {f"{entry}/t": ([entries.index(entry)], False) for entry in OVER_T}
    known["eta"] = [BROADENING], False
    for entry in PER_CURVE:
        known[entry] = [i for i, other in enumerate(entries) if other.startswith(entry)], False
    for entry, places in known.items():
        if entry.lower() == name.lower():
            return places
    raise InputError(f"unknown parameter {name!r}; choose from {', '.join(known)}")


def _as_stored(name: str, values: Array) -> Array:
    if name.lower() == "eta":
        return 2 * (values - BASE_ETA)
    return values * abs(values) if name.lower() == "resolution" else values


def _feasible_t(direct: Array, absolute: Array) -> tuple[float, float]:
    """Return the range of t in which every ratio can meet both of its limits."""
    low, high = direct[:, T]
    # Each pair (a, b) asks for a·t ≥ b.
    pairs = [(direct[1, i], absolute[0, i]) for i in range(TP, BROADENING + 1)]
    pairs += [(-direct[0, i], -absolute[1, i]) for i in range(TP, BROADENING + 1)]
    for a, b in pairs:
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
