"""What the torch modules of ``model.to_torch()`` share."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from scba import InputError


class Differentiable(nn.Module):
    """A frozen copy of a model's mean, from inputs (..., D) to outputs (..., P).

    It works in float64, or in float32 after ``.float()``, and answers in the type of its input.
    It does not check that a point lies in the model's box.
    """

    origin: Tensor
    unit: Tensor

    def __init__(self, origin: ArrayLike, unit: ArrayLike) -> None:
        super().__init__()
        self.keep(origin=origin, unit=unit)

    def keep(self, **arrays: ArrayLike) -> None:
        """Hold arrays as buffers, which follow the module to another device or type."""
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(np.asarray(array), dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != self.origin.shape:
            raise InputError(f"expected shape (..., {len(self.origin)}); got {tuple(x.shape)}")
        rows = (x.to(self.origin.dtype).reshape(-1, len(self.origin)) - self.origin) / self.unit
        y = self.of_rows(rows)
        return y.reshape(*x.shape[:-1], *y.shape[1:]).to(torch.result_type(x, 1.0))

    def of_rows(self, x: Tensor) -> Tensor:
        """Return the outputs (N, P) for inputs (N, D) that have been shifted and scaled."""
        raise NotImplementedError


def frozen_layers(arrays: dict[str, np.ndarray]) -> nn.ModuleList:
    """Return the linear layers that a model file holds as ``weight{i}`` and ``bias{i}``."""
    layers = nn.ModuleList()
    while (weight := arrays.get(f"weight{len(layers)}")) is not None:
        layer = nn.utils.skip_init(nn.Linear, *weight.shape[::-1], dtype=torch.float64)
        values = {"weight": weight, "bias": arrays[f"bias{len(layers)}"]}
        layer.load_state_dict({name: torch.tensor(array) for name, array in values.items()})
        layers.append(layer)
    return layers.requires_grad_(False)
