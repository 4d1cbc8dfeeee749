"""The predicted size of the model's error, before calibration.

The error is largest on the peaks, and moves with them. So its envelope is a sum of Lorentzians
at the model's own poles, whose weights and widths a linear head reads from the network's features
h. The head learns from the residuals of the training spectra. What those cannot show, the growth
of the error away from them, comes from a Gaussian process on the features:

    deviation = envelope(ω) × sqrt(1 + gain × leverage),     leverage = hᵀ (HᵀH + ridge)⁻¹ h.

The head is linear in a logarithm, so it is shown no features of more leverage than it learned on.
"""

import numpy as np

from surrogate.data import Array

from .network import affine, bounded_exp


def envelope_poles(arrays: dict[str, Array], features: Array, poles: Array) -> Array:
    """Return the Lorentzians, (N, 4, M), that sum to the deviation of the spectra of `poles`."""
    white = affine(features, arrays["whitening"], arrays["whitening_bias"])
    variance = leverage(white)
    logs = affine(
        drawn_in(white, variance, arrays), arrays["envelope_weight"], arrays["envelope_bias"]
    )
    stretch, height = bounded_exp(logs).reshape(len(poles), 2, -1).swapaxes(0, 1)
    width = poles[:, 1] * stretch
    growth = np.sqrt(1 + float(arrays["gain"]) * variance)
    return np.stack([poles[:, 0], width, height * width * growth[:, None], 0 * width], 1)


def drawn_in(white: Array, variance: Array, arrays: dict[str, Array]) -> Array:
    """Shorten whitened features, whose leverage is `variance`, to the largest in training."""
    if "max_leverage" not in arrays:  # format 1
        return white
    limit = float(arrays["max_leverage"])
    return white * np.sqrt(limit / np.maximum(variance, limit))[:, None]


def leverage(white: Array) -> Array:
    """Return the variance of the Gaussian process, scaled to about 1 on the training points."""
    return np.square(white).sum(axis=1) / white.shape[1]
