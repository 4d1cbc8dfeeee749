"""The ReLU networks in torch: training, which hands back arrays, and a module from those."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import nn
from torch.nn.functional import mse_loss

from scba.support.resources import require_memory
from surrogate.data import Array
from surrogate.training.devices import memory_explained, pick_device, tensor, threads_for
from surrogate.training.loop import Epoch, seeded, train
from surrogate.training.minibatch import descend
from surrogate.training.run import Run

from .differentiable import Differentiable, frozen_layers
from .standardise import standardiser

_MAX_EPOCHS = 1000
_VALIDATION_ROWS = 8192
_BYTES_PER_WEIGHT = 48  # the weight, its gradient, Adam's moments, and the copies for rollback


class NetworkForm(Differentiable):
    """The network whose `arrays` came from `fit_network`."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        super().__init__(arrays["x_mean"], arrays["x_scale"])
        self.layers = frozen_layers(arrays)

    def of_rows(self, x: torch.Tensor) -> torch.Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x).relu()
        return last(x)


@memory_explained()
def fit_network(
    pairs: tuple[Array, Array], validation: tuple[Array, Array], options: Any, run: Run
) -> dict[str, Array]:
    """Return ``x_mean``, ``x_scale``, and ``weight{i}`` and ``bias{i}`` of each layer."""
    device = pick_device(run.device)
    require_memory(
        2 * sum(a.nbytes for a in (*pairs, *validation)), "this fit", "use fewer spectra"
    )
    x_mean, x_scale = standardiser(pairs[0], options.standardise)
    # One scale for all outputs keeps the loss the plain mean squared error.
    y_mean, y_scale = pairs[1].mean(axis=0), float(np.sqrt(pairs[1].var(axis=0).mean())) or 1.0

    def on_device(x: Array, y: Array) -> list[torch.Tensor]:
        scaled = (x - x_mean) / x_scale, (y - y_mean) / y_scale
        return [tensor(array, device) for array in scaled]

    (x, y), (x_valid, y_valid) = on_device(*pairs), on_device(*validation)
    with seeded(run.seed):
        network = _network([x.shape[1], *options.hidden, y.shape[1]]).to(device)
    bfloat16 = options.bfloat16 and get_host_cpu_features().get("avx512bf16", False)
    first, rest = network[0], network[1:]
    adam = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)

    def batch_loss(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        hidden = first(inputs)  # never in bfloat16, which would round the inputs to 8 bits
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return mse_loss(rest(hidden).float(), targets)

    def run_epoch(epoch: Epoch) -> torch.Tensor:
        loss = descend(epoch, adam, batch_loss, (x, y), options.batch_size, options.learning_rate)
        return loss.double() * y_scale**2

    def validate() -> torch.Tensor:
        predicted = torch.cat([network(block) for block in x_valid.split(_VALIDATION_ROWS)])
        return mse_loss(predicted, y_valid).double() * y_scale**2

    epochs = min(math.ceil(options.steps / math.ceil(len(x) / options.batch_size)), _MAX_EPOCHS)
    with threads_for(options.batch_size * sum(p.numel() for p in network.parameters())):
        train(network, [adam], run_epoch, validate, run, epochs=options.epochs or epochs)
    return {"x_mean": x_mean, "x_scale": x_scale} | _weights(network, y_mean, y_scale)


def _network(widths: list[int]) -> nn.Sequential:
    n_weights = sum(a * b for a, b in pairwise(widths))
    require_memory(_BYTES_PER_WEIGHT * n_weights, "this network", "use narrower layers")
    layers = [part for a, b in pairwise(widths) for part in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _weights(network: nn.Sequential, y_mean: Array, y_scale: float) -> dict[str, Array]:
    """Export the layers, with the scaling of the outputs folded into the last."""
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    arrays = {}
    for index, layer in enumerate(layers):
        weight, bias = layer.weight.numpy(force=True), layer.bias.numpy(force=True)
        if layer is layers[-1]:
            weight, bias = weight * y_scale, (bias * y_scale + y_mean).astype(np.float32)
        arrays[f"weight{index}"], arrays[f"bias{index}"] = weight, bias
    return arrays
