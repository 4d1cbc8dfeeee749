"""Between physical units and the GP's: standardised parameters, ω on [−1, 1], and log spectra."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter1d

from surrogate.data import Array, Dataset
from surrogate.models.standardise import standardiser

_CONSTANT = 1e-9  # the scale at an energy where all spectra agree, so that predictions do too


class Scaling(NamedTuple):
    """The training set's statistics. Those of log(A + floor) are taken at each energy."""

    x_mean: Array
    x_scale: Array
    omega: Array
    floor: Array
    log_mean: Array
    log_scale: Array

    @classmethod
    def of(cls, data: Dataset, floor: float, pooled: bool) -> Self:
        """Measure the statistics of `data`. If `pooled`, all energies share one scale."""
        omega = np.interp(data.omega, data.omega[[0, -1]], [-1, 1])
        logs = _logs(data.spectra, floor)
        mean, scale = standardiser(logs)
        if pooled:
            scale = np.full_like(scale, standardiser((logs - mean).ravel())[1])
        scale[np.ptp(logs, axis=0) == 0] = _CONSTANT
        return cls(*standardiser(data.params), omega, np.array(floor), mean, scale)

    def inputs(self, params: Array) -> Array:
        """Standardise the parameters (N, D)."""
        return (params - self.x_mean) / self.x_scale

    def targets(self, spectra: Array) -> Array:
        """Log-standardise the spectra (N, P)."""
        return (_logs(spectra, float(self.floor)) - self.log_mean) / self.log_scale

    def spectra(self, targets: Array) -> Array:
        """Undo `targets`."""
        return np.maximum(np.exp(targets * self.log_scale + self.log_mean) - self.floor, 0)

    def roughness(self, targets: Array) -> Array:
        """Return the local mean square of the log spectra's second differences, as a target's."""
        logs = targets * self.log_scale + self.log_mean
        bends = correlate1d(logs, [1, -2, 1], mode="nearest")
        return gaussian_filter1d(bends**2, 3) / self.log_scale**2

    def deviation(self, spectra: Array, variance: Array) -> Array:
        """Carry the targets' variance over to a deviation of the spectra, to first order."""
        return (spectra + self.floor) * self.log_scale * np.sqrt(variance)


def _logs(spectra: Array, floor: float) -> Array:
    return np.log(np.maximum(spectra, 0, dtype=np.float64) + floor)
