"""Turn minima of χ² into estimates with 95% intervals, in the data's unit and as ratios to t."""

from dataclasses import dataclass

import numpy as np

from .descent import Minima, damped_inverse
from .parameters import (
    BASE_ETA,
    BROADENING,
    OVER_T,
    RESOLUTION2,
    TP,
    Array,
    Limits,
    T,
    curve_count,
    names,
)
from .result import Estimate

Z95 = 1.959964
_OVER_T = slice(TP, BROADENING + 1)


@dataclass(frozen=True)
class Uncertainty:
    """The estimates around the best minimum.

    Attributes
    ----------
    estimates
        By name: every parameter in the data's unit, then the ratios ``tp/t`` and so on, and η.
    covariance
        Of the best vector's entries.
    values
        Each estimate's value at every minimum, of shape (minima, estimates).
    """

    estimates: dict[str, Estimate]
    covariance: Array
    correlation: dict[str, dict[str, float]]
    values: Array


def assess(minima: Minima, limits: Limits, scale: float, bias: Array) -> Uncertainty:
    """Return the estimates that `minima` (best first) imply.

    Each minimum within Δχ² = 3.84 of the best adds its own parabola to the intervals. The noise
    variance is multiplied by `scale`, and `bias`, the pull of the model's own error on the
    gradient, is added in quadrature.
    """
    covariance = _covariance(minima, limits, scale, bias)
    values, jacobian = _quantities(minima.x)
    spread = jacobian @ covariance @ jacobian.mT
    deviation = np.sqrt(np.abs(np.diagonal(spread, axis1=1, axis2=2)))
    room = Z95**2 - (minima.chi2 - minima.chi2[0]) / scale
    reach = np.sqrt(room[room > 0, None]) * deviation[room > 0]
    ends = [(values[room > 0] - reach).min(axis=0), (values[room > 0] + reach).max(axis=0)]
    low, high = np.clip(ends, *_ranges(limits, values[0]))

    table = np.array([values[0], low, high, deviation[0]])
    # The resolution was fitted as its square.
    table[:3, RESOLUTION2] = np.sqrt(table[:3, RESOLUTION2])
    table[3, RESOLUTION2] = np.ptp(table[:3, RESOLUTION2]) / (2 * Z95)
    entries = names(curve_count(minima.x.shape[1]))
    labels = [*entries, *(f"{name}/t" for name in OVER_T), "eta"]
    at_bound = np.logical_or(*limits.touching(minima.x[:1]))[0] & ~limits.fixed
    at_bound = np.concatenate([at_bound, at_bound[_OVER_T], at_bound[[BROADENING]]])
    fixed = deviation[0] == 0
    # Products with t cancel its variance only to within rounding.
    fixed[_OVER_T] |= (limits.absolute[0] == limits.absolute[1])[_OVER_T]
    estimates = {
        label: Estimate(v, v, v, 0.0, True, False) if fix else Estimate(v, lo, hi, sd, False, bound)
        for label, (v, lo, hi, sd), fix, bound in zip(
            labels, table.T.tolist(), fixed.tolist(), at_bound.tolist(), strict=True
        )
    }
    free = [i for i in range(len(entries)) if not fixed[i]]
    correlation = {
        labels[i]: {labels[j]: float(spread[0, i, j] / deviation[0, [i, j]].prod()) for j in free}
        for i in free
    }
    return Uncertainty(estimates, covariance[0], correlation, values)


def _covariance(minima: Minima, limits: Limits, scale: float, bias: Array) -> Array:
    """Return each minimum's covariance. Entries at a bound count as free, which errs wide."""
    basis = limits.basis(minima.x, np.broadcast_to(limits.fixed, minima.x.shape))
    # No entry is less certain than its whole range; this keeps flat directions finite.
    width = np.ptp(limits.direct, axis=0)
    prior = np.diag(np.where(width > 0, width, np.inf) ** -2.0)
    inverse = damped_inverse(basis.mT @ minima.curvature @ basis + prior, 1e-12)
    covariance = basis @ inverse @ basis.mT
    shift = covariance[0] @ bias
    return scale * covariance + np.outer(shift, shift)


def _quantities(x: Array) -> tuple[Array, Array]:
    """Return the reported quantities of each vector, and their derivatives by its entries."""
    identity = np.tile(np.eye(x.shape[1]), (len(x), 1, 1))
    in_unit, by_entry = x.copy(), identity.copy()
    in_unit[:, _OVER_T] *= x[:, [T]]
    by_entry[:, _OVER_T] *= x[:, T, None, None]
    by_entry[:, _OVER_T, T] = x[:, _OVER_T]
    values = np.column_stack([in_unit, x[:, _OVER_T], BASE_ETA + x[:, BROADENING] / 2])
    return values, np.hstack([by_entry, identity[:, _OVER_T], identity[:, [BROADENING]] / 2])


def _ranges(limits: Limits, best: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest value that each reported quantity can have."""
    t = limits.direct[:, T]
    vectors = np.nan_to_num(np.concatenate(limits.at(t)))
    vectors[:, T] = np.tile(t, 2)
    corners = _quantities(vectors)[0]
    low, high = corners.min(axis=0), corners.max(axis=0)
    return np.minimum(low, best), np.maximum(high, best)
