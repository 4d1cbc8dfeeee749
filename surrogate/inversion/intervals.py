"""Turn minima of χ² into estimates with 95% intervals, in the data's unit and as ratios to t."""

from dataclasses import dataclass

import numpy as np

from .descent import Minima, following_t
from .fitted import Estimate
from .limits import Limits
from .parameters import BASE_ETA, BROADENING, Array, Layout, T
from .quadratic import damped_inverse

Z95 = 1.959964


@dataclass(frozen=True)
class Uncertainty:
    """The estimates around the best minimum.

    Attributes
    ----------
    estimates, ranges
        By name: every parameter in the data's unit, then the ratios ``tp/t`` and so on, and η.
        A range is all that the limits allow.
    covariance
        Of the best vector's entries.
    values, slopes
        Each estimate's value at every minimum, and its derivatives by the best one's entries.
    """

    estimates: dict[str, Estimate]
    ranges: dict[str, tuple[float, float]]
    covariance: Array
    correlation: dict[str, dict[str, float]]
    values: Array
    slopes: Array


def assess(minima: Minima, limits: Limits, scale: float, bias: Array) -> Uncertainty:
    """Return the estimates that `minima` (best first) imply.

    Each minimum within Δχ² = 3.84 of the best adds its own parabola to the intervals. The noise
    variance is multiplied by `scale`, and `bias`, the pull of the model's own error on the
    gradient, is added in quadrature.
    """
    layout = limits.layout
    covariance = _covariance(minima, limits, scale, bias)
    values, jacobian = _quantities(minima.x, layout)
    spread = jacobian @ covariance @ jacobian.mT
    deviation = np.sqrt(np.abs(np.diagonal(spread, axis1=1, axis2=2)))
    room = Z95**2 - (minima.chi2 - minima.chi2[0]) / scale
    reach = np.sqrt(room[room > 0, None]) * deviation[room > 0]
    ends = [(values[room > 0] - reach).min(axis=0), (values[room > 0] + reach).max(axis=0)]
    ranges = _ranges(limits, values[0])
    table = np.array([values[0], *np.clip(ends, *ranges), deviation[0]])

    (squared,) = np.nonzero(layout.column("squared"))
    table[:3, squared], ranges[:, squared] = np.sqrt(table[:3, squared]), ranges[:, squared] ** 0.5
    table[3, squared] = np.ptp(table[:3, squared], axis=0) / (2 * Z95)
    (ratios,) = np.nonzero(layout.over_t)
    labels = [*layout.names, *(f"{layout.names[place]}/t" for place in ratios), "eta"]
    places = [*range(len(layout)), *ratios, BROADENING]
    at_bound = (np.logical_or(*limits.touching(minima.x[:1]))[0] & ~limits.fixed)[places]
    fixed = deviation[0] == 0
    # Products with t cancel its variance only to within rounding.
    fixed[ratios] |= (limits.absolute[0] == limits.absolute[1])[ratios]
    shown = np.flatnonzero(~(layout.linear & layout.cuts)[places])
    estimates = {}
    for i in shown:
        value, low, high, sd = table[:, i].tolist()
        if fixed[i]:
            estimates[labels[i]] = Estimate(value, value, value, 0.0, True, False)
        else:
            estimates[labels[i]] = Estimate(value, low, high, sd, False, bool(at_bound[i]))
    free = [i for i in shown if i < len(layout) and not fixed[i]]
    correlation = {
        labels[i]: {labels[j]: float(spread[0, i, j] / deviation[0, [i, j]].prod()) for j in free}
        for i in free
    }
    allowed = {labels[i]: (float(ranges[0, i]), float(ranges[1, i])) for i in shown}
    return Uncertainty(estimates, allowed, covariance[0], correlation, values, jacobian[0])


def _covariance(minima: Minima, limits: Limits, scale: float, bias: Array) -> Array:
    """Return each minimum's covariance. Entries at a bound count as free, which errs wide."""
    held = limits.fixed | (limits.layout.linear & limits.layout.cuts)
    basis = following_t(minima.x, limits.absolute[0] == limits.absolute[1]) * ~held
    # No entry is less certain than its whole range; this keeps flat directions finite.
    width = np.ptp(limits.direct, axis=0)
    prior = np.diag(np.where(width > 0, width, np.inf) ** -2.0)
    inverse = damped_inverse(basis.mT @ minima.curvature @ basis + prior, 1e-14)
    covariance = basis @ inverse @ basis.mT
    shift = covariance[0] @ bias
    return scale * covariance + np.outer(shift, shift)


def _quantities(x: Array, layout: Layout) -> tuple[Array, Array]:
    """Return the reported quantities of each vector, and their derivatives by its entries."""
    identity, ratios = np.tile(np.eye(x.shape[1]), (len(x), 1, 1)), layout.over_t
    in_unit, by_entry = x.copy(), identity.copy()
    in_unit[:, ratios] *= x[:, [T]]
    by_entry[:, ratios] *= x[:, T, None, None]
    by_entry[:, ratios, T] = x[:, ratios]
    values = np.column_stack([in_unit, x[:, ratios], BASE_ETA + x[:, BROADENING] / 2])
    return values, np.hstack([by_entry, identity[:, ratios], identity[:, [BROADENING]] / 2])


def _ranges(limits: Limits, best: Array) -> Array:
    """Return the lowest and the highest value that each reported quantity can have."""
    t = limits.direct[:, T]
    vectors = np.concatenate(limits.at(t))
    vectors[:, T] = np.tile(t, 2)
    corners = _quantities(vectors, limits.layout)[0]
    return np.array([np.minimum(corners.min(axis=0), best), np.maximum(corners.max(axis=0), best)])
