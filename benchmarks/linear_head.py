"""The ablation of ``poles``: its hidden layers and its training, with an output for each energy."""

import math

import torch
from torch import Tensor

import surrogate
from surrogate.data import Array, Dataset
from surrogate.models.base import View
from surrogate.models.poles.model import Poles
from surrogate.models.poles.module import PoleModule, features
from surrogate.models.poles.network import Network, affine
from surrogate.models.poles.trainer import minimise
from surrogate.training.devices import one_thread, pick_device, tensor
from surrogate.training.loop import seeded
from surrogate.training.products import Linear


class _Module(PoleModule):
    """The head gives a spectrum's departure from the mean, in units of the spectra's deviation."""

    def __init__(self, data: Dataset, width: int, depth: int) -> None:
        super().__init__(data, width, depth, poles=1)
        self.head = Linear(width, len(data.omega))
        self.anchor = torch.from_numpy(data.spectra.mean(axis=0))[None]
        self.reach = torch.full_like(self.anchor, math.sqrt(data.spectra.var(axis=0).mean()))

    def forward(self, x: Tensor) -> Tensor:
        h = features(self.hidden, (x - self.x_mean) / self.x_scale)
        return torch.addcmul(self.anchor, self.reach, self.head(h))


@surrogate.register
class LinearHead(surrogate.Model):
    name = "linear-head"
    Options = Poles.Options  # type: ignore[assignment]

    @one_thread()
    def _fit(self, train: Dataset, validation: Dataset, run: surrogate.Run) -> dict[str, Array]:
        options, device = self.options.sized_for(len(train)), pick_device(run.device)
        with seeded(run.seed):
            module = _Module(train, options.width, options.depth).to(device)
        seen, unseen = ((*(tensor(a, device) for a in d.pairs()),) for d in (train, validation))
        minimise(
            module,
            lambda x, y: (module(x) - y).norm(dim=1) / math.sqrt(y.shape[1]),
            seen,
            unseen,
            run,
            epochs=options.epochs,
            batch_size=options.batch_size,
            rate=options.learning_rate,
        )
        return module.export()

    def _prepare(self) -> None:
        self._network = Network(self.arrays)

    def _predict(self, x: Array, view: View) -> Array:
        return affine(self._network.features(x), *self._network.head).clip(0)
