"""What the residuals say: how large the noise is, and whether anything but noise is left."""

from dataclasses import replace

import numpy as np
from scipy import fft, special

from .curve import Data
from .parameters import Array

FALSE_ALARM = 1e-3
# The variance at a curve's top over that at its foot, less one.
_GROWTHS = np.concatenate([[0], np.geomspace(0.5, 100, 24)])
_GROWTH_EVIDENCE = 20.0  # in −2 log L; high, as neighbouring differences are not independent


def with_estimated_noise(curve: Data, fit: Array, fitted: float) -> Data:
    """Return `curve` with the noise that its residuals show, unless it came with errors.

    The variance is constant, or grows linearly with the signal, as in counting, where the
    residuals clearly say so. `fitted` is this curve's share of the free parameters. Given errors
    that follow the counts are taken at the fit.
    """
    if curve.counting:
        return replace(curve, noise=np.maximum(curve.counting.noise(fit), curve.floor))
    if curve.has_errors:
        return curve
    residual = (curve.intensity - fit) / curve.floor
    level = (fit - fit.min()) / (np.ptp(fit) or 1)
    # Second differences keep the noise and drop a smooth misfit.
    rough = np.diff(residual, 2) ** 2 / 6 + 0.1
    shapes = (1 + growth * level[1:-1] for growth in _GROWTHS)
    cost = np.array([len(s) * np.log(np.mean(rough / s)) + np.log(s).sum() for s in shapes])
    cost[0] -= _GROWTH_EVIDENCE
    shape = 1 + _GROWTHS[cost.argmin()] * level
    variance = shape * np.sum(residual**2 / shape) / (len(residual) - fitted)
    return replace(curve, noise=curve.floor * np.sqrt(np.maximum(variance, 1)))


def misfit(curve: Data, fit: Array) -> float:
    """Return the RMS part of the residuals that is not noise, or 0 if there is no evidence of one.

    White noise spreads evenly over the cosine transform of the residuals, whereas a wrong line
    shape gathers in its first terms. Each leading block is put to an F test against the upper half.
    Given errors that are larger than the scatter are believed.
    """
    power = fft.dct((curve.intensity - fit) / curve.noise, norm="ortho") ** 2
    half = len(power) // 2
    level = max(power[half:].mean(), float(curve.has_errors), 1e-12)
    sizes = np.unique(np.geomspace(4, half, 6).astype(int))
    sums = np.cumsum(power)[sizes - 1]
    chance = special.fdtrc(sizes, len(power) - half, sums / sizes / level)
    excess = np.max(sums - sizes * level, where=chance < FALSE_ALARM / len(sizes), initial=0)
    rms = float(np.sqrt(excess / np.sum(curve.noise**-2.0)))
    return rms if rms > curve.floor else 0.0
