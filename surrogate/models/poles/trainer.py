"""Train the network, and then the head that predicts its error."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

from scba import InputError
from scba.support.resources import require_memory
from surrogate.data import Array, Dataset
from surrogate.training.loop import Epoch, pick_device, seeded, train
from surrogate.training.run import Run

from .autograd import pole_sum
from .module import PoleModule

_WARM_UP = 0.02  # the share of training over which the learning rate rises
_SOAP: dict[str, Any] = {
    "betas": (0.9, 0.99),
    "shampoo_beta": 0.95,
    "precondition_frequency": 30,
    "eps": 1e-12,
}
_VALIDATIONS = 100
_BYTES_PER_WEIGHT = 200  # with SOAP's matrices, and the copies for rollback


def fit_poles(data: Dataset, validation: Dataset, options: Any, run: Run) -> dict[str, Array]:
    """Minimise the mean row-RMSE, and return the arrays of `network.Network`."""
    if not data.spectra.mean() > 0:
        raise InputError("poles fits spectra, which are positive; these are not, on average")
    n_weights = options.depth * options.width**2 + (options.width + 4 * options.poles) ** 2
    require_memory(_BYTES_PER_WEIGHT * n_weights, "this network", "lower width or poles")
    device = pick_device(run.device)
    with seeded(run.seed):
        module = PoleModule(data, options.width, options.depth, options.poles).to(device)
    omega = tensor(data.omega, device)

    def row_rmse(x: Tensor, y: Tensor) -> Tensor:
        return (pole_sum(module(x), omega) - y).norm(dim=1) / math.sqrt(len(omega))

    seen, unseen = (
        (tensor(d.params, device), tensor(d.spectra, device)) for d in (data, validation)
    )
    minimise(
        module,
        row_rmse,
        seen,
        unseen,
        run,
        epochs=options.epochs,
        batch_size=options.batch_size,
        rate=options.learning_rate,
        stage="poles",
        share=0.9,
    )
    return module.export()


def minimise(
    module: nn.Module,
    row_loss: Callable[..., Tensor],
    data: tuple[Tensor, ...],
    validation: tuple[Tensor, ...],
    run: Run,
    *,
    epochs: int,
    batch_size: int,
    rate: float,
    **stage: Any,
) -> None:
    """Minimise the mean of `row_loss` with SOAP, at a rate that falls linearly to zero."""
    soap = SOAP(module.parameters(), weight_decay=0.0, **_SOAP)
    n_rows, device = len(data[0]), data[0].device

    def run_epoch(epoch: Epoch) -> Tensor:
        total = torch.zeros((), device=device)
        for rows in epoch.batches(n_rows, batch_size, device):
            schedule = min(0.01 + epoch.progress / _WARM_UP, 1 - epoch.progress)
            soap.param_groups[0]["lr"] = rate * epoch.damping * schedule
            loss = row_loss(*(part[rows] for part in data)).mean()
            soap.zero_grad()
            loss.backward()
            soap.step()
            total.add_(loss.detach(), alpha=len(rows))
        return total / n_rows

    def validate() -> Tensor:
        blocks = zip(*(part.split(batch_size) for part in validation), strict=True)
        return torch.cat([row_loss(*block) for block in blocks]).mean()

    every = math.ceil(epochs / _VALIDATIONS)
    train(module, [soap], run_epoch, validate, run, epochs=epochs, validate_every=every, **stage)


def tensor(array: Array, device: torch.device) -> Tensor:
    """Copy an array to `device` as float32."""
    return torch.tensor(np.asarray(array), dtype=torch.float32, device=device)
