"""Scale a model's own deviations so that mean ± 1.96 std holds 95% of the values at new points.

Errors on a peak and in a tail are misjudged by different factors, so the factor is a function of
the predicted intensity: the 95% quantile of |error| / deviation in a few bins, interpolated.
The values at one point err together, so what is known of the factors depends on the number of
``points``, however many energies and momenta each has.
"""

import numpy as np

from surrogate.data import Array
from surrogate.metrics import Z

LEVEL = 0.95
_BIN_EDGES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99)  # quantiles of the predicted intensity
_PASSES = 3
_TINY = float(np.finfo(np.float32).tiny)


def calibrate(mean: Array, std: Array, truth: Array, points: int) -> Array:
    """Return the (2, B) table of intensities and the factors on `std` there, from (N, P) arrays."""
    ratio = np.abs(truth - mean) / np.maximum(std, _TINY, dtype=float) / Z
    bins = np.digitize(mean, np.quantile(mean, _BIN_EDGES))
    members = [bins == index for index in np.unique(bins)]
    knots, factors = np.array([np.median(mean[m]) for m in members], float), np.ones(len(members))
    # Interpolation couples each bin to its neighbours, so repeat, and end on the overall coverage.
    for groups in [members] * _PASSES + [[bins >= 0]]:
        remaining = ratio / np.interp(mean, knots, factors)
        factors = np.maximum(factors * [np.quantile(remaining[m], LEVEL) for m in groups], _TINY)
    return np.stack([knots, factors * few_rows_factor(points)])


def few_rows_factor(rows: int) -> float:
    """Return how much wider an interval is whose scale was estimated from this many draws.

    This is Student's t over the normal quantile: 1.62 for 3 rows, 1.14 for 10, 1.01 for 100.
    """
    from scipy.special import stdtrit

    return float(stdtrit(rows, (1 + LEVEL) / 2)) / Z
