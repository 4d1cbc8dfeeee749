"""Kernel ridge regression: f(x) = k(x, X) (K + λI)⁻¹ Y, with k = exp(−γ |x − x'|²)."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from scba import InputError
from scba.support.resources import require_memory
from surrogate.data import Array, Dataset
from surrogate.metrics import row_rmse
from surrogate.training.run import Run

from .base import Model, View
from .options import require_positive
from .standardise import standardiser

MAX_ROWS = 40_000  # LAPACK's 32-bit indices end at 46,340 rows
_RIDGES = (1e-6, 3e-5, 1e-3, 3e-2, 1.0)


class Krr(Model):
    """The Gaussian kernel on standardised parameters, with the γ of Jantre et al.

    Their ridge of 1e-6 suits 10,000 spectra, and oscillates wildly on a few hundred. Unless a
    ridge is given, it rises from there for as long as the validation error falls.
    """

    @dataclass(frozen=True)
    class Options:
        gamma: float = 1.7
        ridge: float | None = None

        def __post_init__(self) -> None:
            require_positive(self)

    name = "krr"
    configs = {"default": {}, "paper": {"ridge": 1e-6}}
    tuning_grid = {"gamma": (0.4, 0.8, 1.7, 3.4)}
    iterative = False
    block_rows = 256

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        _require_room(*train.spectra.shape)
        mean, scale = standardiser(train.params)
        self.arrays = {"x": (train.params - mean) / scale, "x_mean": mean, "x_scale": scale}
        best, lowest = self.arrays, np.inf
        for ridge in [self.options.ridge] if self.options.ridge else _RIDGES:
            self.arrays = best | {"dual": self._solve(train, ridge), "ridge": np.array(ridge)}
            predicted = self.predict(validation.params, extrapolate=True)
            error = row_rmse(validation.spectra, predicted).mean()
            if error >= lowest:
                break
            best, lowest = self.arrays, error
        return best

    def _solve(self, train: Dataset, ridge: float) -> Array:
        gram = self._kernel(self.arrays["x"], self.arrays["x"])
        gram.flat[:: len(gram) + 1] += ridge
        try:
            # The transpose is the same matrix in Fortran order, which is factorised in place.
            factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        except np.linalg.LinAlgError as error:
            raise InputError(
                f"the kernel matrix is singular with a ridge of {ridge:g}; raise it"
            ) from error
        dual = scipy.linalg.cho_solve(factor, train.spectra.astype(float), check_finite=False)
        return np.ascontiguousarray(dual)

    def _predict(self, x: Array, view: View) -> Array:
        x = (x - self.arrays["x_mean"]) / self.arrays["x_scale"]
        return self._kernel(x, self.arrays["x"]) @ self.arrays["dual"]

    def _kernel(self, a: Array, b: Array) -> Array:
        kernel = cdist(a, b, "sqeuclidean")
        kernel *= -self.options.gamma
        return np.exp(kernel, out=kernel)


def _require_room(n_rows: int, n_energies: int) -> None:
    n_bytes = 8 * n_rows * (n_rows + 3 * n_energies)
    what, advice = f"krr on {n_rows:,} spectra", "lower --train-fraction, or use poles"
    if n_rows > MAX_ROWS:
        raise InputError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory for its {n_rows:,}² kernel matrix, "
            f"and the limit is {MAX_ROWS:,} spectra; {advice}"
        )
    require_memory(n_bytes, what, advice)
