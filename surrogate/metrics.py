"""The papers' error measures, as functions of true and predicted spectra, each (N, P)."""

from typing import NamedTuple

import numpy as np

from .data import Array

Z = 1.959964  # mean ± Z std is a 95% interval
LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
TOP_PEAKS = 5
_EPSILON = 1e-40  # below any spectrum that float32 holds


class Peaks(NamedTuple):
    """One peak of each spectrum."""

    position: Array
    height: Array


def row_rmse(truth: Array, predicted: Array) -> Array:
    """Return the root-mean-square error of each spectrum."""
    return _row_rms(predicted - truth)


def row_nrmse(truth: Array, predicted: Array) -> Array:
    """Return each spectrum's RMSE over its own root-mean-square."""
    return row_rmse(truth, predicted) / (_row_rms(truth) + _EPSILON)


def dominant_peaks(spectra: Array, omega: Array) -> Peaks:
    """Return the global maximum of each spectrum: the strict definition."""
    return Peaks(omega[spectra.argmax(axis=1)], spectra.max(axis=1))


def matched_peaks(spectra: Array, omega: Array, position: Array, top: int = TOP_PEAKS) -> Peaks:
    """Return, among each spectrum's `top` highest local maxima, the nearest to `position`.

    The ends of the window count as maxima, and of two that are equally near the higher is taken.
    """
    padded = np.pad(spectra, ((0, 0), (1, 1)), constant_values=-np.inf)
    heights = np.where((spectra > padded[:, :-2]) & (spectra >= padded[:, 2:]), spectra, -np.inf)
    rows, highest = np.arange(len(spectra)), np.argsort(-heights, axis=1, kind="stable")[:, :top]
    distance = (np.abs(omega[highest] - position[:, None]) / np.ptp(omega)).round(9)
    distance[heights[rows[:, None], highest] == -np.inf] = np.inf
    column = highest[rows, distance.argmin(axis=1)]
    return Peaks(omega[column], spectra[rows, column])


def compared_peaks(truth: Array, predicted: Array, omega: Array) -> tuple[Peaks, dict[str, Peaks]]:
    """Return the true dominant peaks, and the predicted ones under both definitions."""
    true = dominant_peaks(truth, omega)
    matched = matched_peaks(predicted, omega, true.position)
    return true, {"strict": dominant_peaks(predicted, omega), "matched": matched}


def agreement(truth: Array, predicted: Array) -> dict[str, float | None]:
    """Return the RMSE, the MAE and Pearson's correlation of two lists of numbers."""
    error = predicted.astype(float) - truth
    return {
        "rmse": float(np.sqrt(np.mean(error**2))),
        "mae": float(np.abs(error).mean()),
        "correlation": pearson(truth, predicted),
    }


def pearson(a: Array, b: Array) -> float | None:
    """Return the correlation, or None if either side is constant."""
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) > 0 and np.ptp(b) > 0 else None


def interval_scores(truth: Array, mean: Array, std: Array) -> dict[str, float | None]:
    """Say how well the deviations describe the errors.

    ``coverage`` is the share of values within the 95% intervals, and ``coverage_at_peak`` that
    share at each true maximum. ``spearman`` is the rank correlation between the spectra's RMSE
    and the root-mean-square of their deviations.
    """
    from scipy.stats import rankdata

    inside = np.abs(mean - truth) <= Z * std
    return {
        "coverage": float(inside.mean()),
        "coverage_at_peak": float(inside[np.arange(len(truth)), truth.argmax(axis=1)].mean()),
        "spearman": pearson(rankdata(row_rmse(truth, mean)), rankdata(_row_rms(std))),
    }


def calibration_curve(truth: Array, mean: Array, std: Array) -> dict[str, list[float]]:
    """Return the share of values that the Gaussian interval of each of `LEVELS` holds."""
    from scipy.special import ndtri

    error = np.abs(mean - truth)
    held = [float(np.mean(error <= float(ndtri((1 + level) / 2)) * std)) for level in LEVELS]
    return {"level": list(LEVELS), "coverage": held}


def error_scores(truth: Array, predicted: Array) -> dict[str, float]:
    """Return one row of the papers' Tables 1 and 2, with the overall and the worst error."""
    rmse, nrmse = row_rmse(truth, predicted), row_nrmse(truth, predicted)
    return {
        "rows": len(truth),
        "mean_rmse": float(rmse.mean()),
        "median_rmse": float(np.median(rmse)),
        "worst_rmse": float(rmse.max()),
        "mean_nrmse": float(nrmse.mean()),
        "median_nrmse": float(np.median(nrmse)),
        "overall_rmse": float(np.sqrt(np.mean(rmse**2))),
        "mse": float(np.mean(rmse**2)),
    }


def _row_rms(values: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", values, values, dtype=float) / values.shape[1])
