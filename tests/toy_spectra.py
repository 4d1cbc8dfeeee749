"""Cheap spectra with two moving peaks, and a model whose errors are known."""

from dataclasses import replace

import numpy as np

import scba
import surrogate
from surrogate.models.error_bars import ModelWithErrorBars

OMEGA = np.linspace(-6, 6, 41)


def formula(params, omega=OMEGA):
    tp, tpp, J = np.asarray(params, float).T[:3, ..., None]
    return 1 / ((omega + 2 - J - tp) ** 2 + 1) + (0.5 + tpp / 2) / ((omega - 2 * J) ** 2 + 1)


def dataset(n=300, seed=0):
    params = np.random.default_rng(seed).uniform([-0.5, -0.5, 0.2], [0.5, 0.5, 1], (n, 3))
    return surrogate.Dataset.from_arrays(params, formula(params), OMEGA)


def write_npz(path, data):
    np.savez(path, params=data.params, dos=data.spectra, W=data.omega)
    return path


def write_store(path, design, settings=None):
    """Write a store whose A(k,ω) at (0,0) and (π/2,π/2) is 2 and 3 times its DOS."""
    dos = formula(design.params)
    block = {"dos": dos, "spectral_function": np.stack([2 * dos, 3 * dos], axis=1)}
    settings = replace(settings or scba.Settings(), n_omega=len(OMEGA))
    scba.write_store(path, design, [block], settings, source="solver", k=[(0, 0), (0.5, 0.5)])
    return path


class Exact(ModelWithErrorBars):
    """Predicts the formula on any energies, and claims a deviation of 1 everywhere."""

    name, continuous = "exact", True

    def _fit(self, train, validation, run):
        return {}

    def _predict(self, x, view):
        return formula(x, view.omega)

    def _predict_std(self, x, view):
        mean = self._predict(x, view)
        return mean, np.ones_like(mean)
