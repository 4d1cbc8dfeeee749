"""The papers' feed-forward networks: ReLU layers, trained by Adam on the mean squared error.

Prediction is plain NumPy, so only fitting imports torch.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from surrogate.data import Array, Dataset
from surrogate.training.run import Run

from .base import Model, View
from .estimator import Estimator
from .options import require_positive

if TYPE_CHECKING:
    import torch


class FeedForward(Estimator):
    """A network from any inputs to any outputs."""

    @dataclass(frozen=True)
    class Options:
        """Unless ``epochs`` is given, training takes about ``steps`` steps, within 1,000 epochs.

        ``bfloat16`` allows products in that type while training on a CPU that has them.
        """

        hidden: tuple[int, ...] = (32, 64, 128, 256)
        batch_size: int = 128
        learning_rate: float = 5e-3
        steps: int = 33_000
        epochs: int | None = None
        standardise: bool = True
        bfloat16: bool = False

        def __post_init__(self) -> None:
            require_positive(self)

    def to_torch(self) -> "torch.nn.Module":
        """Return the prediction as a differentiable module that takes any leading batch shape."""
        from .ffnn_trainer import NetworkForm

        self.require_fitted()
        return NetworkForm(self.arrays)

    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        from .ffnn_trainer import fit_network

        return fit_network(self.pairs(train), self.pairs(validation), self.options, run)

    def _prepare(self) -> None:
        layers = sum(name.startswith("bias") for name in self.arrays)
        if layers != len(self.options.hidden) + 1:
            raise ValueError(f"it has {layers} layers, and hidden = {self.options.hidden}")

    def _regress(self, x: Array) -> Array:
        arrays, depth = self.arrays, len(self.options.hidden)
        h = ((x - arrays["x_mean"]) / arrays["x_scale"]).astype(np.float32)
        for layer in range(depth + 1):
            h = h @ arrays[f"weight{layer}"].T
            h += arrays[f"bias{layer}"]
            if layer < depth:
                np.maximum(h, 0, out=h)
        return h


class Ffnn(FeedForward, Model):
    """The network that Jantre et al. tuned for 10% of the data."""

    name = "ffnn"
    tuning_grid = {"batch_size": (64, 128, 256), "learning_rate": (2.5e-3, 5e-3, 1e-2)}

    def _predict(self, x: Array, view: View) -> Array:
        return self._regress(x)


class FfnnLarge(Ffnn):
    """The network that Lee, Carbone and Yin trained on all the data."""

    @dataclass(frozen=True)
    class Options(FeedForward.Options):
        hidden: tuple[int, ...] = (170, 340, 510, 680, 850, 1020)
        batch_size: int = 512
        learning_rate: float = 3e-3
        steps: int = 18_000
        bfloat16: bool = True

    name = "ffnn-large"
    configs = {
        "default": {},
        "paper": {"batch_size": 1024, "learning_rate": 1e-3, "steps": 52_000, "bfloat16": False},
    }
    tuning_grid = {"batch_size": (512, 1024), "learning_rate": (1e-3, 3e-3)}
