"""A fitted ``poles`` model in plain torch operations, which have derivatives of any order."""

import numpy as np
import torch
from torch import Tensor

from surrogate.data import Array
from surrogate.models.differentiable import Differentiable, frozen_layers

from .inputs import Inputs, ZoneInputs
from .module import features, to_poles
from .units import Units


class PolesForm(Differentiable):
    """The spectra of the network in `arrays`, at the energies `omega`."""

    omega: Tensor
    low: Tensor
    high: Tensor
    x_origin: Tensor
    x_unit: Tensor

    def __init__(self, arrays: dict[str, Array], omega: Array, inputs: Inputs) -> None:
        super().__init__(np.zeros_like(inputs.low), np.ones_like(inputs.low))
        units = Units.stored(arrays)
        self.layers = frozen_layers(arrays)
        self.min_width, self.intensity = float(arrays["min_width"]), units.intensity
        self.keep(omega=units.energies(omega), x_origin=units.x_origin, x_unit=units.x_unit)
        self.keep(low=inputs.low, high=inputs.high)

    def of_rows(self, x: Tensor) -> Tensor:
        return self._spectra(x.clamp(self.low, self.high))

    def _spectra(self, inputs: Tensor) -> Tensor:
        *hidden, head = self.layers
        raw = head(features(hidden, (inputs - self.x_origin) / self.x_unit)).unflatten(1, (4, -1))
        e, width, a, b = to_poles(raw, self.min_width)[..., None].unbind(1)
        offset = self.omega - e
        spectra = ((a * width + b * offset) / (offset**2 + width**2)).sum(1)
        return self.intensity * spectra.clamp_min(0)


class ZoneForm(PolesForm):
    """The same at each of the momenta `k` (K, 2)."""

    cos: Tensor

    def __init__(
        self, arrays: dict[str, Array], omega: Array, inputs: ZoneInputs, k: Array
    ) -> None:
        super().__init__(arrays, omega, inputs)
        self.invariants = inputs.invariants
        self.keep(cos=np.cos(np.pi * k.T))

    def of_rows(self, x: Tensor) -> Tensor:
        params = x.clamp(self.low, self.high).T[..., None]
        columns = torch.broadcast_tensors(*params, *self.invariants(params, self.cos))
        inputs = torch.stack(columns, dim=-1)
        return self._spectra(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])
