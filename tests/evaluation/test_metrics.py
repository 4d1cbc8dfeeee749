"""The metrics on cases whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import find_peaks

from surrogate import metrics


def test_errors_of_three_rows():
    truth = np.array([[2.0, 2, 2, 2], [0, 0, 0, 8], [1, 1, 1, 1]])
    predicted = truth + [[1, -1, 1, -1], [0, 0, 0, 8], [0, 0, 0, 0]]
    assert metrics.error_scores(truth, predicted) == pytest.approx(
        {
            "rows": 3,
            "mean_rmse": 5 / 3,
            "median_rmse": 1,
            "worst_rmse": 4,
            "mean_nrmse": (0.5 + 1) / 3,
            "median_nrmse": 0.5,
            "overall_rmse": (17 / 3) ** 0.5,
            "mse": 17 / 3,
        }
    )


def test_matching_forgives_a_swap_that_the_strict_measure_counts():
    truth, predicted = np.array([[0, 5, 0, 0, 0, 4, 0.0]]), np.array([[0, 0, 4, 0, 0, 4.5, 0]])
    true, found = metrics.compared_peaks(truth, predicted, np.arange(7.0))
    assert_array_equal(
        [true, found["strict"], found["matched"]], [[[1], [5]], [[5], [4.5]], [[2], [4]]]
    )


def test_matching_agrees_with_a_plain_search():
    rng, omega = np.random.default_rng(0), np.arange(40.0)
    spectra, position = rng.random((200, 40)), rng.choice(omega, 200)
    spectra[:20] = np.sort(spectra[:20])  # one maximum, at the end of the window
    found = metrics.matched_peaks(spectra, omega, position)
    for row, target, at, height in zip(spectra, position, *found, strict=True):
        highest = sorted(find_peaks(np.r_[-1, row, -1])[0] - 1, key=lambda i: -row[i])[:5]
        nearest = min(highest, key=lambda i: abs(i - target))
        assert (at, height) == (nearest, row[nearest])


def test_agreement():
    scores = metrics.agreement(np.array([1.0, 2, 3]), np.array([3.0, 2, 1]))
    assert scores == pytest.approx({"rmse": (8 / 3) ** 0.5, "mae": 4 / 3, "correlation": -1})
    assert metrics.agreement(np.ones(3), np.arange(3.0))["correlation"] is None


def test_interval_scores():
    truth = np.tile([0.0, 9], (4, 1))
    error = np.array([[1.9, 2.0], [3.9, 3.9], [0, 6.0], [7.8, 7.8]])
    std = np.repeat([[1.0], [2], [4], [3]], 2, axis=1)
    scores = metrics.interval_scores(truth, truth + error, std)
    assert_allclose(list(scores.values()), [5 / 8, 2 / 4, 1 - 6 * 2 / (4 * 15)])
