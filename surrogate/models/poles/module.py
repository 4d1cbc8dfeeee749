"""The network in torch, and its starting values. `network` states the formula."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from surrogate.data import Array, Dataset
from surrogate.models.standardise import standardiser
from surrogate.training.products import Linear

from .network import MAX_LOG

_HEAD_GAIN = 0.3  # a small last layer keeps the first poles near their anchors
_INPUT_GAIN = 2.0  # spreads the first layer's bends across the box
_DENSITY_POWER = 1.5


class PoleModule(nn.Module):
    """Map parameters (N, D) to poles (N, 4, M) that start as a fit to the mean of `data`."""

    x_mean: Tensor
    x_scale: Tensor
    anchor: Tensor
    reach: Tensor

    def __init__(
        self, data: Dataset, width: int, depth: int, poles: int, energy_unit: float = 1.0
    ) -> None:
        super().__init__()
        inputs = data.params.shape[1]
        self.hidden = nn.ModuleList(Linear(width if i else inputs, width) for i in range(depth))
        self.head = Linear(width, 4 * poles)
        for parameter in self.head.parameters():
            parameter.data *= _HEAD_GAIN
        self.min_width = _min_width(data, energy_unit)
        x_mean, x_scale = standardiser(data.params)
        x_scale[np.ptp(data.params, axis=0) == 0] = np.inf  # what never varies must have no effect
        constants = x_mean, x_scale / _INPUT_GAIN, *_anchors(data, poles)
        for name, value in zip(("x_mean", "x_scale", "anchor", "reach"), constants, strict=True):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        h = features(self.hidden, (x - self.x_mean) / self.x_scale)
        # The head lists pole after pole, so that the optimiser's blocks hold neighbouring poles.
        raw = torch.addcmul(self.anchor, self.reach, self.head(h).view(len(x), -1, 4).mT)
        return to_poles(raw, self.min_width)

    @torch.no_grad()
    def export(self) -> dict[str, Array]:
        """Return the arrays that `network.Network` evaluates."""
        layers = [(layer.weight, layer.bias) for layer in (*self.hidden, self.head)]
        weight, bias = layers[0]
        layers[0] = weight / self.x_scale, bias - weight @ (self.x_mean / self.x_scale)
        weight, bias = (p.unflatten(0, self.reach.T.shape).transpose(0, 1) for p in layers[-1])
        weight, bias, reach = weight.flatten(0, 1), bias.ravel(), self.reach.ravel()
        layers[-1] = weight * reach[:, None], bias * reach + self.anchor.ravel()
        arrays = {"min_width": np.array(self.min_width)}
        for i, (weight, bias) in enumerate(layers):
            arrays[f"weight{i}"], arrays[f"bias{i}"] = (p.numpy(force=True) for p in (weight, bias))
        return arrays


def features(layers: Iterable[nn.Module], x: Tensor) -> Tensor:
    """Return the last of the hidden `layers`."""
    first, *further = layers
    h = silu(first(x))
    for layer in further:
        h = h + silu(layer(h))
    return h


def to_poles(raw: Tensor, min_width: float) -> Tensor:
    """Turn the head's output (N, 4, M) into poles."""
    e, log_width, log_a, skew = raw.unbind(1)
    width, a = log_width.clamp(max=MAX_LOG).exp(), log_a.clamp(max=MAX_LOG).exp()
    return torch.stack([e, min_width + width, a, skew * a], 1)


def _min_width(data: Dataset, energy_unit: float) -> float:
    """A much narrower pole could hide between two energies, and show only on another grid.

    The true poles are at least η wide, and a bound somewhat below that leaves them in reach.
    """
    eta = min(data.settings.eta, data.settings.final_eta) if data.settings else 0.0
    return max(0.375 * float(np.median(np.diff(data.omega))), 0.6 * eta / energy_unit)


def _anchors(data: Dataset, count: int) -> tuple[Array, Array]:
    """Return (e, log Γ, log a, b/a) of the starting poles, and the unit in which each one moves.

    The poles crowd where the mean spectrum is high, and each holds the weight around it.
    """
    mean = data.spectra.mean(axis=0, dtype=np.float64)
    mean = np.maximum(mean, 1e-4 * mean.max())
    share = mean**_DENSITY_POWER * np.gradient(data.omega)
    ranks = (share.cumsum() - share / 2) / share.sum()
    edges = np.interp(np.linspace(0.001, 0.999, count + 1), ranks, data.omega)
    e, gap = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    a = np.interp(e, data.omega, mean) * gap / np.pi
    spread = np.sqrt(np.cov(data.omega, aweights=share, ddof=0))
    ones = np.ones(count)
    anchor = np.stack([e, np.log(gap), np.log(a), 0 * ones])
    return anchor, np.stack([0.35 * spread * ones, ones, ones, ones])
