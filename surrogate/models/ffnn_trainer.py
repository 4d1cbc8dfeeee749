"""Train a ReLU network with torch, and hand back its weights as arrays."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import mse_loss

from scba.support.resources import require_memory
from surrogate.data import Array
from surrogate.training.loop import Epoch, pick_device, seeded, train
from surrogate.training.run import Run

from .standardise import standardiser

_WARM_UP = 0.02  # the share of training over which the learning rate rises
_MAX_EPOCHS = 1000
_VALIDATION_ROWS = 8192
_BYTES_PER_WEIGHT = 48  # the weight, its gradient, Adam's moments, and the copies for rollback


def fit_network(
    pairs: tuple[Array, Array], validation: tuple[Array, Array], options: Any, run: Run
) -> dict[str, Array]:
    """Return ``x_mean``, ``x_scale``, and ``weight{i}`` and ``bias{i}`` of each layer."""
    device = pick_device(run.device)
    x_mean, x_scale = standardiser(pairs[0], options.standardise)
    # One scale for all outputs keeps the loss the plain mean squared error.
    y_mean, y_scale = pairs[1].mean(axis=0), float(np.sqrt(pairs[1].var(axis=0).mean())) or 1.0

    def on_device(x: Array, y: Array) -> list[torch.Tensor]:
        scaled = (x - x_mean) / x_scale, (y - y_mean) / y_scale
        return [torch.tensor(array, dtype=torch.float32, device=device) for array in scaled]

    (x, y), (x_valid, y_valid) = on_device(*pairs), on_device(*validation)
    with seeded(run.seed):
        network = _network([x.shape[1], *options.hidden, y.shape[1]]).to(device)
    bfloat16 = options.bfloat16 and torch.cpu._is_avx512_bf16_supported()
    first, rest = network[0], network[1:]
    adam = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)

    def run_epoch(epoch: Epoch) -> torch.Tensor:
        total = torch.zeros((), device=device)
        for rows in epoch.batches(len(x), options.batch_size, device):
            rate = options.learning_rate * epoch.damping * _schedule(epoch.progress)
            adam.param_groups[0]["lr"] = rate
            hidden = first(x[rows])  # never in bfloat16, which would round the inputs to 8 bits
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = mse_loss(rest(hidden).float(), y[rows])
            adam.zero_grad()
            loss.backward()
            adam.step()
            total.add_(loss.detach(), alpha=len(rows))
        return total * y_scale**2 / len(x)

    def validate() -> torch.Tensor:
        predicted = torch.cat([network(block) for block in x_valid.split(_VALIDATION_ROWS)])
        return mse_loss(predicted, y_valid) * y_scale**2

    epochs = min(math.ceil(options.steps / math.ceil(len(x) / options.batch_size)), _MAX_EPOCHS)
    train(network, [adam], run_epoch, validate, run, epochs=options.epochs or epochs)
    return {"x_mean": x_mean, "x_scale": x_scale} | _weights(network, y_mean, y_scale)


def _schedule(progress: float) -> float:
    return min(0.01 + progress / _WARM_UP, 1 - progress)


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
