"""Train the network."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from scba.support.resources import require_memory
from surrogate.data import ZONE, Array, Dataset
from surrogate.training.devices import memory_explained, one_thread, pick_device, tensor
from surrogate.training.loop import Epoch, seeded, train
from surrogate.training.minibatch import descend
from surrogate.training.run import Run
from surrogate.training.soap import MEMORY, MOMENTUM, Soap

from .autograd import pole_sum
from .module import PoleModule
from .units import Units

#: A batch is a far smaller share of the zone's spectra, and a longer memory suits its noise.
_ZONE_MEMORY = 0.98
_VALIDATIONS = 50
_FAINT = 0.1  # of the mean intensity: a fainter spectrum counts no more than one of this RMS
_BYTES_PER_WEIGHT = 200  # with SOAP's matrices, and the copies for rollback


@memory_explained()
@one_thread()
def fit_poles(
    data: Dataset, validation: Dataset, units: Units, options: Any, run: Run
) -> dict[str, Array]:
    """Minimise the mean row-RMSE on data in `units`, and return the arrays of `network.Network`.

    Over the zone the intensity varies a lot with k, so there each row counts relative to its size.
    """
    n_weights = options.depth * options.width**2 + (options.width + 4 * options.poles) ** 2
    require_memory(_BYTES_PER_WEIGHT * n_weights, "this network", "lower width or poles")
    require_memory(data.spectra.nbytes + validation.spectra.nbytes, "this fit", "use fewer spectra")
    device = pick_device(run.device)
    with seeded(run.seed):
        module = PoleModule(data, options.width, options.depth, options.poles, units.energy)
    module.to(device)
    omega = tensor(data.omega, device)

    relative = data.k == ZONE
    faint = _FAINT * float(data.spectra.mean()) * math.sqrt(len(omega))

    def row_rmse(x: Tensor, y: Tensor) -> Tensor:
        size = y.norm(dim=1).clamp_min(faint) if relative else math.sqrt(len(omega))
        return (pole_sum(module(x), omega) - y).norm(dim=1) / size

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
        loss_unit=1.0 if relative else units.intensity,
        memory=_ZONE_MEMORY if relative else MEMORY,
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
    loss_unit: float = 1.0,
    momentum: float = MOMENTUM,
    memory: float = MEMORY,
    **stage: Any,
) -> None:
    """Minimise the mean of `row_loss` with SOAP. The log shows it times `loss_unit`."""
    layers = (part for part in module.modules() if isinstance(part, nn.Linear))
    soap = Soap(layers, momentum=momentum, memory=memory)

    def batch_loss(*batch: Tensor) -> Tensor:
        return row_loss(*batch).mean()

    def run_epoch(epoch: Epoch) -> Tensor:
        return descend(epoch, soap, batch_loss, data, batch_size, rate) * loss_unit

    def validate() -> Tensor:
        blocks = zip(*(part.split(batch_size) for part in validation), strict=True)
        return torch.cat([row_loss(*block) for block in blocks]).mean() * loss_unit

    every = math.ceil(epochs / _VALIDATIONS)
    train(module, [soap], run_epoch, validate, run, epochs=epochs, validate_every=every, **stage)
