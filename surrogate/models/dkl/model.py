"""The DKL-SVGP behind the interface that all models share."""

from typing import Any, ClassVar

import numpy as np
import torch

from surrogate.data import Array, Dataset
from surrogate.models.base import View
from surrogate.models.error_bars import ModelWithErrorBars
from surrogate.training.devices import memory_explained, threads_for
from surrogate.training.loop import seeded
from surrogate.training.run import Run

from .bound import Predictor
from .config import PAPER, Config
from .differentiable import MeanForm
from .gp import DeepKernelGP
from .scaling import Scaling
from .trainer import Trainer


class DklSvgp(ModelWithErrorBars):
    """A sparse variational Gaussian process on learned features of the parameters and ω.

    The configs are ``default``, sized for a CPU, and ``paper``; `Config` lists the options. A
    model predicts on the device that it was fitted on, and on the CPU once it has been loaded.

    Attributes
    ----------
    gp
        The fitted GPyTorch model, in the units of `Scaling`.
    """

    Options = Config  # type: ignore[assignment]
    name = "dkl-svgp"
    configs: ClassVar[dict[str, dict[str, Any]]] = {"default": {}, "paper": PAPER}

    _device = torch.device("cpu")

    def to_torch(self) -> torch.nn.Module:
        """Return the mean as a differentiable module, from (..., D) to (..., P)."""
        self.require_fitted()
        return MeanForm(self.gp, self._predictor.weights, self._scaling)

    @memory_explained()
    def _fit(self, train: Dataset, validation: Dataset, run: Run) -> dict[str, Array]:
        config = self.options
        with threads_for(config.batch_spectra * config.batch_energies * config.inducing**2):
            trainer = Trainer(config, train, validation, run)
            trainer.fit()
        self._device = trainer.device
        weights = {name: p.detach().cpu().numpy() for name, p in trainer.gp.by_name().items()}
        return weights | trainer.scaling._asdict()

    def _prepare(self) -> None:
        super()._prepare()
        with seeded(0):
            self.gp = DeepKernelGP(self.options, len(self.arrays["x_mean"])).to(self._device).eval()
        with torch.no_grad():
            for name, parameter in self.gp.by_name().items():
                parameter.copy_(torch.tensor(self.arrays[name]))
        self._scaling = Scaling(*(self.arrays[name] for name in Scaling._fields))
        self._omega = self.gp.tensor(self._scaling.omega)
        self._predictor = Predictor(self.gp)

    def _predict(self, x: Array, view: View) -> Array:
        mean = self._predictor.mean(self.gp.tensor(self._scaling.inputs(x)), self._omega)
        return self._scaling.spectra(mean.cpu().numpy())

    @memory_explained()
    def _predict_std(self, x: Array, view: View) -> tuple[Array, Array]:
        inputs = self.gp.tensor(self._scaling.inputs(x))
        results = self._predictor.mean_and_variance(inputs, self._omega)
        mean, variance = (result.cpu().numpy() for result in results)
        # The data are exact: the GP's even noise stands for misfit, which gathers at sharp peaks.
        variance = np.sqrt(variance * (variance + self._scaling.roughness(mean)))
        spectra = self._scaling.spectra(mean)
        return spectra, self._scaling.deviation(spectra, variance)
