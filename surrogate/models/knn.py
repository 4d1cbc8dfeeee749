"""k nearest neighbours: the mean of their outputs, weighted by an inverse power of distance."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from scba import InputError
from surrogate.data import Array, Dataset
from surrogate.space import MAX_PARAMETERS
from surrogate.training.run import Run

from .base import Model, View
from .estimator import Estimator
from .options import require_positive
from .standardise import standardiser


class Neighbours(Estimator):
    """Weights d^(−power), where d is the Minkowski p-distance between standardised inputs."""

    @dataclass(frozen=True)
    class Options:
        neighbours: int = 8
        p: float = 2.0
        power: float = 3.0
        standardise: bool = True

        def __post_init__(self) -> None:
            require_positive(self, may_be_zero=("power",))
            if self.p < 1:
                raise InputError(f"the Minkowski p must be 1 or more; got {self.p}")

    iterative = False
    block_rows = 256

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        if self.options.neighbours > len(train):
            raise InputError(
                f"{self.options.neighbours} neighbours need as many training spectra; "
                f"there are {len(train)}"
            )
        x, y = self.pairs(train)
        scale = standardiser(x, self.options.standardise)[1]
        return {"x": x, "y": y, "x_scale": scale}

    def _prepare(self) -> None:
        self._known = self.arrays["x"] / self.arrays["x_scale"]
        self._squares = np.einsum("ij,ij->i", self._known, self._known)
        # Among spectra a tree prunes little, and one matrix product is several times faster.
        wide = self._known.shape[1] > MAX_PARAMETERS and self.options.p == 2
        self._tree = None if wide else KDTree(self._known)

    def _nearest(self, x: Array) -> tuple[Array, Array]:
        count = self.options.neighbours
        if self._tree is not None:
            return self._tree.query(x, range(1, count + 1), p=self.options.p)
        rows = np.argpartition(self._squares - (2 * x) @ self._known.T, count - 1)[:, :count]
        return np.linalg.norm(self._known[rows] - x[:, None], axis=2), rows

    def _regress(self, x: Array) -> Array:
        distance, rows = self._nearest(x / self.arrays["x_scale"])
        # Relative to the nearest, so that an exact hit takes all the weight without overflow.
        distance = np.maximum(distance, 1e-100)
        weights = (distance.min(axis=1, keepdims=True) / distance) ** self.options.power
        weights /= weights.sum(axis=1, keepdims=True)
        return (weights.astype(np.float32)[:, None, :] @ self.arrays["y"][rows])[:, 0]


class Knn(Neighbours, Model):
    """The weighted mean of the spectra at the nearest points."""

    name = "knn"
    configs = {
        "default": {},
        "paper": {"neighbours": 4, "p": 1.75, "power": 1.0},
        "paper-full": {"neighbours": 6, "power": 4.0},
    }
    tuning_grid = {"neighbours": (4, 6, 8, 10), "p": (1.75, 2.0), "power": (1.0, 3.0, 4.0)}

    def _predict(self, x: Array, view: View) -> Array:
        return self._regress(x)
