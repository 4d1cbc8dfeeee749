"""What the residuals say: how large the noise is, and whether anything but noise is left.

White noise spreads evenly over the cosine transform of the residuals, whereas a wrong line shape
gathers in its first terms. So the upper half of the terms along the energy measures the noise.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage, special

from .curve import Data
from .parameters import Array

FALSE_ALARM = 1e-3
# The variance at a curve's top over that at its foot, less one.
_GROWTHS = np.concatenate([[0], np.geomspace(0.5, 1000, 34)])
_GROWTH_EVIDENCE = 20.0  # in −2 log L; high, as neighbouring differences are not independent


def with_estimated_noise(curve: Data, fit: Array, fitted: float) -> Data:
    """Return `curve` with the noise that its residuals show, unless it came with errors.

    The variance is constant, or grows linearly with the signal, as in counting, where the
    residuals clearly say so. `fitted` is this curve's share of the free parameters. Given errors
    that follow the counts are taken at the fit. A misfit does not count as noise.
    """
    if curve.counting:
        noise = curve.counting.noise(fit) / np.sqrt(curve.filled)
        return replace(curve, noise=np.maximum(noise, curve.floor))
    if curve.has_errors:
        return replace(curve, noise=np.maximum(curve.noise, curve.floor))
    used = curve.used
    residual = (curve.intensity - fit) * used * np.sqrt(curve.filled) / curve.floor
    level = np.clip((fit - fit[used].min()) / (np.ptp(fit[used]) or 1), 0, 1)
    # Second differences keep the noise and drop a smooth misfit.
    inner = used[..., 1:-1]
    rough, middle = np.diff(residual, 2)[inner] ** 2 / 6 + 0.1, level[..., 1:-1][inner]
    shapes = (1 + growth * middle for growth in _GROWTHS)
    cost = np.array([len(s) * np.log(np.mean(rough / s)) + np.log(s).sum() for s in shapes])
    cost[0] -= _GROWTH_EVIDENCE
    shape = 1 + _GROWTHS[cost.argmin()] * level
    variance = shape * np.sum(residual**2 / shape) / max(np.count_nonzero(used) - fitted, 1)

    def with_variance(variance: Array) -> Data:
        return replace(curve, noise=curve.floor * np.sqrt(np.maximum(variance / curve.filled, 1)))

    curve = with_variance(variance)
    if misfit(curve, fit):
        return with_variance(variance * _upper_half(power(curve, fit)).mean())
    return curve


def power(curve: Data, fit: Array) -> Array:
    """Return the squared cosine transform of the residuals over the noise: (momenta, energies)."""
    residual = np.atleast_2d((curve.intensity - fit) * curve.weight)
    return fft.dctn(residual, norm="ortho") ** 2 / curve.used.mean()


def _upper_half(power: Array) -> Array:
    return power[:, power.shape[1] // 2 :]


def misfit(curve: Data, fit: Array) -> float:
    """Return the RMS part of the residuals that is not noise, or 0 if there is no evidence of one.

    Each leading block of their transform is put to an F test against the upper half. Given errors
    that are larger than the scatter are believed.
    """
    terms = power(curve, fit)
    upper = _upper_half(terms)
    sizes = np.unique(np.geomspace(4, terms.shape[1] // 2, 6).astype(int))
    rows = np.unique(np.geomspace(min(3, len(terms)), len(terms), 3).round().astype(int))[:, None]
    level = upper.mean(axis=1).cumsum()[rows - 1] / rows
    level = np.maximum(level, max(float(curve.has_errors), 1e-12))
    sums, counts = terms.cumsum(axis=0).cumsum(axis=1)[rows - 1, sizes - 1], rows * sizes
    chance = special.fdtrc(counts, rows * upper.shape[1], sums / counts / level)
    excess = np.max(sums - counts * level, where=chance < FALSE_ALARM / chance.size, initial=0)
    rms = float(np.sqrt(excess / np.sum(curve.weight**2)))
    return rms if rms > curve.floor else 0.0


def redundancy(curve: Data, fit: Array) -> float:
    """Return how many of a cut's momenta share their noise, as they do after interpolation."""
    upper = _upper_half(power(curve, fit))
    slow = upper[: max(len(upper) // 4, 1)]
    ratio = slow.mean() / (upper.mean() or 1)
    return float(ratio) if special.chdtrc(slow.size, slow.size * ratio) < FALSE_ALARM else 1.0


def worst_place(curve: Data, fit: Array, unit: str) -> str:
    """Say where the data stray furthest from the fit."""
    residual = np.atleast_2d((curve.intensity - fit) * curve.weight)
    smooth = ndimage.gaussian_filter(residual, np.array(residual.shape) / 40, mode="constant")
    peak = np.unravel_index(abs(smooth).argmax(), smooth.shape)
    patches = ndimage.label(smooth * np.sign(smooth[peak]) >= abs(smooth[peak]) / 2)[0]
    rows, columns = np.nonzero(patches == patches[peak])
    energy = curve.energy[columns]
    place = f"from {energy.min():.4g} to {energy.max():.4g} {unit}"
    if line := curve.line:
        place += f", at k = {line.coordinate[rows].min():.3g} to {line.coordinate[rows].max():.3g}"
    return f"{'above' if smooth[peak] > 0 else 'below'} it {place}"
