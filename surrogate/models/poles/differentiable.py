"""A fitted ``poles`` model in plain torch operations, which have derivatives of any order."""

import numpy as np
from torch import Tensor

from surrogate.data import Array
from surrogate.models.differentiable import Differentiable, frozen_layers

from .module import features, to_poles
from .units import Units


class PolesForm(Differentiable):
    """The spectra of the network in `arrays`, at the energies `omega`."""

    omega: Tensor

    def __init__(self, arrays: dict[str, Array], omega: Array) -> None:
        units, ones = Units.stored(arrays), np.ones(arrays["weight0"].shape[1])
        super().__init__(units.x_origin * ones, units.x_unit * ones)
        self.layers = frozen_layers(arrays)
        self.min_width, self.intensity = float(arrays["min_width"]), units.intensity
        self.keep(omega=units.energies(omega))

    def of_rows(self, x: Tensor) -> Tensor:
        *hidden, head = self.layers
        raw = head(features(hidden, x)).unflatten(1, (4, -1))
        e, width, a, b = to_poles(raw, self.min_width)[..., None].unbind(1)
        offset = self.omega - e
        spectra = ((a * width + b * offset) / (offset**2 + width**2)).sum(1)
        return self.intensity * spectra.clamp_min(0)
