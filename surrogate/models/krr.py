"""Kernel ridge regression: f(x) = k(x, X) (K + λI)⁻¹ Y, with k = exp(−γ |x − x'|²)."""

from collections.abc import Iterator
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
_PAPERS_GAMMA = 1.7
_RIDGES = (1e-6, 3e-5, 1e-3, 3e-2, 1.0)

_Trial = tuple[float, dict[str, Array]]  # the validation error, and the arrays


class Krr(Model):
    """The Gaussian kernel on standardised parameters, with the γ of Jantre et al.

    Their ridge of 1e-6 suits 10,000 spectra, and oscillates wildly on a few hundred. Unless a
    ridge is given, it rises from there for as long as the validation error falls. Their γ
    suits three parameters. With more, the points lie so far apart that γ falls in the same way.
    """

    @dataclass(frozen=True)
    class Options:
        gamma: float | None = None
        ridge: float | None = None

        def __post_init__(self) -> None:
            require_positive(self)

    name = "krr"
    configs = {"default": {}, "paper": {"gamma": _PAPERS_GAMMA, "ridge": 1e-6}}
    tuning_grid = {"gamma": (0.4, 0.8, 1.7, 3.4)}
    iterative = False
    block_rows = 256

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        _require_room(*train.spectra.shape)
        mean, scale = standardiser(train.params)
        inputs = {"x": (train.params - mean) / scale, "x_mean": mean, "x_scale": scale}

        def fitted(gamma: float, ridge: float) -> _Trial:
            self.arrays = inputs | {"gamma": np.array(gamma), "ridge": np.array(ridge)}
            self.arrays["dual"] = self._solve(train, ridge)
            [predicted] = self._in_blocks(validation.params, View(self.omega), False)
            return row_rmse(validation.spectra, predicted).mean(), self.arrays

        count = np.count_nonzero(self.varies)
        papers = [_PAPERS_GAMMA] if count <= 3 else _PAPERS_GAMMA * 3 / count / 4.0 ** np.arange(5)
        gammas = [self.options.gamma] if self.options.gamma else papers
        ridges = [self.options.ridge] if self.options.ridge else _RIDGES
        return _descend(_descend(fitted(g, ridge) for ridge in ridges) for g in gammas)[1]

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
        kernel *= -self.arrays.get("gamma", np.array(self.options.gamma))
        return np.exp(kernel, out=kernel)


def _descend(trials: Iterator[_Trial]) -> _Trial:
    """Return the last of the trials before the error rises, and make no more."""
    best = next(trials)
    for trial in trials:
        if trial[0] >= best[0]:
            break
        best = trial
    return best


def _require_room(n_rows: int, n_energies: int) -> None:
    n_bytes = 8 * n_rows * (n_rows + 3 * n_energies)
    what, advice = f"krr on {n_rows:,} spectra", "lower --train-fraction, or use poles"
    if n_rows > MAX_ROWS:
        raise InputError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory for its {n_rows:,}² kernel matrix, "
            f"and the limit is {MAX_ROWS:,} spectra; {advice}"
        )
    require_memory(n_bytes, what, advice)
