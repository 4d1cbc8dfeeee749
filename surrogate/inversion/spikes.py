"""Single points far from their neighbours, as from cosmic rays or hot pixels."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from .curve import Data, noise_floor
from .parameters import Array

_DEVIATIONS = 6.0
_OVER_NEIGHBOURS = 3.0  # times what nine in ten of the points around stay below
_NARROW, _WIDE = 5, 41  # points
_LARGEST_SHARE = 0.05


def without_spikes(curve: Data, fit: Array | None = None) -> Data:
    """Return `curve` with its spikes marked afresh.

    Without a `fit`, the top of a sharp peak may count as one; with it, that point comes back.
    """
    level = _along_energy(curve.smoothed(0), 50, _NARROW) if fit is None else fit
    residual = (curve.intensity - level) / curve.noise * curve.present
    local = abs(residual - _along_energy(residual, 50, _NARROW))
    spikes = np.minimum(local, abs(residual)) > _DEVIATIONS
    if spikes.any():
        spikes &= local > _OVER_NEIGHBOURS * _along_energy(local, 90, _WIDE)
    spikes &= spikes.mean() <= _LARGEST_SHARE
    floor = noise_floor(curve.intensity[curve.present & ~spikes])
    return replace(curve, spikes=spikes, floor=floor)


def _along_energy(values: Array, percentile: float, size: int) -> Array:
    rows = np.atleast_2d(values)
    filtered = [ndimage.percentile_filter(row, percentile, size, mode="mirror") for row in rows]
    return np.reshape(filtered, values.shape)
